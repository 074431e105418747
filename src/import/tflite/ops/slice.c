// Operators that cut tensors apart, or join them.
#include <stdlib.h>

#include "base/arith.h"
#include "import/tflite/node.h"

static void give_joined(lap_tfl_node *node, int axis_option) {
    lap_call *call = &node->call;
    lap_arg parts = {LAP_ARG_LIST, .items = call->args, .count = call->count};
    lap_tfl_give(
        node, LAP_TFL_ATEN(node, node->kind->aten, parts, lap_arg_integer(lap_tfl_int(node, axis_option))));
}

static void concatenate(lap_tfl_node *node) {
    give_joined(node, 0);
}

static void pack(lap_tfl_node *node) {
    give_joined(node, 1);
}

static void unpack(lap_tfl_node *node) {
    lap_call *call = &node->call;
    lap_value x = lap_tfl_value(node, 0);
    int axis = lap_axis(call, lap_tfl_int(node, 1), x.shape.rank);
    if (!lap_expect(call, x.shape.size[axis] == (int64_t)node->op->outputs.count, "a result for each index"))
        return;
    for (int64_t i = 0; i < x.shape.size[axis]; i++)
        lap_tfl_give(node, lap_drop_axis(call, lap_slice(call->graph, x, axis, i, 1), axis));
}

// (axis, x), into equal parts.
static void split(lap_tfl_node *node) {
    lap_call *call = &node->call;
    lap_value x = lap_tfl_value(node, 1);
    int axis = lap_axis_arg(call, 0, 0, x.shape.rank);
    int64_t count = (int64_t)node->op->outputs.count, each = x.shape.size[axis] / LAP_MAX(count, 1);
    if (!lap_expect(call, each * count == x.shape.size[axis], "an axis that its results divide")) return;
    for (int64_t i = 0; i < count; i++) lap_tfl_give(node, lap_slice(call->graph, x, axis, i * each, each));
}

// (x, sizes, axis). One size may be -1, for the rest.
static void split_by_sizes(lap_tfl_node *node) {
    lap_call *call = &node->call;
    lap_value x = lap_tfl_value(node, 0);
    lap_tfl_list sizes = lap_tfl_integers(node, 1);
    int axis = lap_axis_arg(call, 2, 0, x.shape.rank);
    int64_t rest = x.shape.size[axis], first = 0;
    for (size_t i = 0; i < sizes.count && rest >= 0; i++) rest -= LAP_MAX(sizes.items[i], 0);
    for (size_t i = 0; i < sizes.count; i++) {
        int64_t size = sizes.items[i] == -1 ? rest : sizes.items[i];
        if (!lap_expect(call, size >= 0 && size <= x.shape.size[axis] - first,
                        "sizes that add up to its axis"))
            return;
        lap_tfl_give(node, lap_slice(call->graph, x, axis, first, size));
        first += size;
    }
    lap_expect(call, first == x.shape.size[axis], "sizes that add up to its axis");
}

// (x, starts, sizes), where -1 means to the end.
static void slice(lap_tfl_node *node) {
    lap_value x = lap_tfl_value(node, 0);
    lap_shape starts = lap_tfl_sizes(node, 1), sizes = lap_tfl_sizes(node, 2);
    lap_expect(&node->call, starts.rank == x.shape.rank && sizes.rank == x.shape.rank,
               "a range for each axis");
    for (int axis = 0; axis < x.shape.rank; axis++) {
        int64_t first = starts.size[axis], count = sizes.size[axis];
        x = lap_slice(node->call.graph, x, axis, first, count == -1 ? x.shape.size[axis] - first : count);
    }
    lap_tfl_give(node, x);
}

// A bound as Python reads it, of an axis that is walked in the direction of `step`.
static int64_t bound(int64_t index, int64_t size, int64_t step) {
    if (index < 0) index += size;
    return step > 0 ? LAP_MAX(0, LAP_MIN(index, size)) : LAP_MAX(-1, LAP_MIN(index, size - 1));
}

