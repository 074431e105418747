#include "import/ops/aten/common.h"

#include <math.h>

#include "base/arith.h"
#include "import/core/constants.h"
#include "import/core/dtype.h"

lap_dtype lap_common_dtype(lap_call *call, size_t first, size_t count) {
    lap_arg args[] = {*lap_arg_at(call, first), *lap_arg_at(call, first + 1), *lap_arg_at(call, first + 2)};
    return lap_promote(call, args, LAP_MIN(count, LAP_COUNT(args)));
}

lap_dtype lap_floating(lap_dtype dtype) {
    return lap_dtype_is_float(dtype) ? dtype : LAP_DTYPE_F32;
}

static lap_arg number_arg(lap_type type, lap_scalar x) {
    return lap_type_is_integer(type) ? lap_arg_integer(x.i) : lap_arg_real(x.f);
}

// An integer or a real, or none if the argument is not fixed.
static lap_arg fixed_number(const lap_arg *arg) {
    const lap_value *x = &arg->typed.value;
    if (arg->kind == LAP_ARG_BOOL || arg->kind == LAP_ARG_INTEGER) return lap_arg_integer(arg->integer);
    if (arg->kind == LAP_ARG_STORED && arg->stored.shape.rank == 0)
        return number_arg(lap_dtype_type(arg->stored.dtype),
                          lap_dtype_element(arg->stored.dtype, arg->stored.data));
    if (arg->kind == LAP_ARG_TYPED && x->storage && x->storage->kind == LAP_CONSTANT &&
        x->storage->constant.data && x->shape.rank == 0)
        return number_arg(x->type, lap_element_load(x->type, x->storage->constant.data, x->offset));
    return arg->kind == LAP_ARG_REAL ? *arg : (lap_arg){0};
}

bool lap_is_fixed(const lap_arg *arg, double *number) {
    lap_arg fixed = fixed_number(arg);
    if (fixed.kind != LAP_ARG_NONE) *number = fixed.kind == LAP_ARG_REAL ? fixed.real : (double)fixed.integer;
    return fixed.kind != LAP_ARG_NONE;
}

// Stores the number as an element of `dtype` and loads it again, which rounds or wraps it.
static lap_scalar stored_as(lap_scalar x, lap_dtype dtype) {
    lap_type type = dtype == LAP_DTYPE_I64 ? LAP_I64 : lap_dtype_type(dtype);
    lap_scalar computed, stored;
    lap_element_store(type, &computed, 0, x);
    lap_dtype_store(type, &computed, dtype, &stored, 1);
    return lap_dtype_element(dtype, &stored);
}

double lap_rounded(double number, lap_dtype dtype) {
    return stored_as((lap_scalar){.f = number}, dtype).f;
}

static lap_value fixed_operand(lap_call *call, lap_arg fixed, lap_dtype dtype) {
    double number = lap_as_real(call, &fixed);
    if (dtype == LAP_DTYPE_BOOL) return lap_integer(call, number != 0);
    if (lap_dtype_is_float(dtype)) return lap_number(call, lap_dtype_type(dtype), lap_rounded(number, dtype));
    if (fixed.kind == LAP_ARG_REAL &&
        lap_expect(call, number >= -0x1p63 && number < 0x1p63, "integers that fit 64 bits"))
        fixed.integer = (int64_t)number;
    return lap_integer(call, stored_as((lap_scalar){.i = fixed.integer}, dtype).i);
}

lap_value lap_operand(lap_call *call, const lap_arg *arg, lap_dtype dtype) {
    lap_arg fixed = fixed_number(arg);
    if (fixed.kind != LAP_ARG_NONE) return fixed_operand(call, fixed, dtype);
    if (arg->kind == LAP_ARG_STORED && arg->stored.dtype == LAP_DTYPE_F64 && lap_dtype_type(dtype) == LAP_F32)
        return lap_narrow(call, lap_stored_narrow_value(call, &arg->stored), dtype);
    return lap_cast(call, lap_as_held_typed(call, arg), dtype);
}

lap_value lap_operand_arg(lap_call *call, size_t index, lap_dtype dtype) {
    return lap_operand(call, lap_arg_at(call, index), dtype);
}

lap_value lap_with_number(lap_call *call, lap_function function, lap_value x, double number) {
    return lap_binary(call->graph, function, x, lap_number(call, x.type, number));
}

// The graph's affine and clamp nodes hold their numbers as f32, which is too coarse for an f64 value.
lap_value lap_scaled(lap_call *call, lap_value x, double scale, double shift) {
    if (x.type != LAP_F64) return lap_affine(call->graph, x, (float)scale, (float)shift);
    if (scale != 1) x = lap_with_number(call, LAP_FN_MUL, x, scale);
    return shift == 0 ? x : lap_with_number(call, LAP_FN_ADD, x, shift);
}

lap_value lap_divided(lap_call *call, lap_value x, double count) {
    return x.type == LAP_F64 ? lap_with_number(call, LAP_FN_DIV, x, count)
                             : lap_scaled(call, x, 1 / count, 0);
}

lap_value lap_limited(lap_call *call, lap_value x, double low, double high) {
    if (x.type != LAP_F64) return lap_clamp(call->graph, x, (float)low, (float)high);
    return lap_with_number(call, LAP_FN_MIN, lap_with_number(call, LAP_FN_MAX, x, low), high);
}

void lap_give_narrowed(lap_call *call, lap_dtype dtype, lap_value value) {
    lap_give(call, dtype, lap_narrow(call, value, dtype));
}

int lap_axis_arg(lap_call *call, size_t index, int64_t fallback, int rank) {
    return lap_axis(call, lap_integer_arg(call, index, fallback), rank);
}

unsigned lap_axes_arg(lap_call *call, size_t index, int rank) {
    lap_shape list = lap_integers_arg(call, index);
    unsigned axes = 0;
    for (int i = 0; i < list.rank; i++) axes |= 1U << lap_axis(call, list.size[i], rank);
    return axes;
}

lap_shape lap_with_axis(lap_call *call, lap_shape shape, int axis, int64_t size) {
    if (!lap_expect(call, shape.rank < LAP_MAX_RANK, "at most 6 axes")) return shape;
    for (int i = shape.rank++; i > axis; i--) shape.size[i] = shape.size[i - 1];
    shape.size[axis] = size;
    return shape;
}

lap_shape lap_without_axes(lap_shape shape, unsigned axes) {
    lap_shape rest = {0};
    for (int axis = 0; axis < shape.rank; axis++)
        if (!(axes >> axis & 1)) rest.size[rest.rank++] = shape.size[axis];
    return rest;
}

lap_value lap_with_line(lap_call *call, lap_value x) {
    return x.shape.rank ? x : lap_flattened(call, x);
}

lap_value lap_flattened(lap_call *call, lap_value x) {
    return lap_reshape(call->graph, x, LAP_SHAPE((int64_t)lap_shape_elements(&x.shape)));
}

bool lap_symbols_span(const lap_arg *start, const lap_arg *end, int64_t *length) {
    return start->kind == LAP_ARG_SYMBOL && end->kind == LAP_ARG_SYMBOL &&
           lap_value_is_same(&start->typed.value, &end->typed.value) && end->integer >= start->integer &&
           !__builtin_sub_overflow(end->integer, start->integer, length);
}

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
