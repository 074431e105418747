"""Signatures, dynamic sizes, control flow, state, and operators that come in groups."""

import struct

import numpy as np
import pytest
from executors import make_calls
from litert import (
    RELU,
    TANH,
    LiteRT,
    Model,
    Quant,
    Subgraph,
    assert_match,
    check,
    floats,
    options,
    run,
    schema,
)


def two_signatures():
    model, weight = Model(), floats(4, 6)
    for graph, name, function in [(model, "encode", "TANH"), (Subgraph(model), "decode", "ABS")]:
        x, shift = graph.input(floats(2, 6)), graph.input(floats(4))
        y = graph.op(function, [graph.op("FULLY_CONNECTED", [x, weight, shift], options("FullyConnected"))])
        graph.output(y)
        graph.sign(name, {"shift": shift, "x": x}, {"y": y})
    return model


def test_each_signature_is_a_method(tmp_path):
    model = two_signatures()
    path, (x, shift) = model.write(tmp_path), model.feeds
    for name in ["encode", "decode"]:
        expected = LiteRT(path).interpreter.get_signature_runner(name)(x=x, shift=shift)
        assert_match(*run(tmp_path, path, "cpu", model.feeds, method=name), [expected["y"]])
    ((_, message),) = make_calls(tmp_path, path, "cpu", ("forward", model.feeds))
    assert message.endswith("it has encode, decode")


def any_size():
    """As the converter writes a flattening whose batch is open."""
    model = Model()
    x = model.input(floats(1, 1, 4, 3), shapeSignature=[-1, -1, 4, 3])
    y = model.op("CONV_2D", [x, floats(5, 3, 3, 3), floats(5)], options("Conv2D", strideH=2, strideW=1))
    shape = model.op("SHAPE", [y], options("Shape", outType=schema.TensorType.INT32), dtype="int32")
    batch = model.op(
        "STRIDED_SLICE", [shape, [0], [1], [1]], options("StridedSlice", shrinkAxisMask=1), dtype="int32"
    )
    flat = model.op("PACK", [batch, np.int32(-1)], options("Pack", valuesCount=2), dtype="int32")
    model.output(model.op("RESHAPE", [y, flat]))
    return model


def test_dynamic_sizes(tmp_path, device):
    check(
        any_size(),
        tmp_path,
        device,
        [[floats(batch, height, 4, 3)] for batch, height in [(1, 1), (3, 8), (2, 5)]],
    )


def test_the_other_sizes_are_fixed(tmp_path):
    ((status, message),) = make_calls(
        tmp_path, any_size().write(tmp_path), "cpu", ("forward", [floats(1, 2, 5, 3)])
    )
    assert status < 0 and "input 0 must have the shape [?, ?, 4, 3], not [1, 2, 5, 3]" in message


def subgraph(model, arrays, build):
    graph = Subgraph(model)
    graph.output(*build(graph, *map(graph.input, arrays)))
    return graph.index


def branching():
    model, x = Model(), floats(5)
    then, otherwise = (
        subgraph(model, [x], lambda g, x, name=name: [g.op(name, [x])]) for name in ["EXP", "NEG"]
    )
    x = model.input(x)
    condition = model.op("LESS", [np.float32(0), model.op("SUM", [x, [0]], options("Reducer"))], dtype="bool")
    model.output(
        model.op("IF", [condition, x], options("If", thenSubgraphIndex=then, elseSubgraphIndex=otherwise))
    )
    return model


def test_a_branch(tmp_path):
    check(branching(), tmp_path, feeds=[[floats(5) + shift] for shift in [3, -3, 3]])


def looping(turns, is_fed=False):
    model, carried = Model(), [np.int32(0), np.int32(turns), floats(2, 4)]

    def body(g, i, end, x):
        y = g.op(
            "TANH", [g.op("FULLY_CONNECTED", [x, floats(4, 4) / 3, floats(4)], options("FullyConnected"))]
        )
        return [g.op("ADD", [i, np.int32(1)], options("Add"), dtype="int32"), end, y]

    settings = options("While", bodySubgraphIndex=subgraph(model, carried, body))
    settings.condSubgraphIndex = subgraph(
        model, carried, lambda g, i, end, _: [g.op("LESS", [i, end], dtype="bool")]
    )
    inputs = [carried[0], model.input(carried[1]) if is_fed else carried[1], model.input(carried[2])]
    i, _, y = model.add("WHILE", inputs, [model.tensor(x.dtype, x.shape) for x in carried], settings)
    model.output(i, y)
    return model


@pytest.mark.parametrize("turns", [0, 300])
def test_a_loop_of_a_fixed_length_is_unrolled(lapilli, tmp_path, turns):
    check(looping(turns), tmp_path)
    lapilli("plan", tmp_path / "model.tflite", "--device", "cpu")


