// Advanced indexing, as NumPy calls it: indexing with tensors, as in x[:, i, j], to read or to assign.
#include "base/arith.h"
#include "import/ops/aten/common.h"
#include "import/ops/aten/masks.h"

enum { INPUT, INDICES, VALUES, ACCUMULATE };

// The indexed axes are moved together and merged into one, for which the indices become one vector.
typedef struct selection {
    int order[LAP_MAX_RANK]; // the permutation that moves them
    int axis;                // the merged one
    lap_shape merged;        // the input's shape with that axis
    lap_value index;
    lap_shape shape; // of what is selected
} selection;

static bool is_mask(const lap_typed_value *typed) {
    return typed->dtype == LAP_DTYPE_BOOL || typed->dtype == LAP_DTYPE_U8;
}

static bool mask_fits(lap_call *call, const lap_shape *mask, const lap_shape *shape, int axis) {
    bool fits = mask->rank >= 1 && mask->rank <= shape->rank - axis;
    for (int i = 0; fits && i < mask->rank; i++) fits = mask->size[i] == shape->size[axis + i];
    return lap_expect(call, fits, "a mask with the sizes of the axes that it covers");
}

// Gives each indexed axis its index, from 0 up. A mask stands for the places where it holds.
static void read_indices(lap_call *call, const lap_shape *shape, lap_value indices[LAP_MAX_RANK]) {
    const lap_arg *list = lap_arg_at(call, INDICES);
    if (!lap_expect(call, list->kind == LAP_ARG_LIST, "a list of indices")) return;
    int axis = 0;
    for (const lap_arg *item = list->items; item < list->items + list->count; item++, axis++) {
        if (!lap_expect(call, axis < shape->rank, "no more indices than axes")) return;
        if (item->kind == LAP_ARG_NONE) continue;
        lap_typed_value typed = lap_as_typed(call, item);
        if (!is_mask(&typed)) {
            indices[axis] = lap_checked_index(call, typed, shape->size[axis], true);
        } else if (mask_fits(call, &typed.value.shape, shape, axis)) {
            lap_value places = lap_nonzero(call, typed.value);
            for (int i = 0; i < typed.value.shape.rank; i++)
                indices[axis + i] = lap_drop_axis(call, lap_slice(call->graph, places, 1, i, 1), 1);
            axis += typed.value.shape.rank - 1;
        }
    }
}

static void append(lap_call *call, lap_shape *shape, int64_t size) {
    if (lap_expect(call, shape->rank < LAP_MAX_RANK, "at most 6 axes")) shape->size[shape->rank++] = size;
}

static selection select_from(lap_call *call, const lap_shape *shape) {
    lap_graph *graph = call->graph;
    lap_value indices[LAP_MAX_RANK] = {0}, flat = {0};
    read_indices(call, shape, indices);
    int first = 0, last = 0, count = 0;
    int64_t size = 1;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (!indices[axis].storage) continue;
        if (count > 0)
            flat = lap_binary(graph, LAP_FN_MUL, flat, lap_number(call, LAP_I32, (double)shape->size[axis]));
        flat = count > 0 ? lap_binary(graph, LAP_FN_ADD, flat, indices[axis]) : indices[axis];
        size *= shape->size[axis];
        if (count++ == 0) first = axis;
        last = axis;
    }
    lap_expect(call, count > 0, "an index");
    if (!lap_expect(call, size <= INT32_MAX, "indexed axes whose elements 32 bits can count"))
        return (selection){0};

    // Indexed axes that are neighbours stay where they are, and others go first.
    selection found = {.axis = last - first + 1 == count ? first : 0};
    for (int axis = 0, indexed = found.axis, other = 0; axis < shape->rank; axis++) {
        if (other == found.axis) other += count;
        found.order[indices[axis].storage ? indexed++ : other++] = axis;
    }
    for (int i = 0; i < shape->rank; i += i == found.axis ? count : 1) {
        append(call, &found.merged, i == found.axis ? size : shape->size[found.order[i]]);
        if (i != found.axis) append(call, &found.shape, shape->size[found.order[i]]);
        for (int k = 0; i == found.axis && k < flat.shape.rank; k++)
            append(call, &found.shape, flat.shape.size[k]);
    }
    found.index = lap_along_axis(call, flat, found.axis, found.merged.rank);
    return found;
}

static void index_tensor(lap_call *call) {
    lap_graph *graph = call->graph;
    lap_typed_value x = lap_typed_arg(call, INPUT);
    selection found = select_from(call, &x.value.shape);
    lap_value merged = lap_reshape(graph, lap_permute(graph, x.value, found.order), found.merged);
    lap_give(call, x.dtype,
             lap_reshape(graph, lap_select(call, merged, found.axis, found.index), found.shape));
}

// x[mask] = number needs no count of the mask, so its graph serves every mask.
static bool put_number(lap_call *call, lap_typed_value x, lap_value number, bool accumulate) {
    const lap_arg *list = lap_arg_at(call, INDICES);
    if (list->kind != LAP_ARG_LIST || list->count == 0 || list->count > LAP_MAX_RANK ||
        lap_shape_elements(&number.shape) != 1)
        return false;
    int axis = (int)list->count - 1;
    for (int i = 0; i < axis; i++)
        if (list->items[i].kind != LAP_ARG_NONE) return false;
    lap_typed_value mask = lap_as_typed(call, &list->items[axis]);
    if (!is_mask(&mask) || !mask_fits(call, &mask.value.shape, &x.value.shape, axis)) return false;
    while (axis + mask.value.shape.rank < x.value.shape.rank)
        mask.value.shape.size[mask.value.shape.rank++] = 1;
    number = lap_reshape(call->graph, number, (lap_shape){0});
    if (accumulate)
        number = lap_narrow(call, lap_exact_map(call, x.dtype, LAP_FN_ADD, x.value, number), x.dtype);
    lap_give(call, x.dtype, lap_where(call->graph, mask.value, number, x.value));
    return true;
}

static void index_put(lap_call *call) {
    lap_graph *graph = call->graph;
    lap_typed_value x = lap_typed_arg(call, INPUT);
    lap_value values = lap_cast(call, lap_as_held_typed(call, lap_arg_at(call, VALUES)), x.dtype);
    bool accumulate = lap_integer_arg(call, ACCUMULATE, 0);
    if (put_number(call, x, values, accumulate)) return;

    selection found = select_from(call, &x.value.shape);
    while (values.shape.rank > found.shape.rank && values.shape.size[0] == 1)
        values = lap_drop_axis(call, values, 0);
    lap_shape lines = found.merged;
    lines.size[found.axis] = found.index.shape.size[found.axis];
    values = lap_reshape(graph, lap_expand(graph, values, found.shape), lines);
    x.value = lap_permute(graph, x.value, found.order);
    lap_value y = lap_copy_to_update(call, x, values, accumulate);
    lap_exact_scatter(call, x.dtype, lap_reshape(graph, y, found.merged), found.axis, found.index, values,
                      accumulate);
    y = lap_unpermute(call, y, found.order);
    lap_give(call, x.dtype, accumulate ? lap_narrow(call, y, x.dtype) : y);
}

const lap_operator lap_indexing_operators[] = {
    {"aten::index", index_tensor, 0},
    {"aten::index_put", index_put, 0},
    {0},
};
