// Reductions, running sums and sorting.
#include <math.h>

#include "import/onnx/node.h"

typedef struct reduction {
    lap_arg axes;
    bool keeps_axes, is_skipped;
    int64_t count; // of the elements that go into each result
} reduction;

static reduction reduction_over(lap_call *call, lap_shape axes, bool keeps_axes) {
    lap_shape shape = lap_onnx_input_shape(call, 0);
    unsigned reduced = axes.rank ? 0 : ~0U;
    for (int i = 0; i < axes.rank; i++) reduced |= 1U << lap_axis(call, axes.size[i], shape.rank);
    shape = lap_without_axes(shape, ~reduced);
    return (reduction){lap_arg_integers(call, axes), keeps_axes,
                       .count = (int64_t)lap_shape_elements(&shape)};
}

static reduction read_reduction(lap_call *call) {
    lap_shape axes = lap_onnx_shape(call, "axes", 1);
    if (!axes.rank && lap_onnx_integer(call, "noop_with_empty_axes", 0))
        return (reduction){.is_skipped = true, .count = 1};
    return reduction_over(call, axes, lap_onnx_integer(call, "keepdims", 1));
}

static lap_arg reduce(lap_call *call, const char *name, lap_arg x, const reduction *over) {
    if (over->is_skipped) return x;
    return LAP_SHARED_AS(call, lap_promote(call, &x, 1), name, x, over->axes,
                         lap_arg_integer(over->keeps_axes));
}

static lap_value reduce_floats(lap_call *call, const char *name, lap_value x, const reduction *over) {
    lap_arg y = reduce(call, name, lap_arg_computed(x), over);
    return lap_as_typed(call, &y).value;
}

// The first input. Floats of 16 bits become f32, so that only the result is rounded.
static lap_arg terms(lap_call *call) {
    return lap_dtype_is_float(call->dtypes[0]) ? lap_arg_computed(lap_floats_arg(call, 0))
                                               : lap_onnx_input(call, 0);
}

// The variant is the power of the terms' magnitudes, or 0 for the terms themselves.
static lap_arg total(lap_call *call) {
    reduction over = read_reduction(call);
    lap_arg x = terms(call);
    lap_dtype dtype = lap_promote(call, &x, 1);
    if (call->op->variant == 1) x = LAP_SHARED_AS(call, dtype, "aten::abs", x);
    if (call->op->variant == 2) x = LAP_SHARED_AS(call, dtype, "aten::mul", x, x);
    return reduce(call, "aten::sum", x, &over);
}

// With a target, that function of the sum.
static void sum(lap_call *call) {
    const char *function = lap_onnx_call_of(call)->op->target;
    lap_onnx_give(call, function ? LAP_SHARED(call, function, total(call)) : total(call));
}

static void product(lap_call *call) {
    reduction over = read_reduction(call);
    lap_onnx_give(call, reduce(call, "aten::prod", terms(call), &over));
}

static void mean(lap_call *call) {
    reduction over = read_reduction(call);
    if (lap_dtype_is_float(call->dtypes[0]))
        lap_onnx_give(call, reduce(call, "aten::mean", terms(call), &over));
    else
        lap_onnx_give(call, LAP_SHARED(call, "aten::div", total(call), lap_arg_integer(over.count),
                                       {LAP_ARG_TEXT, .text = "trunc"}));
}

// The variant is the sign of the infinity that the extreme of no elements is.
static void extreme(lap_call *call) {
    reduction over = read_reduction(call);
    lap_arg x = lap_onnx_input(call, 0);
    if (over.count) {
        lap_onnx_give(call, reduce(call, lap_onnx_call_of(call)->op->target, x, &over));
        return;
    }
    lap_onnx_type type = lap_onnx_input_type(call, 0);
    lap_arg limit =
        lap_dtype_is_float(call->dtypes[0])
            ? lap_arg_real(INFINITY * (float)call->op->variant)
            : lap_arg_integer(call->op->variant < 0 ? lap_onnx_lowest(type) : lap_onnx_highest(type));
    lap_onnx_give(call, LAP_SHARED(call, "aten::full_like", reduce(call, "aten::sum", x, &over), limit));
}

