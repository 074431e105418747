// Normalizations, and softmax.
#include "base/arith.h"
#include "import/onnx/node.h"

enum { INPUT, SCALE, BIAS };

static lap_arg epsilon(lap_call *call, double fallback) {
    return lap_arg_real(lap_onnx_real(call, "epsilon", fallback));
}

// Before opset 13, a line is all the axes from `axis` on.
static lap_value lines_of(lap_call *call, int *axis) {
    lap_value x = lap_with_line(call, lap_floats_arg(call, INPUT));
    bool is_old = lap_onnx_opset(call) < 13;
    *axis = lap_onnx_axis(call, is_old ? 1 : -1, x.shape.rank);
    if (!is_old || *axis == x.shape.rank - 1) return x;
    x = lap_dense_rows(call, x, *axis);
    *axis = 1;
    return x;
}

// 1 for the first of each line's largest elements, and 0 for the others.
static lap_value mark_largest(lap_call *call, lap_value x, int axis) {
    lap_value place = lap_along_axis(call, lap_range(call, x.shape.size[axis]), axis, x.shape.rank);
    return lap_binary(call->graph, LAP_FN_EQUAL, lap_reduce(call->graph, LAP_REDUCE_ARGMAX, x, axis), place);
}

static void softmax(lap_call *call) {
    int axis;
    lap_value x = lines_of(call, &axis), y = lap_softmax(call->graph, x, axis, LAP_SOFTMAX_PLAIN);
    lap_onnx_give_computed(call, lap_reshape(call->graph, y, lap_onnx_input_shape(call, INPUT)));
}

// ONNX wants the logarithm of a near certainty to keep its digits. So the largest term, which is 1, stays out
// of the sum.
static void log_softmax(lap_call *call) {
    lap_graph *g = call->graph;
    int axis;
    lap_value x = lines_of(call, &axis);
    if (lap_shape_elements(&x.shape)) {
        lap_value is_top = mark_largest(call, x, axis);
        x = lap_binary(g, LAP_FN_SUB, x, lap_reduce(g, LAP_REDUCE_MAX, x, axis));
        lap_value others =
            lap_reduce(g, LAP_REDUCE_SUM, lap_where(g, is_top, x, lap_unary(g, LAP_FN_EXP, x)), axis);
        x = lap_binary(g, LAP_FN_SUB, x, lap_unary(g, LAP_FN_LOG1P, others));
    }
    lap_onnx_give_computed(call, lap_reshape(g, x, lap_onnx_input_shape(call, INPUT)));
}

static void hardmax(lap_call *call) {
    int axis;
    lap_value x = lines_of(call, &axis), y = mark_largest(call, x, axis);
    lap_onnx_give_computed(call, lap_reshape(call->graph, y, lap_onnx_input_shape(call, INPUT)));
}

// (x, scale, bias, mean, variance)
static void batch_norm(lap_call *call) {
    if (!lap_expect(call, call->count == 5, "five inputs")) return;
    const lap_arg *args = call->args;
    lap_onnx_give(call, LAP_SHARED(call, "aten::_native_batch_norm_legit_no_training", args[0], args[1],
                                   args[2], args[3], args[4], {0}, epsilon(call, 1e-5)));
}

// InstanceNormalization has a group for each channel.
static void group_norm(lap_call *call) {
    int64_t groups = lap_onnx_integer(call, "num_groups", lap_onnx_input_shape(call, INPUT).size[1]);
    lap_onnx_give(call, LAP_SHARED(call, "aten::native_group_norm", lap_onnx_input(call, INPUT),
                                   lap_onnx_input(call, SCALE), lap_onnx_input(call, BIAS), {0}, {0}, {0},
                                   lap_arg_integer(groups), epsilon(call, 1e-5)));
}

// The shared lowerings take parameters of the normalized shape. Others are broadcast afterwards.
static bool fits(lap_call *call, const lap_arg *parameter, const lap_shape *normalized) {
    lap_shape shape = parameter->kind ? lap_shape_of(call, parameter) : *normalized;
    return lap_shape_equal(&shape, normalized);
}

// The variant is an RMS norm. A layer norm's later results are its mean and inverse deviation.
static lap_call normalize(lap_call *call, lap_arg x, lap_arg scale, lap_arg bias, lap_arg small) {
    lap_shape shape = lap_shape_of(call, &x);
    lap_shape normalized = lap_without_axes(shape, (1U << lap_onnx_axis(call, -1, shape.rank)) - 1);
    lap_arg none = {0}, sizes = lap_arg_integers(call, normalized);
    lap_dtype dtype = lap_layer_dtype(call);
    bool fused = fits(call, &scale, &normalized) && fits(call, &bias, &normalized);
    lap_call done =
        call->op->variant
            ? lap_onnx_shared(call, "aten::rms_norm", dtype, dtype,
                              LAP_ARGS(x, sizes, fused ? scale : none, small))
            : lap_onnx_shared(call, "aten::native_layer_norm", dtype, LAP_DTYPE_F32,
                              LAP_ARGS(x, sizes, fused ? scale : none, fused ? bias : none, small));
    lap_arg *y = &done.results[0];
    if (!fused && scale.kind) *y = LAP_SHARED_AS(call, dtype, "aten::mul", *y, scale);
    if (!fused && bias.kind) *y = LAP_SHARED_AS(call, dtype, "aten::add", *y, bias);
    return done;
}

