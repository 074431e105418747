// Operators that read or write elements at indices that are data.
#include "base/arith.h"
#include "import/tflite/node.h"

// Adds the axes [first, end) of `from` to a shape.
static lap_shape extended(lap_call *call, lap_shape shape, const lap_shape *from, int first, int end) {
    for (int axis = first; axis < end; axis++)
        shape = lap_with_axis(call, shape, shape.rank, from->size[axis]);
    return shape;
}

// A constant matrix of floats or codes stays as it is stored, so its rows need rounding again.
static lap_value gathered(lap_tfl_node *node, lap_arg table, size_t index_input, int axis, int batch_axes) {
    lap_call *call = &node->call;
    lap_graph *g = call->graph;
    lap_shape shape = lap_shape_of(call, &table);
    if (shape.rank == 2 && axis == 0 && node->dtype == LAP_DTYPE_F32) {
        node->is_exact = false;
        lap_call inner = {call->importer,
                          g,
                          NULL,
                          (lap_arg[]){table, lap_tfl_input(node, index_input)},
                          2,
                          .dtypes = {lap_promote(call, &table, 1)}};
        lap_call_operator(&inner, "aten::embedding");
        return lap_as_typed(call, &inner.results[0]).value;
    }
    lap_value index = lap_checked_index(call, lap_typed_arg(call, index_input), shape.size[axis], false);
    lap_shape result = extended(call, (lap_shape){0}, &shape, 0, axis);
    result = extended(call, result, &index.shape, batch_axes, index.shape.rank);
    result = extended(call, result, &shape, axis + 1, shape.rank);
    int64_t batch = lap_elements_between(&shape, 0, batch_axes);
    lap_value x =
        lap_reshape(g, lap_as_typed(call, &table).value,
                    LAP_SHAPE(batch, lap_elements_between(&shape, batch_axes, axis), shape.size[axis],
                              lap_elements_between(&shape, axis + 1, shape.rank)));
    index = lap_reshape(g, index,
                        LAP_SHAPE(batch, 1, lap_elements_between(&index.shape, batch_axes, LAP_MAX_RANK), 1));
    return lap_reshape(g, lap_gather(g, x, 2, index), result);
}

// (x, indices)
static void gather(lap_tfl_node *node) {
    enum { AXIS, BATCH_AXES };
    lap_call *call = &node->call;
    int rank = lap_shape_of(call, lap_arg_at(call, 0)).rank,
        index_rank = lap_shape_of(call, lap_arg_at(call, 1)).rank;
    int axis = lap_axis(call, lap_tfl_int(node, AXIS), rank);
    int64_t batch_axes = lap_tfl_int(node, BATCH_AXES);
    if (batch_axes < 0) batch_axes += index_rank;
    if (lap_expect(call, rank > 0 && batch_axes >= 0 && batch_axes <= LAP_MIN(axis, index_rank),
                   "batch axes before the one that it indexes"))
        lap_tfl_give(node, gathered(node, *lap_arg_at(call, 0), 1, axis, (int)batch_axes));
}

// (ids, table)
static void embedding_lookup(lap_tfl_node *node) {
    bool dequantizes = lap_tfl_declared_output(node, 0)->type == LAP_TFLITE_F32;
    lap_tfl_give(node, gathered(node, dequantizes ? lap_tfl_weight(node, 1, 0) : *lap_arg_at(&node->call, 1),
                                0, 0, 0));
}

// Indices [..., k] name entries of the first k axes of `shape`. Gives their numbers as [entries, 1], and sets
// the shape to [all entries, the elements of one].
static lap_value flat_indices(lap_tfl_node *node, size_t input, lap_shape *shape, lap_shape *selected) {
    lap_call *call = &node->call;
    lap_graph *g = call->graph;
    lap_typed_value indices = lap_typed_arg(call, input);
    int last = indices.value.shape.rank - 1;
    int64_t depth = last < 0 ? 0 : indices.value.shape.size[last];
    lap_value flat = lap_number(call, LAP_I32, 0);
    if (!lap_expect(call, depth >= 1 && depth <= shape->rank, "indices for some of its axes")) return flat;
    for (int axis = 0; axis < depth; axis++) {
        lap_typed_value part = {indices.dtype, lap_slice(g, indices.value, last, axis, 1)};
        flat = lap_binary(g, LAP_FN_ADD, lap_with_number(call, LAP_FN_MUL, flat, (double)shape->size[axis]),
                          lap_checked_index(call, part, shape->size[axis], false));
    }
    *selected =
        extended(call, lap_without_axes(indices.value.shape, 1U << last), shape, (int)depth, shape->rank);
    *shape = LAP_SHAPE(lap_elements_between(shape, 0, (int)depth),
                       lap_elements_between(shape, (int)depth, shape->rank));
    lap_expect(call, shape->size[0] <= INT32_MAX, "indexed axes whose elements 32 bits can count");
    return lap_along_axis(call, flat, 0, 2);
}

