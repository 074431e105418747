#include "import/onnx/quantization.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "base/arith.h"
#include "import/ops/quantized/qdq.h"

// The shared lowerings find constant parameters only as numbers or stored tensors.
static lap_arg simplified(lap_call *call, lap_arg parameter) {
    parameter = lap_onnx_stored(call, parameter);
    if (parameter.kind != LAP_ARG_STORED || lap_shape_elements(&parameter.stored.shape) != 1)
        return parameter;
    return lap_dtype_is_float(parameter.stored.dtype) ? lap_arg_real(lap_as_real(call, &parameter))
                                                      : lap_arg_integer(lap_as_integer(call, &parameter));
}

lap_onnx_quantization lap_onnx_quantization_at(lap_call *call, size_t index, int64_t axis) {
    lap_expect(call, lap_has_arg(call, index), "a scale");
    return (lap_onnx_quantization){simplified(call, lap_onnx_input(call, index)),
                                   simplified(call, lap_onnx_input(call, index + 1)), .axis = axis};
}

static size_t elements_of(lap_call *call, const lap_arg *x) {
    lap_shape shape = x->kind ? lap_shape_of(call, x) : (lap_shape){0};
    return lap_shape_elements(&shape);
}

// One parameter for each element along the axis.
static lap_arg spread(lap_call *call, lap_arg parameter, int axis, int64_t size, int64_t block) {
    if (!parameter.kind) return parameter;
    lap_value index = lap_with_number(call, LAP_FN_DIV, lap_range(call, size), (double)block);
    return LAP_SHARED_AS(call, lap_promote(call, &parameter, 1), "aten::index_select", parameter,
                         lap_arg_integer(axis), lap_arg_computed(index));
}

// The elements that share a scale, as a size for each axis. Blocks that do not divide their axis are undone.
static lap_arg find_block(lap_call *call, lap_shape shape, lap_onnx_quantization *q) {
    if (elements_of(call, &q->scale) == 1) return lap_arg_integers(call, shape);
    if (q->zero_point.kind && elements_of(call, &q->zero_point) == 1)
        q->zero_point = LAP_SHARED_AS(call, LAP_DTYPE_F32, "aten::full_like", q->scale, q->zero_point);
    int axis = lap_axis(call, q->axis, shape.rank);
    int64_t size = shape.size[axis];
    if (!lap_expect(call, q->block >= 0, "a block size that is not negative")) return (lap_arg){0};
    for (int i = 0; i < shape.rank; i++)
        if (q->block || i == axis) shape.size[i] = 1;
    if (q->block && size % q->block == 0) {
        shape.size[axis] = q->block;
    } else if (q->block) {
        q->scale = spread(call, q->scale, axis, size, q->block);
        q->zero_point = spread(call, q->zero_point, axis, size, q->block);
    }
    return lap_arg_integers(call, shape);
}

static bool is_constant_pair(const lap_onnx_quantization *q) {
    return q->scale.kind == LAP_ARG_REAL && isnormal((float)q->scale.real) && q->scale.real > 0 &&
           (q->zero_point.kind == LAP_ARG_NONE || q->zero_point.kind == LAP_ARG_INTEGER) &&
           q->zero_point.integer >= -LAP_MAX_CODE && q->zero_point.integer <= LAP_MAX_CODE;
}

static lap_arg dequantize_blocks(lap_call *call, lap_arg codes, lap_onnx_quantization q, lap_dtype dtype) {
    lap_arg block = find_block(call, lap_shape_of(call, &codes), &q);
    return LAP_SHARED_AS(call, dtype, "torchao::dequantize_affine", codes, block, q.scale, q.zero_point);
}

// A scale or a zero point for each element of `x`.
static lap_arg for_each_element(lap_call *call, lap_arg x, lap_onnx_quantization q, lap_arg parameter) {
    if (elements_of(call, &parameter) == 1) return lap_onnx_reshaped(call, parameter, (lap_shape){0});
    q.scale = parameter;
    q.zero_point = (lap_arg){0};
    return dequantize_blocks(call, LAP_SHARED_AS(call, LAP_DTYPE_F32, "aten::ones_like", x), q,
                             LAP_DTYPE_F32);
}

static lap_arg divided_by_scale(lap_call *call, lap_arg x, lap_onnx_quantization q) {
    x = lap_arg_computed(lap_operand(call, &x, LAP_DTYPE_F32));
    return LAP_SHARED_AS(call, LAP_DTYPE_F32, "aten::div", x, for_each_element(call, x, q, q.scale));
}

lap_onnx_value lap_onnx_quantize(lap_call *call, lap_arg x, lap_onnx_quantization q, lap_onnx_type type) {
    lap_onnx_value codes = {.type = type};
    lap_dtype dtype = lap_onnx_dtype(type);
    if (lap_dtype_is_float(dtype)) {
        x = divided_by_scale(call, x, q);
        if (q.zero_point.kind)
            x = LAP_SHARED_AS(call, LAP_DTYPE_F32, "aten::add", x,
                              for_each_element(call, x, q, q.zero_point));
        codes.arg = lap_onnx_convert(call, &x, type, lap_onnx_integer(call, "saturate", 1));
        return codes;
    }
    // The shared lowering multiplies by the scale's reciprocal, which now and then rounds to the next code.
    // Only a fake quantize of an activation needs that form.
    if (!is_constant_pair(&q) || x.kind != LAP_ARG_TYPED || lap_is_known(call, x.typed.value)) {
        x = divided_by_scale(call, x, q);
        q.scale = LAP_SHARED_AS(call, LAP_DTYPE_F32, "aten::ones_like", q.scale);
    }
    lap_arg block = find_block(call, lap_shape_of(call, &x), &q);
    codes.arg =
        LAP_SHARED_AS(call, dtype, "torchao::quantize_affine", x, block, q.scale, q.zero_point, {0},
                      lap_arg_integer(lap_onnx_lowest(type)), lap_arg_integer(lap_onnx_highest(type)));
    // Training with quantization leaves float weights for the graph to quantize.
    codes.arg = lap_onnx_stored(call, codes.arg);
    if (is_constant_pair(&q) && codes.arg.kind == LAP_ARG_TYPED && lap_onnx_type_bits(type) <= 16) {
        codes.scale = (float)q.scale.real;
        codes.zero_point = (int32_t)q.zero_point.integer;
    }
    return codes;
}

