// Operators that read or replace elements by their indices, or by a mask.
#include "base/arith.h"
#include "import/onnx/node.h"
#include "import/ops/quantized/matrix.h"

enum { DATA, INDICES, UPDATES };

static lap_value index_within(lap_call *call, int64_t size) {
    return lap_checked_index(call, lap_typed_arg(call, INDICES), size, true);
}

// The rows of a constant matrix, which then is never converted as a whole. No value for any other tensor.
static lap_value look_up_rows(lap_call *call, const lap_arg *table, lap_value ids) {
    lap_graph *g = call->graph;
    bool are_bytes =
        table->kind == LAP_ARG_STORED && (call->dtypes[0] == LAP_DTYPE_U8 || call->dtypes[0] == LAP_DTYPE_I8);
    if (!are_bytes) {
        lap_value matrix = lap_as_matrix(call, table, false);
        return matrix.storage ? lap_embedding(g, matrix, lap_contiguous(g, ids)) : matrix;
    }
    // Dynamic quantization gathers codes, and dequantizes them afterwards.
    static const float one = 1;
    lap_quantized codes = {table->stored, .bits = 8, .zero = call->dtypes[0] == LAP_DTYPE_U8 ? -INT8_MIN : 0,
                           .columns = table->stored.shape.size[1], .scales = {LAP_DTYPE_F32, .data = &one}};
    lap_value rows = lap_embedding(g, lap_quantized_matrix(call, &codes), lap_contiguous(g, ids));
    return lap_convert(g, lap_affine(g, rows, 1, (float)codes.zero), LAP_I32);
}

static void gather(lap_call *call) {
    const lap_arg *x = lap_arg_at(call, DATA);
    lap_shape shape = lap_shape_of(call, x), picks = lap_onnx_input_shape(call, INDICES);
    int axis = lap_onnx_axis(call, 0, shape.rank);
    double number;
    if (!lap_expect(call, shape.rank > 0, "an input with an axis")) return;
    if (lap_is_fixed(lap_arg_at(call, INDICES), &number)) {
        lap_onnx_give(call, LAP_SHARED(call, "aten::select", *x, lap_arg_integer(axis), call->args[INDICES]));
        return;
    }
    lap_value ids = lap_flattened(call, index_within(call, shape.size[axis])), y = {0};
    // Only a table that is indexed as the model runs is an embedding, which `weights` may narrow.
    if (shape.rank == 2 && axis == 0 && ids.shape.size[0] && shape.size[1] && !lap_is_known(call, ids))
        y = look_up_rows(call, x, ids);
    if (!y.storage) y = lap_select(call, lap_as_typed(call, x).value, axis, ids);
    shape = lap_without_axes(shape, 1U << axis);
    for (int i = picks.rank - 1; i >= 0; i--) shape = lap_with_axis(call, shape, axis, picks.size[i]);
    lap_onnx_give_moved(call, lap_reshape(call->graph, y, shape));
}

// GatherElements, and with the variant ScatterElements.
static void along_axis(lap_call *call) {
    lap_shape shape = lap_onnx_input_shape(call, DATA);
    int axis = lap_onnx_axis(call, 0, shape.rank);
    lap_arg index = lap_arg_computed(index_within(call, shape.size[axis]));
    const char *name = !call->op->variant                   ? "aten::gather"
                       : lap_onnx_choice(call, "reduction") ? "aten::scatter_add"
                                                            : "aten::scatter";
    lap_onnx_give(call, LAP_SHARED(call, name, lap_onnx_input(call, DATA), lap_arg_integer(axis), index,
                                   lap_onnx_input(call, UPDATES)));
}

