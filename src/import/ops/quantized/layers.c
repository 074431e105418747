// Linear layers and embeddings whose weights alone are quantized. Where the exporter also rounds a layer's
// input on the fly, that input stays f32, and nothing reads the scales that were chosen for it.
#include "base/arith.h"
#include "import/ops/quantized/affine.h"
#include "import/ops/quantized/matrix.h"

enum { NIBBLE_ZERO = 8 };

// Without data, which lap_quantized_matrix refuses, if it is no constant.
static lap_stored_tensor stored_arg(lap_call *call, size_t index) {
    const lap_arg *arg = lap_arg_at(call, index);
    lap_expect(call, arg->kind == LAP_ARG_STORED || arg->kind == LAP_ARG_NONE,
               "its weight, scales and zero points to be constants");
    return arg->kind == LAP_ARG_STORED ? arg->stored : (lap_stored_tensor){0};
}

// Shares the columns out among the scales of a row.
static int64_t group_of(const lap_quantized *weight) {
    const lap_shape *scales = &weight->scales.shape;
    bool grouped = scales->rank == 2 && scales->size[1] > 0;
    return grouped ? (int64_t)lap_div_up((size_t)weight->columns, (size_t)scales->size[1]) : 0;
}

static int64_t input_width(lap_call *call) {
    lap_shape shape = lap_shape_of(call, lap_arg_at(call, 0));
    return shape.rank ? shape.size[shape.rank - 1] : 0;
}

static void give_linear(lap_call *call, const lap_quantized *weight, lap_value bias) {
    lap_value x = lap_float_arg(call, 0);
    lap_give(call, LAP_DTYPE_F32, lap_apply_matrix(call, x, lap_quantized_matrix(call, weight), bias));
}

// (x, weight, scales, group, bias), or (x, its scales, its zero points, weight, sums, scales, group, bias)
static void linear_of_groups(lap_call *call) {
    bool dynamic = call->op->variant;
    size_t scales = dynamic ? 5 : 2;
    lap_quantized weight = {.codes = stored_arg(call, dynamic ? 3 : 1),
                            .bits = 4,
                            .zero = NIBBLE_ZERO,
                            .columns = input_width(call),
                            .group = lap_integer_arg(call, scales + 1, 0),
                            .scales = stored_arg(call, scales),
                            .transposed_scales = true};
    give_linear(call, &weight, lap_float_arg(call, scales + 2));
}

// (x, weight, group, scales and offsets [groups, n, 2], tiles)
static void linear_of_offset_groups(lap_call *call) {
    lap_stored_tensor pairs = stored_arg(call, 3);
    if (!lap_expect(call,
                    pairs.shape.rank == 3 && pairs.shape.size[2] == 2 && lap_shape_elements(&pairs.shape) > 0,
                    "a scale and an offset for each group"))
        return;
    pairs.shape.rank = 2;
    lap_quantized weight = {.codes = stored_arg(call, 1),
                            .bits = 4,
                            .high_first = true,
                            .zero = NIBBLE_ZERO,
                            .columns = input_width(call),
                            .group = lap_integer_arg(call, 2, 0),
                            .scales = pairs,
                            .zero_points = pairs,
                            .transposed_scales = true,
                            .adds_zero_points = true};
    weight.zero_points.data =
        (const char *)pairs.data + (size_t)pairs.stride[2] * lap_dtype_bytes(pairs.dtype);
    give_linear(call, &weight, (lap_value){0});
}

// (x, weight, scales[, zero points]), with the variant's bits
static void linear_of_rows(lap_call *call) {
    int bits = call->op->variant;
    lap_quantized weight = {.codes = stored_arg(call, 1),
                            .bits = bits,
                            .high_first = true,
                            .zero = bits == 4 ? NIBBLE_ZERO : 0,
                            .columns = input_width(call),
                            .scales = stored_arg(call, 2),
                            .zero_points = stored_arg(call, 3)};
    weight.group = group_of(&weight);
    give_linear(call, &weight, (lap_value){0});
}

// (x, weight [k, n], scales [k], zero points [k])
static void mixed_mm(lap_call *call) {
    lap_typed_value weight = LAP_LOWER(call, "quantized_decomposed::dequantize_per_channel", LAP_DTYPE_F32,
                                       *lap_arg_at(call, 1), *lap_arg_at(call, 2), *lap_arg_at(call, 3));
    lap_give(call, LAP_DTYPE_F32, lap_matmul(call->graph, lap_float_arg(call, 0), weight.value));
}

static lap_quantized table_of(lap_call *call, int bits) {
    lap_quantized table = {.codes = stored_arg(call, 0),
                           .bits = bits,
                           .zero = bits == 8 ? 0 : 1 << (bits - 1),
                           .scales = stored_arg(call, 1)};
    table.columns = table.codes.shape.size[1] * (8 / bits);
    return table;
}

static void give_rows(lap_call *call, const lap_quantized *table, size_t ids_index) {
    lap_graph *g = call->graph;
    lap_value matrix = lap_quantized_matrix(call, table), ids = lap_typed_arg(call, ids_index).value;
    lap_shape shape = ids.shape;
    if (!lap_expect(call, lap_type_is_integer(ids.type) && shape.rank < LAP_MAX_RANK,
                    "integer ids of at most 5 axes"))
        return;
    int64_t tokens = (int64_t)lap_shape_elements(&shape);
    shape.size[shape.rank++] = table->columns;
    lap_expect_range(call, ids, 0, matrix.shape.size[0], "ids within its table");
    ids = lap_contiguous(g, lap_reshape(g, lap_convert(g, ids, LAP_I32), LAP_SHAPE(tokens)));
    lap_give(call, LAP_DTYPE_F32,
             tokens ? lap_reshape(g, lap_embedding(g, matrix, ids), shape)
                    : lap_temporary(g, LAP_F32, shape));
}

// (weight, scales, zero points, lowest code, highest code, ids), with the variant's bits
static void embedding(lap_call *call) {
    lap_quantized table = table_of(call, call->op->variant);
    table.high_first = table.bits == 4;
    table.zero_points = stored_arg(call, 2);
    table.group = group_of(&table);
    give_rows(call, &table, 5);
}

// (weight, scales, group, ids, whether the weight is packed as a linear layer's)
static void vulkan_embedding(lap_call *call) {
    lap_quantized table = table_of(call, 4);
    table.group = lap_integer_arg(call, 2, 0);
    table.high_first = !lap_integer_arg(call, 4, false);
    give_rows(call, &table, 3);
}

const lap_operator lap_quantized_layer_operators[] = {
    {"et_vk::linear_q4gsw", linear_of_groups, false},
    {"et_vk::linear_dq8ca_q4gsw", linear_of_groups, true},
    {"et_vk::linear_weight_int4", linear_of_offset_groups, 0},
    {"et_vk::linear_qcs4w", linear_of_rows, 4},
    {"aten::_weight_int8pack_mm", linear_of_rows, 8},
    {"quantized_decomposed::mixed_linear", linear_of_rows, 8},
    {"quantized_decomposed::mixed_mm", mixed_mm, 0},
    {"quantized_decomposed::embedding_byte", embedding, 8},
    {"quantized_decomposed::embedding_4bit", embedding, 4},
    {"quantized_decomposed::embedding_2bit", embedding, 2},
    {"et_vk::embedding_q4gsw", vulkan_embedding, 0},
    {0},
};
