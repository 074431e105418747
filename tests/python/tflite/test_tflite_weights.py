"""The ways in which a file stores its weights."""

import numpy as np
import pytest
from litert import (
    SAME,
    LiteRT,
    Model,
    Quant,
    assert_match,
    check,
    fields,
    floats,
    options,
    packed,
    plan,
    run,
    schema,
)

CONVOLUTION = options("Conv2D", padding=SAME, strideH=1, strideW=1)
DEPTHWISE = options("DepthwiseConv2D", padding=SAME, strideH=1, strideW=1, depthMultiplier=1)

# The shapes of the input and the weight, the weight's axis of outputs, and the options.
LAYERS = {
    "CONV_2D": ((1, 6, 5, 8), (4, 3, 3, 8), 0, CONVOLUTION),
    "DEPTHWISE_CONV_2D": ((1, 6, 5, 8), (1, 3, 3, 8), 3, DEPTHWISE),
    "FULLY_CONNECTED": ((3, 64), (12, 64), 0, options("FullyConnected")),
}


def layer(name, store):
    """`store(model, weight, axis)` gives the weight's tensor."""
    input_shape, shape, axis, settings = LAYERS[name]
    model = Model()
    inputs = [
        model.input(floats(*input_shape)),
        store(model, floats(*shape, seed=1), axis),
        floats(shape[axis]),
    ]
    model.output(model.op(name, inputs, settings))
    return model


def halves(model, weight, _axis):
    return model.op("DEQUANTIZE", [weight.astype(np.float16)], shape=weight.shape)


def upper_halves(model, weight, _axis):
    data = weight.view(np.uint16)[..., 1::2].tobytes()
    return model.op("CAST", [model.tensor("bfloat16", weight.shape, data=data)], shape=weight.shape)


@pytest.mark.parametrize("store", [halves, upper_halves])
@pytest.mark.parametrize("name", LAYERS)
def test_floats_of_16_bits(tmp_path, name, store):
    check(layer(name, store), tmp_path)


def codes_of(weight, axis, most=127):
    quant = Quant.symmetric(weight, axis, most)
    return quant.encode(weight, np.int8), quant


def in_bytes(model, weight, axis):
    return model.constant(*codes_of(weight, axis))


def behind_dequantize(model, weight, axis):
    return model.op("DEQUANTIZE", [in_bytes(model, weight, axis)], shape=weight.shape)


def nibbles(codes):
    return (codes.ravel()[::2] & 15 | codes.ravel()[1::2] << 4).tobytes()


def in_nibbles(model, weight, axis):
    codes, quant = codes_of(weight, axis, 7)
    return model.tensor("int4", weight.shape, quant, nibbles(codes))


def in_two_bits(model, weight, axis):
    codes, quant = codes_of(weight, axis, 1)
    data = ((codes.reshape(-1, 4) & 3).astype(int) << [0, 2, 4, 6]).sum(1).astype(np.uint8)
    return model.tensor("int2", weight.shape, quant, data.tobytes())


def declared_unsigned(model, weight, _axis):
    codes, quant = codes_of(weight, None)
    return model.constant(codes.view(np.uint8), quant)


def in_blocks(model, weight, _axis):
    codes, quant = codes_of(weight.reshape(-1, 32), 0, 7)
    scales = model.constant(quant.scale.astype(np.float16).reshape(len(weight), -1))
    tensor = model.tensor("int4", weight.shape, data=nibbles(codes))
    blocks = fields(schema.BlockwiseQuantizationT, scales=scales, zeroPoints=-1, blockSize=32)
    model.table.tensors[tensor].quantization = fields(
        schema.QuantizationParametersT, detailsType=2, details=blocks
    )
    return tensor


@pytest.mark.gpu_sample(store=[in_bytes])
@pytest.mark.parametrize(
    ("name", "store"),
    [
        *((name, store) for name in LAYERS for store in [in_bytes, behind_dequantize]),
        *(("FULLY_CONNECTED", store) for store in [in_nibbles, in_two_bits, declared_unsigned, in_blocks]),
    ],
)
def test_dynamic_range(tmp_path, device, name, store):
    """Either side may round the input to 8 bits, each in its own way."""
    check(layer(name, store), tmp_path, device, xnnpack=store is in_blocks, tolerance=0.015)


@pytest.mark.parametrize("name", ["CONV_2D", "DEPTHWISE_CONV_2D"])
def test_a_dynamic_range_convolution_keeps_its_input_exact(tmp_path, name):
    model = layer(name, behind_dequantize)
    exact = LiteRT(model.write(tmp_path)).run(*model.feeds)
    assert_match(*run(tmp_path, layer(name, in_bytes).write(tmp_path), "cpu", model.feeds), exact)


