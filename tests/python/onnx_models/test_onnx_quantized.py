"""Models from onnxruntime's quantizers, against onnxruntime, and on an NPU."""

import json

import npu
import numpy as np
import onnx
import pytest
from npu import left, on_npu
from onnx_files import check, execute, floats, input_words, parse, plan, truth, write
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

NETWORK = """(float[1, 3, 16, 16] x) => (float[1, 10] y) {
    [stem] a = Conv <pads = [1, 1, 1, 1]> (x, w1, b1)
    b = Relu(a)
    c = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (b)
    [depthwise] d = Conv <pads = [1, 1, 1, 1], group = 8> (c, w2, b2)
    [residual] e = Add(c, d)
    f = Sigmoid(e)
    g = Mul(e, f)
    h = Concat <axis = 1> (g, c)
    [pointwise] i = Conv(h, w3)
    j = AveragePool <kernel_shape = [3, 3], strides = [2, 2]> (i)
    k = GlobalAveragePool(j)
    l = Flatten(k)
    [hidden] m = MatMul(l, w4)
    [head] y = Gemm <transB = 1> (m, w5, b5)
}"""
WEIGHTS = {"w1": (8, 3, 3, 3), "w2": (8, 1, 3, 3), "w3": (32, 16, 1, 1), "w4": (32, 24), "w5": (10, 24)}
WEIGHTS |= {"b1": (8,), "b2": (8,), "b5": (10,)}
PICTURES = [floats(1, 3, 16, 16, seed=seed) for seed in range(4)]
FORMS = {"qdq": QuantFormat.QDQ, "qlinear": QuantFormat.QOperator}
KINDS = {
    "int8": {"per_channel": True},
    "uint8": {"activation_type": QuantType.QUInt8, "weight_type": QuantType.QUInt8},
    "mixed": {"activation_type": QuantType.QUInt8, "per_channel": True},
    "int4": {"weight_type": QuantType.QInt4, "per_channel": True},
    "trained": {"per_channel": True, "extra_options": {"AddQDQPairToWeight": True}},
}


def float_network(folder, opset=17):
    return write(
        folder, parse(NETWORK, opset, **{name: floats(*shape) / 4 for name, shape in WEIGHTS.items()})
    )


def quantized(folder, form, kind, **options):
    class Pictures(quantization.CalibrationDataReader):
        rest = iter(PICTURES)

        def get_next(self):
            return next(({"x": picture} for picture in self.rest), None)

    path = folder / f"{form}-{kind}.onnx"
    quantization.quantize_static(
        float_network(folder, 21), path, Pictures(), FORMS[form], **KINDS[kind] | options
    )
    return path


def last_step(path):
    graph = onnx.load(path).graph
    (scale,) = (tensor for tensor in graph.initializer if tensor.name == graph.node[-1].input[1])
    return onnx.numpy_helper.to_array(scale)


def check_steps(path, *options, device="cpu"):
    """A tie may round either way, and the layers after it magnify that a little."""
    pairs = [(*execute(path, [x], *options, device=device), *truth(path, x)) for x in PICTURES[:2]]
    steps = np.rint(abs(np.subtract(*zip(*pairs))) / last_step(path))
    assert steps.max() <= 2 and steps.mean() < 0.3


@pytest.mark.gpu_sample(form=["qdq"], kind=["int8"])
@pytest.mark.parametrize(
    ("form", "kind"), [*(("qdq", kind) for kind in KINDS), ("qlinear", "uint8"), ("qlinear", "mixed")]
)
def test_static_quantization(tmp_path, device, form, kind):
    check_steps(quantized(tmp_path, form, kind), "--strict", device=device)


def test_activations_of_16_bits(tmp_path):
    """A step is then finer than the f16 that a matrix's scales are rounded to."""
    check(
        quantized(tmp_path, "qdq", "uint8", activation_type=QuantType.QUInt16), PICTURES[:1], tolerance=2**-11
    )


@pytest.mark.parametrize(("form", "kind"), [("qdq", "int8"), ("qdq", "trained"), ("qlinear", "mixed")])
def test_no_codes_are_made_and_the_cpu_computes_with_integers(tmp_path, form, kind):
    nodes = plan(quantized(tmp_path, form, kind))["nodes"]
    assert not {"to_int", "to_float", "round"} & {node["op"] for node in nodes}
    layers = [node["kernel"] for node in nodes if node["op"] in ["convolution", "linear"]]
    assert len(layers) == 5 and all(kernel.startswith("integer_") for kernel in layers), layers


@pytest.mark.parametrize(("form", "kind"), [("qdq", "int8"), ("qdq", "trained"), ("qlinear", "uint8")])
def test_an_npu_takes_every_layer(tmp_path, form, kind):
    path, delegate = quantized(tmp_path, form, kind), f"npu:{npu.xnnpack()}"
    found = plan(path, device=delegate)
    assert left(found, "convolution", "linear", "pool", "reduce", "add", "mul", "sigmoid") == []
    assert len({node["partition"] for node in found["nodes"] if on_npu(node)}) == 1
    check_steps(path, device=delegate)


def test_the_placement_report_says_why_a_layer_is_not_on_the_npu(tmp_path):
    path, delegate = quantized(tmp_path, "qdq", "int8"), f"npu:{npu.xnnpack()}"
    found = plan(path, device=f"{delegate},without=mean")
    assert left(found, "reduce") == ["the option `without` names its operator"]
    reasons = left(plan(path, device=npu.faulty("only=uint8")), "convolution")
    assert len(reasons) == 3 and all("uint8 cannot hold exactly" in reason for reason in reasons)
    assert "statically quantized" in left(plan(float_network(tmp_path), device=delegate))[0]


