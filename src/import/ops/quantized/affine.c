// Quantizing, dequantizing, and choosing scales. The operators differ in which elements share a scale, which
// here is always a block with a size along each axis.
#include "import/ops/quantized/affine.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "base/arith.h"
#include "import/core/constants.h"
#include "import/ops/quantized/matrix.h"
#include "import/ops/quantized/params.h"

typedef enum sharing { PER_TENSOR, PER_CHANNEL, PER_TOKEN, PER_GROUP, PER_BLOCK } sharing;

// Where each family has its arguments. The zero point follows the scale.
static const struct {
    size_t scale, range;
} places[] = {
    [PER_TENSOR] = {1, 3}, [PER_CHANNEL] = {1, 4}, [PER_TOKEN] = {1, 3},
    [PER_GROUP] = {1, 3},  [PER_BLOCK] = {2, 5},
};

lap_value lap_float_arg(lap_call *call, size_t index) {
    const lap_arg *arg = lap_arg_at(call, index);
    if (arg->kind == LAP_ARG_NONE) return (lap_value){0};
    if (arg->kind == LAP_ARG_INTEGER) return lap_number(call, LAP_F32, (double)arg->integer);
    lap_value x = arg->kind == LAP_ARG_STORED ? lap_stored_narrow_value(call, &arg->stored)
                                              : lap_as_held_typed(call, arg).value;
    return lap_convert(call->graph, x, LAP_F32);
}

static lap_quant_values shaped_quant_values(lap_call *call, size_t index, lap_shape shape) {
    lap_quant_values quant = {lap_reshape(call->graph, lap_float_arg(call, index), shape),
                              lap_float_arg(call, index + 1)};
    quant.zero =
        quant.zero.storage ? lap_reshape(call->graph, quant.zero, shape) : lap_number(call, LAP_F32, 0);
    return quant;
}

lap_quant_values lap_quant_values_arg(lap_call *call, size_t index) {
    return shaped_quant_values(call, index, (lap_shape){0});
}

lap_code_range lap_code_range_arg(lap_call *call, size_t index, lap_dtype dtype) {
    lap_expect(call, !lap_dtype_is_float(dtype) && dtype != LAP_DTYPE_BOOL, "integer codes");
    double half = ldexp(1, 8 * (int)lap_dtype_bytes(dtype) - 1), low = dtype == LAP_DTYPE_U8 ? 0 : -half;
    lap_code_range range = {(float)lap_real_arg(call, index, low),
                            (float)lap_real_arg(call, index + 1, low + 2 * half - 1)};
    bool fits = range.low >= (float)low && range.high <= (float)(low + 2 * half - 1);
    lap_expect(call, fits && range.low < range.high, "a range of codes that its dtype holds");
    return range;
}

lap_value lap_to_codes(lap_call *call, lap_value x, lap_quant_values quant, lap_code_range range) {
    lap_graph *g = call->graph;
    // PyTorch multiplies by the reciprocal, which now and then rounds to another code than dividing would.
    x = lap_binary(g, LAP_FN_MUL, x, lap_unary(g, LAP_FN_RECIPROCAL, quant.scale));
    x = lap_binary(g, LAP_FN_ADD, lap_unary(g, LAP_FN_ROUND, x), quant.zero);
    return lap_unary(g, LAP_FN_TO_INT, lap_clamp(g, x, range.low, range.high));
}

lap_value lap_from_codes(lap_call *call, lap_value codes, lap_quant_values quant) {
    lap_graph *g = call->graph;
    lap_value fused = lap_fuse_qdq(call, codes, quant);
    if (fused.storage) return fused;
    if (codes.type != LAP_F32) codes = lap_unary(g, LAP_FN_TO_FLOAT, codes);
    return lap_binary(g, LAP_FN_MUL, lap_binary(g, LAP_FN_SUB, codes, quant.zero), quant.scale);
}

