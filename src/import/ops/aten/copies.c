// Operators that join, repeat or reorder tensors.
#include "base/arith.h"
#include "import/core/dtype.h"
#include "import/core/importer.h"
#include "import/ops/aten/common.h"

// The shape that an item adds to the result: `stack` gives it a new axis.
static lap_shape piece_shape(lap_call *call, const lap_arg *item) {
    lap_shape shape = lap_shape_of(call, item);
    bool stacks = call->op->variant;
    return stacks ? lap_with_axis(call, shape, lap_axis_arg(call, 1, 0, shape.rank + 1), 1) : shape;
}

// PyTorch leaves a tensor of shape [0] out of a concatenation of any rank.
static bool is_left_out(const lap_shape *shape) {
    return lap_shape_equal(shape, &LAP_SHAPE(0));
}

static lap_shape joined_shape(lap_call *call, const lap_arg *list, int *axis) {
    lap_shape whole = LAP_SHAPE(0);
    for (size_t i = 0; i < list->count; i++) {
        lap_shape shape = piece_shape(call, &list->items[i]);
        if (is_left_out(&shape)) continue;
        if (is_left_out(&whole)) {
            *axis = lap_axis_arg(call, 1, 0, shape.rank);
            whole = shape;
            continue;
        }
        int64_t size = shape.size[*axis];
        shape.size[*axis] = whole.size[*axis];
        lap_expect(call,
                   lap_shape_equal(&shape, &whole) && LAP_ADD(whole.size[*axis], size, &whole.size[*axis]),
                   "tensors whose other axes agree");
    }
    return whole;
}

// (tensors, axis). The result lies in memory like its first piece, so that channels stay innermost.
static void join(lap_call *call) {
    lap_graph *graph = call->graph;
    const lap_arg *list = lap_arg_at(call, 0);
    if (!lap_expect(call, list->kind == LAP_ARG_LIST && list->count > 0, "a list of tensors") ||
        !lap_spend(call->importer, list->count))
        return;
    int axis = 0;
    lap_shape whole = joined_shape(call, list, &axis);
    lap_dtype dtype = lap_promote(call, list->items, list->count);
    lap_value y = {0}, *pieces = LAP_SCRATCH(call->importer, lap_value, list->count);
    lap_type type = lap_dtype_type(dtype);
    for (size_t i = 0; pieces && i < list->count; i++) {
        pieces[i] = lap_operand(call, &list->items[i], dtype);
        if (pieces[i].type == LAP_I64) type = LAP_I64;
    }
    int64_t first = 0;
    for (size_t i = 0;
         pieces && i < list->count && lap_expect(call, whole.rank > 0, "tensors that have axes"); i++) {
        lap_shape shape = piece_shape(call, &list->items[i]);
        if (shape.rank != whole.rank) continue;
        lap_value x = lap_reshape(graph, pieces[i], shape);
        if (lap_shape_equal(&shape, &whole)) {
            y = x;
            break;
        }
        if (!y.storage)
            y = shape.size[axis] > 1 ? lap_temporary_like(graph, type, whole, &x)
                                     : lap_temporary(graph, type, whole);
        lap_copy_into(graph, lap_slice(graph, y, axis, first, shape.size[axis]), x);
        lap_label(y, LAP_COMPOSITE_CONCATENATION);
        first += shape.size[axis];
    }
    lap_give(call, dtype, y);
}

// (x, counts), an axis at a time, since all at once would double the rank.
static void repeat(lap_call *call) {
    lap_graph *graph = call->graph;
    lap_typed_value x = lap_typed_arg(call, 0);
    lap_shape counts = lap_integers_arg(call, 1), shape = x.value.shape;
    if (!lap_expect(call, counts.rank >= shape.rank, "a count for each axis")) return;
    for (int missing = counts.rank - shape.rank; missing > 0; missing--)
        shape = lap_with_axis(call, shape, 0, 1);
    lap_value y = lap_reshape(graph, x.value, shape);
    for (int axis = shape.rank - 1; axis >= 0; axis--) {
        if (counts.size[axis] == 1) continue;
        int64_t outer = 1, inner = 1;
        for (int i = 0; i < shape.rank; i++) *(i < axis ? &outer : &inner) *= shape.size[i];
        y = lap_expand(graph, lap_reshape(graph, y, LAP_SHAPE(outer, 1, inner)),
                       LAP_SHAPE(outer, counts.size[axis], inner));
        if (!lap_expect(call, LAP_MUL(shape.size[axis], counts.size[axis], &shape.size[axis]),
                        "a size that memory could hold"))
            return;
        y = lap_reshape(graph, y, shape);
        if (!y.storage) return;
    }
    lap_give(call, x.dtype, y);
}

static lap_value reordered(lap_call *call, lap_value x, int axis, lap_value order) {
    return lap_gather(call->graph, x, axis, lap_along_axis(call, order, axis, x.shape.rank));
}

