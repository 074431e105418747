// Views of values.
#include "base/arith.h"
#include "graph/check.h"

static const lap_value none;

static bool has_axis(const lap_value *x, int axis) {
    return axis >= 0 && axis < x->shape.rank;
}

lap_value lap_slice_every(lap_graph *graph, lap_value x, int axis, int64_t first, int64_t count,
                          int64_t step) {
    bool inside =
        has_axis(&x, axis) && first >= 0 && count >= 0 && step >= 1 &&
        (count == 0 || (first < x.shape.size[axis] && count - 1 <= (x.shape.size[axis] - 1 - first) / step));
    if (!lap_graph_require(graph, inside, "slice", "a range within an axis")) return none;
    if (count > 0) x.offset += first * x.stride[axis];
    if (count > 1) x.stride[axis] *= step;
    x.shape.size[axis] = count;
    return x;
}

lap_value lap_slice(lap_graph *graph, lap_value x, int axis, int64_t first, int64_t count) {
    return lap_slice_every(graph, x, axis, first, count, 1);
}

lap_value lap_permute(lap_graph *graph, lap_value x, const int *axes) {
    lap_value permuted = x;
    unsigned seen = 0;
    for (int i = 0; i < x.shape.rank; i++) {
        bool fresh = has_axis(&x, axes[i]) && !(seen >> axes[i] & 1);
        if (!lap_graph_require(graph, fresh, "permute", "each axis once")) return none;
        seen |= 1U << axes[i];
        permuted.shape.size[i] = x.shape.size[axes[i]];
        permuted.stride[i] = x.stride[axes[i]];
    }
    return permuted;
}

lap_value lap_transpose(lap_graph *graph, lap_value x, int axis_a, int axis_b) {
    bool exist = has_axis(&x, axis_a) && has_axis(&x, axis_b);
    if (!lap_graph_require(graph, exist, "transpose", "two axes of its value")) return none;
    int axes[LAP_MAX_RANK];
    for (int i = 0; i < LAP_MAX_RANK; i++) axes[i] = i == axis_a ? axis_b : i == axis_b ? axis_a : i;
    return lap_permute(graph, x, axes);
}

// The size along an axis of a shape of `rank` axes, the last axes being aligned.
static int64_t aligned_size(const lap_shape *shape, int rank, int axis) {
    int own = axis - (rank - shape->rank);
    return own < 0 ? 1 : shape->size[own];
}

bool lap_broadcast_shapes(const lap_shape *a, const lap_shape *b, lap_shape *result) {
    lap_shape shape = {.rank = LAP_MAX(a->rank, b->rank)};
    for (int axis = 0; axis < shape.rank; axis++) {
        int64_t one = aligned_size(a, shape.rank, axis), other = aligned_size(b, shape.rank, axis);
        if (one != other && one != 1 && other != 1) return false;
        shape.size[axis] = one == 1 ? other : one;
    }
    *result = shape;
    return true;
}

lap_value lap_expand(lap_graph *graph, lap_value x, lap_shape shape) {
    lap_shape both;
    bool fits = lap_shape_is_possible(x.type, &shape) && lap_broadcast_shapes(&x.shape, &shape, &both) &&
                lap_shape_equal(&both, &shape);
    if (!lap_graph_require(graph, fits, "expand", "a shape that its value broadcasts to")) return none;
    lap_value wide = {.storage = x.storage, .type = x.type, .shape = shape, .offset = x.offset};
    for (int axis = shape.rank - x.shape.rank, own = 0; axis < shape.rank; axis++, own++)
        if (x.shape.size[own] == shape.size[axis]) wide.stride[axis] = x.stride[own];
    return wide;
}

static bool stays_inside(const lap_value *x) {
    int64_t last = x->offset, reach;
    for (int axis = 0; axis < x->shape.rank; axis++)
        if (x->stride[axis] < 0 || !LAP_MUL(LAP_MAX(x->shape.size[axis] - 1, 0), x->stride[axis], &reach) ||
            !LAP_ADD(last, reach, &last))
            return false;
    return lap_shape_elements(&x->shape) == 0 ||
           (uint64_t)last < x->storage->bytes / lap_types[x->type].block_bytes;
}

lap_value lap_restride(lap_graph *graph, lap_value x, lap_shape shape, const int64_t *strides,
                       int64_t offset) {
    lap_value view = {.storage = x.storage, .type = x.type, .shape = shape};
    bool valid = x.storage && !lap_type_is_quantized(x.type) && lap_shape_is_possible(x.type, &shape) &&
                 LAP_ADD(x.offset, offset, &view.offset) && view.offset >= 0;
    for (int axis = 0; valid && axis < shape.rank; axis++)
        view.stride[axis] = shape.size[axis] > 1 ? strides[axis] : 1;
    return lap_graph_require(graph, valid && stays_inside(&view), "a view", "to stay within its storage")
               ? view
               : none;
}

// Deals the axes of `view` out over the runs of `x` that are contiguous, innermost first.
static bool find_strides(const lap_value *x, lap_value *view) {
    int own = x->shape.rank - 1;
    int64_t left = 1, stride = 1; // of the current run
    for (int axis = view->shape.rank - 1; axis >= 0; axis--) {
        int64_t size = view->shape.size[axis];
        for (; left % size != 0; own--) {
            if (x->shape.size[own] == 1) continue;
            if (left == 1) stride = x->stride[own];
            if (x->stride[own] != stride * left) return false;
            left *= x->shape.size[own];
        }
        view->stride[axis] = stride;
        stride *= size;
        left /= size;
    }
    return true;
}

bool lap_view_as(const lap_value *x, lap_shape shape, lap_value *view) {
    lap_value result = lap_lay_out(*x, shape);
    if (lap_shape_elements(&shape) > 0 && !lap_value_is_contiguous(x) && !find_strides(x, &result))
        return false;
    *view = result;
    return true;
}

lap_value lap_reshape(lap_graph *graph, lap_value x, lap_shape shape) {
    bool fits =
        lap_shape_is_possible(x.type, &shape) && lap_shape_elements(&shape) == lap_shape_elements(&x.shape);
    if (!lap_graph_require(graph, fits, "reshape", "a shape with as many elements")) return none;
    return lap_view_as(&x, shape, &x) ? x : lap_lay_out(lap_copy(graph, x), shape);
}

lap_value lap_contiguous(lap_graph *graph, lap_value x) {
    return lap_value_is_contiguous(&x) ? lap_lay_out(x, x.shape) : lap_copy(graph, x);
}