// A block's size along each axis of the first argument.
static lap_shape block_of(lap_call *call, size_t list_index) {
    lap_shape shape = lap_shape_of(call, lap_arg_at(call, 0)), block = shape;
    int last = LAP_MAX(shape.rank - 1, 0);
    switch ((sharing)call->op->variant) {
    case PER_TENSOR: break;
    case PER_CHANNEL: block.size[lap_axis(call, lap_integer_arg(call, 3, 0), shape.rank)] = 1; break;
    case PER_BLOCK: block = lap_integers_arg(call, list_index); break;
    case PER_GROUP: block.size[last] = LAP_MIN(lap_integer_arg(call, 6, 0), shape.size[last]); // fall through
    case PER_TOKEN:
        for (int axis = 0; axis < last; axis++) block.size[axis] = 1;
    }
    bool divides = block.rank == shape.rank;
    for (int axis = 0; divides && axis < shape.rank; axis++) {
        // A dynamic size is exported as its bound.
        block.size[axis] = LAP_MIN(block.size[axis], LAP_MAX(shape.size[axis], 1));
        if (shape.size[axis] == 0) block.size[axis] = LAP_MAX(block.size[axis], 1);
        divides = block.size[axis] > 0 && shape.size[axis] % block.size[axis] == 0;
    }
    lap_expect(call, divides, "blocks that divide its input");
    return block;
}

// An axis with several blocks of several elements becomes two, so that scales can broadcast.
typedef struct blocks {
    lap_shape elements, scales;
} blocks;

static void add_axis(lap_call *call, blocks *b, int64_t elements, int64_t scales) {
    if (!lap_expect(call, b->elements.rank < LAP_MAX_RANK, "at most 6 axes, counting those of its blocks"))
        return;
    b->elements.size[b->elements.rank++] = elements;
    b->scales.size[b->scales.rank++] = scales;
}

static blocks split(lap_call *call, lap_shape shape, lap_shape block) {
    blocks b = {0};
    for (int axis = 0; call->graph->error.status == LAP_OK && axis < shape.rank; axis++) {
        int64_t size = block.size[axis], count = shape.size[axis] / size;
        if (count != 1 || size == 1) add_axis(call, &b, count, count);
        if (size != 1) add_axis(call, &b, size, 1);
    }
    return b;
}

static void quantize(lap_call *call) {
    lap_value x = lap_float_arg(call, 0);
    blocks b = split(call, x.shape, block_of(call, 1));
    lap_quant_values quant = shaped_quant_values(call, places[call->op->variant].scale, b.scales);
    lap_code_range range = lap_code_range_arg(call, places[call->op->variant].range, call->dtypes[0]);
    lap_value codes = lap_to_codes(call, lap_reshape(call->graph, x, b.elements), quant, range);
    lap_give(call, call->dtypes[0], lap_reshape(call->graph, codes, x.shape));
}

// Whether the argument is a number, or a constant with the shape that lap_quantized wants.
static bool as_row_numbers(lap_call *call, size_t index, lap_shape shape, lap_stored_tensor *result) {
    const lap_arg *arg = lap_arg_at(call, index);
    if (arg->kind == LAP_ARG_INTEGER || arg->kind == LAP_ARG_REAL) {
        lap_value number = lap_float_arg(call, index);
        *result = (lap_stored_tensor){.dtype = LAP_DTYPE_F32,
                                      .data = number.storage ? number.storage->constant.data : NULL};
        return shape.size[1] == 1;
    }
    if (arg->kind != LAP_ARG_STORED) return false;
    *result = arg->stored;
    if (result->shape.rank == 1) shape.rank = shape.size[1] == 1;
    return lap_shape_equal(&result->shape, &shape);
}

// No value, unless the codes are a constant matrix whose blocks lie along its rows or are its columns.
static lap_value dequantize_weight(lap_call *call, lap_shape block) {
    const lap_arg *codes = lap_arg_at(call, 0);
    if (codes->kind != LAP_ARG_STORED || codes->stored.shape.rank != 2 ||
        call->graph->error.status != LAP_OK ||
        (codes->stored.dtype != LAP_DTYPE_I8 && codes->stored.dtype != LAP_DTYPE_U8) ||
        !lap_dtype_is_float(call->dtypes[0]) || lap_shape_elements(&codes->stored.shape) == 0)
        return (lap_value){0};
    const lap_stored_tensor *s = &codes->stored;
    bool whole = lap_shape_equal(&block, &s->shape), flip = !whole && block.size[0] != 1;
    if (flip && (block.size[1] != 1 || block.size[0] != s->shape.size[0])) return (lap_value){0};
    lap_quantized weight = {
        .codes = {s->dtype,
                  LAP_SHAPE(s->shape.size[flip], s->shape.size[!flip]),
                  {s->stride[flip], s->stride[!flip]},
                  s->data},
        .bits = 8,
        .columns = s->shape.size[!flip],
        .group = block.size[!flip],
    };
    lap_shape shape = LAP_SHAPE(whole ? 1 : s->shape.size[flip], weight.columns / weight.group);
    size_t index = places[call->op->variant].scale;
    if (!as_row_numbers(call, index, shape, &weight.scales) ||
        (lap_has_arg(call, index + 1) && !as_row_numbers(call, index + 1, shape, &weight.zero_points)))
        return (lap_value){0};
    lap_value floats = lap_dequantized(call, &weight);
    return flip ? lap_transpose(call->graph, floats, 0, 1) : floats;
}