def test_a_loop_whose_length_is_an_input(tmp_path):
    check(looping(3, is_fed=True), tmp_path, feeds=[[np.int32(turns), floats(2, 4)] for turns in [3, 1, 4]])


def test_a_composite_runs_as_its_decomposition(tmp_path):
    model, x = Model(), floats(5)
    inner = subgraph(
        model, [x], lambda g, x: [g.op("MUL", [x, g.op("LOGISTIC", [x])], options("Mul"), shape=[5])]
    )
    settings = options(
        "StableHLOComposite", name="example.silu", decompositionSubgraphIndex=inner, compositeAttributes=[]
    )
    model.output(model.op("STABLEHLO_COMPOSITE", [model.input(x)], settings, shape=[5]))
    check(model, tmp_path)


def streaming():
    """A window of the latest five rows, as streaming audio models keep it."""

    def handle(graph):
        return graph.op(
            "VAR_HANDLE", [], options("VarHandle", container="", sharedName="rows"), dtype="resource"
        )

    model = Model()
    start = Subgraph(model)
    start.add("ASSIGN_VARIABLE", [handle(start), start.op("NEG", [floats(5, 3)])], [])
    model.add("CALL_ONCE", [], [], options("CallOnce", initSubgraphIndex=start.index))
    rows = handle(model)
    old = model.op("READ_VARIABLE", [rows], shape=[5, 3])
    joined = model.op("CONCATENATION", [old, model.input(floats(2, 3))], options("Concatenation"))
    model.add("ASSIGN_VARIABLE", [rows, model.op("SLICE", [joined, [2, 0], [5, 3]])], [])
    model.output(joined, old)
    return model


def test_variables_last_from_run_to_run(tmp_path, device):
    check(streaming(), tmp_path, device, [[floats(2, 3, seed=seed)] for seed in range(4)])


def recurrent(name, shape, weights, states, settings, more=()):
    """Weights are given as their shapes, or None."""
    model = Model()
    weights, more = (
        [size and floats(*size, seed=i) / 2 for i, size in enumerate(each)] for each in (weights, more)
    )
    states = [model.tensor(shape=state, isVariable=True) for state in states]
    model.output(model.op(name, [model.input(floats(*shape)), *weights, *states, *more], settings))
    return model


def lstm(name, shape, settings, coupled=False, extras=False):
    """The extras are peepholes, a projection and layer norms."""
    width, gates = 3 if extras else 6, [not coupled, True, True, True]
    groups = [
        ((6, 4), gates),
        ((6, width), gates),
        ((6,), [extras and not coupled, extras, extras]),
        ((6,), gates),
    ]
    weights = [size if wanted else None for size, each in groups for wanted in each]
    weights += [(3, 6), (3,)] if extras else [None, None]
    norms = [(6,) if extras and wanted else None for wanted in gates]
    return recurrent(name, shape, weights, [(2, width), (2, 6)], settings, norms)


def sequence_lstm(shape, coupled=False, extras=False, **settings):
    settings = options("UnidirectionalSequenceLSTM", fusedActivationFunction=TANH, **settings)
    return lstm("UNIDIRECTIONAL_SEQUENCE_LSTM", shape, settings, coupled, extras)


def rnn(name, shape, settings):
    return recurrent(name, shape, [(6, 4), (6, 6), (6,)], [(2, 6)], settings)


RECURRENT = {
    "lstm": lambda: sequence_lstm((2, 5, 4)),
    "lstm with everything": lambda: sequence_lstm(
        (5, 2, 4), extras=True, timeMajor=True, cellClip=0.6, projClip=0.7
    ),
    "coupled lstm": lambda: sequence_lstm((2, 5, 4), coupled=True),
    "lstm step": lambda: lstm("LSTM", (2, 4), options("LSTM", fusedActivationFunction=RELU)),
    "rnn": lambda: rnn(
        "UNIDIRECTIONAL_SEQUENCE_RNN", (2, 5, 4), options("SequenceRNN", fusedActivationFunction=TANH)
    ),
    "rnn step": lambda: rnn("RNN", (2, 4), options("RNN", fusedActivationFunction=RELU)),
    "svdf": lambda: recurrent(
        "SVDF",
        (2, 4),
        [(6, 4), (6, 3), (3,)],
        [(2, 18)],
        options("SVDF", rank=2, fusedActivationFunction=RELU),
    ),
}


@pytest.mark.gpu_sample(name=["lstm", "svdf"])
@pytest.mark.parametrize("name", RECURRENT)
def test_a_recurrent_layer_keeps_its_state(tmp_path, device, name):
    model = RECURRENT[name]()
    check(model, tmp_path, device, [[floats(*model.feeds[0].shape, seed=seed)] for seed in range(4)])