// (x, indices)
static void gather_nd(lap_tfl_node *node) {
    lap_graph *g = node->call.graph;
    lap_value x = lap_tfl_value(node, 0);
    lap_shape rows = x.shape, selected = {0};
    lap_value index = flat_indices(node, 1, &rows, &selected);
    lap_tfl_give(node, lap_reshape(g, lap_gather(g, lap_reshape(g, x, rows), 0, index), selected));
}

// (indices, updates, shape). Updates of one place add up.
static void scatter_nd(lap_tfl_node *node) {
    lap_call *call = &node->call;
    lap_graph *g = call->graph;
    lap_value updates = lap_tfl_value(node, 1);
    lap_value y = lap_tfl_zeros(call, updates.type, lap_tfl_sizes(node, 2));
    lap_shape rows = y.shape, selected = {0};
    lap_value index = flat_indices(node, 0, &rows, &selected);
    updates = lap_reshape(g, updates, LAP_SHAPE(index.shape.size[0], rows.size[1]));
    lap_scatter(g, lap_reshape(g, y, rows), 0, index, updates, true);
    lap_tfl_give(node, lap_dtype_is_float(node->dtype) ? y : lap_narrow(call, y, node->dtype));
}

// (x, the segment of each entry of its first axes, their count?). Entries of a negative segment are left out.
// Without a count, the segments are sorted.
static void sum_segments(lap_tfl_node *node) {
    lap_call *call = &node->call;
    lap_graph *g = call->graph;
    lap_value x = lap_tfl_value(node, 0), ids = lap_tfl_value(node, 1);
    int axes = ids.shape.rank;
    ids = lap_along_axis(call, ids, 0, 2);
    lap_arg last = lap_arg_computed(lap_reduce(g, LAP_REDUCE_MAX, ids, 0));
    int64_t count = lap_as_integer(call, lap_has_arg(call, 2) ? lap_arg_at(call, 2) : &last);
    if (!lap_expect(call, count >= 0 && count < INT32_MAX, "a count of segments that fits 32 bits")) return;
    count += !lap_has_arg(call, 2);
    lap_expect_range(call, ids, INT32_MIN, count, "segments below their count");
    // An extra first row takes what is left out, since the scatter clamps its indices.
    x = lap_dense_rows(call, x, axes);
    lap_value sums = lap_tfl_zeros(call, x.type, LAP_SHAPE(1 + count, x.shape.size[1]));
    lap_scatter(g, sums, 0, lap_with_number(call, LAP_FN_ADD, lap_convert(g, ids, LAP_I32), 1), x, true);
    lap_shape shape = lap_shape_of(call, lap_arg_at(call, 0));
    lap_tfl_give(node, lap_reshape(g, lap_slice(g, sums, 0, 1, count),
                                   extended(call, LAP_SHAPE(count), &shape, axes, shape.rank)));
}

