"""Each builtin operator alone, in floats and quantized, against LiteRT's reference kernel."""

import re
from dataclasses import dataclass

import numpy as np
import pytest
from harness import ROOT
from litert import (
    RELU,
    RELU_1,
    RELU_6,
    SAME,
    VALID,
    LiteRT,
    Model,
    Quant,
    assert_match,
    check,
    fit,
    floats,
    options,
    run,
    schema,
)

FLOAT, INT8, UINT8, INT16 = "float32", "int8", "uint8", "int16"
BYTES, SIGNED, ALL = [FLOAT, INT8, UINT8], [FLOAT, INT8, INT16], [FLOAT, INT8, UINT8, INT16]
NO_UINT8 = [FLOAT, INT8]


@dataclass
class Fed:
    """An input of the model. Other arrays are constants."""

    array: np.ndarray


@dataclass
class Weight:
    """The last one of an operator scales its Bias. Signed codes have a scale for each index of the axis."""

    array: np.ndarray
    axis: int | None = 0


@dataclass
class Bias:
    array: np.ndarray


def x(*shape, seed=0):
    return Fed(floats(*shape, seed=seed) * 2 + 0.5)


def y(*shape):
    return Fed(floats(*shape, seed=1) - 0.3)


def positive(*shape):
    return Fed(np.abs(floats(*shape, seed=2)) + 0.5)


def ints(*shape, low=-9, high=10, seed=0, dtype=np.int32):
    return Fed(np.random.default_rng(seed).integers(low, high, shape).astype(dtype))


def bools(*shape, seed=0):
    return Fed(floats(*shape, seed=seed) > 0)


def fed(*values):
    return Fed(np.array(values, np.int32))


def layer(*shape, axis=0):
    return [Weight(floats(*shape, seed=3) / 3, axis), Bias(floats(shape[axis or 0], seed=4))]


CASES = {}


def case(name, inputs, settings=None, kinds=(FLOAT,), results=(FLOAT,), shared=False, quant=None, gpu=True):
    """With `shared`, LiteRT wants one scale for all tensors. `quant` is the result's scale and its zero
    point in int8, where that is fixed."""
    label = f"{name}-{sum(key.startswith(f'{name}-') and key.endswith(kinds[0]) for key in CASES)}"
    for kind in kinds:
        CASES[f"{label}-{kind}"] = (name, inputs, settings, kind, results, shared, quant, gpu)


def moves(name, inputs, settings=None, kinds=BYTES, **more):
    case(name, inputs, settings, kinds, shared=True, **more)


def window(name, padding, height, width, activation=0, **more):
    return options(
        name, padding=padding, strideH=height, strideW=width, fusedActivationFunction=activation, **more
    )


def sliced(begin=0, end=0, ellipsis=0, new=0, single=0, **more):
    masks = {"beginMask": begin, "endMask": end, "ellipsisMask": ellipsis, "newAxisMask": new}
    return options("StridedSlice", shrinkAxisMask=single, **masks, **more)


IMAGE = x(2, 9, 8, 6)

# fmt: off
for each in ["CEIL", "COS", "FLOOR", "NEG", "ROUND", "SIGN", "SIN", "SQUARE"]:
    case(each, [x(3, 17)])
for each, numbers in {"ABS": SIGNED, "ELU": NO_UINT8, "EXP": NO_UINT8, "HARD_SWISH": BYTES, "RELU": ALL,
                      "RELU6": ALL,
                      "RELU_0_TO_1": BYTES, "RELU_N1_TO_1": BYTES}.items():
    case(each, [y(3, 67) if each == "EXP" else x(3, 67)], None, numbers)
for each in ["LOG", "RSQRT", "SQRT"]:
    case(each, [positive(3, 67)], None, NO_UINT8)