// Takes the largest term out first, so that no exponential overflows.
static void log_sum_exp(lap_call *call) {
    lap_graph *g = call->graph;
    reduction over = read_reduction(call), keeping = over;
    keeping.keeps_axes = true;
    lap_value x = lap_floats_arg(call, 0),
              top = reduce_floats(call, over.count ? "aten::amax" : "aten::sum", x, &keeping);
    lap_value is_finite = lap_with_number(call, LAP_FN_LESS, lap_unary(g, LAP_FN_ABS, top), INFINITY);
    top = lap_where(g, is_finite, top, lap_number(call, top.type, 0));
    lap_value y =
        reduce_floats(call, "aten::sum", lap_unary(g, LAP_FN_EXP, lap_binary(g, LAP_FN_SUB, x, top)), &over);
    lap_onnx_give_computed(
        call, lap_binary(g, LAP_FN_ADD, lap_unary(g, LAP_FN_LOG, y), lap_reshape(g, top, y.shape)));
}

static reduction over_space(lap_call *call) {
    lap_shape axes = {0};
    for (int axis = 2; axis < lap_onnx_input_shape(call, 0).rank; axis++) axes.size[axes.rank++] = axis;
    return axes.rank ? reduction_over(call, axes, true) : (reduction){.is_skipped = true};
}

static void global_pool(lap_call *call) {
    reduction over = over_space(call);
    lap_onnx_give(call, reduce(call, lap_onnx_call_of(call)->op->target, terms(call), &over));
}

static lap_value norm(lap_call *call, lap_value x, const reduction *over) {
    double p = (double)lap_onnx_integer(call, "p", 2);
    lap_value powers = lap_with_number(call, LAP_FN_POW, lap_unary(call->graph, LAP_FN_ABS, x), p);
    return lap_with_number(call, LAP_FN_POW, reduce_floats(call, "aten::sum", powers, over), 1 / p);
}

static void global_lp_pool(lap_call *call) {
    reduction over = over_space(call);
    lap_onnx_give_computed(call, norm(call, lap_floats_arg(call, 0), &over));
}

// A line of zeros stays so.
static void lp_normalization(lap_call *call) {
    reduction over = reduction_over(call, LAP_SHAPE(lap_onnx_integer(call, "axis", -1)), true);
    lap_value x = lap_floats_arg(call, 0), size = norm(call, x, &over);
    size = lap_where(call->graph, lap_with_number(call, LAP_FN_EQUAL, size, 0), lap_number(call, x.type, 1),
                     size);
    lap_onnx_give_computed(call, lap_binary(call->graph, LAP_FN_DIV, x, size));
}

static void standardize(lap_call *call) {
    lap_graph *g = call->graph;
    bool has_axes = lap_onnx_attribute_of(call, "axes", LAP_ONNX_INTEGERS) != NULL;
    reduction over = reduction_over(
        call, has_axes ? lap_onnx_shape(call, "axes", LAP_NO_INPUT) : LAP_SHAPE(0, 2, 3), true);
    lap_value x = lap_floats_arg(call, 0);
    x = lap_binary(g, LAP_FN_SUB, x, reduce_floats(call, "aten::mean", x, &over));
    lap_value deviation =
        lap_unary(g, LAP_FN_SQRT, reduce_floats(call, "aten::mean", lap_binary(g, LAP_FN_MUL, x, x), &over));
    deviation = lap_scaled(call, deviation, 1, lap_onnx_real(call, "epsilon", 1e-9));
    lap_onnx_give_computed(call, lap_binary(g, LAP_FN_DIV, x, deviation));
}

static lap_arg flipped_if(lap_call *call, bool flips, lap_arg x, int axis) {
    return flips ? LAP_SHARED(call, "aten::flip", x, lap_arg_integer(axis)) : x;
}

