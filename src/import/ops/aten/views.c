// Operators that only rearrange a tensor's axes. They add no nodes, unless a reshape must copy. Since values
// are never written to, the "_copy" forms are views too.
#include "base/arith.h"
#include "import/ops/aten/common.h"

// The first argument's shape and strides. That of a stored constant has no storage.
static lap_value layout(lap_call *call) {
    const lap_arg *arg = lap_arg_at(call, 0);
    if (arg->kind != LAP_ARG_STORED) return lap_as_held_typed(call, arg).value;
    lap_value x = {.type = LAP_F32, .shape = arg->stored.shape};
    for (int axis = 0; axis < x.shape.rank; axis++) x.stride[axis] = arg->stored.stride[axis];
    return x;
}

// Gives a rearrangement of layout(). A stored constant stays one.
static void give_layout(lap_call *call, lap_value view) {
    lap_arg result = *lap_arg_at(call, 0);
    if (result.kind != LAP_ARG_STORED) {
        lap_give(call, lap_common_dtype(call, 0, 1), view);
        return;
    }
    result.stored.shape = view.shape;
    for (int axis = 0; axis < LAP_MAX_RANK; axis++) result.stored.stride[axis] = view.stride[axis];
    call->results[0] = result;
}

// The shape has as many elements as the first argument.
static void give_reshaped(lap_call *call, lap_shape shape) {
    lap_value x = layout(call), view;
    if (!lap_expect(call, true, NULL)) return;
    if (lap_view_as(&x, shape, &view)) {
        give_layout(call, view);
    } else {
        lap_typed_value typed = lap_as_held_typed(call, lap_arg_at(call, 0));
        lap_give(call, typed.dtype, lap_reshape(call->graph, typed.value, shape));
    }
}

static void alias(lap_call *call) {
    give_layout(call, layout(call));
}

// The result's dtype is the one that the file declares.
static void to_copy(lap_call *call) {
    lap_dtype from = lap_common_dtype(call, 0, 1), to = call->dtypes[0];
    if (from == to) {
        alias(call);
        return;
    }
    // Quantizers make scales float64 only to pass them on, which must not take them to the CPU.
    bool stays_f32 = to == LAP_DTYPE_F64 && from != LAP_DTYPE_I32 && from != LAP_DTYPE_I64;
    lap_give(call, to, lap_operand_arg(call, 0, stays_f32 ? LAP_DTYPE_F32 : to));
}

// (x, sizes), of which one may be -1.
static void view(lap_call *call) {
    lap_shape old = lap_shape_of(call, lap_arg_at(call, 0)), shape = lap_integers_arg(call, 1);
    int64_t elements = (int64_t)lap_shape_elements(&old), known = 1, extent = 1;
    int open = -1;
    bool fits = lap_arg_at(call, 1)->kind == LAP_ARG_LIST;
    for (int axis = 0; fits && axis < shape.rank; axis++) {
        int64_t size = shape.size[axis];
        if (size == -1 && open < 0)
            open = axis;
        else
            fits = size >= 0 && LAP_MUL(known, size, &known) && LAP_MUL(extent, LAP_MAX(size, 1), &extent);
    }
    fits = fits && (open < 0 ? known == elements : known > 0 && elements % known == 0);
    if (!lap_expect(call, fits, "a shape with as many elements") || !fits) return;
    if (open >= 0) shape.size[open] = elements / known;
    if (elements == 0) lap_temporary(call->graph, LAP_F32, shape); // checks the sizes
    give_reshaped(call, shape);
}

// (x, axes?)
static void squeeze(lap_call *call) {
    lap_shape shape = lap_shape_of(call, lap_arg_at(call, 0));
    unsigned axes = lap_has_arg(call, 1) ? lap_axes_arg(call, 1, shape.rank) : ~0U;
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.size[axis] != 1) axes &= ~(1U << axis);
    give_reshaped(call, lap_without_axes(shape, axes));
}

// (x, axis)
static void unsqueeze(lap_call *call) {
    lap_shape shape = lap_shape_of(call, lap_arg_at(call, 0));
    give_reshaped(call, lap_with_axis(call, shape, lap_axis_arg(call, 1, 0, shape.rank + 1), 1));
}

// (x, axes)
static void permute(lap_call *call) {
    lap_value x = layout(call);
    lap_shape list = lap_integers_arg(call, 1);
    int axes[LAP_MAX_RANK] = {0};
    for (int i = 0; i < list.rank; i++) axes[i] = lap_axis(call, list.size[i], x.shape.rank);
    lap_expect(call, list.rank == x.shape.rank, "each axis once");
    give_layout(call, lap_permute(call->graph, x, axes));
}

// (x, axis, axis), or (x) for a matrix.
static void transpose(lap_call *call) {
    lap_value x = layout(call);
    int a = lap_axis_arg(call, 1, 0, x.shape.rank), b = lap_axis_arg(call, 2, -1, x.shape.rank);
    give_layout(call, a == b ? x : lap_transpose(call->graph, x, a, b));
}