@pytest.mark.parametrize(
    ("store", "bits"), [(halves, 16), (in_bytes, 8.5), (in_nibbles, 4.5), (in_blocks, 4.5)]
)
def test_a_matrix_is_not_widened(lapilli, tmp_path, store, bits):
    model, weight = Model(), floats(256, 256)
    inputs = [model.input(floats(1, 256)), store(model, weight, 0), None]
    model.output(model.op("FULLY_CONNECTED", inputs, options("FullyConnected")))
    assert plan(lapilli, model.write(tmp_path))["weight_bytes"] * 8 / weight.size == pytest.approx(
        bits, rel=0.1
    )


@pytest.mark.parametrize("store", [halves, in_bytes, in_nibbles])
def test_an_embedding_table(tmp_path, store):
    """Its scales are rounded to f16."""
    model = Model()
    model.output(
        model.op("EMBEDDING_LOOKUP", [model.input(np.int32([3, 0, 9])), store(model, floats(10, 32), 0)])
    )
    check(model, tmp_path, tolerance=2**-11)


def sparse(model, array, block, index_type=np.uint8, quant=None):
    """The last axis is compressed, in blocks of (first axis, last axis) unless `block` is (1, 1)."""
    rows, *middle, columns = array.shape
    sizes = [rows // block[0], *middle, columns // block[1]]
    blocks = np.moveaxis(array.reshape(sizes[0], block[0], *sizes[1:], block[1]), 1, -2)
    blocks = blocks.reshape(-1, sizes[-1], *block)
    kept = blocks.any((2, 3))
    name = f"{np.dtype(index_type).name.capitalize()}Vector"
    kind = getattr(schema.SparseIndexVector, name)
    segments, indices = (
        fields(getattr(schema, f"{name}T"), values=each.astype(index_type))
        for each in [np.r_[0, kept.sum(1).cumsum()], kept.nonzero()[1]]
    )
    inner = [] if block == (1, 1) else list(block)
    levels = [fields(schema.DimensionMetadataT, denseSize=size) for size in sizes + inner]
    levels[array.ndim - 1] = fields(
        schema.DimensionMetadataT,
        format=schema.DimensionType.SPARSE_CSR,
        arraySegmentsType=kind,
        arraySegments=segments,
        arrayIndicesType=kind,
        arrayIndices=indices,
    )
    sparsity = fields(schema.SparsityParametersT, traversalOrder=list(range(len(levels))), dimMetadata=levels)
    sparsity.blockMap = [0, array.ndim - 1] if inner else []
    return model.tensor(array.dtype, array.shape, quant, blocks[kept].tobytes(), sparsity=sparsity)


def pruned(dtype, block, index_type=np.uint8):
    def store(model, weight, _axis):
        mask = np.repeat(
            np.repeat(floats(*weight[:: block[0], ..., :: block[1]].shape) > 0, block[0], 0), block[1], -1
        )
        array, quant = (
            codes_of(weight * mask, None) if dtype == np.int8 else ((weight * mask).astype(dtype), None)
        )
        stored = sparse(model, array, block, index_type, quant)
        dense = model.op("DENSIFY", [stored], dtype=dtype, shape=weight.shape, quant=quant)
        return dense if dtype == np.float32 else model.op("DEQUANTIZE", [dense], shape=weight.shape)

    return store


@pytest.mark.parametrize(
    ("dtype", "block", "index_type"),
    [(np.float32, (1, 1), np.int32), (np.float16, (2, 4), np.uint16), (np.int8, (4, 2), np.uint8)],
)
def test_sparse(tmp_path, dtype, block, index_type):
    check(layer("CONV_2D", pruned(dtype, block, index_type)), tmp_path)


def test_a_layer_may_read_a_sparse_weight_itself(tmp_path):
    model = layer("FULLY_CONNECTED", lambda model, w, _: sparse(model, w * (w > 0), (1, 1), np.int32))
    check(model, tmp_path)


def with_buffers_outside(model):
    """The file's bytes. Offsets have a fixed width, so a first packing gives the FlatBuffer's size."""
    buffers = [(buffer, buffer.data.tobytes()) for buffer in model.root.buffers[1:]]
    for buffer, data in buffers:
        buffer.data, buffer.offset, buffer.size = None, 1, len(data)
    start, tail = len(packed(model.root, b"TFL3")), b""
    for buffer, data in buffers:
        tail += bytes(-(start + len(tail)) % 16)
        buffer.offset = start + len(tail)
        tail += data
    return packed(model.root, b"TFL3") + tail


def test_buffers_may_follow_the_flatbuffer(lapilli, tmp_path):
    model, path = layer("CONV_2D", halves), tmp_path / "large.tflite"
    path.write_bytes(with_buffers_outside(model))
    assert_match(*run(tmp_path, path, "cpu", model.feeds), LiteRT(path).run(*model.feeds))
    path.write_bytes(path.read_bytes()[:-1])
    assert "the file is truncated" in lapilli("plan", path, status=1).stderr