case("LOGISTIC", [x(3, 67)], None, BYTES, quant=(1 / 256, -128))
case("TANH", [x(3, 67)], None, BYTES, quant=(1 / 128, 0))
case("GELU", [x(3, 67)], options("Gelu"), BYTES)
case("GELU", [x(3, 67)], options("Gelu", approximate=True))
case("LEAKY_RELU", [x(3, 67)], options("LeakyRelu", alpha=0.3), ALL)
case("PRELU", [IMAGE, floats(1, 1, 6) / 2], None, BYTES)
case("FAKE_QUANT", [x(3, 67)], options("FakeQuant", min=-1.3, max=4, numBits=6))

for each in ["Add", "Sub", "Mul"]:
    case(each.upper(), [IMAGE, y(2, 9, 8, 6)], options(each), ALL)
    case(each.upper(), [x(3, 1, 17), floats(5, 1)], options(each, fusedActivationFunction=RELU_6), BYTES)
    case(each.upper(), [ints(4, 5), ints(5, seed=1)],
         options(each, fusedActivationFunction=RELU), results=["int32"])
case("ADD", [x(5), np.float32(1.5)], options("Add", fusedActivationFunction=RELU_1), BYTES)
case("ADD", [ints(5, dtype=np.int64), np.int64(1 << 40)], options("Add"), results=["int64"], gpu=False)
case("DIV", [x(3, 17), positive(17)], options("Div", fusedActivationFunction=RELU), [FLOAT, UINT8])
for each in ["DIV", "FLOOR_DIV", "FLOOR_MOD"]:
    case(each, [ints(9, 4), np.int32([3, -2, 5, -4])], results=["int32"])
for each in ["FLOOR_DIV", "FLOOR_MOD", "ATAN2"]:
    case(each, [x(3, 17), y(3, 17)])
case("POW", [positive(3, 17), y(17)])
case("SQUARED_DIFFERENCE", [x(3, 17), y(17)], None, NO_UINT8)
case("ADD_N", [x(3, 4), y(3, 4), positive(3, 4)])
for each in ["MAXIMUM", "MINIMUM"]:
    moves(each, [x(3, 17), y(17)], kinds=ALL)
case("BITWISE_XOR", [ints(9), ints(9, seed=1)], results=["int32"])
case("RIGHT_SHIFT", [ints(9), ints(9, low=0, high=3)], results=["int32"])
for each in ["EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"]:
    case(each, [ints(9, 9, high=-5), ints(9, high=-5, seed=1)], results=["bool"])
moves("LESS", [x(3, 17), y(17)], results=["bool"])
for each in ["LOGICAL_AND", "LOGICAL_OR"]:
    case(each, [bools(3, 7), bools(7, seed=1)], results=["bool"])
case("LOGICAL_NOT", [bools(7)], results=["bool"])
moves("SELECT", [bools(4), x(4, 4), y(4, 4)])
moves("SELECT_V2", [bools(4), x(4, 4), y(4, 1)])
for each in ["int32", "int64", "bool", "float16"]:
    case("CAST", [x(19)], results=[each])
case("CAST", [ints(19, low=-300, high=300)], results=["uint8"])
case("CAST", [bools(19)])

for padding, strides, activation in [(SAME, (1, 1), 0), (SAME, (2, 2), RELU_6), (VALID, (3, 2), RELU)]:
    case("CONV_2D", [IMAGE, *layer(7, 3, 2, 6)], window("Conv2D", padding, *strides, activation), ALL)
    case("DEPTHWISE_CONV_2D", [IMAGE, *layer(1, 3, 3, 6, axis=3)],
         window("DepthwiseConv2D", padding, *strides, activation, depthMultiplier=1), ALL)
    pooling = window("Pool2D", padding, *strides, activation, filterHeight=3, filterWidth=2)
    moves("MAX_POOL_2D", [IMAGE], pooling, ALL)
    moves("AVERAGE_POOL_2D", [IMAGE], pooling, ALL)
    case("L2_POOL_2D", [IMAGE], pooling)
case("CONV_2D", [IMAGE, *layer(8, 3, 3, 6)],
     window("Conv2D", SAME, 1, 1, dilationHFactor=2, dilationWFactor=3), BYTES)
