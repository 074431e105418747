// The operators that only the Vulkan delegate has, apart from those for quantized and language models.
#include <math.h>

#include "base/arith.h"
#include "import/executorch/operators.h"

enum { CONVOLUTION_ARGS = 9 };

static lap_value convolution(lap_call *call) {
    size_t count = LAP_MIN(call->count, CONVOLUTION_ARGS);
    return lap_lower(call, "aten::convolution", LAP_DTYPE_F32, call->args, count).value;
}

static lap_value clamped(lap_call *call, lap_value x, size_t first) {
    return lap_clamp(call->graph, x, (float)lap_real_arg(call, first, -INFINITY),
                     (float)lap_real_arg(call, first + 1, INFINITY));
}

// (the arguments of aten::convolution, low, high)
static void conv_with_clamp(lap_call *call) {
    lap_give(call, LAP_DTYPE_F32, clamped(call, convolution(call), CONVOLUTION_ARGS));
}

// (the arguments of aten::convolution, the second operand of the variant's function)
static void conv_with_binary(lap_call *call) {
    lap_value y = convolution(call), other = lap_typed_arg(call, CONVOLUTION_ARGS).value;
    lap_give(call, LAP_DTYPE_F32, lap_binary(call->graph, (lap_function)call->op->variant, y, other));
}

static lap_typed_value binary(lap_call *call, lap_arg x, size_t other) {
    static const char *const names[] = {[LAP_FN_ADD] = "aten::add",
                                        [LAP_FN_SUB] = "aten::sub",
                                        [LAP_FN_MUL] = "aten::mul",
                                        [LAP_FN_DIV] = "aten::div"};
    return LAP_LOWER(call, names[call->op->variant], LAP_DTYPE_F32, x, *lap_arg_at(call, other));
}

// (x, y, low, high)
static void binary_with_clamp(lap_call *call) {
    lap_give(call, LAP_DTYPE_F32, clamped(call, binary(call, *lap_arg_at(call, 0), 1).value, 2));
}

// (x, low, high, y)
static void clamp_with_binary(lap_call *call) {
    lap_typed_value x = {LAP_DTYPE_F32, clamped(call, lap_typed_arg(call, 0).value, 1)};
    lap_give(call, LAP_DTYPE_F32, binary(call, lap_arg_of(x), 3).value);
}

// (gate, up)
static void swiglu(lap_call *call) {
    lap_value gate = lap_unary(call->graph, LAP_FN_SILU, lap_typed_arg(call, 0).value);
    lap_give(call, LAP_DTYPE_F32, lap_binary(call->graph, LAP_FN_MUL, gate, lap_typed_arg(call, 1).value));
}

// (query, keys, values, mask, scale)
static void sdpa(lap_call *call) {
    const lap_arg none = {0}, args[] = {*lap_arg_at(call, 0),
                                        *lap_arg_at(call, 1),
                                        *lap_arg_at(call, 2),
                                        *lap_arg_at(call, 3),
                                        none,
                                        none,
                                        *lap_arg_at(call, 4)};
    lap_give(
        call, LAP_DTYPE_F32,
        lap_lower(call, "aten::scaled_dot_product_attention", LAP_DTYPE_F32, args, LAP_COUNT(args)).value);
}

// (x, axis, index) -> the element, as a number
static void select_as_symint(lap_call *call) {
    lap_value element = lap_lower(call, "aten::select_copy", LAP_DTYPE_I64, call->args, call->count).value;
    lap_typed_value typed = {LAP_DTYPE_I64, lap_reshape(call->graph, element, (lap_shape){0})};
    call->results[0] = (lap_arg){.kind = LAP_ARG_SYMBOL, .typed = typed};
}

// (x [..., H, W], stride, offset) -> [H * W, 2], the column and the row of each cell, plus offset, times
// stride
static void grid_priors(lap_call *call) {
    lap_graph *graph = call->graph;
    lap_shape shape = lap_shape_of(call, lap_arg_at(call, 0));
    if (!lap_expect(call, shape.rank >= 2, "an input with a height and a width")) return;
    int64_t height = shape.size[shape.rank - 2], width = shape.size[shape.rank - 1];
    float stride = (float)lap_real_arg(call, 1, 1), offset = (float)lap_real_arg(call, 2, 0);
    lap_value cells = lap_temporary(graph, LAP_F32, LAP_SHAPE(height, width, 2));
    for (int part = 0; part < 2; part++) {
        lap_shape line = part == 0 ? LAP_SHAPE(width, 1) : LAP_SHAPE(height, 1, 1);
        lap_value places = lap_unary(graph, LAP_FN_TO_FLOAT, lap_range(call, line.size[0]));
        places = lap_reshape(graph, lap_affine(graph, places, stride, offset * stride), line);
        lap_copy_into(graph, lap_slice(graph, cells, 2, part, 1),
                      lap_expand(graph, places, LAP_SHAPE(height, width, 1)));
    }
    lap_give(call, LAP_DTYPE_F32,
             lap_reshape(graph, cells, LAP_SHAPE((int64_t)lap_shape_elements(&cells.shape) / 2, 2)));
}

