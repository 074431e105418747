// Operators that take parts of axes, or pad them.
#include "base/arith.h"
#include "import/onnx/node.h"

// The input at `index`, or else the first `count` axes.
static lap_shape axes_or_first(lap_call *call, size_t index, int count) {
    lap_shape axes = lap_onnx_shape(call, "axes", index);
    for (int i = axes.rank ? count : 0; i < count; i++) axes.size[axes.rank++] = i;
    return axes;
}

static int64_t clamped_place(int64_t place, int64_t size, int64_t low) {
    return LAP_MAX(LAP_MIN(place < 0 ? place + size : place, size - 1), low);
}

// No view has a negative stride, so this takes the same elements forwards, and flips them.
static lap_arg slice_backwards(lap_call *call, lap_arg x, int axis, int64_t start, int64_t end,
                               int64_t step) {
    int64_t size = lap_shape_of(call, &x).size[axis];
    int64_t last = clamped_place(start, size, 0), span = size ? last - clamped_place(end, size, -1) : 0;
    step = step < -size ? size + 1 : -step;
    int64_t first = span > 0 ? last - (span - 1) / step * step : last + 1;
    x = LAP_SHARED(call, "aten::slice", x, lap_arg_integer(axis), lap_arg_integer(first),
                   lap_arg_integer(last + 1), lap_arg_integer(step));
    return LAP_SHARED(call, "aten::flip", x, lap_arg_integer(axis));
}

static void slice(lap_call *call) {
    lap_arg x = lap_onnx_input(call, 0);
    lap_shape starts = lap_onnx_shape(call, "starts", 1), ends = lap_onnx_shape(call, "ends", 2);
    lap_shape axes = axes_or_first(call, 3, starts.rank), steps = lap_onnx_shape(call, NULL, 4);
    lap_expect(call,
               ends.rank == starts.rank && axes.rank == starts.rank &&
                   (!steps.rank || steps.rank == starts.rank),
               "as many ends, axes and steps as starts");
    for (int i = 0; i < starts.rank; i++) {
        int axis = lap_axis(call, axes.size[i], lap_shape_of(call, &x).rank);
        int64_t step = steps.rank ? steps.size[i] : 1;
        x = step < 0
                ? slice_backwards(call, x, axis, starts.size[i], ends.size[i], step)
                : LAP_SHARED(call, "aten::slice", x, lap_arg_integer(axis), lap_arg_integer(starts.size[i]),
                             lap_arg_integer(ends.size[i]), lap_arg_integer(step));
    }
    lap_onnx_give(call, x);
}

// Without sizes, the parts are equal but for the last.
static void split(lap_call *call) {
    lap_value x = lap_typed_arg(call, 0).value;
    int axis = lap_onnx_axis(call, 0, x.shape.rank);
    lap_onnx_list sizes = lap_onnx_integers(call, "split", 1);
    size_t count = lap_onnx_call_of(call)->output_count;
    int64_t length = x.shape.size[axis], first = 0;
    bool counts_agree = count && (!sizes.count || sizes.count == count) &&
                        lap_onnx_integer(call, "num_outputs", (int64_t)count) == (int64_t)count;
    if (!lap_expect(call, counts_agree, "an output for each part")) return;
    for (size_t i = 0; i < count; i++) {
        int64_t size =
            sizes.count ? sizes.items[i] : LAP_MIN((int64_t)lap_div_up(length, count), length - first);
        if (!lap_expect(call, size >= 0 && size <= length - first, "sizes that add up to its axis")) return;
        lap_onnx_give_moved(call, lap_slice(call->graph, x, axis, first, size));
        first += size;
    }
    lap_expect(call, first == length, "sizes that add up to its axis");
}

// What goes before and after each axis. A negative amount crops.
typedef struct margins {
    int64_t before[LAP_MAX_RANK], after[LAP_MAX_RANK];
} margins;

static lap_arg pad_with(lap_call *call, lap_arg x, const margins *pad, lap_arg filler) {
    lap_arg amounts[2 * LAP_MAX_RANK];
    size_t count = 0;
    bool is_needed = false;
    for (int axis = lap_shape_of(call, &x).rank - 1; axis >= 0; axis--) {
        amounts[count++] = lap_arg_integer(pad->before[axis]);
        amounts[count++] = lap_arg_integer(pad->after[axis]);
        is_needed |= pad->before[axis] || pad->after[axis];
    }
    return is_needed
               ? LAP_SHARED(call, "aten::constant_pad_nd", x, lap_arg_list(call, amounts, count), filler)
               : x;
}