def quantized_weight(model, *shape, seed, dtype="int8"):
    weight = floats(*shape, seed=seed) / shape[1] ** 0.5
    quant = Quant.symmetric(weight, None, np.iinfo(dtype).max // (1 if dtype == "int8" else 16))
    return model.constant(quant.encode(weight, dtype), quant), quant.scale


def quantized_bias(model, size, scale):
    return model.constant(Quant(scale).encode(floats(size) / 2, "int32"), Quant(scale))


def integer_lstm():
    model, given, hidden = Model(), Quant(0.02, 5), Quant(1 / 128, -2)
    x = model.input(given.encode(floats(2, 8, 32), "int8"), given)
    weights, scales = zip(*(quantized_weight(model, 32, 32, seed=seed) for seed in range(8)))
    biases = [quantized_bias(model, 32, scale * given.scale) for scale in scales[:4]]
    states = [
        model.tensor(*each, isVariable=True)
        for each in [("int8", [2, 32], hidden), ("int16", [2, 32], Quant(2**-12))]
    ]
    inputs = [x, *weights, *[None] * 3, *biases, None, None, *states, *[None] * 4]
    settings = options("UnidirectionalSequenceLSTM", fusedActivationFunction=TANH, cellClip=10)
    model.output(model.op("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, settings, dtype="int8", quant=hidden))
    model.table.operators[0].intermediates = [
        *(model.tensor() for _ in range(4)),
        model.tensor("int8", quant=hidden),
    ]
    return model


def integer_svdf():
    model, given, state = Model(), Quant(0.02, 5), Quant(2**-10)
    x = model.input(given.encode(floats(2, 32), "int8"), given)
    (features, _), (times, scale) = (
        quantized_weight(model, 12, 32, seed=1),
        quantized_weight(model, 12, 3, seed=2, dtype="int16"),
    )
    inputs = [x, features, times, quantized_bias(model, 6, scale * state.scale)]
    inputs.append(model.tensor("int16", [2, 36], state, isVariable=True))
    settings = options("SVDF", rank=2, fusedActivationFunction=RELU)
    model.output(model.op("SVDF", inputs, settings, dtype="int8", quant=Quant(0.03, -20)))
    return model


@pytest.mark.parametrize("build", [integer_lstm, integer_svdf])
def test_a_full_integer_recurrent_layer(tmp_path, build):
    model = build()
    feeds = [[Quant(0.02, 5).encode(floats(*model.feeds[0].shape, seed=seed), "int8")] for seed in range(5)]
    check(model, tmp_path, feeds=feeds, steps=1)


def spectrum(shape, lengths):
    model = Model()
    z = model.op("RFFT2D", [model.input(floats(*shape)), lengths], dtype="complex64")
    z = model.op("RESHAPE", [z, [shape[0], -1]], dtype="complex64")
    model.output(*(model.op(name, [z]) for name in ["COMPLEX_ABS", "REAL", "IMAG"]))
    return model


@pytest.mark.parametrize(("shape", "lengths"), [((7, 1, 400), [1, 512]), ((2, 5, 20), [8, 16])])
def test_a_spectrum(tmp_path, device, shape, lengths):
    check(spectrum(shape, lengths), tmp_path, device)


def unpooling(size):
    """MediaPipe's operators have C structs for options, in which 1 is SAME and 2 is VALID."""
    model, settings = Model(), struct.pack("10i", 2, size, size, size, size, *[0] * 5)
    pooled = [model.tensor(shape=[2, 3, 2, 5]) for _ in range(2)]
    model.add("MaxPoolingWithArgmax2D", [model.input(floats(2, 3 * size, 2 * size, 5))], pooled, settings)
    model.output(model.op("MaxUnpooling2D", pooled, settings, shape=model.feeds[0].shape), *pooled)
    return model


@pytest.mark.parametrize("size", [2, 3])
def test_mediapipe_s_unpooling(tmp_path, device, size):
    """The places are MediaPipe's own floats, where XNNPACK keeps bits that only it reads."""
    model = unpooling(size)
    ((spread, maxima, places),) = run(tmp_path, model.write(tmp_path), device, model.feeds)
    windows = (
        model.feeds[0].reshape(2, 3, size, 2, size, 5).transpose(0, 1, 3, 5, 2, 4).reshape(2, 3, 2, 5, -1)
    )
    assert_match([maxima, places], [windows.max(-1), np.float32(windows.argmax(-1) + 0.1)])
    del model.table.outputs[1:]
    assert_match([spread], LiteRT(model.write(tmp_path), xnnpack=True).run(*model.feeds))


@pytest.mark.parametrize(("padding", "taps", "size"), [(1, 2, (8, 12)), (1, 4, (8, 12)), (2, 3, (9, 13))])
def test_mediapipe_s_transposed_convolution(tmp_path, padding, taps, size):
    model = Model()
    inputs = [model.input(floats(1, 4, 6, 3)), floats(5, taps, taps, 3), floats(5)]
    model.output(
        model.op("Convolution2DTransposeBias", inputs, struct.pack("3i", padding, 2, 2), shape=[1, *size, 5])
    )
    check(model, tmp_path, xnnpack=True)