// (x, axes)
static void flip(lap_call *call) {
    lap_typed_value x = lap_typed_arg(call, 0);
    unsigned axes = lap_axes_arg(call, 1, x.value.shape.rank);
    for (int axis = 0; axis < x.value.shape.rank; axis++) {
        int64_t size = x.value.shape.size[axis];
        if (!(axes >> axis & 1) || size < 2) continue;
        lap_value last = lap_number(call, LAP_I32, (double)size - 1);
        x.value =
            reordered(call, x.value, axis, lap_binary(call->graph, LAP_FN_SUB, last, lap_range(call, size)));
    }
    lap_give(call, x.dtype, x.value);
}

static lap_value rolled(lap_call *call, lap_value x, int axis, int64_t shift) {
    lap_graph *graph = call->graph;
    int64_t size = x.shape.rank ? x.shape.size[axis] : 1;
    if (size == 0 || shift % size == 0) return x;
    shift = (shift % size + size) % size;
    lap_value y = lap_temporary_like(graph, x.type, x.shape, &x);
    lap_copy_into(graph, lap_slice(graph, y, axis, 0, shift), lap_slice(graph, x, axis, size - shift, shift));
    lap_copy_into(graph, lap_slice(graph, y, axis, shift, size - shift),
                  lap_slice(graph, x, axis, 0, size - shift));
    return lap_label(y, LAP_COMPOSITE_CONCATENATION);
}

// (x, shifts, axes). Without axes, it rolls the flattened tensor.
static void roll(lap_call *call) {
    lap_typed_value x = lap_typed_arg(call, 0);
    lap_shape shifts = lap_integers_arg(call, 1), axes = lap_integers_arg(call, 2);
    lap_expect(call, shifts.rank == LAP_MAX(axes.rank, 1), "a shift for each axis");
    lap_value y = axes.rank ? x.value : lap_flattened(call, x.value);
    for (int i = 0; i < shifts.rank; i++)
        y = rolled(call, y, lap_axis(call, axes.size[i], y.shape.rank), shifts.size[i]);
    lap_give(call, x.dtype, lap_reshape(call->graph, y, x.value.shape));
}

// (x, diagonal). The variant keeps the upper triangle.
static void triangle(lap_call *call) {
    lap_graph *graph = call->graph;
    lap_typed_value x = lap_typed_arg(call, 0);
    const lap_shape *shape = &x.value.shape;
    if (!lap_expect(call, shape->rank >= 2, "two axes or more")) return;
    int64_t height = shape->size[shape->rank - 2], width = shape->size[shape->rank - 1];
    int64_t diagonal = lap_integer_arg(call, 1, 0);
    lap_value edge = lap_with_number(call, LAP_FN_ADD, lap_along_axis(call, lap_range(call, height), 0, 2),
                                     (double)LAP_MAX(-height, LAP_MIN(diagonal, width)));
    lap_value column = lap_range(call, width);
    lap_value kept = call->op->variant ? lap_binary(graph, LAP_FN_LESS_EQUAL, edge, column)
                                       : lap_binary(graph, LAP_FN_LESS_EQUAL, column, edge);
    lap_give(call, x.dtype, lap_where(graph, kept, x.value, lap_number(call, x.value.type, 0)));
}

// (x, factor). The variant moves channels into space (depth to space), and otherwise the reverse.
static void shuffle(lap_call *call) {
    lap_graph *graph = call->graph;
    lap_typed_value x = lap_typed_arg(call, 0);
    lap_shape shape = x.value.shape;
    int64_t r = lap_integer_arg(call, 1, 1);
    if (!lap_expect(call, shape.rank >= 3 && r >= 1 && r <= INT16_MAX,
                    "images [..., C, H, W] and a factor from 1 to 32767"))
        return;
    int64_t images = lap_elements_between(&shape, 0, shape.rank - 3), *size = &shape.size[shape.rank - 3];
    lap_value y;
    if (call->op->variant) {
        if (!lap_expect(call, size[0] % (r * r) == 0, "channels that the square of its factor divides"))
            return;
        size[0] /= r * r;
        y = lap_reshape(graph, x.value, LAP_SHAPE(images, size[0], r, r, size[1], size[2]));
        y = lap_permute(graph, y, (int[]){0, 1, 4, 2, 5, 3});
        size[1] *= r;
        size[2] *= r;
    } else {
        if (!lap_expect(call, size[1] % r == 0 && size[2] % r == 0,
                        "a height and a width that its factor divides"))
            return;
        size[1] /= r;
        size[2] /= r;
        y = lap_reshape(graph, x.value, LAP_SHAPE(images, size[0], size[1], r, size[2], r));
        y = lap_permute(graph, y, (int[]){0, 1, 3, 5, 2, 4});
        size[0] = lap_elements_between(&y.shape, 1, 4);
    }
    lap_give(call, x.dtype, lap_reshape(graph, y, shape));
}

const lap_operator lap_copy_operators[] = {
    {"aten::cat", join, false},
    {"aten::flip", flip, 0},
    {"aten::pixel_shuffle", shuffle, true},
    {"aten::pixel_unshuffle", shuffle, false},
    {"aten::repeat", repeat, 0},
    {"aten::roll", roll, 0},
    {"aten::stack", join, true},
    {"aten::tril", triangle, false},
    {"aten::triu", triangle, true},
    {0},
};