// The one axis along which the scale changes with each index, -1 if it never does, and otherwise
// LAP_MAX_RANK.
static int channel_axis(const lap_shape *shape, const lap_shape *block) {
    int found = -1;
    for (int axis = 0; axis < shape->rank; axis++)
        if (block->size[axis] != shape->size[axis])
            found = found < 0 && block->size[axis] == 1 ? axis : LAP_MAX_RANK;
    return found;
}

static void dequantize(lap_call *call) {
    lap_shape block = block_of(call, 1);
    lap_value weight = dequantize_weight(call, block);
    if (weight.storage) {
        lap_give(call, call->dtypes[0], weight); // a cast to 16 bits would hide the matrix
        return;
    }
    lap_value codes = lap_typed_arg(call, 0).value;
    blocks b = split(call, codes.shape, block);
    size_t scale = places[call->op->variant].scale;
    lap_quant_values quant = shaped_quant_values(call, scale, b.scales);
    lap_value y = lap_from_codes(call, lap_reshape(call->graph, codes, b.elements), quant);
    y = lap_reshape(call->graph, y, codes.shape);
    int axis = channel_axis(&codes.shape, &block);
    if (axis < LAP_MAX_RANK)
        lap_set_weight_quant_params(call, y, axis, lap_arg_at(call, 0), lap_arg_at(call, scale),
                                    lap_arg_at(call, scale + 1));
    lap_give(call, LAP_DTYPE_F32, y);
}

typedef enum mapping { ASYMMETRIC, SYMMETRIC, UNCLIPPED } mapping;

// Dynamic quantization: the scale and zero point whose range covers each block's elements, and zero.
static lap_quant_values choose(lap_call *call, lap_shape block, mapping kind, lap_code_range range,
                               double least_scale) {
    lap_graph *g = call->graph;
    lap_value x = lap_float_arg(call, 0);
    blocks b = split(call, x.shape, block);
    lap_value low = lap_reshape(g, x, b.elements), high = low;
    for (int axis = b.elements.rank - 1; axis >= 0; axis--) {
        if (b.scales.size[axis] == b.elements.size[axis]) continue;
        low = lap_reduce(g, LAP_REDUCE_MIN, low, axis);
        high = lap_reduce(g, LAP_REDUCE_MAX, high, axis);
    }
    lap_value below = lap_unary(g, LAP_FN_NEG, lap_clamp(g, low, -INFINITY, 0));
    lap_value above = lap_clamp(g, high, 0, INFINITY);
    float span = range.high - range.low;
    lap_value scale;
    if (kind == ASYMMETRIC) {
        scale = lap_binary(g, LAP_FN_DIV, lap_binary(g, LAP_FN_ADD, above, below),
                           lap_number(call, LAP_F32, span));
    } else {
        below = lap_binary(g, LAP_FN_DIV, below,
                           lap_number(call, LAP_F32, kind == SYMMETRIC ? span / 2 : -range.low));
        above = lap_binary(g, LAP_FN_DIV, above,
                           lap_number(call, LAP_F32, kind == SYMMETRIC ? span / 2 : range.high));
        scale = lap_binary(g, LAP_FN_MAX, below, above);
    }
    scale = lap_clamp(g, scale, (float)least_scale, INFINITY);
    if (kind != ASYMMETRIC) {
        lap_value middle = lap_number(call, LAP_F32, truncf((range.low + range.high + 1) / 2));
        return (lap_quant_values){scale, lap_expand(g, middle, scale.shape)};
    }
    lap_value zero =
        lap_affine(g, lap_unary(g, LAP_FN_ROUND, lap_binary(g, LAP_FN_DIV, below, scale)), 1, range.low);
    return (lap_quant_values){scale, lap_clamp(g, zero, range.low, range.high)};
}