static lap_arg flipped(lap_call *call, lap_arg x) {
    return x.kind == LAP_ARG_STORED || x.kind == LAP_ARG_TYPED ? lap_onnx_transposed(call, x, 0, -1) : x;
}

lap_arg lap_onnx_dequantize(lap_call *call, lap_arg codes, lap_onnx_quantization q, lap_dtype dtype) {
    codes = lap_onnx_stored(call, codes);
    // A linear layer's matrix has a row for each output.
    if (q.by_columns && codes.kind == LAP_ARG_STORED && codes.stored.shape.rank == 2) {
        q.scale = flipped(call, q.scale);
        q.zero_point = flipped(call, q.zero_point);
        if (q.scale.kind != LAP_ARG_REAL) q.axis = 1 - lap_axis(call, q.axis, 2);
        return flipped(call, dequantize_blocks(call, flipped(call, codes), q, dtype));
    }
    lap_arg y = dequantize_blocks(call, codes, q, dtype);
    bool are_bytes = codes.kind == LAP_ARG_TYPED &&
                     (codes.typed.dtype == LAP_DTYPE_U8 || codes.typed.dtype == LAP_DTYPE_I8);
    if (!lap_import_is_sound(call->importer) || !are_bytes || dtype != LAP_DTYPE_F32 ||
        !is_constant_pair(&q) || y.typed.value.storage->quant.scale)
        return y;
    // Codes that no quantize has made, such as an input's. A fake quantize leaves these numbers as they are,
    // and declares them.
    float low = codes.typed.dtype == LAP_DTYPE_U8 ? 0 : INT8_MIN;
    return lap_arg_computed(lap_quantize_dequantize(call, y.typed.value, (float)q.scale.real,
                                                    (float)q.zero_point.integer,
                                                    (lap_code_range){low, low + UINT8_MAX}));
}

static lap_onnx_quantization quantization_of(const lap_onnx_value *codes) {
    return (lap_onnx_quantization){lap_arg_real(codes->scale),
                                   .zero_point = lap_arg_integer(codes->zero_point)};
}

lap_onnx_value lap_onnx_dequantize_value(lap_call *call, const lap_onnx_value *codes) {
    return (lap_onnx_value){lap_onnx_dequantize(call, codes->arg, quantization_of(codes), LAP_DTYPE_F32),
                            .type = LAP_ONNX_FLOAT};
}

lap_onnx_value lap_onnx_quantize_like(lap_call *call, lap_arg x, const lap_onnx_value *codes) {
    return lap_onnx_quantize(call, x, quantization_of(codes), codes->type);
}

static const lap_onnx_tensor *number_at(const lap_onnx_program *program, const lap_onnx_node *node,
                                        size_t index) {
    const lap_onnx_tensor *tensor =
        program->usages[index < node->input_count ? node->inputs[index] : 0].constant;
    return tensor && lap_shape_elements(&tensor->shape) == 1 ? tensor : NULL;
}

lap_onnx_value lap_onnx_codes_at(const lap_onnx_program *program, const lap_onnx_node *node, size_t index) {
    const lap_onnx_tensor *scale = number_at(program, node, index),
                          *zero = number_at(program, node, index + 1);
    if (!scale || (!zero && index + 1 < node->input_count && node->inputs[index + 1]))
        return (lap_onnx_value){0};
    double step = lap_onnx_element(scale, 0), code = zero ? lap_onnx_element(zero, 0) : 0;
    if (!(step >= FLT_MIN && step <= FLT_MAX && fabs(code) <= LAP_MAX_CODE)) return (lap_onnx_value){0};
    return (lap_onnx_value){.type = zero ? zero->type : LAP_ONNX_UNDEFINED, (float)step, (int32_t)code};
}

lap_arg lap_onnx_requantized_piece(lap_call *call, lap_arg piece) {
    const lap_onnx_call *onnx = lap_onnx_call_of(call);
    const lap_onnx_usage *usage = lap_onnx_result_usage(call);
    lap_onnx_value codes = {0};
    if (onnx->is_inner) return piece;
    if (strcmp(onnx->node->op, "com.microsoft.QLinearConcat") == 0)
        codes = lap_onnx_codes_at(onnx->program, onnx->node, 0);
    else if (usage->reads == 1 && usage->reader && strcmp(usage->reader->op, "QuantizeLinear") == 0)
        codes = lap_onnx_codes_at(onnx->program, usage->reader, 1);
    if ((codes.type != LAP_ONNX_UINT8 && codes.type != LAP_ONNX_INT8) || piece.kind != LAP_ARG_TYPED ||
        piece.typed.dtype != LAP_DTYPE_F32 || !piece.typed.value.storage)
        return piece;
    const lap_quant_params *own = &piece.typed.value.storage->quant;
    if (!own->scale || (own->scale == codes.scale && own->zero_point == codes.zero_point)) return piece;
    lap_code_range range = {(float)lap_onnx_lowest(codes.type), (float)lap_onnx_highest(codes.type)};
    return lap_arg_computed(
        lap_quantize_dequantize(call, piece.typed.value, codes.scale, (float)codes.zero_point, range));
}
