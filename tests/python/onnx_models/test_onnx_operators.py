"""What ONNX's own tests leave out, against onnxruntime: older opsets, functions, and its own operators."""

import re

import numpy as np
import pytest
from harness import ROOT
from onnx_files import check, floats, parse, plan, write

X = floats(2, 4, 6, 8)
BYTES = np.random.default_rng(0).integers(-128, 128, (8, 5), np.int8)
RECURRENT = "t = Reshape(x, shape) y, h = "
LENGTHS = {"shape": [6, 8, 8], "n": np.int32([6, 1, 3, 6, 2, 5, 4, 6])}

# The opset, the nodes that make y from x, and their weights.
CASES = {
    "softmax over several axes": (11, "y = Softmax(x)", {}),
    "log softmax over several axes": (11, "y = LogSoftmax <axis = 2> (x)", {}),
    "hardmax over several axes": (11, "y = Hardmax(x)", {}),
    "axes as attributes": (
        11,
        "a = ReduceSum <axes = [1]> (x) b = Squeeze <axes = [1]> (a) y = Unsqueeze <axes = [-1, 0]> (b)",
        {},
    ),
    "sizes as attributes": (11, "a, y = Split <axis = -1, split = [3, 5]> (x)", {}),
    "bounds as attributes": (
        9,
        "a = Clip <min = -0.5> (x) y = Slice <starts = [1], ends = [99], axes = [2]> (a)",
        {},
    ),
    "padding as attributes": (9, "y = Pad <pads = [0, 0, 1, 2, 0, 0, 3, -1], value = 2.0> (x)", {}),
    "k as an attribute": (9, "y, i = TopK <k = 3> (x)", {}),
    "upsample": (9, 'y = Upsample <mode = "linear"> (x, s)', {"s": np.float32([1, 1, 2, 1.5])}),
    "the first resize": (10, "y = Resize(x, s)", {"s": np.float32([1, 1, 0.6, 2.5])}),
    "resize with empty inputs": (
        11,
        'y = Resize <mode = "linear", coordinate_transformation_mode = "asymmetric"> (x, e, e, s)',
        {"e": np.float32([]), "s": [2, 4, 9, 5]},
    ),
    "nearest of a third": (13, "y = Resize(x, , , s)", {"s": [2, 4, 2, 12]}),
    "aligned corners by scales": (
        13,
        'y = Resize <mode = "linear", coordinate_transformation_mode = "align_corners"> (x, , s)',
        {"s": np.float32([1, 1, 1.7, 0.7])},
    ),
    "slices to the very ends": (
        13,
        "y = Slice(x, s, e, a, t)",
        {"s": [-1, 1], "e": [-(2**63), 2**63 - 1], "a": [3, 2], "t": [-3, 2]},
    ),
    "same padding": (
        13,
        'y = Conv <auto_pad = "SAME_LOWER", strides = [2, 3], group = 2> (x, w)',
        {"w": floats(6, 2, 3, 4)},
    ),
    "transposed to a shape": (
        13,
        "y = ConvTranspose <strides = [2, 2], output_shape = [12, 16]> (x, w)",
        {"w": floats(4, 3, 3, 3)},
    ),
    "pools that round up": (
        19,
        "a = MaxPool <kernel_shape = [3, 2], strides = [2, 3], ceil_mode = 1> (x) "
        "y = AveragePool <kernel_shape = [2, 2], strides = [2, 2], pads = [1, 0, 0, 0], ceil_mode = 1> (a)",
        {},
    ),
    "indices of maxima": (
        13,
        "m, i = MaxPool <kernel_shape = [2, 3], storage_order = 1> (x) y = Cast <to = 1> (i)",
        {},
    ),
    "einsum of three": (
        13,
        'y = Einsum <equation = "b...ij, jk, ik -> ...kb"> (x, v, w)',
        {"v": floats(8, 3), "w": floats(6, 3)},
    ),
    "lstm": (
        14,
        RECURRENT + 'LSTM <hidden_size = 3, direction = "bidirectional"> (t, w, r, b, n)',
        {"w": floats(2, 12, 8), "r": floats(2, 12, 3), "b": floats(2, 24)} | LENGTHS,
    ),
    "gru": (
        14,
        RECURRENT + 'GRU <hidden_size = 3, direction = "reverse", linear_before_reset = 1> (t, w, r, b, n)',
        {"w": floats(1, 9, 8), "r": floats(1, 9, 3), "b": floats(1, 18)} | LENGTHS,
    ),
    "rnn": (
        14,
        RECURRENT + 'RNN <hidden_size = 3, activations = ["Relu"], clip = 2.0> (t, w, r, , n)',
        {"w": floats(1, 3, 8), "r": floats(1, 3, 3)} | LENGTHS,
    ),
    "sequences": (
        13,
        "a = SplitToSequence <axis = 1, keepdims = 0> (x) "
        "b = SequenceErase(a, i) "
        "c = SequenceAt(a, i) "
        "d = SequenceInsert(b, c) "
        "y = ConcatFromSequence <axis = -1, new_axis = 1> (d)",
        {"i": -3},
    ),
    "moving codes": (
        13,
        "a = QuantizeLinear(x, s, z) b = Transpose <perm = [0, 1, 3, 2]> (a) "
        'c = Resize <coordinate_transformation_mode = "tf_crop_and_resize", extrapolation_value = 9.0> '
        "(b, r, , n) y = DequantizeLinear(c, s, z)",
        {
            "s": np.float32(1 / 32),
            "z": np.uint8(120),
            "r": np.float32([0, 0, 0.2, -0.3, 1, 1, 1.4, 0.9]),
            "n": [2, 4, 5, 7],
        },
    ),
    "gelus": (
        17,
        "a = com.microsoft.Gelu(x) "
        "c = com.microsoft.BiasGelu(a, b) "
        "d = com.microsoft.FastGelu(c, b) "
        "y = com.microsoft.QuickGelu(d)",
        {"b": floats(8)},
    ),
    "fused product": (17, "y = com.microsoft.FusedMatMul <alpha = 0.5, transB = 1> (x, x)", {}),
    "skip norms": (
        17,
        "t = Reshape(x, shape) "
        "a = com.microsoft.SkipLayerNormalization <epsilon = 0.1> (t, t, g, b, b) "
        "c, , , d = com.microsoft.SkipSimplifiedLayerNormalization <epsilon = 0.1> (a, t, g) "
        "e = Add(c, d) "
        "y = SimplifiedLayerNormalization(e, g)",
        {"shape": [6, 8, 8], "g": floats(8), "b": floats(8, seed=1)},
    ),
    "fused dynamic quantization": (
        17,
        "q, s, z = DynamicQuantizeLinear(x) "
        "a = com.microsoft.MatMulIntegerToFloat(q, w, s, t, z) "
        "c = com.microsoft.DynamicQuantizeMatMul(x, w, t, , b) "
        "y = Add(a, c)",
        {"w": BYTES // 2, "t": abs(floats(5)) / 64, "b": floats(5)},
    ),
    "qlinear activations": (
        17,
        "a = QuantizeLinear(x, s, z) "
        "b = com.microsoft.QLinearLeakyRelu <alpha = 0.3> (a, s, z, s, z) "
        "c = com.microsoft.QLinearSoftmax <axis = -1, opset = 13> (b, s, z, t, o) "
        "y = DequantizeLinear(c, t, o)",
        {"s": np.float32(0.031), "z": np.uint8(120), "t": np.float32(1 / 256), "o": np.uint8(0)},
    ),
}


def model_of(name):
    opset, nodes, weights = CASES[name]
    return parse(f"(float[2, 4, 6, 8] x) => (float[] y) {{ {nodes} }}", opset, **weights)


@pytest.mark.gpu_sample(name=["lstm", "upsample"])
@pytest.mark.parametrize("name", CASES)
def test_operator(tmp_path, device, name):
    """A lookup table may round the other way."""
    check(
        write(tmp_path, model_of(name)), [X], device=device, tolerance=1 / 250 if "qlinear" in name else 1e-4
    )


FUNCTIONS = """(float[2, 4, 6, 8] x) => (float[] y, float[] z) {
    y = local.Twice <slope = 0.5> (x)
    z = local.Leak(x)
}
<domain: "local", opset_import: ["": 17, "local": 1]> Twice <slope> (x) => (y) {
    z = local.Leak <leak: float = @slope> (x)
    y = Add(z, x)
}
<domain: "local", opset_import: ["": 17]> Leak <leak: float = 0.25> (y) => (x) {
    x = LeakyRelu <alpha: float = @leak> (y)
}"""

CONTROL = """(float[N, 3] x) => (float[] y, float[] all) {
    shape = Shape(x)
    rows = Gather(shape, zero)
    is_long = Less(two, rows)
    first = If (is_long) <then_branch = long () => (float[] a) { a = Neg(x) },
        else_branch = short () => (float[] a) { a = Abs(x) }>
    y, all = Loop (rows, yes, first)
        <body = turn (int64 i, bool go, float[] sum) => (bool on, float[] next, float[] row) {
        row = Gather(x, i)
        next = Add(sum, row)
        on = Less(i, two)
    }>
}"""


def control():
    return parse(CONTROL, zero=0, two=2, yes=True)


def test_a_model_s_own_functions(tmp_path):
    check(write(tmp_path, parse(FUNCTIONS)), [X])


@pytest.mark.parametrize("rows", [1, 2, 5])
def test_branches_and_loops_follow_the_shapes(tmp_path, rows):
    check(write(tmp_path, control()), [floats(rows, 3)])


def test_shapes_that_the_graph_computes_leave_no_nodes(tmp_path):
    text = """(float[N, C, 8] x) => (float[] y) {
        a = Shape(x) b = Gather(a, one) c = Div(b, two) d = Unsqueeze(c, first) e = Slice(a, first, second)
        f = Concat <axis = 0> (e, d, rest) g = Reshape(x, f) y = Relu(g) }"""
    path = write(tmp_path, parse(text, one=1, two=2, first=[0], second=[1], rest=[-1]))
    assert [node["op"] for node in plan(path, "--shape", "3x6x8")["nodes"]] == ["clamp"]
    assert check(path, [floats(5, 4, 8)])[0].shape == (5, 2, 16)


def test_the_manual_lists_the_operators():
    sources = "".join(path.read_text() for path in (ROOT / "src/import/onnx/ops").glob("*.c"))
    rows = re.findall(r'^    (?:\{|[A-Z]+\()"(?:com\.microsoft\.)?([A-Z]\w+)",', sources, re.MULTILINE)
    table = (ROOT / "docs" / "onnx.md").read_text().split("## Operators")[1].split("\n\n")[1]
    assert sorted(re.findall(r"`([A-Z]\w+)`", table)) == sorted(rows)


ERF = "a = Div(x, root) b = Erf(a) c = Add(b, one)"
NORM = """m = ReduceMean <axes = [-1]> (x) d = Sub(x, m) p = Pow(d, two) v = ReduceMean <axes = [-1]> (p)
    e = Add(v, half) s = Sqrt(e) n = Div(d, s) y = Mul(n, row)"""
NUMBERS = {name: np.float32(x) for name, x in {"root": 2**0.5, "one": 1, "two": 2, "half": 0.5}.items()}
NUMBERS |= {"row": floats(8), "w": floats(8, 4, 1, 1), "channels": floats(8, 1, 1)}


@pytest.mark.gpu_sample(ops=[])
@pytest.mark.parametrize(
    ("nodes", "ops"),
    [
        (f"{ERF} d = Mul(x, c) y = Mul(d, half)", "gelu"),
        (f"{ERF} d = Mul(x, half) y = Mul(c, d)", "gelu"),
        (f"{ERF} y = Mul(x, c)", "div erf affine mul"),
        ("a = HardSigmoid <alpha = 0.16666667> (x) y = Mul(x, a)", "hardswish"),
        ("a = HardSigmoid(x) y = Mul(x, a)", "affine clamp mul"),
        (NORM, "reduce affine sub rms_norm"),
        ("a = Conv(x, w) b = Mul(channels, a) c = Add(b, channels) y = Relu(c)", "convolution"),
        ("a = Conv(x, w) y = Add(a, row)", "convolution add"),
        ("a = Conv(x, w) b = Add(a, channels) y = Mul(a, b)", "convolution add mul"),
    ],
    ids=lambda text: text[-24:],
)
def test_what_exporters_take_apart_is_put_together(tmp_path, device, nodes, ops):
    path = write(tmp_path, parse(f"(float[2, 4, 6, 8] x) => (float[] y) {{ {nodes} }}", **NUMBERS))
    check(path, [X], device=device)
    assert [node["op"] for node in plan(path)["nodes"] if node["op"] != "copy"] == ops.split()