case("CONV_2D", [IMAGE, *layer(4, 1, 3, 3)], window("Conv2D", SAME, 1, 1), NO_UINT8)
case("CONV_2D", [IMAGE, y(4, 2, 2, 6), floats(4)], window("Conv2D", VALID, 1, 1))
case("DEPTHWISE_CONV_2D", [IMAGE, *layer(1, 2, 3, 12, axis=3)],
     window("DepthwiseConv2D", SAME, 1, 1, depthMultiplier=2, dilationHFactor=3), BYTES)
moves("AVERAGE_POOL_2D", [IMAGE], window("Pool2D", VALID, 1, 1, filterHeight=9, filterWidth=8))
moves("AVERAGE_POOL_2D", [IMAGE], window("Pool2D", SAME, 4, 8, filterHeight=9, filterWidth=8))
for padding, size in [(SAME, [18, 24]), (SAME, [17, 22]), (VALID, [19, 23]), (VALID, [20, 25])]:
    weight, bias = layer(5, 3, 2, 6)
    case("TRANSPOSE_CONV", [[2, *size, 5], weight, IMAGE, bias],
         window("TransposeConv", padding, 2, 3, RELU), BYTES)
case("TRANSPOSE_CONV", [[2, 18, 16, 5], floats(5, 4, 4, 6), IMAGE], window("TransposeConv", SAME, 2, 2))
case("CONV_3D", [x(1, 5, 6, 7, 3), floats(2, 3, 2, 3, 4), floats(4)],
     window("Conv3D", SAME, 1, 3, RELU, strideD=2, dilationHFactor=2))
case("CONV_3D_TRANSPOSE", [[1, 6, 4, 15, 4], floats(2, 3, 4, 4, 3), x(1, 3, 4, 5, 3), floats(4)],
     window("Conv3D", SAME, 1, 3, strideD=2))

case("FULLY_CONNECTED", [x(2, 3, 10), *layer(7, 15, axis=None)], options("FullyConnected"), ALL)
case("FULLY_CONNECTED", [x(2, 3, 64), *layer(19, 64)],
     options("FullyConnected", keepNumDims=True, fusedActivationFunction=RELU), ALL)
case("FULLY_CONNECTED", [x(3, 10), y(4, 10), None], options("FullyConnected"))
case("BATCH_MATMUL", [x(2, 1, 4, 5), y(3, 5, 6)], options("BatchMatMul"), SIGNED)
case("BATCH_MATMUL", [x(2, 5, 4), y(2, 6, 5)], options("BatchMatMul", adjX=True, adjY=True), NO_UINT8)
case("BATCH_MATMUL", [x(2, 4, 32), floats(6, 32)], options("BatchMatMul", adjY=True), NO_UINT8)

for corners, halves in [(False, False), (True, False), (False, True)]:
    for size in [[18, 16], [4, 61]]:
        for each, table in [("BILINEAR", "ResizeBilinear"), ("NEAREST_NEIGHBOR", "ResizeNearestNeighbor")]:
            moves(f"RESIZE_{each}", [IMAGE, size],
                  options(table, alignCorners=corners, halfPixelCenters=halves))

for axes, keep in [([1, 2], True), ([-1, 0], False)]:
    case("MEAN", [IMAGE, axes], options("Reducer", keepDims=keep), ALL)
    case("SUM", [IMAGE, axes], options("Reducer", keepDims=keep), BYTES)
    moves("REDUCE_MAX", [IMAGE, axes], options("Reducer", keepDims=keep))
    moves("REDUCE_MIN", [IMAGE, axes], options("Reducer", keepDims=keep))
case("SUM", [x(3, 4), []], options("Reducer"))
case("MEAN", [ints(3, 4), [1]], options("Reducer"), results=["int32"])
case("REDUCE_PROD", [y(3, 4), np.int32(1)], options("Reducer"))
case("REDUCE_PROD", [ints(4, low=1), [0]], options("Reducer"), results=["int32"])
for each in ["REDUCE_ANY", "REDUCE_ALL"]:
    case(each, [bools(9, 2), [1]], options("Reducer"), results=["bool"])