static void extreme_index(lap_call *call) {
    lap_shape shape = lap_onnx_input_shape(call, 0);
    int axis = lap_onnx_axis(call, 0, shape.rank);
    bool takes_last = lap_onnx_integer(call, "select_last_index", 0);
    lap_arg x = flipped_if(call, takes_last, lap_onnx_input(call, 0), axis);
    lap_onnx_set_type(call, LAP_ONNX_INT64);
    lap_arg index = LAP_SHARED(call, lap_onnx_call_of(call)->op->target, x, lap_arg_integer(axis),
                               lap_arg_integer(lap_onnx_integer(call, "keepdims", 1)));
    lap_onnx_give(call, takes_last
                            ? LAP_SHARED(call, "aten::rsub", index, lap_arg_integer(shape.size[axis] - 1))
                            : index);
}

// (x, axis)
static void cumulative_sum(lap_call *call) {
    lap_shape shape = lap_onnx_input_shape(call, 0);
    int axis = lap_axis(call, lap_integer_arg(call, 1, 0), shape.rank);
    bool reverses = lap_onnx_integer(call, "reverse", 0);
    lap_arg along = lap_arg_integer(axis), one = lap_arg_integer(1);
    lap_arg y =
        LAP_SHARED(call, "aten::cumsum", flipped_if(call, reverses, lap_onnx_input(call, 0), axis), along);
    if (lap_onnx_integer(call, "exclusive", 0)) {
        y = LAP_SHARED(call, "aten::roll", y, one, along);
        y = LAP_SHARED(call, "aten::slice_scatter", y, lap_arg_integer(0), along, {0}, one);
    }
    lap_onnx_give(call, flipped_if(call, reverses, y, axis));
}

// (x, k)
static void top_k(lap_call *call) {
    lap_arg k = lap_arg_integer(lap_integer_arg(call, 1, lap_onnx_integer(call, "k", -1)));
    lap_call sorted = lap_onnx_shared(call, "aten::topk", call->dtypes[0], LAP_DTYPE_I64,
                                      LAP_ARGS(lap_onnx_input(call, 0), k,
                                               lap_arg_integer(lap_onnx_integer(call, "axis", -1)),
                                               lap_arg_integer(lap_onnx_integer(call, "largest", 1))));
    lap_onnx_give(call, sorted.results[0]);
    lap_onnx_give_as(call, LAP_ONNX_INT64, sorted.results[1]);
}

#define REDUCES "axes keepdims noop_with_empty_axes"

const lap_onnx_operator lap_onnx_reduction_operators[] = {
    {"ArgMax", extreme_index, "axis keepdims select_last_index", .target = "aten::argmax"},
    {"ArgMin", extreme_index, "axis keepdims select_last_index", .target = "aten::argmin"},
    {"CumSum", cumulative_sum, .attributes = "exclusive reverse"},
    {"GlobalAveragePool", global_pool, .target = "aten::mean"},
    {"GlobalLpPool", global_lp_pool, .attributes = "p"},
    {"GlobalMaxPool", global_pool, .target = "aten::amax"},
    {"LpNormalization", lp_normalization, .attributes = "axis p=2|1"},
    {"MeanVarianceNormalization", standardize, .attributes = "axes epsilon"},
    {"ReduceL1", sum, REDUCES, .variant = 1},
    {"ReduceL2", sum, REDUCES, "aten::sqrt", .variant = 2},
    {"ReduceLogSum", sum, REDUCES, .target = "aten::log"},
    {"ReduceLogSumExp", log_sum_exp, .attributes = REDUCES},
    {"ReduceMax", extreme, REDUCES, "aten::amax", .variant = -1},
    {"ReduceMean", mean, .attributes = REDUCES},
    {"ReduceMin", extreme, REDUCES, "aten::amin", .variant = 1},
    {"ReduceProd", product, .attributes = REDUCES},
    {"ReduceSum", sum, .attributes = REDUCES},
    {"ReduceSumSquare", sum, REDUCES, .variant = 2},
    {"TopK", top_k, .attributes = "axis k largest sorted"},
    {0},
};