// (logits [rows, n], labels [rows], divisor) -> the cross entropy and its gradient. Negative labels do not
// count.
static void cross_entropy(lap_call *call) {
    lap_graph *graph = call->graph;
    lap_value logits = lap_typed_arg(call, 0).value, labels = lap_typed_arg(call, 1).value;
    if (!lap_expect(call, logits.shape.rank == 2, "logits [rows, classes]")) return;
    float share = (float)(1 / lap_real_arg(call, 2, 1));
    lap_value zero = lap_number(call, LAP_F32, 0), logs = lap_softmax(graph, logits, 1, LAP_SOFTMAX_LOG);
    labels = lap_reshape(graph, labels, LAP_SHAPE(logits.shape.size[0], 1));
    lap_value chosen = lap_binary(graph, LAP_FN_EQUAL, labels, lap_range(call, logits.shape.size[1]));
    lap_value ignored = lap_binary(graph, LAP_FN_LESS, labels, lap_number(call, LAP_I32, 0));
    lap_value loss = lap_reduce(graph, LAP_REDUCE_SUM, lap_where(graph, chosen, logs, zero), 1);
    loss = lap_affine(graph, lap_reduce(graph, LAP_REDUCE_SUM, loss, 0), -share, 0);
    lap_give(call, LAP_DTYPE_F32, lap_reshape(graph, loss, (lap_shape){0}));
    lap_value gradient = lap_binary(graph, LAP_FN_SUB, lap_unary(graph, LAP_FN_EXP, logs),
                                    lap_unary(graph, LAP_FN_TO_FLOAT, chosen));
    lap_give(call, LAP_DTYPE_F32, lap_where(graph, ignored, zero, lap_affine(graph, gradient, share, 0)));
}

static lap_value rows_arg(lap_call *call, size_t index) {
    lap_shape shape = lap_shape_of(call, lap_arg_at(call, index));
    lap_arg sizes = lap_arg_integers(call, LAP_SHAPE(-1, shape.size[LAP_MAX(shape.rank - 1, 0)]));
    return LAP_LOWER(call, "aten::view_copy", LAP_DTYPE_F32, *lap_arg_at(call, index), sizes).value;
}

// (the gradient of a linear layer's output, its input) -> the gradient of its weight
static void weight_gradient(lap_call *call) {
    lap_value gradient = lap_transpose(call->graph, rows_arg(call, 0), 0, 1);
    lap_give(call, LAP_DTYPE_F32, lap_matmul(call->graph, gradient, rows_arg(call, 1)));
}

const lap_operator lap_vulkan_operators[] = {
    {"et_vk::binary_add_with_clamp", binary_with_clamp, LAP_FN_ADD},
    {"et_vk::binary_div_with_clamp", binary_with_clamp, LAP_FN_DIV},
    {"et_vk::binary_mul_with_clamp", binary_with_clamp, LAP_FN_MUL},
    {"et_vk::binary_sub_with_clamp", binary_with_clamp, LAP_FN_SUB},
    {"et_vk::clamp_with_binary_add", clamp_with_binary, LAP_FN_ADD},
    {"et_vk::clamp_with_binary_div", clamp_with_binary, LAP_FN_DIV},
    {"et_vk::clamp_with_binary_mul", clamp_with_binary, LAP_FN_MUL},
    {"et_vk::clamp_with_binary_sub", clamp_with_binary, LAP_FN_SUB},
    {"et_vk::conv_with_binary_add", conv_with_binary, LAP_FN_ADD},
    {"et_vk::conv_with_binary_div", conv_with_binary, LAP_FN_DIV},
    {"et_vk::conv_with_binary_mul", conv_with_binary, LAP_FN_MUL},
    {"et_vk::conv_with_binary_sub", conv_with_binary, LAP_FN_SUB},
    {"et_vk::conv_with_clamp", conv_with_clamp, 0},
    {"et_vk::fused_ce", cross_entropy, 0},
    {"et_vk::grid_priors", grid_priors, 0},
    {"et_vk::linear_dW", weight_gradient, 0},
    {"et_vk::sdpa", sdpa, 0},
    {"et_vk::select_as_symint", select_as_symint, 0},
    {"et_vk::swiglu", swiglu, 0},
    {0},
};