case("ARG_MAX", [IMAGE, [3]], options("ArgMax", outputType=schema.TensorType.INT64), BYTES, ["int64"])
case("ARG_MIN", [IMAGE, np.int32(-3)],
     options("ArgMin", outputType=schema.TensorType.INT32), BYTES, ["int32"])
moves("TOPK_V2", [x(3, 40), np.int32(5)], results=[FLOAT, "int32"], gpu=False)
for exclusive, reverse in [(False, False), (True, False), (True, True)]:
    case("CUMSUM", [x(3, 5, 2), np.int32(1)], options("Cumsum", exclusive=exclusive, reverse=reverse))
for beta in [1, 0.4]:
    case("SOFTMAX", [x(9, 11)], options("Softmax", beta=beta), BYTES, quant=(1 / 256, -128))
case("LOG_SOFTMAX", [x(9, 11)], None, BYTES, quant=(1 / 16, 127))
case("L2_NORMALIZATION", [IMAGE], options("L2Norm"), BYTES, quant=(1 / 128, 0))
case("LOCAL_RESPONSE_NORMALIZATION", [IMAGE],
     options("LocalResponseNormalization", radius=2, bias=1.5, alpha=0.3, beta=0.75))

moves("RESHAPE", [IMAGE, [4, -1, 3]])
moves("RESHAPE", [IMAGE], options("Reshape", newShape=[-1, 6]))
case("RESHAPE", [x(1, 1)], options("Reshape", newShape=[0]))
case("RESHAPE", [IMAGE, fed(18, 48)])
moves("SQUEEZE", [x(1, 3, 1, 2)], options("Squeeze"))
case("SQUEEZE", [x(1, 3, 1, 2)], options("Squeeze", squeezeDims=[-2]))
moves("EXPAND_DIMS", [x(3, 2), np.int32(-1)])
moves("TRANSPOSE", [IMAGE, [2, 0, 3, 1]])
moves("TILE", [x(2, 3), [2, 3]])
moves("BROADCAST_TO", [x(3, 1), [2, 3, 4]])
moves("REVERSE_V2", [IMAGE, [1, 2]])
moves("DEPTH_TO_SPACE", [x(2, 3, 4, 18)], options("DepthToSpace", blockSize=3))
moves("SPACE_TO_DEPTH", [x(2, 4, 6, 3)], options("SpaceToDepth", blockSize=2))
case("SHAPE", [IMAGE], options("Shape", outType=schema.TensorType.INT32), results=["int32"])
case("RANK", [IMAGE], results=["int32"])
case("BROADCAST_ARGS", [[3, 1, 2], [4, 1]], results=["int32"])
case("FILL", [[2, 3], x()])
case("ZEROS_LIKE", [x(2, 3)])
case("RANGE", [np.int32(9), np.int32(-3), np.int32(-2)], results=["int32"])
case("RANGE", [np.float32(0.5), np.float32(3), np.float32(0.75)])

