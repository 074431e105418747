"""Quantized programs from the real exporter, against eager PyTorch and ExecuTorch's runtime."""

import json

import networks
import numpy as np
import pytest
import quantized_programs as modules
from engine import distance
from harness import costly
from programs import arrays, check, execute, export, mismatches, runs

# Matrices keep their scales as f16, which is off by up to 2 ** -11 of each weight.
F16_SCALES = 2e-3
# Rounding normal numbers to 8 bits moves them by about 0.006 of their length.
ROUNDING_NOISE = 0.015
PRECISE = ["--kernels", "precise"]

FOUR_BITS = [("dynamic", 4, 32, 128, 40), ("dynamic", 4, 64, 320, 24), ("embedding", 4, 32, 64, 24)]
# Only for Vulkan: an XNNPACK export of these loses their scales, and ExecuTorch's runtime too gives nonsense.
WEIGHTS_ONLY = [("weights", 4, 32, 96, 16)]
OTHER_BITS = [
    ("dynamic", 4, 0, 64, 12),
    ("dynamic", 8, 0, 64, 12),
    ("embedding", 8, 0, 64, 9),
    ("embedding asymmetric", 4, 32, 64, 9),
    ("embedding", 2, 32, 64, 9),
]


@pytest.fixture
def options(device):
    return ["--device", device, "--strict"]


def plan(lapilli, folder, *options):
    return json.loads(lapilli("plan", folder / "model.pte", "--json", *options).stdout)


def check_distance(lapilli, folder, options, bound, run="forward"):
    actual = execute(lapilli, folder, *options, run=run)
    for ours, true in zip(actual, arrays(folder / run, "output"), strict=True):
        assert distance(ours.reshape(1, -1), true.reshape(1, -1)) < bound


def check_layers(lapilli, folder, options):
    """The first run's inputs lose nothing to the program's dynamic quantization, and the second's do.
    Lapilli skips that. The default kernels round in blocks instead, and the precise ones hardly at all."""
    in_f32 = PRECISE if "cpu" in options else ["--kernels", "portable"]  # f16 kernels are judged as a whole
    exact = execute(lapilli, folder, *options, *in_f32)
    assert not mismatches(exact, arrays(folder / "forward", "output"), F16_SCALES)
    for run, bound in [("forward", F16_SCALES), ("forward.1", ROUNDING_NOISE)]:
        check_distance(lapilli, folder, [*options, *PRECISE], bound, run)
        check_distance(lapilli, folder, options, ROUNDING_NOISE, run)


def steps_off(actual, expected):
    """How many quantization steps each element is from the truth, whose closest values give the step."""
    assert actual.shape == expected.shape
    return np.abs(actual - expected) / np.diff(np.unique(expected)).min()


def check_steps(lapilli, folder, options, most):
    for run in runs(folder):
        actual = execute(lapilli, folder, *options, run=run)
        pairs = zip(actual, arrays(folder / run, "output"), strict=True)
        errors = [steps_off(*pair).round(2) for pair in pairs]
        print(
            f"{run}: at most {max(map(np.max, errors))} steps, in {max(np.mean(e > 0) for e in errors):.2%}"
        )
        for number, error in enumerate(errors):
            assert error.max() <= most, f"{run}: output {number}"
            assert np.mean(error > 0) < 0.05, f"{run}: output {number}"


@pytest.mark.parametrize("kind", ["vulkan", "xnnpack"])
@pytest.mark.gpu_sample(kind=["vulkan"])
def test_four_bit_layers_keep_their_size(lapilli, options, kind):
    """The exporter has no portable operators for these."""
    specs = FOUR_BITS + (WEIGHTS_ONLY if kind == "vulkan" else [])
    folder = export("four-bits", modules.torchao_layers, *specs, kind=kind, backend=modules.fused)
    check_layers(lapilli, folder, options)
    planned = plan(lapilli, folder, *options)
    assert {node["op"] for node in planned["nodes"]} <= {"linear", "add", "embedding", "copy"}
    padded = sum(k * (n + -n % 16) for *_, k, n in specs)  # AVX-512 has 16 rows in a panel
    assert planned["weight_bytes"] < 0.7 * padded


def test_groups_smaller_than_a_block(lapilli, options):
    check_layers(
        lapilli,
        export("small-groups", modules.torchao_layers, ("weights", 4, 16, 48, 8), kind="vulkan"),
        options,
    )


@pytest.mark.gpu_sample(device=[])
def test_other_widths_groups_and_zero_points(lapilli, options):
    settings = {"kind": "xnnpack", "backend": modules.fused, "truth": "executorch"}
    check_layers(lapilli, export("other-bits", modules.torchao_layers, *OTHER_BITS, **settings), options)


@pytest.mark.full
def test_portable_embeddings(lapilli, options):
    tables = [spec for spec in FOUR_BITS + OTHER_BITS if "embedding" in spec[0]]
    folder = export("tables", modules.torchao_layers, *tables, backend=modules.fused)
    assert b"embedding_4bit" in (folder / "model.pte").read_bytes()
    check_layers(lapilli, folder, options)


@pytest.mark.parametrize("kind", ["xnnpack", *costly("portable", "vulkan")])
def test_dynamic_int8(lapilli, options, kind):
    folder = export("dynamic", modules.linears, (64, 33), (20, 7), kind=kind, quantize="int8-dynamic")
    check_layers(lapilli, folder, options)