// (x, update, starts). The starts stay data, so that one graph serves every position of a KV cache. They are
// moved as far as the update needs to fit.
static void update_slice(lap_tfl_node *node) {
    lap_call *call = &node->call;
    lap_graph *g = call->graph;
    lap_value x = lap_tfl_value(node, 0), update = lap_tfl_value(node, 1), starts = lap_tfl_value(node, 2);
    int rank = x.shape.rank;
    lap_expect(call, update.shape.rank == rank && lap_shape_equal(&starts.shape, &LAP_SHAPE(rank)),
               "an update and a start for each axis");
    lap_expect(call, lap_shape_elements(&x.shape) <= INT32_MAX, "elements that 32 bits can count");
    lap_value index = lap_number(call, LAP_I32, 0);
    for (int axis = 0; axis < rank; axis++) {
        int64_t size = x.shape.size[axis], room = size - update.shape.size[axis];
        if (!lap_expect(call, room >= 0, "an update that fits")) return;
        lap_value places = lap_along_axis(call, lap_range(call, size - room), axis, rank);
        if (room > 0) {
            lap_value start = lap_with_number(call, LAP_FN_MAX, lap_slice(g, starts, 0, axis, 1), 0);
            start = lap_convert(g, lap_with_number(call, LAP_FN_MIN, start, (double)room), LAP_I32);
            places = lap_binary(g, LAP_FN_ADD, places, start);
        }
        index = lap_binary(g, LAP_FN_ADD, lap_with_number(call, LAP_FN_MUL, index, (double)size), places);
    }
    lap_value y =
        lap_copy_to_update(call, (lap_typed_value){node->dtype, lap_flattened(call, x)}, update, false);
    lap_scatter(g, y, 0, lap_flattened(call, index), lap_flattened(call, update), false);
    lap_tfl_give(node, lap_reshape(g, y, x.shape));
}

// (indices, depth, the value at an index, the value elsewhere)
static void one_hot(lap_tfl_node *node) {
    lap_call *call = &node->call;
    lap_value indices = lap_tfl_value(node, 0);
    int axis = lap_axis(call, lap_tfl_int(node, 0), indices.shape.rank + 1);
    if (!lap_expect(call, indices.shape.rank < LAP_MAX_RANK, "at most 6 axes")) return;
    indices = lap_add_axis(call, indices, axis);
    lap_value all =
        lap_along_axis(call, lap_range(call, lap_integer_arg(call, 1, 0)), axis, indices.shape.rank);
    lap_tfl_give(node, lap_where(call->graph, lap_binary(call->graph, LAP_FN_EQUAL, indices, all),
                                 lap_tfl_value(node, 2), lap_tfl_value(node, 3)));
}

// (x, the length of each sequence)
static void reverse_sequences(lap_tfl_node *node) {
    enum { SEQUENCE_AXIS, BATCH_AXIS };
    lap_call *call = &node->call;
    lap_graph *g = call->graph;
    lap_value x = lap_tfl_value(node, 0);
    int rank = x.shape.rank, axis = lap_axis(call, lap_tfl_int(node, SEQUENCE_AXIS), rank);
    lap_value lengths = lap_checked_index(call, lap_typed_arg(call, 1), x.shape.size[axis] + 1, false);
    lengths = lap_along_axis(call, lengths, lap_axis(call, lap_tfl_int(node, BATCH_AXIS), rank), rank);
    lap_value places = lap_along_axis(call, lap_range(call, x.shape.size[axis]), axis, rank);
    lap_value mirrored = lap_binary(g, LAP_FN_SUB, lap_with_number(call, LAP_FN_SUB, lengths, 1), places);
    lap_value index = lap_where(g, lap_binary(g, LAP_FN_LESS, places, lengths), mirrored, places);
    lap_tfl_give(node, lap_gather(g, x, axis, index));
}

static void where(lap_tfl_node *node) {
    lap_tfl_give(node, LAP_TFL_ATEN(node, "aten::nonzero", lap_tfl_input(node, 0)));
}

const lap_tfl_kind lap_tfl_indexing_kinds[] = {
    {"DYNAMIC_UPDATE_SLICE", update_slice, .role = LAP_TFL_MOVES},
    {"EMBEDDING_LOOKUP", embedding_lookup, .role = LAP_TFL_JOINS},
    {"GATHER", gather, LAP_TFL_MOVES, .options = 23},
    {"GATHER_ND", gather_nd, .role = LAP_TFL_MOVES},
    {"ONE_HOT", one_hot, LAP_TFL_MOVES, .options = 61},
    {"REVERSE_SEQUENCE", reverse_sequences, LAP_TFL_MOVES, .options = 87},
    {"SCATTER_ND", scatter_nd, .role = LAP_TFL_RAW},
    {"SEGMENT_SUM", .lower = sum_segments},
    {"UNSORTED_SEGMENT_SUM", .lower = sum_segments},
    {"WHERE", where, .role = LAP_TFL_RAW},
    {0},
};
