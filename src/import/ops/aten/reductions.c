// Reductions, running sums and sorting.
#include <math.h>

#include "import/ops/aten/common.h"

typedef struct reduced_axes {
    unsigned axes;
    bool keep;
    double count; // of the elements that go into each result
} reduced_axes;

// Reads (x, axes, ...) and `keepdim`. No axes means all, and so does an overload that has only (x, dtype).
static reduced_axes axes_of(lap_call *call, const lap_shape *shape, size_t keep_index) {
    reduced_axes over = {.keep = lap_integer_arg(call, keep_index, false), .count = 1};
    if (call->count > 2 || lap_arg_at(call, 1)->kind == LAP_ARG_LIST)
        over.axes = lap_axes_arg(call, 1, shape->rank);
    if (!over.axes) over.axes = ~0U;
    for (int axis = 0; axis < shape->rank; axis++)
        if (over.axes >> axis & 1) over.count *= (double)shape->size[axis];
    return over;
}

// Reduces the axes to size 1. Axes that are neighbours in memory are merged, and take one node together.
static lap_value reduce(lap_call *call, lap_reduction reduction, lap_typed_value typed, unsigned axes) {
    lap_value x = typed.value;
    for (int axis = LAP_MAX_RANK - 1; axis >= 0; axis--) {
        if (axis >= x.shape.rank || !(axes >> axis & 1) || x.shape.size[axis] == 1) continue;
        for (int outer = axis - 1; outer >= 0; outer--) {
            if (!(axes >> outer & 1) || x.stride[outer] != x.stride[axis] * x.shape.size[axis]) continue;
            x.shape.size[axis] *= x.shape.size[outer];
            x.shape.size[outer] = 1;
        }
        x = lap_exact_reduce(call, typed.dtype, reduction, x, axis);
    }
    return x;
}

static void give_reduced(lap_call *call, lap_dtype dtype, lap_value y, reduced_axes over) {
    lap_give(call, dtype, over.keep ? y : lap_reshape(call->graph, y, lap_without_axes(y.shape, over.axes)));
}

static lap_value average(lap_call *call, lap_value x, unsigned axes, double count) {
    return lap_divided(call, reduce(call, LAP_REDUCE_SUM, lap_arg_computed(x).typed, axes), count);
}

// The dtype whose range a sum or a product must keep to. Those of bools fit an int32.
static lap_dtype total_dtype(lap_call *call) {
    return lap_common_dtype(call, 0, 1) == LAP_DTYPE_BOOL ? LAP_DTYPE_I32 : call->dtypes[0];
}

// Sums and products, whose elements first take the result's dtype.
static void accumulate(lap_call *call) {
    lap_dtype dtype = call->dtypes[0];
    lap_value x = lap_operand_arg(call, 0, dtype);
    reduced_axes over = axes_of(call, &x.shape, 2);
    lap_value y = reduce(call, call->op->variant, (lap_typed_value){total_dtype(call), x}, over.axes);
    give_reduced(call, dtype, lap_narrow(call, y, dtype), over);
}

static void mean(lap_call *call) {
    lap_value x = lap_floats_arg(call, 0);
    reduced_axes over = axes_of(call, &x.shape, 2);
    size_t before = call->graph->nodes.count;
    lap_value y = average(call, x, over.axes, over.count);
    // Axes that are apart in memory take more than the composite's one sum.
    if (call->graph->nodes.count == before + 2) lap_label(y, LAP_COMPOSITE_MEAN);
    give_reduced(call, lap_layer_dtype(call), y, over);
}

enum { ROOT = 1, WITH_MEAN = 2 };

