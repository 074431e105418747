// Operators that pick elements by a mask or a count. Most give a shape that depends on those elements.
#include "import/ops/aten/masks.h"

#include "import/ops/aten/common.h"

// The elements of an i32 value, or NULL if it has none.
static const int32_t *evaluate(lap_call *call, lap_value x) {
    size_t count = lap_shape_elements(&x.shape);
    return count > 0 && lap_expect(call, count <= INT32_MAX, "elements that 32 bits can count")
               ? lap_evaluate(call, x)
               : NULL;
}

lap_value lap_nonzero(lap_call *call, lap_value x) {
    const int32_t *holds = evaluate(call, lap_narrow(call, x, LAP_DTYPE_BOOL));
    int64_t elements = holds ? (int64_t)lap_shape_elements(&x.shape) : 0;
    lap_shape shape = LAP_SHAPE(0, x.shape.rank);
    for (int64_t i = 0; i < elements; i++) shape.size[0] += holds[i];
    int32_t *places = lap_draft(call, LAP_I32, shape), *place = places;
    for (int64_t i = 0; places && i < elements; i++) {
        if (!holds[i]) continue;
        int64_t rest = i;
        for (int axis = x.shape.rank - 1; axis >= 0; rest /= x.shape.size[axis--])
            place[axis] = (int32_t)(rest % x.shape.size[axis]);
        place += x.shape.rank;
    }
    return lap_keep(call, LAP_I32, shape, places);
}

static void nonzero(lap_call *call) {
    lap_give(call, LAP_DTYPE_I64, lap_nonzero(call, lap_typed_arg(call, 0).value));
}

// The first two arguments, a tensor and a mask, broadcast together and flattened.
typedef struct masked {
    lap_dtype dtype;
    lap_shape shape;
    lap_value x, mask;
} masked;

static masked masked_args(lap_call *call) {
    lap_typed_value x = lap_typed_arg(call, 0);
    lap_value mask = lap_cast(call, lap_typed_arg(call, 1), LAP_DTYPE_BOOL);
    masked both = {.dtype = x.dtype};
    lap_expect(call, lap_broadcast_shapes(&x.value.shape, &mask.shape, &both.shape),
               "a mask that broadcasts with its input");
    both.x = lap_flattened(call, lap_expand(call->graph, x.value, both.shape));
    both.mask = lap_flattened(call, lap_expand(call->graph, mask, both.shape));
    return both;
}

static void masked_select(lap_call *call) {
    masked both = masked_args(call);
    lap_give(call, both.dtype, lap_select(call, both.x, 0, lap_nonzero(call, both.mask)));
}

static void masked_scatter(lap_call *call) {
    lap_graph *graph = call->graph;
    masked both = masked_args(call);
    lap_value source = lap_flattened(call, lap_cast(call, lap_typed_arg(call, 2), both.dtype));
    lap_value taken = lap_reduce(graph, LAP_REDUCE_SUM, both.mask, 0);
    lap_expect_range(call, taken, 0, source.shape.size[0] + 1,
                     "a source with an element for each place in its mask");
    if (source.shape.size[0] > 0) {
        lap_value index = lap_binary(graph, LAP_FN_SUB, lap_scan(graph, both.mask, 0), both.mask);
        both.x = lap_where(graph, both.mask, lap_gather(graph, source, 0, index), both.x);
    }
    lap_give(call, both.dtype, lap_reshape(graph, both.x, both.shape));
}

// Gives each index of a vector as often as its element says.
static void repeat_interleave(lap_call *call) {
    lap_typed_value repeats = lap_typed_arg(call, 0);
    if (!lap_expect(call, lap_type_is_integer(repeats.value.type) && repeats.value.shape.rank == 1,
                    "a vector of integers"))
        return;
    if (repeats.value.type == LAP_I64) repeats.value = lap_checked_index(call, repeats, INT32_MAX, false);
    const int32_t *times = evaluate(call, repeats.value);
    int32_t count = times ? (int32_t)repeats.value.shape.size[0] : 0;
    int64_t total = 0;
    for (int32_t i = 0; i < count && lap_expect(call, times[i] >= 0, "counts that are not negative"); i++)
        total += times[i];
    lap_expect(call, lap_integer_arg(call, 1, total) == total, "counts that sum to its output_size");
    int32_t *indices = lap_draft(call, LAP_I32, LAP_SHAPE(total)), *next = indices;
    for (int32_t i = 0; indices && i < count; i++)
        for (int32_t k = 0; k < times[i]; k++) *next++ = i;
    lap_give(call, repeats.dtype, lap_keep(call, LAP_I32, LAP_SHAPE(total), indices));
}

const lap_operator lap_mask_operators[] = {
    {"aten::masked_scatter", masked_scatter, 0},
    {"aten::masked_select", masked_select, 0},
    {"aten::nonzero", nonzero, 0},
    {"aten::repeat_interleave", repeat_interleave, 0},
    {0},
};