static void layer_norm(lap_call *call) {
    lap_call done = normalize(call, lap_onnx_input(call, INPUT), lap_onnx_input(call, SCALE),
                              lap_onnx_input(call, BIAS), epsilon(call, 1e-5));
    lap_onnx_set_type(call, lap_onnx_input_type(call, call->op->variant ? SCALE : INPUT));
    lap_onnx_give(call, done.results[0]);
    for (int i = 1; !call->op->variant && i <= 2; i++)
        lap_onnx_give_as(call, LAP_ONNX_FLOAT, done.results[i]);
}

// (x, skip, scale, bias unless it is an RMS norm, what is added to x?) -> (y, two statistics, the sum)
static void skip_layer_norm(lap_call *call) {
    bool is_rms = call->op->variant;
    lap_arg sum = lap_onnx_input(call, INPUT), addend = lap_onnx_input(call, is_rms ? 3 : 4);
    if (addend.kind) sum = LAP_SHARED(call, "aten::add", sum, addend);
    sum = LAP_SHARED(call, "aten::add", sum, lap_onnx_input(call, 1));
    lap_call done = normalize(call, sum, lap_onnx_input(call, 2),
                              is_rms ? (lap_arg){0} : lap_onnx_input(call, 3), epsilon(call, 1e-12));
    lap_onnx_give(call, done.results[0]);
    for (int i = 1; i <= 2; i++)
        lap_onnx_give_as(call, done.results[i].kind ? LAP_ONNX_FLOAT : LAP_ONNX_UNDEFINED, done.results[i]);
    lap_onnx_give(call, sum);
}

// Local response normalization, whose window slides over the channels.
static void response_norm(lap_call *call) {
    lap_graph *g = call->graph;
    lap_value x = lap_floats_arg(call, INPUT);
    int64_t size = lap_onnx_integer(call, "size", 0);
    if (!lap_expect(call, x.shape.rank >= 2 && size >= 1, "an input [N, C, ...] and a size")) return;
    lap_shape planes =
        LAP_SHAPE(x.shape.size[0], 1, x.shape.size[1], lap_elements_between(&x.shape, 2, x.shape.rank));
    lap_arg means = LAP_SHARED_AS(call, lap_layer_dtype(call), "aten::avg_pool2d",
                                  lap_arg_computed(lap_reshape(g, lap_binary(g, LAP_FN_MUL, x, x), planes)),
                                  lap_arg_integers(call, LAP_SHAPE(size, 1)), lap_arg_integer(1),
                                  lap_arg_integers(call, LAP_SHAPE((size - 1) / 2, 0, size / 2, 0)));
    lap_value base = lap_scaled(call, lap_as_typed(call, &means).value, lap_onnx_real(call, "alpha", 1e-4),
                                lap_onnx_real(call, "bias", 1));
    lap_value factor = lap_with_number(call, LAP_FN_POW, base, -lap_onnx_real(call, "beta", 0.75));
    lap_onnx_give_computed(call, lap_binary(g, LAP_FN_MUL, x, lap_reshape(g, factor, x.shape)));
}

#define LAYER_NORM "axis epsilon stash_type=1"

const lap_onnx_operator lap_onnx_norm_operators[] = {
    {"BatchNormalization", batch_norm, .attributes = "epsilon momentum spatial=1 training_mode=0"},
    {"GroupNormalization", group_norm, .attributes = "epsilon num_groups stash_type=1"},
    {"Hardmax", hardmax, .attributes = "axis"},
    {"InstanceNormalization", group_norm, .attributes = "epsilon"},
    {"LRN", response_norm, .attributes = "alpha beta bias size"},
    {"LayerNormalization", layer_norm, .attributes = LAYER_NORM},
    {"LogSoftmax", log_softmax, .attributes = "axis"},
    {"RMSNormalization", layer_norm, LAYER_NORM, .variant = true},
    {"SimplifiedLayerNormalization", layer_norm, LAYER_NORM, .variant = true},
    {"Softmax", softmax, .attributes = "axis"},
    {"com.microsoft.SkipLayerNormalization", skip_layer_norm, .attributes = "epsilon"},
    {"com.microsoft.SkipSimplifiedLayerNormalization", skip_layer_norm, "epsilon", .variant = true},
    {0},
};
