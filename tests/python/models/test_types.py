"""Element types, decoded and encoded, against the gguf package."""

import gguf
import numpy as np
import pytest

FLOATS = ["f32", "f16", "bf16"]
QUANTIZED = [
    "q4_0",
    "q4_1",
    "q5_0",
    "q5_1",
    "q8_0",
    "q4_k",
    "q5_k",
    "q6_k",
    "iq4_nl",
    "q2_k",
    "q3_k",
    "iq4_xs",
]
# The types that we write, and how many steps lie between zero and the largest weight of either sign.
STEPS = {"q4_0": 7, "q5_0": 15, "q8_0": 127, "q4_k": 7, "q6_k": 31}
COUNT = 1 << 17

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # numpy's, about NaN and infinity


def kind(name):
    return gguf.GGMLQuantizationType[name.upper()]


@pytest.fixture
def codec(program, tmp_path):
    def run(direction, name, data):
        program("codec")(direction, name, tmp_path / "out", stdin=data.tobytes())
        return np.fromfile(tmp_path / "out", np.float32 if direction == "decode" else np.uint8)

    return run


@pytest.fixture
def round_trip(codec):
    return lambda name, weights: gguf.dequantize(codec("encode", name, np.float32(weights)), kind(name))


def random_bytes(count):
    return np.random.default_rng(1).integers(0, 256, count, np.uint8)


def assert_same_floats(actual, expected):
    """Bit for bit, except that any NaN is as good as another."""
    actual, expected = (np.where(np.isnan(x), np.float32("nan"), x) for x in (actual, expected))
    np.testing.assert_array_equal(actual.view(np.uint32), expected.view(np.uint32))


@pytest.mark.parametrize("name", FLOATS + QUANTIZED)
def test_random_bytes_decode_exactly(codec, name):
    elements, size = gguf.GGML_QUANT_SIZES[kind(name)]
    stored = random_bytes(COUNT // elements * size)
    assert_same_floats(codec("decode", name, stored), gguf.dequantize(stored, kind(name)))


@pytest.mark.parametrize("name", FLOATS)
def test_floats_encode_exactly(round_trip, name):
    values = random_bytes(4 * COUNT).view(np.float32)
    values.view(np.uint32)[::2] &= 0xFFFFF000  # makes many ties
    expected = gguf.dequantize(gguf.quantize(values, kind(name)), kind(name))
    assert_same_floats(round_trip(name, values), expected)


def shaped_weights():
    random = np.random.default_rng(2)
    normal = random.normal(size=1 << 14)
    return {
        "normal": 0.02 * normal,
        "heavy tails": 0.02 * random.standard_t(3, normal.size),
        "positive": 1 + 0.1 * normal,
        "negative": -1 + 0.1 * normal,
        "sparse": normal * (random.random(normal.size) < 0.03),
        "constant": np.repeat(normal[:64], 256),
        "large": 1e4 * normal,
        "zero": 0 * normal,
    }


@pytest.mark.parametrize("name", STEPS)
def test_every_weight_stays_near_its_value(round_trip, name):
    for shape, weights in shaped_weights().items():
        miss = np.abs(round_trip(name, weights) - weights).reshape(-1, 256)
        step = np.abs(weights).reshape(-1, 256).max(axis=1) / STEPS[name]
        assert (miss.max(axis=1) <= 1.5 * step).all(), shape
        assert (np.sqrt((miss**2).mean(axis=1)) <= 0.4 * step).all(), shape


@pytest.mark.parametrize("name", ["q4_0", "q5_0", "q8_0"])
def test_error_is_no_more_than_plain_rounding_gives(round_trip, name):
    for shape, weights in shaped_weights().items():
        plain = gguf.dequantize(gguf.quantize(np.float32(weights), kind(name)), kind(name))
        assert np.linalg.norm(round_trip(name, weights) - weights) <= np.linalg.norm(plain - weights), shape


@pytest.mark.parametrize("name", STEPS)
def test_any_bits_quantize_to_finite_weights(round_trip, name):
    special = np.float32([np.nan, np.inf, -np.inf, 3e38, -3e38, 65504, -65504, 1e-45, 1e-20, 1e-7, 0, -0.0])
    mixed = np.random.default_rng(3).choice(special, 4096)
    weights = np.concatenate([random_bytes(1 << 16).view(np.float32), np.repeat(special, 256), mixed])
    assert np.isfinite(round_trip(name, weights)).all()


def test_q8_0_never_holds_minus_128(codec):
    weights = np.float32(np.concatenate(list(shaped_weights().values())))
    assert codec("encode", "q8_0", weights).view(np.int8).reshape(-1, 34)[:, 2:].min() == -127