@pytest.mark.parametrize("bits", [8, *costly(4)])
def test_weight_only_linear_from_the_vulkan_quantizer(lapilli, options, bits):
    """ExecuTorch aborts on the int8 one, for want of a shader: github.com/pytorch/executorch/issues/22429."""
    quantizer = modules.vulkan_weights(bits)
    folder = export("weight-only", modules.linears, (64, 33), (20, 7), kind="vulkan", quantize=quantizer)
    assert {8: b"_weight_int8pack_mm", 4: b"linear_qcs4w"}[bits] in (folder / "model.pte").read_bytes()
    check(lapilli, folder, *options, *PRECISE, tolerance=F16_SCALES)
    check_distance(lapilli, folder, options, ROUNDING_NOISE)


@pytest.mark.parametrize("kind", ["vulkan", *costly("xnnpack")])
@pytest.mark.parametrize("quantize", ["int8", *costly("int8-per-tensor")])
@pytest.mark.gpu_sample(device=[])
def test_static_int8(lapilli, options, kind, quantize):
    if (kind, quantize) == ("vulkan", "int8-per-tensor"):
        pytest.skip("ExecuTorch 1.5.1 cannot export it: its Vulkan convolution pattern asserts")
    check_steps(lapilli, export("static", modules.static_layers, kind=kind, quantize=quantize), options, 1)


def test_only_what_the_program_leaves_in_f32_is_rounded(lapilli, options):
    """A second rounding would move 15% of a static layer's results to other codes."""
    static = export("static", modules.static_layers, kind="vulkan", quantize="int8")
    dynamic = export("dynamic", modules.linears, (64, 33), (20, 7), kind="xnnpack", quantize="int8-dynamic")

    def rounds(folder, *options):
        return any("int8" in node["kernel"] for node in plan(lapilli, folder, *options)["nodes"])

    assert rounds(dynamic, "--device", "cpu") and not rounds(static, *options)


def test_the_cpu_computes_static_layers_with_integers(lapilli):
    folder = export("static", modules.static_layers, kind="vulkan", quantize="int8")
    nodes = plan(lapilli, folder, "--device", "cpu")["nodes"]
    kernels = {node["kernel"] for node in nodes if node["op"] in ("convolution", "linear")}
    assert {"integer_convolution", "integer_depthwise", "integer_linear"} <= kernels


def test_a_gpu_computes_static_layers_with_integers(lapilli, vulkan):
    """`verify` gives the kernels their operands as codes."""
    folder = export("static", modules.static_layers, kind="vulkan", quantize="int8")
    if (
        "int8"
        not in next(d for d in json.loads(lapilli("devices", "--json").stdout) if vulkan in d["id"])[
            "kernel_sets"
        ]
    ):
        pytest.skip("the driver has no int8 dot product")
    nodes = plan(lapilli, folder, "--device", vulkan)["nodes"]
    assert {"integer_convolution", "integer_linear"} <= {node["kernel"] for node in nodes}
    assert "map" not in {node["kernel"] for node in nodes if node["op"] == "snap"}
    assert "agree" in lapilli("verify", folder / "model.pte", "--device", vulkan).stdout


@pytest.mark.full
def test_portable_static_int8(lapilli, options):
    folder = export("static", modules.static_layers, quantize="int8", backend=modules.fused)
    check_steps(lapilli, folder, options, 1)


@pytest.mark.full
def test_static_int8_against_xnnpack(lapilli, options):
    folder = export("static", modules.static_layers, kind="xnnpack", quantize="int8", truth="executorch")
    for run in runs(folder):
        pairs = zip(execute(lapilli, folder, *options, run=run), arrays(folder / run, "output"), strict=True)
        assert max(steps_off(*pair).max() for pair in pairs) < 1.5


def test_operators(lapilli, options):
    check(lapilli, export("quantized-operators", modules.operators, truth="executorch"), *options)


def test_affine_grids(lapilli, options):
    check(lapilli, export("affine-grids", modules.affine_grids, kind="vulkan"), *options)


@pytest.mark.parametrize(
    "weights, bits, error", [("f16", 16, 1e-3), ("q8_0", 8.5, 0.012), ("q4_0", 4.5, 0.2)]
)
def test_floats_are_stored_smaller_on_request(lapilli, options, weights, bits, error):
    folder, options = export("float-layers", modules.float_layers), [*options, "--weights", weights]
    for kernels, bound in (
        (PRECISE, error),
        ([], error if weights == "f16" else np.hypot(error, ROUNDING_NOISE)),
    ):
        actual = execute(lapilli, folder, *options, *kernels)
        for ours, true in zip(actual, arrays(folder / "forward", "output"), strict=True):
            assert 0 < distance(ours, true) < bound
    least = (64 + 40) * 320 * bits / 8 + 16 * 40 * 2
    assert least <= plan(lapilli, folder, *options)["weight_bytes"] < 1.1 * least


def test_an_unknown_weight_type_is_refused(lapilli):
    program = export("float-layers", modules.float_layers) / "model.pte"
    assert "f16, q8_0 or q4_0" in lapilli("plan", program, "--weights", "q3", status=2).stderr


NETWORKS = [networks.mobilenet_v2, networks.resnet18]


@pytest.mark.full
@pytest.mark.parametrize("build", NETWORKS)
def test_int8_network_gives_executorchs_class(lapilli, options, build):
    folder = export(f"int8-{build.__name__}", build, kind="xnnpack", quantize="int8", truth="executorch")
    [actual], [expected] = execute(lapilli, folder, *options), arrays(folder / "forward", "output")
    print(f"logits at most {steps_off(actual, expected).max():.0f} steps off")
    assert actual.argmax() == expected.argmax()


@pytest.mark.full
@pytest.mark.parametrize("build", NETWORKS)
def test_each_operator_of_an_int8_network(lapilli, options, build):
    folder = export(f"cut-{build.__name__}", modules.cut_network, build, kind="xnnpack", truth="executorch")
    check_steps(lapilli, folder, options, 2)
