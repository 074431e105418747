// Operators that make tensors. The file declares their dtypes. A filled tensor is a view of one number.
#include <math.h>

#include "base/arith.h"
#include "import/aten/operand.h"

static void give_filled(lap_call *call, lap_shape shape, const lap_arg *value) {
    lap_dtype dtype = call->dtypes[0];
    lap_give(call, dtype, lap_expand(call->graph, lap_operand(call, value, dtype), shape));
}

// (sizes, value)
static void full(lap_call *call) {
    give_filled(call, lap_integers_arg(call, 0), lap_arg_at(call, 1));
}

// (x, value or source)
static void full_like(lap_call *call) {
    give_filled(call, lap_shape_of(call, lap_arg_at(call, 0)), lap_arg_at(call, 1));
}

// The variant is the value.
static void constant(lap_call *call) {
    lap_arg value = lap_arg_integer(call->op->variant);
    give_filled(call, lap_integers_arg(call, 0), &value);
}

static void constant_like(lap_call *call) {
    lap_arg value = lap_arg_integer(call->op->variant);
    give_filled(call, lap_shape_of(call, lap_arg_at(call, 0)), &value);
}

static void scalar_tensor(lap_call *call) {
    give_filled(call, (lap_shape){0}, lap_arg_at(call, 0));
}

// PyTorch computes each element in double precision.
static lap_value real_range(lap_call *call, double start, double step, int64_t count) {
    float *draft = lap_draft(call, LAP_SHAPE(count));
    for (int64_t i = 0; draft && i < count; i++) draft[i] = (float)(start + step * (double)i);
    return lap_keep(call, LAP_F32, LAP_SHAPE(count), draft);
}

static lap_value integer_range(lap_call *call, const lap_arg *start, double step, int64_t count) {
    lap_value y = lap_range(call, count);
    if (step != 1) y = lap_with_number(call, LAP_FN_MUL, y, step);
    double first;
    if (lap_is_fixed(start, &first) && first == 0) return y;
    return lap_binary(call->graph, LAP_FN_ADD, y, lap_operand(call, start, LAP_DTYPE_I64));
}

// (end) or (start, end, step). A range between two symbols of one tensor moves with it.
static void arange(lap_call *call) {
    lap_arg zero = lap_arg_integer(0);
    bool has_start = lap_has_arg(call, 1);
    const lap_arg *start = has_start ? lap_arg_at(call, 0) : &zero, *end = lap_arg_at(call, has_start);
    double step = lap_real_arg(call, 2, 1), first = 0, last;
    int64_t span;
    bool moves = step == trunc(step) && lap_symbols_span(start, end, &span);
    if (!moves) first = lap_as_real(call, start);
    last = moves ? (double)span : lap_as_real(call, end);
    double count = ceil((last - first) / step);
    if (!lap_expect(call, count >= 0 && count <= INT32_MAX, "a step toward its end, and under 2^31 elements"))
        return;
    bool whole = !lap_dtype_is_float(call->dtypes[0]) || moves || (first == 0 && step == 1);
    lap_expect(call, !whole || fabs(first + step * fmax(count - 1, 0)) <= INT32_MAX,
               "integers that fit 32 bits");
    if (whole)
        lap_give(call, LAP_DTYPE_I64, integer_range(call, start, step, (int64_t)count));
    else
        lap_give(call, LAP_DTYPE_F32, real_range(call, first, step, (int64_t)count));
}

const lap_operator lap_creation_operators[] = {
    {"aten::arange", arange, 0},
    {"aten::copy", full_like, 0},
    {"aten::empty", constant, 0},
    {"aten::empty_like", constant_like, 0},
    {"aten::fill", full_like, 0},
    {"aten::full", full, 0},
    {"aten::full_like", full_like, 0},
    {"aten::ones", constant, 1},
    {"aten::ones_like", constant_like, 1},
    {"aten::scalar_tensor", scalar_tensor, 0},
    {"aten::zeros", constant, 0},
    {"aten::zeros_like", constant_like, 0},
    {0},
};
