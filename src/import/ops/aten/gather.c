// Gathers and scatters along one axis, and embeddings.
#include <math.h>

#include "import/ops/aten/common.h"

enum { INPUT, AXIS, INDEX, SOURCE };

typedef struct lines {
    lap_typed_value input;
    lap_value x, index;
    int axis;
} lines;

static lines read_lines(lap_call *call) {
    lines read = {.input = lap_typed_arg(call, INPUT)};
    read.x = lap_with_line(call, read.input.value);
    read.axis = lap_axis(call, lap_integer_arg(call, AXIS, 0), read.x.shape.rank);
    read.index = lap_checked_index(call, lap_typed_arg(call, INDEX), read.x.shape.size[read.axis], false);
    return read;
}

// `x` cropped to the index's sizes, from 0 on, in all axes but `whole_axis`.
static lap_value crop(lap_call *call, lap_value x, const lap_value *index, int whole_axis) {
    lap_expect(call, x.shape.rank == index->shape.rank, "an index with the rank of its tensors");
    for (int axis = 0; axis < index->shape.rank; axis++) {
        if (axis == whole_axis) continue;
        lap_expect(call, index->shape.size[axis] <= x.shape.size[axis],
                   "an index that is no larger than its tensors");
        x = lap_slice(call->graph, x, axis, 0, index->shape.size[axis]);
    }
    return x;
}

static void index_select(lap_call *call) {
    lines read = read_lines(call);
    lap_expect(call, read.index.shape.rank <= 1, "a vector of indices");
    lap_value y = lap_select(call, read.x, read.axis, read.index);
    lap_give(call, read.input.dtype,
             read.input.value.shape.rank ? y : lap_reshape(call->graph, y, (lap_shape){0}));
}

static void gather(lap_call *call) {
    lines read = read_lines(call);
    lap_value index = lap_with_line(call, read.index);
    lap_value y = lap_gather(call->graph, crop(call, read.x, &index, read.axis), read.axis, index);
    lap_give(call, read.input.dtype, lap_reshape(call->graph, y, read.index.shape));
}

static void scatter(lap_call *call) {
    lines read = read_lines(call);
    bool accumulate = call->op->variant;
    lap_dtype dtype = read.input.dtype;
    lap_value index = lap_with_line(call, read.index), source = lap_operand_arg(call, SOURCE, dtype);
    lap_value y = lap_copy_to_update(call, (lap_typed_value){dtype, read.x}, source, accumulate);
    lap_expect(call, !lap_has_arg(call, SOURCE + 1), "no `reduce`; use scatter_add");
    if (lap_shape_elements(&index.shape) > 0) {
        if (source.shape.rank) source = crop(call, source, &index, -1);
        lap_exact_scatter(call, dtype, crop(call, y, &index, read.axis), read.axis, index, source,
                          accumulate);
    }
    y = lap_reshape(call->graph, y, read.input.value.shape);
    lap_give(call, dtype, accumulate ? lap_narrow(call, y, dtype) : y);
}

// The rows of argument 0 that argument 1 names, as [ids, n].
static lap_value look_up(lap_call *call) {
    const lap_arg *weight = lap_arg_at(call, 0);
    lap_shape shape = lap_shape_of(call, weight);
    lap_expect(call, shape.rank == 2, "a matrix");
    lap_value ids =
        lap_along_axis(call, lap_checked_index(call, lap_typed_arg(call, 1), shape.size[0], false), 0, 1);
    lap_value matrix = ids.shape.size[0] > 0 ? lap_as_matrix(call, weight, false) : (lap_value){0};
    return matrix.storage ? lap_embedding(call->graph, matrix, lap_contiguous(call->graph, ids))
                          : lap_select(call, lap_as_typed(call, weight).value, 0, ids);
}

static void embedding(lap_call *call) {
    lap_value rows = look_up(call);
    lap_shape shape = lap_shape_of(call, lap_arg_at(call, 1));
    if (!lap_expect(call, shape.rank < LAP_MAX_RANK, "at most 6 axes")) return;
    shape.size[shape.rank++] = rows.shape.size[1];
    lap_give(call, lap_common_dtype(call, 0, 1), lap_reshape(call->graph, rows, shape));
}

// Whether each of `count` ids is in each bag, as [bags, ids].
static lap_value find_members(lap_call *call, lap_value offsets, int64_t count, bool has_end) {
    lap_graph *graph = call->graph;
    lap_value begun =
        lap_binary(graph, LAP_FN_LESS_EQUAL, lap_along_axis(call, offsets, 0, 2), lap_range(call, count));
    int64_t bounded = begun.shape.size[0] - 1;
    lap_value ended = lap_slice(graph, begun, 0, 1, bounded),
              members = lap_slice(graph, begun, 0, 0, bounded);
    lap_copy_into(graph, members, lap_binary(graph, LAP_FN_SUB, members, ended));
    return has_end ? members : begun;
}

// Its other results serve only its gradient, and are left out.
static void embedding_bag(lap_call *call) {
    enum { IDS = 1, OFFSETS, MODE = 4, SAMPLE_WEIGHTS = 6, HAS_END, PADDING_ID };
    enum { SUM, MEAN, MAX };
    lap_graph *graph = call->graph;
    lap_value rows = look_up(call);
    if (lap_layer_dtype(call) == LAP_DTYPE_F64) rows = lap_convert(graph, rows, LAP_F64);
    lap_value zero = lap_number(call, rows.type, 0);
    int64_t count = rows.shape.size[0], mode = lap_integer_arg(call, MODE, SUM);
    lap_expect(call, mode >= SUM && mode <= MAX, "a known mode");
    if (lap_has_arg(call, SAMPLE_WEIGHTS))
        rows = lap_binary(graph, LAP_FN_MUL, rows,
                          lap_along_axis(call, lap_floats_arg(call, SAMPLE_WEIGHTS), 0, 2));
    lap_value offsets = lap_checked_index(call, lap_typed_arg(call, OFFSETS), count + 1, false);
    lap_value members = find_members(call, offsets, count, lap_integer_arg(call, HAS_END, 0));
    lap_value padding = lap_number(call, LAP_I32, (double)lap_integer_arg(call, PADDING_ID, -1));
    lap_value counted = lap_binary(graph, LAP_FN_NOT_EQUAL, lap_typed_arg(call, IDS).value, padding);
    members = lap_binary(graph, LAP_FN_AND, members, counted);

    lap_value shares = lap_convert(graph, members, rows.type),
              sizes = lap_reduce(graph, LAP_REDUCE_SUM, shares, 1), y;
    if (mode == MAX && count > 0) {
        y = lap_where(graph, lap_add_axis(call, members, 2), rows, lap_number(call, rows.type, -INFINITY));
        y = lap_drop_axis(call, lap_reduce(graph, LAP_REDUCE_MAX, y, 1), 1);
    } else {
        y = lap_matmul(graph, shares, rows);
    }
    if (mode == MEAN) y = lap_binary(graph, LAP_FN_DIV, y, sizes);
    lap_give_computed(call, lap_where(graph, lap_binary(graph, LAP_FN_EQUAL, sizes, zero), zero, y));
}

const lap_operator lap_gather_operators[] = {
    {"aten::_embedding_bag", embedding_bag, 0}, {"aten::_embedding_bag_forward_only", embedding_bag, 0},
    {"aten::embedding", embedding, 0},          {"aten::gather", gather, 0},
    {"aten::index_select", index_select, 0},    {"aten::scatter", scatter, false},
    {"aten::scatter_add", scatter, true},       {0},
};