// The indices' last axis as a list, after an index for each of the leading axes that they share with the
// data.
static lap_arg index_list(lap_call *call, int64_t batch_axes) {
    lap_value indices = lap_typed_arg(call, INDICES).value;
    int last = indices.shape.rank - 1;
    lap_arg items[LAP_MAX_RANK];
    size_t count = 0;
    if (!lap_expect(call,
                    batch_axes >= 0 && batch_axes <= last &&
                        indices.shape.size[last] <= LAP_MAX_RANK - batch_axes,
                    "indices whose last axis runs over axes of its data"))
        return (lap_arg){0};
    for (int axis = 0; axis < batch_axes; axis++)
        items[count++] =
            lap_arg_computed(lap_along_axis(call, lap_range(call, indices.shape.size[axis]), axis, last));
    for (int64_t i = 0; i < indices.shape.size[last]; i++)
        items[count++] =
            lap_arg_computed(lap_drop_axis(call, lap_slice(call->graph, indices, last, i, 1), last));
    return lap_arg_list(call, items, count);
}

static void gather_nd(lap_call *call) {
    lap_arg indices = index_list(call, lap_onnx_integer(call, "batch_dims", 0));
    lap_onnx_give(call, LAP_SHARED(call, "aten::index", lap_onnx_input(call, DATA), indices));
}

static void scatter_nd(lap_call *call) {
    lap_onnx_give(call, LAP_SHARED(call, "aten::index_put", lap_onnx_input(call, DATA), index_list(call, 0),
                                   lap_onnx_input(call, UPDATES),
                                   lap_arg_integer(lap_onnx_choice(call, "reduction"))));
}

static lap_arg places_of(lap_call *call, size_t index) {
    return LAP_SHARED_AS(call, LAP_DTYPE_I64, "aten::nonzero", lap_onnx_input(call, index));
}

static void nonzero(lap_call *call) {
    lap_onnx_give_as(call, LAP_ONNX_INT64, lap_onnx_transposed(call, places_of(call, DATA), 0, 1));
}

// (x, mask)
static void compress(lap_call *call) {
    lap_arg x = lap_onnx_input(call, DATA), places = places_of(call, 1);
    if (!lap_onnx_attribute_of(call, "axis", LAP_ONNX_INTEGER))
        x = lap_arg_of((lap_typed_value){call->dtypes[0], lap_flattened(call, lap_as_typed(call, &x).value)});
    lap_arg index = lap_arg_computed(lap_flattened(call, lap_as_typed(call, &places).value));
    lap_onnx_give(call, LAP_SHARED(call, "aten::index_select", x,
                                   lap_arg_integer(lap_onnx_integer(call, "axis", 0)), index));
}

// (x, the length of each sequence)
static void reverse_sequence(lap_call *call) {
    lap_graph *g = call->graph;
    lap_value x = lap_typed_arg(call, DATA).value;
    int time = lap_axis(call, lap_onnx_integer(call, "time_axis", 0), x.shape.rank);
    int batch = lap_axis(call, lap_onnx_integer(call, "batch_axis", 1), x.shape.rank);
    lap_value lengths = lap_checked_index(call, lap_typed_arg(call, 1), x.shape.size[time] + 1, false);
    lap_value last = lap_along_axis(call, lap_with_number(call, LAP_FN_SUB, lengths, 1), batch, x.shape.rank);
    lap_value place = lap_along_axis(call, lap_range(call, x.shape.size[time]), time, x.shape.rank);
    lap_value is_inside = lap_binary(g, LAP_FN_LESS_EQUAL, place, last);
    lap_onnx_give_moved(
        call, lap_gather(g, x, time, lap_where(g, is_inside, lap_binary(g, LAP_FN_SUB, last, place), place)));
}

const lap_onnx_operator lap_onnx_indexing_operators[] = {
    {"Compress", compress, .attributes = "axis"},
    {"Gather", gather, "axis", .moves_codes = true},
    {"GatherElements", along_axis, .attributes = "axis"},
    {"GatherND", gather_nd, .attributes = "batch_dims"},
    {"NonZero", nonzero, .attributes = ""},
    {"ReverseSequence", reverse_sequence, .attributes = "batch_axis time_axis"},
    {"Scatter", along_axis, "axis", .variant = true},
    {"ScatterElements", along_axis, "axis reduction=none|add", .variant = true},
    {"ScatterND", scatter_nd, .attributes = "reduction=none|add"},
    {0},
};