// Both stay in 32 bits, though PyTorch declares them float64 and int64.
static void give_quant_values(lap_call *call, lap_quant_values quant, lap_shape shape) {
    lap_value zero = lap_reshape(call->graph, quant.zero, shape);
    if (call->dtypes[1] == LAP_DTYPE_I64) zero = lap_convert(call->graph, zero, LAP_I32);
    lap_give(call, call->dtypes[0] == LAP_DTYPE_F64 ? LAP_DTYPE_F64 : LAP_DTYPE_F32,
             lap_reshape(call->graph, quant.scale, shape));
    lap_give(call, zero.type == LAP_I32 ? LAP_DTYPE_I64 : LAP_DTYPE_F32, zero);
}

// (x, low, high, least scale, dtype)
static void choose_for_tensor(lap_call *call) {
    lap_code_range range = lap_code_range_arg(call, 1, LAP_DTYPE_I32);
    lap_quant_values quant =
        choose(call, block_of(call, 0), ASYMMETRIC, range, lap_real_arg(call, 3, FLT_EPSILON));
    give_quant_values(call, quant, LAP_SHAPE(1));
}

// (x, dtype)
static void choose_for_tokens(lap_call *call) {
    lap_shape shape = lap_shape_of(call, lap_arg_at(call, 0));
    shape.size[LAP_MAX(shape.rank - 1, 0)] = 1;
    lap_code_range range = {INT8_MIN, INT8_MAX};
    give_quant_values(call, choose(call, block_of(call, 0), ASYMMETRIC, range, FLT_EPSILON), shape);
}

static mapping mapping_arg(lap_call *call, size_t index) {
    static const char *const names[] = {
        [ASYMMETRIC] = "ASYMMETRIC", [SYMMETRIC] = "SYMMETRIC", [UNCLIPPED] = "SYMMETRIC_NO_CLIPPING_ERR"};
    const lap_arg *arg = lap_arg_at(call, index);
    for (size_t i = 0; arg->kind == LAP_ARG_TEXT && i < LAP_COUNT(names); i++)
        if (strcmp(arg->text, names[i]) == 0) return (mapping)i;
    lap_expect(call, false, "the mapping ASYMMETRIC, SYMMETRIC or SYMMETRIC_NO_CLIPPING_ERR");
    return ASYMMETRIC;
}

// (x, mapping, block, dtype, low, high, least scale, dtype, dtype, keepdim)
static void choose_for_blocks(lap_call *call) {
    lap_shape shape = lap_shape_of(call, lap_arg_at(call, 0)), block = block_of(call, 2), counts = {0};
    bool keep = lap_integer_arg(call, 9, false);
    for (int axis = 0; call->graph->error.status == LAP_OK && axis < shape.rank; axis++)
        if (keep || block.size[axis] == 1 || block.size[axis] != shape.size[axis])
            counts.size[counts.rank++] = shape.size[axis] / block.size[axis];
    // A Vulkan blob lacks the dtype.
    lap_dtype dtype =
        (lap_dtype)lap_integer_arg(call, 3, lap_has_arg(call, 5) ? LAP_DTYPE_I32 : LAP_DTYPE_I8);
    lap_code_range range = lap_code_range_arg(call, 4, dtype);
    give_quant_values(call, choose(call, block, mapping_arg(call, 1), range, lap_real_arg(call, 6, FLT_MIN)),
                      counts);
}

const lap_operator lap_affine_operators[] = {
    {"quantized_decomposed::quantize_per_tensor", quantize, PER_TENSOR},
    {"quantized_decomposed::quantize_per_channel", quantize, PER_CHANNEL},
    {"quantized_decomposed::quantize_per_token", quantize, PER_TOKEN},
    {"quantized_decomposed::quantize_per_channel_group", quantize, PER_GROUP},
    {"torchao::quantize_affine", quantize, PER_BLOCK},
    {"quantized_decomposed::dequantize_per_tensor", dequantize, PER_TENSOR},
    {"quantized_decomposed::dequantize_per_channel", dequantize, PER_CHANNEL},
    {"quantized_decomposed::dequantize_per_token", dequantize, PER_TOKEN},
    {"quantized_decomposed::dequantize_per_channel_group", dequantize, PER_GROUP},
    {"torchao::dequantize_affine", dequantize, PER_BLOCK},
    {"quantized_decomposed::choose_qparams", choose_for_tensor, PER_TENSOR},
    {"quantized_decomposed::choose_qparams_per_token_asymmetric", choose_for_tokens, PER_TOKEN},
    {"torchao::choose_qparams_affine", choose_for_blocks, PER_BLOCK},
    {0},
};