// (x, sizes), where -1 keeps a size.
static void expand(lap_call *call) {
    lap_shape old = lap_shape_of(call, lap_arg_at(call, 0)), shape = lap_integers_arg(call, 1);
    for (int own = old.rank - 1, axis = shape.rank - 1; own >= 0 && axis >= 0; own--, axis--)
        if (shape.size[axis] == -1) shape.size[axis] = old.size[own];
    if (lap_shape_equal(&old, &shape)) {
        alias(call);
        return;
    }
    lap_typed_value x = lap_typed_arg(call, 0);
    lap_give(call, x.dtype, lap_expand(call->graph, x.value, shape));
}

// (x, sizes, strides, offset?), which count in the elements of a contiguous x.
static void as_strided(lap_call *call) {
    lap_typed_value x = lap_typed_arg(call, 0);
    lap_shape shape = lap_integers_arg(call, 1), strides = lap_integers_arg(call, 2);
    int64_t offset = lap_integer_arg(call, 3, 0), last = offset, reach;
    bool fits = strides.rank == shape.rank && offset >= 0, empty = false;
    for (int axis = 0; fits && axis < shape.rank; axis++) {
        empty |= shape.size[axis] == 0;
        fits = shape.size[axis] >= 0 && LAP_MUL(shape.size[axis] - 1, strides.size[axis], &reach) &&
               LAP_ADD(last, reach, &last);
    }
    lap_expect(call, fits && (empty || last < (int64_t)lap_shape_elements(&x.value.shape)),
               "a view that stays within its tensor");
    lap_graph *graph = call->graph;
    lap_give(call, x.dtype,
             empty ? lap_temporary(graph, x.value.type, shape)
                   : lap_restride(graph, lap_contiguous(graph, x.value), shape, strides.size, offset));
}

// (x, offset, row axis, column axis). The diagonal becomes the last axis.
static void diagonal(lap_call *call) {
    lap_typed_value typed = lap_typed_arg(call, 0);
    lap_value x = typed.value;
    int rows = lap_axis_arg(call, 2, 0, x.shape.rank), columns = lap_axis_arg(call, 3, 1, x.shape.rank);
    int64_t offset = lap_integer_arg(call, 1, 0), height = x.shape.size[rows], width = x.shape.size[columns];
    if (!lap_expect(call, rows != columns, "two different axes")) return;
    offset = LAP_MAX(-height, LAP_MIN(offset, width));
    int64_t row = LAP_MAX(-offset, 0), column = LAP_MAX(offset, 0), strides[LAP_MAX_RANK];
    lap_shape shape = {0};
    for (int axis = 0; axis < x.shape.rank; axis++) {
        if (axis == rows || axis == columns) continue;
        strides[shape.rank] = x.stride[axis];
        shape.size[shape.rank++] = x.shape.size[axis];
    }
    strides[shape.rank] = x.stride[rows] + x.stride[columns];
    shape.size[shape.rank++] = LAP_MIN(height - row, width - column);
    lap_give(call, typed.dtype,
             lap_restride(call->graph, x, shape, strides, row * x.stride[rows] + column * x.stride[columns]));
}

// (x, axis, size, step). The axis then counts the windows, and a new last one runs through each.
static void unfold(lap_call *call) {
    lap_typed_value typed = lap_typed_arg(call, 0);
    lap_value x = lap_with_line(call, typed.value);
    int axis = lap_axis_arg(call, 1, 0, x.shape.rank);
    int64_t size = lap_integer_arg(call, 2, 1), step = lap_integer_arg(call, 3, 1);
    int64_t length = x.shape.size[axis];
    lap_shape shape = lap_with_axis(call, x.shape, x.shape.rank, size);
    if (!lap_expect(call, size >= 0 && size <= length && step > 0, "a window within its axis, and a step"))
        return;
    shape.size[axis] = (length - size) / step + 1;
    x.stride[x.shape.rank] = x.stride[axis];
    x.stride[axis] *= LAP_MIN(step, length);
    lap_value y = lap_restride(call->graph, x, shape, x.stride, 0);
    lap_give(call, typed.dtype, typed.value.shape.rank ? y : lap_reshape(call->graph, y, LAP_SHAPE(size)));
}

const lap_operator lap_view_operators[] = {
    {"aten::_conj_physical", alias, 0},
    {"aten::_to_copy", to_copy, 0},
    {"aten::_unsafe_view", view, 0},
    {"aten::clone", alias, 0},
    {"aten::reshape", view, 0},
    {"et_copy::_d2h_copy", alias, 0},
    {"et_copy::_h2d_copy", alias, 0},
    LAP_VIEW("aten::alias", alias),
    LAP_VIEW("aten::as_strided", as_strided),
    LAP_VIEW("aten::detach", alias),
    LAP_VIEW("aten::diagonal", diagonal),
    LAP_VIEW("aten::expand", expand),
    LAP_VIEW("aten::lift_fresh", alias),
    LAP_VIEW("aten::permute", permute),
    LAP_VIEW("aten::squeeze", squeeze),
    LAP_VIEW("aten::t", transpose),
    LAP_VIEW("aten::transpose", transpose),
    LAP_VIEW("aten::unfold", unfold),
    LAP_VIEW("aten::unsqueeze", unsqueeze),
    LAP_VIEW("aten::view", view),
    {0},
};