// x[first:end:step] along an axis, for bounds within it.
static lap_value stepped(lap_tfl_node *node, lap_value x, int axis, int64_t first, int64_t end,
                         int64_t step) {
    int64_t span = step > 0 ? end - first : first - end, count = span > 0 ? (span - 1) / llabs(step) + 1 : 0;
    if (step < 0 && count) first += (count - 1) * step;
    x = lap_slice_every(node->call.graph, x, axis, count ? first : 0, count, llabs(step));
    return step > 0 ? x : LAP_TFL_ATEN(node, "aten::flip", lap_tfl_arg(node, x), lap_arg_integer(axis));
}

// (x, starts, ends, steps). It is Python's indexing: the options have a bit for each entry of the index that
// lacks a start or an end, is `...`, is None, or is a single integer.
static void strided_slice(lap_tfl_node *node) {
    enum { NO_START, NO_END, IS_ELLIPSIS, IS_NEW, IS_SINGLE, ENDS_ARE_LENGTHS };
    lap_call *call = &node->call;
    lap_value x = lap_tfl_value(node, 0);
    lap_shape starts = lap_tfl_sizes(node, 1), ends = lap_tfl_sizes(node, 2), steps = lap_tfl_sizes(node, 3);
    unsigned masks[ENDS_ARE_LENGTHS], entries = (1U << starts.rank) - 1;
    for (int i = 0; i < ENDS_ARE_LENGTHS; i++) masks[i] = (unsigned)lap_tfl_int(node, i) & entries;
    int unnamed = x.shape.rank - __builtin_popcount(entries & ~(masks[IS_ELLIPSIS] | masks[IS_NEW]));
    lap_expect(call, ends.rank == starts.rank && steps.rank == starts.rank,
               "an end and a step for each start");
    lap_expect(call, unnamed >= 0 && __builtin_popcount(masks[IS_ELLIPSIS]) <= 1,
               "an index that fits its axes");
    for (int i = 0, axis = 0; i < starts.rank && lap_expect(call, true, NULL); i++) {
        unsigned bit = 1U << i;
        if (masks[IS_ELLIPSIS] & bit) {
            axis += unnamed;
            continue;
        }
        if (masks[IS_NEW] & bit) {
            x = lap_add_axis(call, x, axis++);
            continue;
        }
        int64_t size = x.shape.size[axis], start = starts.size[i], step = steps.size[i];
        if (!lap_expect(call, step != 0, "steps that are not 0") || !step) return;
        int64_t end = ends.size[i] + (lap_tfl_byte(node, ENDS_ARE_LENGTHS) ? start : 0);
        if (masks[NO_START] & bit) start = step > 0 ? 0 : size - 1;
        if (masks[NO_END] & bit) end = step > 0 ? size : -size - 1;
        if (masks[IS_SINGLE] & bit)
            x = LAP_TFL_ATEN(node, "aten::select", lap_tfl_arg(node, x), lap_arg_integer(axis),
                             lap_arg_integer(start));
        else
            x = stepped(node, x, axis++, bound(start, size, step), bound(end, size, step), step);
    }
    lap_tfl_give(node, x);
}

const lap_tfl_kind lap_tfl_slice_kinds[] = {
    {"CONCATENATION", concatenate, LAP_TFL_JOINS, .aten = "aten::cat", .options = 10, LAP_TFL_FUSED(1)},
    {"PACK", pack, LAP_TFL_MOVES, .aten = "aten::stack", .options = 59},
    {"SLICE", slice, .role = LAP_TFL_MOVES},
    {"SPLIT", split, .role = LAP_TFL_MOVES},
    {"SPLIT_V", split_by_sizes, .role = LAP_TFL_MOVES},
    {"STRIDED_SLICE", strided_slice, LAP_TFL_MOVES, .options = 32},
    {"UNPACK", unpack, LAP_TFL_MOVES, .options = 64},
    {0},
};
