// Dynamic quantization, which computes on codes and scales the sums afterwards, and weights in blocks of a
// few bits.
#include <string.h>

#include "base/arith.h"
#include "import/onnx/operators.h"
#include "import/onnx/ops/windows.h"
#include "import/onnx/quantization.h"
#include "import/ops/quantized/matrix.h"

typedef struct dynamic_codes {
    lap_value codes, scale, zero_point; // all f32
} dynamic_codes;

// To uint8, over a range that includes zero.
static dynamic_codes choose_codes(lap_call *call, lap_value x) {
    lap_graph *g = call->graph;
    lap_arg all = lap_arg_computed(x), none = lap_arg_integers(call, (lap_shape){0});
    lap_arg lowest = LAP_SHARED_AS(call, LAP_DTYPE_F32, "aten::amin", all, none);
    lap_arg highest = LAP_SHARED_AS(call, LAP_DTYPE_F32, "aten::amax", all, none);
    lap_value below =
        lap_with_number(call, LAP_FN_MAX, lap_unary(g, LAP_FN_NEG, lap_as_typed(call, &lowest).value), 0);
    lap_value span = lap_binary(
        g, LAP_FN_ADD, lap_with_number(call, LAP_FN_MAX, lap_as_typed(call, &highest).value, 0), below);
    span = lap_where(g, lap_with_number(call, LAP_FN_EQUAL, span, 0), lap_number(call, LAP_F32, UINT8_MAX),
                     span);
    dynamic_codes d = {.scale = lap_with_number(call, LAP_FN_DIV, span, UINT8_MAX)};
    d.zero_point =
        lap_clamp(g, lap_unary(g, LAP_FN_ROUND, lap_binary(g, LAP_FN_DIV, below, d.scale)), 0, UINT8_MAX);
    d.codes = lap_unary(g, LAP_FN_ROUND, lap_binary(g, LAP_FN_DIV, x, d.scale));
    d.codes = lap_clamp(g, lap_binary(g, LAP_FN_ADD, d.codes, d.zero_point), 0, UINT8_MAX);
    return d;
}

static lap_arg as_bytes(lap_call *call, lap_value codes) {
    return lap_arg_of((lap_typed_value){LAP_DTYPE_U8, lap_convert(call->graph, codes, LAP_I32)});
}

static void dynamic_quantize(lap_call *call) {
    dynamic_codes d = choose_codes(call, lap_floats_arg(call, 0));
    lap_onnx_give_as(call, LAP_ONNX_UINT8, as_bytes(call, d.codes));
    lap_onnx_give_as(call, LAP_ONNX_FLOAT, lap_arg_computed(d.scale));
    lap_onnx_give_as(call, LAP_ONNX_UINT8, as_bytes(call, d.zero_point));
}

// Codes less their zero point, of which a vector lies along `axis`.
static lap_arg centered(lap_call *call, size_t codes, size_t zero_point, int axis, lap_dtype dtype) {
    lap_value x = lap_operand_arg(call, codes, dtype);
    if (!lap_has_arg(call, zero_point)) return lap_arg_computed(x);
    lap_value zero = lap_operand_arg(call, zero_point, dtype);
    if (zero.shape.rank == 1 && x.shape.rank > 1)
        zero = lap_along_axis(call, zero, lap_axis(call, axis, x.shape.rank), x.shape.rank);
    return lap_arg_computed(lap_binary(call->graph, LAP_FN_SUB, x, zero));
}

// The same for the right side of a product. A constant matrix keeps its codes.
static lap_arg centered_weight(lap_call *call, size_t codes, size_t zero_point) {
    const lap_arg *weight = lap_arg_at(call, codes);
    lap_arg zero = lap_onnx_stored(call, lap_onnx_input(call, zero_point));
    if (weight->kind != LAP_ARG_STORED || weight->stored.shape.rank != 2 ||
        !lap_shape_elements(&weight->stored.shape) ||
        (zero.kind && (zero.kind != LAP_ARG_STORED || zero.stored.shape.rank > 1)))
        return centered(call, codes, zero_point, -1, LAP_DTYPE_F32);
    static const float one = 1;
    lap_arg rows = lap_onnx_transposed(call, *weight, 0, 1);
    lap_quantized matrix = {rows.stored, .bits = 8, .columns = weight->stored.shape.size[0],
                            .scales = {LAP_DTYPE_F32, .data = &one}};
    if (zero.kind) matrix.zero_points = zero.stored;
    return lap_onnx_transposed(call, lap_arg_computed(lap_dequantized(call, &matrix)), 0, 1);
}

// Quantizers cast the sums to float at once. Then they can be floats from the start, which every device has
// fast kernels for.
static bool is_only_cast_to_float(lap_call *call) {
    const lap_onnx_usage *usage = lap_onnx_result_usage(call);
    if (usage->reads != 1 || !usage->reader || strcmp(usage->reader->op, "Cast") != 0) return false;
    const lap_onnx_attribute *to = lap_onnx_find_attribute(usage->reader, "to");
    return to && to->integer == LAP_ONNX_FLOAT;
}

// (a, b, their zero points). The variant is a convolution. Sums of bytes are exact in f64.
static void on_integers(lap_call *call) {
    bool convolves = call->op->variant, as_floats = is_only_cast_to_float(call);
    lap_dtype dtype = as_floats ? LAP_DTYPE_F32 : LAP_DTYPE_F64;
    lap_arg a = centered(call, 0, 2, convolves ? 1 : -2, dtype);
    lap_arg b = as_floats && !convolves ? centered_weight(call, 1, 3)
                                        : centered(call, 1, 3, convolves ? 0 : -1, dtype);
    lap_onnx_set_type(call, as_floats ? LAP_ONNX_FLOAT : LAP_ONNX_INT32);
    lap_onnx_give(call, lap_onnx_lower(call, convolves ? "Conv" : "MatMul", LAP_ARGS(a, b)));
}