enum { CONSTANT, REFLECT, EDGE, WRAP };

// The element of an axis that stands at a place outside it.
static int64_t source_of(int mode, int64_t place, int64_t size) {
    if (mode == EDGE || size == 1) return LAP_MAX(LAP_MIN(place, size - 1), 0);
    int64_t period = mode == WRAP ? size : 2 * size - 2;
    place = (place % period + period) % period;
    return place < size ? place : period - place;
}

static lap_value pad_from_inside(lap_call *call, int mode, const margins *pad) {
    margins crop = {0};
    for (int axis = 0; axis < LAP_MAX_RANK; axis++) {
        crop.before[axis] = LAP_MIN(pad->before[axis], 0);
        crop.after[axis] = LAP_MIN(pad->after[axis], 0);
    }
    lap_arg cropped = pad_with(call, lap_onnx_input(call, 0), &crop, (lap_arg){0});
    lap_value x = lap_as_typed(call, &cropped).value;
    for (int axis = 0; axis < x.shape.rank; axis++) {
        int64_t before = LAP_MAX(pad->before[axis], 0), after = LAP_MAX(pad->after[axis], 0),
                size = x.shape.size[axis];
        if (!before && !after) continue;
        if (!lap_expect(call, size > 0 && size <= INT32_MAX && LAP_MAX(before, after) <= INT32_MAX,
                        "elements to pad with, and sizes that fit 32 bits"))
            break;
        lap_shape shape = LAP_SHAPE(before + size + after);
        int32_t *index = lap_spend(call->importer, shape.size[0]) ? lap_draft(call, LAP_I32, shape) : NULL;
        for (int64_t i = 0; index && i < shape.size[0]; i++)
            index[i] = (int32_t)source_of(mode, i - before, size);
        x = lap_select(call, x, axis, lap_keep(call, LAP_I32, shape, index));
    }
    return x;
}

// (x, amounts, filler?, axes?)
static void pad(lap_call *call) {
    int rank = lap_onnx_input_shape(call, 0).rank, mode = lap_onnx_choice(call, "mode");
    lap_onnx_list amounts = lap_onnx_integers(call, "pads", 1);
    lap_shape axes = axes_or_first(call, 3, rank);
    if (!lap_expect(call, amounts.count == 2 * (size_t)axes.rank, "two amounts for each axis")) return;
    margins sides = {0};
    for (int i = 0; i < axes.rank; i++) {
        int axis = lap_axis(call, axes.size[i], rank);
        sides.before[axis] = amounts.items[i];
        sides.after[axis] = amounts.items[axes.rank + i];
    }
    if (mode != CONSTANT) {
        lap_onnx_give_moved(call, pad_from_inside(call, mode, &sides));
        return;
    }
    lap_arg filler = lap_onnx_stored(call, lap_onnx_input(call, 2));
    filler = filler.kind ? lap_onnx_reshaped(call, filler, (lap_shape){0})
                         : lap_arg_real(lap_onnx_real(call, "value", 0));
    lap_onnx_give(call, pad_with(call, lap_onnx_input(call, 0), &sides, filler));
}

static void center_crop_pad(lap_call *call) {
    lap_shape shape = lap_onnx_input_shape(call, 0), sizes = lap_onnx_shape(call, NULL, 1);
    lap_shape axes = axes_or_first(call, LAP_NO_INPUT, shape.rank);
    margins sides = {0};
    for (int i = 0;
         i < axes.rank && lap_expect(call, i < sizes.rank && sizes.size[i] >= 0, "a size for each axis");
         i++) {
        int axis = lap_axis(call, axes.size[i], shape.rank);
        int64_t growth = sizes.size[i] - shape.size[axis];
        sides.before[axis] = growth / 2;
        sides.after[axis] = growth - growth / 2;
    }
    lap_onnx_give(call, pad_with(call, lap_onnx_input(call, 0), &sides, (lap_arg){0}));
}

const lap_onnx_operator lap_onnx_slice_operators[] = {
    {"CenterCropPad", center_crop_pad, .attributes = "axes"},
    {"Pad", pad, .attributes = "mode=constant|reflect|edge|wrap pads value"},
    {"Slice", slice, "starts ends axes", .moves_codes = true},
    {"Split", split, "axis split num_outputs", .moves_codes = true},
    {0},
};