@pytest.mark.parametrize(("form", "kind"), [("qdq", "int8"), ("qlinear", "uint8")])
def test_verify_finds_the_first_layer_that_an_npu_gets_wrong(lapilli, tmp_path, form, kind):
    words = [
        "verify",
        quantized(tmp_path, form, kind),
        *input_words(tmp_path, PICTURES[:1]),
        "-r",
        1,
        "--json",
    ]

    def verify(fault, *more, status):
        return json.loads(lapilli(*words, "--device", npu.faulty(fault), *more, status=status).stdout)

    sound = verify("shift=0", "--prefixes", status=0)
    assert sound["passes"][0]["operator_steps"] <= 1 and sound["prefixes_checked"] >= 10
    first = verify("shift=3", "--filter", "npu_add", status=3)["first_mismatch"]
    assert first["kernel"] == "npu_add" and first["name"].startswith("residual")
    cases = tmp_path / "cases"
    assert verify("shift=3", "--bisect", "--save", cases, status=3)["first_mismatch"]["name"].startswith(
        "stem"
    )
    lapilli("verify", cases, "--device", npu.faulty("shift=3"), status=3)
    lapilli("verify", cases, "--device", npu.faulty("shift=0"))


def check_product(path, x, device="cpu", tolerance=1e-4):
    """The default kernels round the input to 8 bits, in blocks."""
    exact = check(path, [x], "--strict", "--kernels", "reference", device=device, tolerance=tolerance)
    for fast, each in zip(execute(path, [x], "--strict", device=device), exact, strict=True):
        assert np.linalg.norm(fast - each) < 0.01 * np.linalg.norm(each)


@pytest.mark.gpu_sample(kind=[QuantType.QInt8])
@pytest.mark.parametrize("kind", [QuantType.QInt8, QuantType.QUInt8])
def test_dynamic_quantization(tmp_path, device, kind):
    """Each layer reads the input, so that no rounding is magnified."""
    text = """(float[1, 4, 8, 64] x) => (float[1, 4, 8, 24] y, float[1, 6, 6, 62] z)
        { y = MatMul(x, w) z = Conv(x, k, b) }"""
    source, path = parse(text, w=floats(64, 24), k=floats(6, 4, 3, 3), b=floats(6)), tmp_path / "dynamic.onnx"
    types = ["MatMul", "Conv"] if kind == QuantType.QUInt8 else ["MatMul"]
    quantization.quantize_dynamic(source, path, types, per_channel=kind == QuantType.QInt8, weight_type=kind)
    check_product(path, floats(1, 4, 8, 64), device)


def blocks(bits, block, zero_points, columns=128, rows=24):
    rng, count = np.random.default_rng(bits), -(-columns // block)
    weights = {"w": rng.integers(0, 256, (rows, count, block * bits // 8), np.uint8), "b": floats(rows)}
    weights["s"] = np.float32(np.float16(floats(rows * count) / 2**bits))
    if zero_points == "packed":
        weights["z"] = rng.integers(0, 256, rows * -(-count * bits // 8), np.uint8)
    if zero_points == "float":
        weights["z"] = np.float32(rng.integers(0, 2**bits, rows * count))
    text = f"""(float[2, 3, {columns}] x) => (float[2, 3, {rows}] y) {{
        y = com.microsoft.MatMulNBits <K = {columns}, N = {rows}, bits = {bits}, block_size = {block}>
            (x, w, s, {"z" if zero_points else '""'}, "", b) }}"""
    return parse(text, **weights)


@pytest.mark.gpu_sample(bits=[4], block=[32], columns=[128])
@pytest.mark.parametrize(
    ("bits", "block", "zero_points", "columns"),
    [
        (4, 32, None, 128),
        (4, 32, "packed", 96),
        (4, 64, "float", 128),
        (4, 16, "packed", 40),
        (8, 32, None, 64),
        (2, 32, None, 64),
    ],
)
def test_matmul_nbits(tmp_path, device, bits, block, zero_points, columns):
    """A block's offset is rounded to f16, which is 2 ** -11 of each weight."""
    path, tolerance = write(tmp_path, blocks(bits, block, zero_points, columns)), 2**-11 * columns**0.5
    check_product(path, floats(2, 3, columns), device, tolerance if zero_points else 1e-4)


def test_four_bit_weights_stay_four_bits(tmp_path):
    assert plan(write(tmp_path, blocks(4, 32, None, 256, 256)))["weight_bytes"] < 256 * 256 * 5 / 8
    text = """(float[3, 256] x) => (float[3, 256] y)
        { f = DequantizeLinear <axis = 0, block_size = 32> (w, s) y = MatMul(x, f) }"""
    model = parse(text, 21, s=np.float32(np.float16(floats(8, 256) / 8)))
    codes = np.random.default_rng(0).bytes(256 * 128)
    model.graph.initializer.append(
        onnx.helper.make_tensor("w", onnx.TensorProto.INT4, [256, 256], codes, True)
    )
    check_product(write(tmp_path, model), floats(3, 256))
    assert plan(tmp_path / "model.onnx")["weight_bytes"] < 256 * 256 * 5 / 8
