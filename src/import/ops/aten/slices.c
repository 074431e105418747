// Operators that read or replace a part of an axis.
#include "base/arith.h"
#include "import/core/importer.h"
#include "import/ops/aten/common.h"

// Evenly spaced elements of an axis. If a symbol says where they start, they have an index in place of
// `first`, so that one graph serves every position.
typedef struct part {
    int axis;
    int64_t first, count, step;
    lap_value index;
} part;

static bool varies(lap_call *call, const lap_arg *arg) {
    return arg->kind == LAP_ARG_SYMBOL && !lap_is_known(call, arg->typed.value);
}

// The symbol's value, with a range check that fails the run unless it is in [low, end).
static lap_value checked_symbol(lap_call *call, const lap_arg *symbol, int64_t low, int64_t end) {
    lap_value x = symbol->typed.value,
              shift = lap_number(call, LAP_I32,
                                 (double)symbol->integer); // fails if the offset does not fit 32 bits
    if (lap_expect(call, low < end, "a part that lies within its axis"))
        lap_expect_range(call, x, low - symbol->integer, end - symbol->integer, "a position within its axis");
    x = lap_convert(call->graph, x, LAP_I32);
    return symbol->integer ? lap_binary(call->graph, LAP_FN_ADD, x, shift) : x;
}

// `length` elements from the symbol on, of which every step-th counts.
static part moving_part(lap_call *call, const lap_shape *shape, int axis, const lap_arg *start,
                        int64_t length, int64_t step) {
    part result = {.axis = axis, .count = (int64_t)lap_div_up(length, step), .step = step};
    lap_value index = checked_symbol(call, start, 0, shape->size[axis] - length + 1);
    if (!lap_expect(call, true, NULL)) return result;
    if (result.count != 1) {
        lap_value offsets = lap_slice_every(call->graph, lap_range(call, length), 0, 0, result.count, step);
        index = lap_binary(call->graph, LAP_FN_ADD, offsets, index);
    }
    result.index = lap_along_axis(call, index, axis, shape->rank);
    return result;
}

static int64_t bound_arg(lap_call *call, size_t index, int64_t fallback, int64_t size) {
    int64_t bound = lap_integer_arg(call, index, fallback);
    return bound < 0 ? LAP_MAX(bound + size, 0) : LAP_MIN(bound, size);
}

// Reads (axis, start?, end?, step) from argument `at` on.
static part slice_arg(lap_call *call, size_t at, const lap_shape *shape) {
    int axis = lap_axis_arg(call, at, 0, shape->rank);
    int64_t step = lap_integer_arg(call, at + 3, 1), size = shape->size[axis], length;
    if (!lap_expect(call, step > 0, "a positive step")) return (part){0};
    const lap_arg *start = lap_arg_at(call, at + 1);
    if (varies(call, start) && lap_symbols_span(start, lap_arg_at(call, at + 2), &length))
        return moving_part(call, shape, axis, start, length, step);
    int64_t first = bound_arg(call, at + 1, 0, size), end = bound_arg(call, at + 2, size, size);
    return (part){.axis = axis,
                  .first = first,
                  .count = (int64_t)lap_div_up(LAP_MAX(end - first, 0), step),
                  .step = step};
}

// Reads (axis, index) from argument `at` on.
static part selection_arg(lap_call *call, size_t at, const lap_shape *shape) {
    part result = {.axis = lap_axis_arg(call, at, 0, shape->rank), .count = 1, .step = 1};
    int64_t size = shape->size[result.axis];
    const lap_arg *index = lap_arg_at(call, at + 1);
    if (varies(call, index)) {
        lap_value from_start =
            lap_with_number(call, LAP_FN_REMAINDER, checked_symbol(call, index, -size, size), (double)size);
        result.index = lap_along_axis(call, from_start, result.axis, shape->rank);
    } else {
        int64_t first = lap_as_integer(call, index);
        lap_expect(call, first >= -size && first < size, "an index within its axis");
        result.first = first < 0 ? first + size : first;
    }
    return result;
}

static lap_value take(lap_call *call, lap_value x, part some) {
    return some.index.storage ? lap_gather(call->graph, x, some.axis, some.index)
                              : lap_slice_every(call->graph, x, some.axis, some.first, some.count, some.step);
}

static lap_value take_one(lap_call *call, lap_value x, part one) {
    lap_value y = take(call, x, one);
    return lap_reshape(call->graph, y, lap_without_axes(y.shape, 1U << one.axis));
}

static void give_replaced(lap_call *call, lap_typed_value x, part some, lap_value source) {
    lap_value y = lap_copy_to_update(call, x, source, false);
    if (some.index.storage)
        lap_scatter(call->graph, y, some.axis, some.index, source, false);
    else
        lap_copy_into(call->graph, take(call, y, some), source);
    lap_give(call, x.dtype, y);
}