// (x, axes, correction or unbiased, keepdim). The two-pass algorithm, since E[x^2] - E[x]^2 cancels badly.
static void variance(lap_call *call) {
    lap_graph *graph = call->graph;
    lap_value x = lap_floats_arg(call, 0);
    reduced_axes over = axes_of(call, &x.shape, 3);
    lap_value centre = average(call, x, over.axes, over.count);
    lap_value offset = lap_binary(graph, LAP_FN_SUB, x, centre);
    lap_value y = average(call, lap_binary(graph, LAP_FN_MUL, offset, offset), over.axes,
                          fmax(over.count - lap_real_arg(call, 2, 1), 0));
    give_reduced(call, lap_layer_dtype(call), call->op->variant & ROOT ? lap_unary(graph, LAP_FN_SQRT, y) : y,
                 over);
    if (call->op->variant & WITH_MEAN) give_reduced(call, lap_layer_dtype(call), centre, over);
}

static void extreme(lap_call *call) {
    lap_typed_value x = lap_typed_arg(call, 0);
    reduced_axes over = axes_of(call, &x.value.shape, 2);
    give_reduced(call, x.dtype, reduce(call, call->op->variant, x, over.axes), over);
}

// On elements of 0 and 1, `any` is the maximum and `all` the product. Here an empty list of axes means none.
static void truth(lap_call *call) {
    lap_value x = lap_operand_arg(call, 0, LAP_DTYPE_BOOL);
    reduced_axes over = axes_of(call, &x.shape, 2);
    if (lap_arg_at(call, 1)->kind == LAP_ARG_LIST && lap_arg_at(call, 1)->count == 0) over.axes = 0;
    lap_reduction reduction = call->op->variant;
    if (reduction == LAP_REDUCE_MAX && over.count == 0) reduction = LAP_REDUCE_SUM;
    give_reduced(call, LAP_DTYPE_BOOL,
                 reduce(call, reduction, (lap_typed_value){LAP_DTYPE_BOOL, x}, over.axes), over);
}

// (x, axis?, keepdim). Without an axis, the index counts through all elements.
static void extreme_index(lap_call *call) {
    lap_value x = lap_typed_arg(call, 0).value;
    bool has_axis = lap_has_arg(call, 1);
    int axis = lap_axis_arg(call, 1, 0, x.shape.rank);
    lap_value lines = has_axis ? lap_with_line(call, x) : lap_flattened(call, x);
    lap_value index = lap_reduce(call->graph, call->op->variant, lines, axis);
    reduced_axes over = {.axes = has_axis ? 1U << axis : ~0U, .keep = lap_integer_arg(call, 2, false)};
    for (int i = 0; i < x.shape.rank; i++)
        if (over.axes >> i & 1) x.shape.size[i] = 1;
    give_reduced(call, LAP_DTYPE_I64, lap_reshape(call->graph, index, x.shape), over);
}

// (x), or (x, axis, keepdim), which gives the indices too.
static void extreme_with_index(lap_call *call) {
    extreme(call);
    if (!lap_has_arg(call, 1)) return;
    const char *name = call->op->variant == LAP_REDUCE_MAX ? "aten::argmax" : "aten::argmin";
    call->results[1] = lap_arg_of(lap_lower(call, name, LAP_DTYPE_I64, call->args, call->count));
}

// (x, axis)
static void cumsum(lap_call *call) {
    lap_value x = lap_operand_arg(call, 0, call->dtypes[0]);
    int axis = lap_axis_arg(call, 1, 0, x.shape.rank);
    lap_value y = lap_exact_scan(call, total_dtype(call), lap_with_line(call, x), axis);
    lap_give_narrowed(call, call->dtypes[0], lap_reshape(call->graph, y, x.shape));
}

