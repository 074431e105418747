#include "import/aten/operand.h"

#include <math.h>

#include "base/arith.h"
#include "import/dtype.h"

lap_dtype lap_common_dtype(lap_call *call, size_t first, size_t count) {
    lap_arg args[] = {*lap_arg_at(call, first), *lap_arg_at(call, first + 1), *lap_arg_at(call, first + 2)};
    return lap_promote(call, args, LAP_MIN(count, LAP_COUNT(args)));
}

lap_dtype lap_floating(lap_dtype dtype) {
    return lap_dtype_is_float(dtype) ? dtype : LAP_DTYPE_F32;
}

static double element(lap_dtype dtype, const void *data) {
    if (dtype == LAP_DTYPE_I64) return (double)*(const int64_t *)data;
    union {
        float real;
        int32_t integer;
    } word;
    lap_dtype_load(dtype, data, &word, 1);
    return lap_dtype_is_float(dtype) ? (double)word.real : (double)word.integer;
}

static bool is_fixed_value(const lap_value *x, double *number) {
    if (!x->storage || x->storage->kind != LAP_CONSTANT || !x->storage->constant.data || x->shape.rank > 0)
        return false;
    *number = element(x->type == LAP_F32 ? LAP_DTYPE_F32 : LAP_DTYPE_I32,
                      (const int32_t *)x->storage->constant.data + x->offset);
    return true;
}

bool lap_is_fixed(const lap_arg *arg, double *number) {
    switch (arg->kind) {
    case LAP_ARG_BOOL:
    case LAP_ARG_INTEGER: *number = (double)arg->integer; return true;
    case LAP_ARG_REAL: *number = arg->real; return true;
    case LAP_ARG_TERM: return is_fixed_value(&arg->term.value, number);
    case LAP_ARG_STORED:
        if (arg->stored.shape.rank > 0) return false;
        *number = element(arg->stored.dtype, arg->stored.data);
        return true;
    default: return false;
    }
}

double lap_converted(double number, lap_dtype dtype) {
    if (dtype == LAP_DTYPE_BOOL) return number != 0;
    if (!lap_dtype_is_float(dtype) && !(fabs(number) <= INT32_MAX)) return number;
    union {
        double real;
        int64_t integer;
    } stored;
    if (lap_dtype_is_float(dtype))
        lap_dtype_store(dtype, &(float){(float)number}, &stored, 1);
    else
        lap_dtype_store(dtype, &(int32_t){(int32_t)number}, &stored, 1);
    return element(dtype, &stored);
}

lap_value lap_operand(lap_call *call, const lap_arg *arg, lap_dtype dtype) {
    double number;
    if (lap_is_fixed(arg, &number))
        return lap_number(call, lap_dtype_type(dtype), lap_converted(number, dtype));
    return lap_cast(call, lap_as_term(call, arg), dtype);
}

lap_value lap_operand_arg(lap_call *call, size_t index, lap_dtype dtype) {
    return lap_operand(call, lap_arg_at(call, index), dtype);
}

lap_value lap_with_number(lap_call *call, lap_function function, lap_value x, double number) {
    return lap_binary(call->graph, function, x, lap_number(call, x.type, number));
}

void lap_give_narrowed(lap_call *call, lap_dtype dtype, lap_value value) {
    lap_give(call, dtype, lap_narrow(call, value, dtype));
}

void lap_expect_unwrapped(lap_call *call, lap_value result, lap_value estimate) {
    lap_value gap = lap_binary(call->graph, LAP_FN_SUB, estimate, lap_to_float(call, result));
    lap_expect_range(call, lap_unary(call->graph, LAP_FN_TO_INT, gap), -(1 << 30), 1 << 30,
                     "int64 results that fit 32 bits");
}

lap_value lap_to_float(lap_call *call, lap_value integers) {
    return lap_unary(call->graph, LAP_FN_TO_FLOAT, integers);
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
           lap_value_is_same(&start->term.value, &end->term.value) && end->integer >= start->integer &&
           !__builtin_sub_overflow(end->integer, start->integer, length);
}
