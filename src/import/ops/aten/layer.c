#include "import/ops/aten/layer.h"

#include "base/arith.h"

lap_dtype lap_layer_dtype(lap_call *call) {
    bool wide = call->dtypes[0] == LAP_DTYPE_F64 || lap_common_dtype(call, 0, 1) == LAP_DTYPE_F64;
    return wide ? LAP_DTYPE_F64 : LAP_DTYPE_F32;
}

lap_value lap_floats_arg(lap_call *call, size_t index) {
    return lap_operand_arg(call, index, lap_layer_dtype(call));
}

lap_value lap_image_arg(lap_call *call, size_t index) {
    lap_dtype dtype = lap_common_dtype(call, 0, 1);
    if (dtype != LAP_DTYPE_I32 && dtype != LAP_DTYPE_I64) return lap_floats_arg(call, index);
    return lap_convert(call->graph, lap_operand_arg(call, index, dtype), LAP_I64);
}

lap_arg lap_arg_computed(lap_value value) {
    static const lap_dtype dtypes[LAP_TYPE_COUNT] = {[LAP_F32] = LAP_DTYPE_F32,
                                                     [LAP_F64] = LAP_DTYPE_F64,
                                                     [LAP_I32] = LAP_DTYPE_I32,
                                                     [LAP_I64] = LAP_DTYPE_I64};
    return lap_arg_of((lap_typed_value){dtypes[value.type], value});
}

void lap_give_computed(lap_call *call, lap_value value) {
    lap_give(call, lap_arg_computed(value).typed.dtype, value);
}

lap_value lap_checked_index(lap_call *call, lap_typed_value index, int64_t size, bool wraps) {
    lap_expect(call, !lap_dtype_is_float(index.dtype), "indices that are integers");
    if (lap_shape_elements(&index.value.shape) == 0) return lap_convert(call->graph, index.value, LAP_I32);
    lap_expect_range(call, index.value, wraps ? -size : 0, size, "indices within the size of their axis");
    index.value = lap_convert(call->graph, index.value, LAP_I32);
    if (!wraps) return index.value;
    return lap_binary(call->graph, LAP_FN_REMAINDER, index.value, lap_number(call, LAP_I32, (double)size));
}

// The axes of `x`, from the outermost in memory.
static void find_memory_order(const lap_value *x, int order[LAP_MAX_RANK]) {
    for (int axis = 0; axis < LAP_MAX_RANK; axis++) order[axis] = axis;
    if (lap_value_is_contiguous(x)) return;
    for (int axis = 0; axis < x->shape.rank; axis++) {
        int place = axis;
        for (; place > 0 && x->stride[order[place - 1]] < x->stride[axis]; place--)
            order[place] = order[place - 1];
        order[place] = axis;
    }
}

lap_value lap_select(lap_call *call, lap_value x, int axis, lap_value index) {
    int order[LAP_MAX_RANK], place = 0;
    find_memory_order(&x, order);
    while (place < x.shape.rank && order[place] != axis) place++;
    index = lap_along_axis(call, index, place, x.shape.rank);
    return lap_unpermute(call, lap_gather(call->graph, lap_permute(call->graph, x, order), place, index),
                         order);
}

int64_t lap_elements_between(const lap_shape *shape, int first, int end) {
    int64_t count = 1;
    for (int axis = LAP_MAX(first, 0); axis < LAP_MIN(end, shape->rank); axis++) count *= shape->size[axis];
    return count;
}

lap_value lap_along_axis(lap_call *call, lap_value vector, int axis, int rank) {
    lap_shape shape = {.rank = rank};
    for (int i = 0; i < rank; i++) shape.size[i] = i == axis ? (int64_t)lap_shape_elements(&vector.shape) : 1;
    return lap_reshape(call->graph, vector, shape);
}

lap_value lap_add_axis(lap_call *call, lap_value x, int axis) {
    return lap_reshape(call->graph, x, lap_with_axis(call, x.shape, axis, 1));
}

lap_value lap_drop_axis(lap_call *call, lap_value x, int axis) {
    return axis < 0 ? x : lap_reshape(call->graph, x, lap_without_axes(x.shape, 1U << axis));
}

lap_value lap_unpermute(lap_call *call, lap_value x, const int *axes) {
    int back[LAP_MAX_RANK] = {0};
    for (int i = 0; i < x.shape.rank; i++) back[axes[i]] = i;
    return lap_permute(call->graph, x, back);
}

lap_value lap_dense_rows(lap_call *call, lap_value x, int axis) {
    lap_shape shape = LAP_SHAPE(lap_elements_between(&x.shape, 0, axis),
                                lap_elements_between(&x.shape, axis, x.shape.rank));
    x = lap_reshape(call->graph, x, shape);
    return shape.size[1] > 1 && x.stride[1] != 1 ? lap_copy(call->graph, x) : x;
}
