"""Models that cannot run are refused with the cause, and damaged ones crash nothing."""

import random

import numpy as np
import onnx
import pytest
import test_onnx_files as files
import test_onnx_operators as operators
import test_onnx_quantized as quantized
from onnx_files import floats, input_words, parse, write
from onnx_mutations import mutated


@pytest.fixture
def refusal(lapilli, tmp_path):
    def refuse(model):
        (tmp_path / "model.onnx").write_bytes(
            model if isinstance(model, bytes) else model.SerializeToString()
        )
        return lapilli("plan", tmp_path / "model.onnx", "--device", "cpu", status=1, timeout=120).stderr

    return refuse


def single(nodes, opset=17, functions="", **weights):
    return parse(f"(float[2, 3] x) => (float[] y) {{ {nodes} }} {functions}", opset, **weights)


def test_everything_that_is_missing_is_named_at_once(refusal):
    nodes = """a = Det(x) b = com.microsoft.Attention(a) c = Pad <mode = "mirror"> (b, x)
        d = Relu <leak = 2> (c) e = Cast <to = 8> (d) f = Det(e)
        y = If (f) <then_branch = g () => (float[] z) { z = DFT(x) }>"""
    assert (
        "lacks: Det, com.microsoft.Attention, Pad (mode=mirror), Relu (leak=2), "
        "any on tensors of string, DFT;"
    ) in refusal(single(nodes))


def nested(depth):
    nodes = "y = Neg(x)"
    for _ in range(depth):
        nodes = f"y = If (yes) <then_branch = g () => (float[] y) {{ {nodes} }}>"
    return single(nodes, yes=True)


def with_shape(dims):
    model = single("y = Add(x, w)", w=floats(3))
    model.graph.initializer[0].dims[:] = dims
    return model


def sparse():
    model = single("y = Neg(x)")
    model.graph.sparse_initializer.add()
    return model


def crowded():
    """A second graph would be merged with the first, so the empty nodes are spliced into the one."""
    graph = b"\x0a\x00" * (2**21 + 1)
    size = bytes([len(graph) >> shift & 127 | 128 for shift in (0, 7, 14)] + [len(graph) >> 21])
    return b"\x08\x08\x3a" + size + graph + b"\x42\x02\x10\x11"


ENDLESS = """y = Loop ("", "", x) <body = b (int64 i, bool c, float[] a) => (bool c, float[] a) {}>"""
RECURSIVE = '<domain: "local", opset_import: ["local": 1]> F (x) => (y) { y = local.F(x) }'
FAULTS = {
    "it has opset 6, and Lapilli reads 7 to 29": lambda: single("y = Neg(x)", 6),
    "it has opset 30": lambda: single("y = Neg(x)", 30),
    "nothing makes 'q' before it is read": lambda: single("y = Neg(q)"),
    "node 1 (MatMul head): ": lambda: single("a = Neg(x) [head] y = MatMul(a, w)", w=floats(4, 4)),
    "is declared as float, but is int64": lambda: single("y = Shape(x)"),
    "its attribute axis is of the wrong type": lambda: single("y = Softmax <axis = 1.0> (x)"),
    "Neg needs fewer outputs": lambda: single("y, z = Neg(x)"),
    "does not fit its shape [4]": lambda: with_shape([4]),
    "does not fit its shape [-3]": lambda: with_shape([-3]),
    "does not fit its shape [4294967296, ": lambda: with_shape([2**32, 2**32, 3]),
    "a tensor of more than 6 axes": lambda: with_shape([1] * 6 + [3]),
    "sparse initializers": sparse,
    "its graphs nest more than 16 deep": lambda: nested(17),
    "functions that nest at most 16 deep": lambda: single("y = local.F(x)", functions=RECURSIVE),
    "with its loops unrolled, it has more than": lambda: single(ENDLESS),
    "more than 2097152 nodes": crowded,
    "cut short or damaged": lambda: files.layer().SerializeToString()[:999],
    "can only be compiled as it runs": lambda: single("a = NonZero(x) y = Cast <to = 1> (a)"),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_the_cause_is_named(refusal, cause):
    assert cause in refusal(FAULTS[cause]())


def test_sixteen_levels_are_within_the_limit(lapilli, tmp_path):
    lapilli("plan", write(tmp_path, nested(16)), "--device", "cpu")


@pytest.mark.parametrize(
    ("ports", "node", "value", "cause"),
    [
        ("(int64[1] x) => (float[] y)", "y = Gather(w, x)", np.int64([3]), "3 is not from -3 to 2"),
        ("(uint16[1] x) => (uint16[] y)", "y = Add(x, x)", np.int32([65536]), "65536 is not from 0 to 65535"),
        (
            "(uint64[1] x) => (uint64[] y)",
            "y = Add(x, x)",
            np.int64([2**62]),
            "their type and int64 both hold",
        ),
    ],
)
def test_inputs_out_of_range(lapilli, tmp_path, ports, node, value, cause):
    path = write(tmp_path, parse(f"{ports} {{ {node} }}", w=floats(3, 4)))
    assert cause in lapilli("exec", path, *input_words(tmp_path, [value]), "-o", tmp_path, status=1).stderr


def test_typed_fields_and_weights_that_are_also_inputs(tmp_path):
    model = single("a = Cast <to = 1> (h) b = Cast <to = 1> (i) c = Cast <to = 1> (d) y = Sum(x, a, b, c, f)")
    for name, kind in [("h", "FLOAT16"), ("i", "INT8"), ("d", "DOUBLE"), ("f", "FLOAT")]:
        kind = getattr(onnx.TensorProto, kind)
        model.graph.initializer.append(onnx.helper.make_tensor(name, kind, [3], [-2, 0, 5]))
        model.graph.input.append(onnx.helper.make_tensor_value_info(name, kind, [3]))
    files.check(write(tmp_path, model), [floats(2, 3)])


def test_mutated_models_crash_nothing(program, tmp_path):
    models = [*map(operators.model_of, operators.CASES), parse(operators.FUNCTIONS), operators.control()]
    models += [quantized.blocks(4, 16, "packed", 32, 2), files.annotated(names="{0: 'a', 1: \"b's\"}")]
    models += [onnx.load(quantized.quantized(tmp_path, form, "mixed")) for form in quantized.FORMS]
    models += [onnx.load(files.with_external_data(tmp_path), load_external_data=False)]

    def fuzz(models, folder, runs):
        folder.mkdir()
        for number, model in enumerate(models):
            (folder / f"{number}.onnx").write_bytes(model.SerializeToString())
        done = program("fuzz_onnx")(f"-runs={runs}", *sorted(folder.iterdir()), env={"TMPDIR": str(tmp_path)})
        assert done.stdout == f"{len(models) * (runs + 1)} inputs\n"

    fuzz(models, tmp_path / "seeds", 100)
    rng = random.Random(0)
    fuzz([mutated(rng, model) for model in models[:-1] * 20], tmp_path / "changed", 0)
