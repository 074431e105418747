// Padding. Argument 1 lists what goes before and after each axis, from the last axis on; a negative amount
// crops.
#include <stdlib.h>

#include "base/arith.h"
#include "import/ops/aten/common.h"

typedef struct margins {
    int64_t before[LAP_MAX_RANK], after[LAP_MAX_RANK];
    lap_shape padded;
} margins;

static margins margins_arg(lap_call *call, const lap_value *x) {
    const lap_arg *list = lap_arg_at(call, 1);
    margins pad = {.padded = x->shape};
    if (!lap_expect(call,
                    list->kind == LAP_ARG_LIST && list->count % 2 == 0 &&
                        list->count / 2 <= (size_t)x->shape.rank,
                    "two amounts for each axis that it pads"))
        return pad;
    for (size_t i = 0; i < list->count; i++) {
        int axis = x->shape.rank - 1 - (int)(i / 2);
        int64_t amount = lap_as_integer(call, &list->items[i]);
        if (!lap_expect(call, amount >= -x->shape.size[axis] && amount <= INT32_MAX,
                        "amounts that fit the axis and 32 bits"))
            break;
        (i % 2 ? pad.after : pad.before)[axis] = amount;
        pad.padded.size[axis] += amount;
    }
    for (int axis = 0; axis < x->shape.rank; axis++)
        lap_expect(call, pad.padded.size[axis] >= 0, "to crop no more than an axis has");
    return pad;
}

static void pad_with_constant(lap_call *call) {
    lap_graph *graph = call->graph;
    lap_typed_value input = lap_typed_arg(call, 0);
    lap_value x = input.value;
    margins pad = margins_arg(call, &x);
    lap_value filler =
        lap_has_arg(call, 2) ? lap_operand_arg(call, 2, input.dtype) : lap_number(call, x.type, 0);
    lap_value y = lap_temporary_like(graph, filler.type == LAP_I64 ? LAP_I64 : x.type, pad.padded, &x),
              middle = y;
    lap_copy_into(graph, y, filler);
    for (int axis = 0; axis < pad.padded.rank; axis++) {
        int64_t first = LAP_MAX(-pad.before[axis], 0);
        int64_t count = LAP_MAX(x.shape.size[axis] - first + LAP_MIN(pad.after[axis], 0), 0);
        x = lap_slice(graph, x, axis, first, count);
        middle = lap_slice(graph, middle, axis, LAP_MAX(pad.before[axis], 0), count);
    }
    lap_copy_into(graph, middle, x);
    lap_give(call, input.dtype, lap_label(y, LAP_COMPOSITE_PAD));
}

enum { REPLICATE, REFLECT };

static void pad_from_edges(lap_call *call) {
    lap_typed_value x = lap_typed_arg(call, 0);
    margins pad = margins_arg(call, &x.value);
    bool reflects = call->op->variant == REFLECT;
    for (int axis = 0; axis < pad.padded.rank; axis++) {
        if (!pad.before[axis] && !pad.after[axis]) continue;
        int64_t last = x.value.shape.size[axis] - 1;
        lap_expect(call, !reflects || LAP_MAX(pad.before[axis], pad.after[axis]) <= last,
                   "amounts below the size of their axis");
        lap_shape shape = LAP_SHAPE(pad.padded.size[axis]);
        int32_t *index = lap_draft(call, LAP_I32, shape);
        for (int64_t i = 0, at = -pad.before[axis]; index && i < shape.size[0]; i++, at++)
            index[i] = (int32_t)(reflects ? last - llabs(last - llabs(at)) : LAP_MIN(LAP_MAX(at, 0), last));
        x.value = lap_select(call, x.value, axis, lap_keep(call, LAP_I32, shape, index));
    }
    lap_give(call, x.dtype, x.value);
}

const lap_operator lap_padding_operators[] = {
    {"aten::constant_pad_nd", pad_with_constant, 0},
    {"aten::reflection_pad1d", pad_from_edges, REFLECT},
    {"aten::reflection_pad2d", pad_from_edges, REFLECT},
    {"aten::reflection_pad3d", pad_from_edges, REFLECT},
    {"aten::replication_pad1d", pad_from_edges, REPLICATE},
    {"aten::replication_pad2d", pad_from_edges, REPLICATE},
    {"aten::replication_pad3d", pad_from_edges, REPLICATE},
    {0},
};