static void give_scaled_product(lap_call *call, lap_arg a, lap_arg a_scale, size_t b_scale,
                                size_t b_zero_point, size_t bias) {
    lap_arg sums = lap_onnx_lower(call, "MatMul", LAP_ARGS(a, centered_weight(call, 1, b_zero_point)));
    lap_onnx_set_type(call, lap_onnx_input_type(call, b_scale));
    lap_arg step = LAP_SHARED_AS(call, LAP_DTYPE_F32, "aten::mul", a_scale, lap_onnx_input(call, b_scale));
    lap_arg y = LAP_SHARED(call, "aten::mul", sums, step);
    lap_onnx_give(call, lap_has_arg(call, bias) ? LAP_SHARED(call, "aten::add", y, call->args[bias]) : y);
}

// (a, b, their scales, their zero points, bias)
static void matmul_to_float(lap_call *call) {
    give_scaled_product(call, centered(call, 0, 4, -2, LAP_DTYPE_F32), lap_onnx_input(call, 2), 3, 5, 6);
}

// (a as floats, b, its scale and zero point, bias)
static void dynamic_matmul(lap_call *call) {
    dynamic_codes d = choose_codes(call, lap_floats_arg(call, 0));
    lap_value a = lap_binary(call->graph, LAP_FN_SUB, d.codes, d.zero_point);
    give_scaled_product(call, lap_arg_computed(a), lap_arg_computed(d.scale), 2, 3, 4);
}

static lap_stored_tensor as_rows(lap_call *call, size_t index, int64_t rows) {
    lap_arg x =
        lap_onnx_reshaped(call, lap_onnx_stored(call, lap_onnx_input(call, index)), LAP_SHAPE(rows, -1));
    return lap_expect(call, x.kind == LAP_ARG_STORED, "its weight, scales and zero points to be constants")
               ? x.stored
               : (lap_stored_tensor){0};
}

// Zero points that are packed like the weights, with a byte for each.
static lap_stored_tensor unpacked(lap_call *call, const lap_stored_tensor *packed, int bits) {
    lap_shape shape = LAP_SHAPE(packed->shape.size[0], packed->shape.size[1] * (8 / bits));
    size_t count = lap_shape_elements(&shape);
    lap_shape words = LAP_SHAPE((int64_t)lap_div_up(count, sizeof(int32_t)));
    uint8_t *bytes = lap_draft(call, LAP_I32, words), *next = bytes;
    for (int64_t row = 0; bytes && row < shape.size[0]; row++)
        for (int64_t i = 0; i < shape.size[1]; i++) {
            uint8_t byte =
                ((const uint8_t *)packed->data)[row * packed->stride[0] + i * bits / 8 * packed->stride[1]];
            *next++ = byte >> i * bits % 8 & ((1 << bits) - 1);
        }
    const lap_storage *kept = lap_keep(call, LAP_I32, words, bytes).storage;
    return (lap_stored_tensor){LAP_DTYPE_U8, shape, {shape.size[1], 1}, kept ? kept->constant.data : NULL};
}

static void matmul_of_blocks(lap_call *call) {
    enum { INPUT, CODES, SCALES, ZERO_POINTS, GROUP_INDICES, BIAS };
    int64_t rows = lap_onnx_integer(call, "N", 0), bits = lap_onnx_integer(call, "bits", 4);
    lap_expect(call, !lap_has_arg(call, GROUP_INDICES), "blocks of neighbouring columns, and so no g_idx");
    if (!lap_expect(call, rows > 0 && (bits == 2 || bits == 4 || bits == 8), "rows, and 2, 4 or 8 bits"))
        return;
    lap_quantized weight = {as_rows(call, CODES, rows), (int)bits, .columns = lap_onnx_integer(call, "K", 0),
                            .group = lap_onnx_integer(call, "block_size", 0),
                            .scales = as_rows(call, SCALES, rows)};
    if (lap_has_arg(call, ZERO_POINTS))
        weight.zero_points = as_rows(call, ZERO_POINTS, rows);
    else
        weight.zero = 1 << (bits - 1);
    if (lap_onnx_input_type(call, ZERO_POINTS) == LAP_ONNX_UINT8)
        weight.zero_points = unpacked(call, &weight.zero_points, (int)bits);
    lap_value x = lap_operand_arg(call, INPUT, LAP_DTYPE_F32);
    lap_value bias = lap_has_arg(call, BIAS) ? lap_operand_arg(call, BIAS, LAP_DTYPE_F32) : (lap_value){0};
    lap_onnx_give_computed(call, lap_apply_matrix(call, x, lap_quantized_matrix(call, &weight), bias));
}

const lap_onnx_operator lap_onnx_integer_operators[] = {
    {"ConvInteger", on_integers, LAP_ONNX_WINDOW " group", .variant = true},
    {"DynamicQuantizeLinear", dynamic_quantize, .attributes = ""},
    {"MatMulInteger", on_integers, .attributes = ""},
    {"com.microsoft.DynamicQuantizeMatMul", dynamic_matmul, .attributes = ""},
    {"com.microsoft.MatMulIntegerToFloat", matmul_to_float, .attributes = ""},
    {"com.microsoft.MatMulNBits", matmul_of_blocks, .attributes = "K N accuracy_level bits=4|2|8 block_size"},
    {0},
};