// The first `count` elements in order along the axis, and their indices.
static void give_sorted(lap_call *call, lap_typed_value x, int axis, bool descending, int64_t count) {
    lap_graph *graph = call->graph;
    lap_value lines = lap_with_line(call, x.value);
    if (!lap_expect(call, count >= 0 && count <= lines.shape.size[axis], "a k within its axis")) return;
    lap_value index = count == 1 && descending
                          ? lap_reduce(graph, LAP_REDUCE_ARGMAX, lines, axis)
                          : lap_slice(graph, lap_argsort(graph, lines, axis, descending), axis, 0, count);
    lap_shape shape = x.value.shape.rank ? index.shape : x.value.shape;
    lap_give(call, x.dtype, lap_reshape(graph, lap_gather(graph, lines, axis, index), shape));
    lap_give(call, LAP_DTYPE_I64, lap_reshape(graph, index, shape));
}

// (x, k, axis, largest)
static void topk(lap_call *call) {
    lap_typed_value x = lap_typed_arg(call, 0);
    int axis = lap_axis_arg(call, 2, -1, x.value.shape.rank);
    give_sorted(call, x, axis, lap_integer_arg(call, 3, true), lap_integer_arg(call, 1, 1));
}

// (x[, stable], axis, descending)
static void sort(lap_call *call) {
    lap_typed_value x = lap_typed_arg(call, 0);
    size_t first = call->count > 3 ? 2 : 1;
    int axis = lap_axis_arg(call, first, -1, x.value.shape.rank);
    give_sorted(call, x, axis, lap_integer_arg(call, first + 1, false),
                x.value.shape.rank ? x.value.shape.size[axis] : 1);
}

// (x), or (x, axis, keepdim), which gives the indices too. The median is the lower of two middle elements, or
// the first NaN.
static void median(lap_call *call) {
    lap_graph *graph = call->graph;
    lap_typed_value x = lap_typed_arg(call, 0);
    bool has_axis = lap_has_arg(call, 1);
    int axis = lap_axis_arg(call, 1, 0, x.value.shape.rank);
    lap_value lines = has_axis ? lap_with_line(call, x.value) : lap_flattened(call, x.value);
    if (!lap_expect(call, lines.shape.size[axis] > 0, "an axis that is not empty")) return;
    lap_value index =
        lap_slice(graph, lap_argsort(graph, lines, axis, false), axis, (lines.shape.size[axis] - 1) / 2, 1);
    lap_value top = lap_reduce(graph, LAP_REDUCE_MAX, lines, axis);
    index = lap_where(graph, lap_binary(graph, LAP_FN_EQUAL, top, top), index,
                      lap_reduce(graph, LAP_REDUCE_ARGMAX, lines, axis));
    bool keep = lap_integer_arg(call, 2, false) && x.value.shape.rank;
    lap_shape shape = keep ? index.shape : lap_without_axes(index.shape, 1U << axis);
    lap_give(call, x.dtype, lap_reshape(graph, lap_gather(graph, lines, axis, index), shape));
    if (has_axis) lap_give(call, LAP_DTYPE_I64, lap_reshape(graph, index, shape));
}

const lap_operator lap_reduction_operators[] = {
    {"aten::all", truth, LAP_REDUCE_PRODUCT},
    {"aten::amax", extreme, LAP_REDUCE_MAX},
    {"aten::amin", extreme, LAP_REDUCE_MIN},
    {"aten::any", truth, LAP_REDUCE_MAX},
    {"aten::argmax", extreme_index, LAP_REDUCE_ARGMAX},
    {"aten::argmin", extreme_index, LAP_REDUCE_ARGMIN},
    {"aten::cumsum", cumsum, 0},
    {"aten::max", extreme_with_index, LAP_REDUCE_MAX},
    {"aten::mean", mean, 0},
    {"aten::median", median, 0},
    {"aten::min", extreme_with_index, LAP_REDUCE_MIN},
    {"aten::prod", accumulate, LAP_REDUCE_PRODUCT},
    {"aten::sort", sort, 0},
    {"aten::std", variance, ROOT},
    {"aten::sum", accumulate, LAP_REDUCE_SUM},
    {"aten::topk", topk, 0},
    {"aten::var", variance, 0},
    {"aten::var_mean", variance, WITH_MEAN},
    {0},
};