moves("CONCATENATION", [IMAGE, y(2, 9, 8, 3), floats(2, 9, 8, 1)], options("Concatenation", axis=-1), ALL)
case("CONCATENATION", [x(2, 3), y(4, 3)], options("Concatenation"), [FLOAT, UINT8])
moves("PACK", [x(2, 3), y(2, 3)], options("Pack", valuesCount=2, axis=1))
case("PACK", [ints(), np.int32(3)], options("Pack", valuesCount=2), results=["int32"])
moves("UNPACK", [x(2, 5, 3)], options("Unpack", num=5, axis=-2), results=[FLOAT] * 5)
moves("SPLIT", [np.int32(3), IMAGE], options("Split", numSplits=3), results=[FLOAT] * 3)
moves("SPLIT_V", [IMAGE, [2, -1, 3], np.int32(1)], options("SplitV", numSplits=3), results=[FLOAT] * 3)
moves("SLICE", [IMAGE, [1, 2, 0, 3], [1, -1, 5, 2]])
moves("STRIDED_SLICE", [IMAGE, [0, 1, -5, 0], [2, 99, -1, 6], [1, 3, 2, 1]], sliced())
case("STRIDED_SLICE", [IMAGE, [1, 7, 3, -2], [0, 1, 3, -99], [1, -2, -1, -3]], sliced(begin=4, end=5))
case("STRIDED_SLICE", [IMAGE, [-1, 0, 0, 2], [0, 0, 0, 5], [1, 1, 1, 1]], sliced(single=1, ellipsis=2, new=4))
case("STRIDED_SLICE", [x(4, 9), [1, 2], [1, 4], [1, 1]], sliced(offset=True))
case("STRIDED_SLICE", [x(5), [3], [1], [1]], sliced())
moves("PAD", [IMAGE, [[0, 0], [1, 2], [3, 0], [0, 2]]], kinds=ALL)
case("PAD", [x(3, 2), np.int64([[1, 2], [3, 0]])])
moves("PADV2", [x(3, 2), [[1, 2], [3, 0]], np.float32([1.5])])
for mode in range(2):
    moves("MIRROR_PAD", [x(4, 3), [[2, 3], [0, 2 + mode]]], options("MirrorPad", mode=mode))
moves("SPACE_TO_BATCH_ND", [IMAGE, [2, 3], [[1, 2], [0, 1]]])
case("SPACE_TO_BATCH_ND", [x(2, 7, 3), [4], [[0, 1]]])
moves("BATCH_TO_SPACE_ND", [x(12, 3, 2, 2), [2, 3], [[1, 0], [1, 2]]])
case("BATCH_TO_SPACE_ND", [x(4, 3, 2), [2], [[0, 1]]])

moves("GATHER", [IMAGE, ints(2, 3, low=0, high=8)], options("Gather", axis=2))
moves("GATHER", [floats(20, 32), ints(2, 3, low=0, high=20, dtype=np.int64)], options("Gather"))
case("GATHER", [IMAGE, ints(2, 3, low=0, high=8)], options("Gather", axis=-2, batchDims=1))
case("GATHER", [ints(5), np.int32(3)], options("Gather"), results=["int32"])
moves("EMBEDDING_LOOKUP", [ints(5, low=0, high=20), floats(20, 32)], kinds=NO_UINT8)
moves("GATHER_ND", [IMAGE, ints(3, 4, 2, low=0, high=2)])
case("SCATTER_ND", [ints(9, 2, low=0, high=3), x(9, 4), [3, 5, 4]])
moves("DYNAMIC_UPDATE_SLICE", [x(2, 9, 4), y(2, 3, 2), fed(0, 8, 1)], kinds=NO_UINT8)
for axis in [-1, 1]:
    case("ONE_HOT", [ints(2, 5, low=-1, high=5), np.int32(4), np.float32(2), np.float32(-1)],
         options("OneHot", axis=axis))
case("REVERSE_SEQUENCE", [x(3, 5, 2), fed(5, 0, 3)], options("ReverseSequence", seqDim=1))
case("SEGMENT_SUM", [x(5, 2, 3), fed(0, 0, 1, 2, 2)])
case("UNSORTED_SEGMENT_SUM", [x(3, 4, 2), ints(3, 4, low=-2, high=4), np.int32(5)])
case("WHERE", [bools(4, 5)], results=["int64"])
# fmt: on


def is_float(item):
    return getattr(getattr(item, "array", item), "dtype", None) == np.float32


def in_floats(name, inputs, settings, results):
    model = Model()
    tensors = [model.input(x.array) if isinstance(x, Fed) else getattr(x, "array", x) for x in inputs]
    model.output(*model.add(name, tensors, [model.tensor(dtype) for dtype in results], settings))
    return model


