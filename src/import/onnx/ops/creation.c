// Operators that make tensors. Shapes become constants, so all that a graph computes from them is folded.
#include <math.h>

#include "base/arith.h"
#include "import/onnx/node.h"

static void give_stored(lap_call *call, lap_onnx_type type, const void *data, size_t count, bool is_list) {
    lap_shape shape = is_list ? LAP_SHAPE((int64_t)count) : (lap_shape){0};
    lap_region bytes = {data, count * lap_dtype_bytes(lap_onnx_dtype(type))};
    lap_onnx_give_as(call, type, lap_arg_stored(call->importer, bytes, lap_onnx_dtype(type), shape));
}

static void constant(lap_call *call) {
    const lap_onnx_node *node = lap_onnx_call_of(call)->node;
    if (!lap_expect(call, node->attribute_count == 1, "one value")) return;
    const lap_onnx_attribute *a = node->attributes;
    switch (a->kind) {
    case LAP_ONNX_TENSOR: lap_onnx_give_as(call, a->tensor->type, lap_onnx_constant(call, a->tensor)); break;
    case LAP_ONNX_REALS: give_stored(call, LAP_ONNX_FLOAT, a->reals, a->count, true); break;
    case LAP_ONNX_INTEGERS: give_stored(call, LAP_ONNX_INT64, a->integers, a->count, true); break;
    case LAP_ONNX_REAL: lap_onnx_give_computed(call, lap_number(call, LAP_F32, a->real)); break;
    case LAP_ONNX_INTEGER:
        lap_onnx_set_type(call, LAP_ONNX_INT64);
        lap_onnx_give_moved(call, lap_integer(call, a->integer));
        break;
    default: lap_refuse(call, "numbers");
    }
}

static int place_in(int64_t place, int rank) {
    return (int)LAP_MAX(LAP_MIN(place < 0 ? place + rank : place, rank), 0);
}

static void shape(lap_call *call) {
    lap_shape sizes = lap_onnx_input_shape(call, 0);
    int first = place_in(lap_onnx_integer(call, "start", 0), sizes.rank);
    int count = LAP_MAX(place_in(lap_onnx_integer(call, "end", sizes.rank), sizes.rank) - first, 0);
    int32_t *draft = lap_draft(call, LAP_I32, LAP_SHAPE(count));
    for (int i = 0; draft && i < count; i++)
        if (lap_expect(call, sizes.size[first + i] <= INT32_MAX, "sizes that fit 32 bits"))
            draft[i] = (int32_t)sizes.size[first + i];
    lap_onnx_set_type(call, LAP_ONNX_INT64);
    lap_onnx_give_moved(call, lap_keep(call, LAP_I32, LAP_SHAPE(count), draft));
}

static void size(lap_call *call) {
    lap_shape sizes = lap_onnx_input_shape(call, 0);
    lap_onnx_set_type(call, LAP_ONNX_INT64);
    lap_onnx_give_moved(call, lap_integer(call, (int64_t)lap_shape_elements(&sizes)));
}

static void constant_of_shape(lap_call *call) {
    const lap_onnx_attribute *value = lap_onnx_attribute_of(call, "value", LAP_ONNX_TENSOR);
    lap_onnx_set_type(call, value ? value->tensor->type : LAP_ONNX_FLOAT);
    lap_arg filler = value ? lap_onnx_reshaped(call, lap_onnx_constant(call, value->tensor), (lap_shape){0})
                           : lap_arg_real(0);
    lap_onnx_give(
        call, LAP_SHARED(call, "aten::full", lap_arg_integers(call, lap_onnx_shape(call, NULL, 0)), filler));
}

static lap_arg number_at(lap_call *call, size_t index) {
    const lap_arg *x = lap_arg_at(call, index);
    return lap_dtype_is_float(call->dtypes[0]) ? lap_arg_real(lap_as_real(call, x))
                                               : lap_arg_integer(lap_as_integer(call, x));
}

// ATen refuses a step that leads away from the end, where ONNX gives no elements.
static void range(lap_call *call) {
    lap_arg start = number_at(call, 0), end = number_at(call, 1), step = number_at(call, 2);
    double span = lap_as_real(call, &end) - lap_as_real(call, &start);
    lap_onnx_give(call, LAP_SHARED(call, "aten::arange", start,
                                   span * lap_as_real(call, &step) < 0 ? start : end, step));
}

static void eye_like(lap_call *call) {
    lap_shape sizes = lap_onnx_input_shape(call, 0);
    if (!lap_expect(call, sizes.rank == 2, "a matrix")) return;
    lap_onnx_set_type(call, lap_onnx_type_of(lap_onnx_integer(call, "dtype", lap_onnx_input_type(call, 0))));
    lap_value rows = lap_along_axis(call, lap_range(call, sizes.size[0]), 0, 2);
    lap_value diagonals = lap_binary(call->graph, LAP_FN_SUB, lap_range(call, sizes.size[1]), rows);
    lap_onnx_give_computed(call, lap_binary(call->graph, LAP_FN_EQUAL, diagonals,
                                            lap_integer(call, lap_onnx_integer(call, "k", 0))));
}

// (indices, depth, the values for off and on)
static void one_hot(lap_call *call) {
    lap_graph *g = call->graph;
    lap_value index = lap_operand_arg(call, 0, LAP_DTYPE_I64),
              values = lap_flattened(call, lap_typed_arg(call, 2).value);
    double depth = trunc(lap_real_arg(call, 1, 0));
    int axis = lap_onnx_axis(call, -1, index.shape.rank + 1);
    index = lap_add_axis(call, index, axis);
    if (!lap_expect(call, depth >= 1 && depth <= INT32_MAX, "a depth from 1 that fits 32 bits")) return;
    lap_value classes = lap_along_axis(call, lap_range(call, (int64_t)depth), axis, index.shape.rank);
    lap_value from_end =
        lap_binary(g, LAP_FN_EQUAL, index, lap_with_number(call, LAP_FN_SUB, classes, depth));
    lap_value is_on = lap_binary(g, LAP_FN_OR, lap_binary(g, LAP_FN_EQUAL, index, classes), from_end);
    lap_onnx_set_type(call, lap_onnx_input_type(call, 2));
    lap_onnx_give_moved(call,
                        lap_where(g, is_on, lap_slice(g, values, 0, 1, 1), lap_slice(g, values, 0, 0, 1)));
}

const lap_onnx_operator lap_onnx_creation_operators[] = {
    {"Constant", constant, .attributes = "value value_float value_floats value_int value_ints"},
    {"ConstantOfShape", constant_of_shape, .attributes = "value"},
    {"EyeLike", eye_like, .attributes = "dtype k"},
    {"OneHot", one_hot, .attributes = "axis"},
    {"Range", range, .attributes = "stash_type"},
    {"Shape", shape, .attributes = "start end"},
    {"Size", size, .attributes = ""},
    {0},
};