static void slice(lap_call *call) {
    lap_typed_value x = lap_typed_arg(call, 0);
    lap_give(call, x.dtype, take(call, x.value, slice_arg(call, 1, &x.value.shape)));
}

static void select_one(lap_call *call) {
    lap_typed_value x = lap_typed_arg(call, 0);
    lap_give(call, x.dtype, take_one(call, x.value, selection_arg(call, 1, &x.value.shape)));
}

// (x, axis, start, length)
static void narrow(lap_call *call) {
    lap_typed_value x = lap_typed_arg(call, 0);
    const lap_shape *shape = &x.value.shape;
    part some = {
        .axis = lap_axis_arg(call, 1, 0, shape->rank), .count = lap_integer_arg(call, 3, 0), .step = 1};
    if (!lap_expect(call, some.count >= 0, "a length that is not negative")) return;
    if (varies(call, lap_arg_at(call, 2))) {
        some = moving_part(call, shape, some.axis, lap_arg_at(call, 2), some.count, 1);
    } else {
        some.first = lap_integer_arg(call, 2, 0);
        if (some.first < 0) some.first += shape->size[some.axis];
    }
    lap_give(call, x.dtype, take(call, x.value, some));
}

// (x, source, axis, start?, end?, step)
static void slice_scatter(lap_call *call) {
    lap_typed_value x = lap_typed_arg(call, 0);
    part some = slice_arg(call, 2, &x.value.shape);
    give_replaced(call, x, some, lap_operand_arg(call, 1, x.dtype));
}

// (x, source, axis, index)
static void select_scatter(lap_call *call) {
    lap_typed_value x = lap_typed_arg(call, 0);
    part one = selection_arg(call, 2, &x.value.shape);
    lap_value source = lap_operand_arg(call, 1, x.dtype);
    give_replaced(call, x, one,
                  lap_reshape(call->graph, source, lap_with_axis(call, source.shape, one.axis, 1)));
}

// Makes the result a list, for the caller to fill. It has no items after a failure.
static lap_arg *give_list(lap_call *call, size_t *count) {
    lap_arg *items = lap_spend(call->importer, *count) ? LAP_SCRATCH(call->importer, lap_arg, *count) : NULL;
    if (!items) *count = 0;
    call->results[0] = (lap_arg){.kind = LAP_ARG_LIST, .items = items, .count = *count};
    return items;
}

// (x, size or sizes, axis)
static void split(lap_call *call) {
    lap_typed_value x = lap_typed_arg(call, 0);
    int axis = lap_axis_arg(call, 2, 0, x.value.shape.rank);
    const lap_arg *sizes = lap_arg_at(call, 1);
    bool listed = sizes->kind == LAP_ARG_LIST;
    int64_t length = x.value.shape.size[axis], each = listed ? 0 : lap_as_integer(call, sizes), first = 0;
    if (!lap_expect(call, listed || each > 0 || length == 0, "a positive size")) return;
    size_t count = listed ? sizes->count : length && each ? lap_div_up(length, each) : 1;
    lap_arg *items = give_list(call, &count);
    for (size_t i = 0; i < count; i++) {
        int64_t size = listed ? lap_as_integer(call, &sizes->items[i]) : LAP_MIN(each, length - first);
        if (!lap_expect(call, size >= 0 && size <= length - first, "sizes that add up to its axis")) return;
        items[i] = lap_arg_of((lap_typed_value){x.dtype, lap_slice(call->graph, x.value, axis, first, size)});
        first += size;
    }
    lap_expect(call, first == length, "sizes that add up to its axis");
}

// (x, axis)
static void unbind(lap_call *call) {
    lap_typed_value x = lap_typed_arg(call, 0);
    part one = {.axis = lap_axis_arg(call, 1, 0, x.value.shape.rank), .count = 1, .step = 1};
    size_t count = x.value.shape.size[one.axis];
    for (lap_arg *items = give_list(call, &count); one.first < (int64_t)count; one.first++)
        items[one.first] = lap_arg_of((lap_typed_value){x.dtype, take_one(call, x.value, one)});
}

const lap_operator lap_slice_operators[] = {
    {"aten::select_scatter", select_scatter, 0},
    {"aten::slice_scatter", slice_scatter, 0},
    LAP_VIEW("aten::narrow", narrow),
    LAP_VIEW("aten::select", select_one),
    LAP_VIEW("aten::slice", slice),
    LAP_VIEW("aten::split", split),
    LAP_VIEW("aten::split_with_sizes", split),
    LAP_VIEW("aten::unbind", unbind),
    {0},
};