def quantized(name, inputs, settings, kind, results, shared, fixed, truths):
    """The ranges are those of the float model's tensors."""
    model, tensors = Model(), []
    arrays = [getattr(item, "array", item) for item in inputs if is_float(item)]
    common = fit(np.concatenate([array.ravel() for array in arrays]), kind) if shared else None
    for item in inputs:
        array = getattr(item, "array", item)
        if not is_float(item):
            tensors.append(model.input(array) if isinstance(item, Fed) else array)
        elif isinstance(item, Weight):
            weights = fit(array, kind) if kind == UINT8 else Quant.symmetric(array, item.axis)
            tensors.append(model.constant(weights.encode(array, UINT8 if kind == UINT8 else INT8), weights))
        elif isinstance(item, Bias):
            quant = Quant(weights.scale * activations.scale)  # noqa: F821
            tensors.append(model.constant(quant.encode(array, "int64" if kind == INT16 else "int32"), quant))
        else:
            activations = common or fit(array, kind)
            add = model.input if isinstance(item, Fed) else model.constant
            tensors.append(add(activations.encode(array, kind), activations))
    outputs = []
    for dtype, truth in zip(results, truths):
        quant = Quant(fixed[0], fixed[1] + 128 * (kind == UINT8)) if fixed else common or fit(truth, kind)
        outputs.append(model.tensor(kind, quant=quant) if dtype == FLOAT else model.tensor(dtype))
    model.output(*model.add(name, tensors, outputs, settings))
    return model


@pytest.mark.gpu_sample(label=[label for label in CASES if label.endswith("-0-float32")][::4])
@pytest.mark.parametrize("label", CASES)
def test_an_operator(tmp_path, device, label):
    name, inputs, settings, kind, results, shared, fixed, gpu = CASES[label]
    model = in_floats(name, inputs, settings, results)
    if kind != FLOAT:
        truths = LiteRT(model.write(tmp_path)).run(*model.feeds)
        model = quantized(name, inputs, settings, kind, results, shared, fixed, truths)
    rounds = (
        kind != FLOAT
        and results == (FLOAT,)
        and (not shared or name in ("AVERAGE_POOL_2D", "RESIZE_BILINEAR"))
    )
    # This reference leaves out the last channel of each window, unlike LiteRT's usual kernel and TensorFlow.
    usual = name == "LOCAL_RESPONSE_NORMALIZATION"
    check(model, tmp_path, device, xnnpack=usual, strict=gpu, steps=int(rounds))


@pytest.mark.parametrize("name", ["LOGISTIC", "TANH", "SOFTMAX"])
def test_16_bit_functions_are_rounded_exactly(tmp_path, name):
    """LiteRT interpolates in tables, so the truth is its float kernel."""
    settings, quant = options("Softmax", beta=1) if name == "SOFTMAX" else None, Quant(2**-12)
    codes = quant.encode(x(9, 40).array, INT16)
    exact = in_floats(name, [Fed(np.float32(codes * quant.scale))], settings, [FLOAT])
    (truth,) = LiteRT(exact.write(tmp_path)).run(*exact.feeds)
    model, result = Model(), Quant(2**-15)
    model.output(model.op(name, [model.input(codes, quant)], settings, dtype=INT16, quant=result))
    (found,) = run(tmp_path, model.write(tmp_path), "cpu", model.feeds)
    assert_match(found, [result.encode(truth, INT16)], steps=1)


def test_each_operator_is_tested_and_in_the_manual():
    rows = "".join(path.read_text() for path in (ROOT / "src/import/tflite/ops").glob("*.c"))
    tests = "".join(path.read_text() for path in (ROOT / "tests/python/tflite").glob("*.py"))
    names = set(re.findall(r'^    \{"(\w+)",', rows, re.MULTILINE))
    table = (ROOT / "docs/tflite.md").read_text().split("## Operators")[1].split("\n\n")[1]
    assert set(re.findall(r"`(\w+)`", table)) == names and len(names) > 100
    assert {name for name in names if f'"{name}"' not in tests} <= {case[0] for case in CASES.values()}
