// Operators that make tensors. The file declares their dtypes. A filled tensor is a view of one number.
#include <math.h>

#include "base/arith.h"
#include "import/core/dtype.h"
#include "import/ops/aten/common.h"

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
    lap_type type = lap_dtype_type(call->dtypes[0]);
    void *draft = lap_draft(call, type, LAP_SHAPE(count));
    for (int64_t i = 0; draft && i < count; i++)
        lap_element_store(type, draft, i, (lap_scalar){.f = start + step * (double)i});
    return lap_keep(call, type, LAP_SHAPE(count), draft);
}

static lap_value integer_range(lap_call *call, const lap_arg *start, int64_t step, int64_t count) {
    lap_graph *graph = call->graph;
    lap_value y = lap_range(call, count), first = lap_operand(call, start, LAP_DTYPE_I64);
    int64_t span;
    bool fits = LAP_MUL(step, LAP_MAX(count - 1, 0), &span) && span >= INT32_MIN && span <= INT32_MAX;
    if (!fits || !lap_guard(call, first, INT32_MIN - LAP_MIN(span, 0), INT32_MAX - LAP_MAX(span, 0) + 1))
        y = lap_convert(graph, y, LAP_I64);
    if (step != 1) y = lap_binary(graph, LAP_FN_MUL, y, lap_integer(call, step));
    double number;
    return lap_is_fixed(start, &number) && number == 0 ? y : lap_binary(graph, LAP_FN_ADD, y, first);
}

static bool is_real(lap_call *call, const lap_arg *arg) {
    return lap_dtype_is_float(lap_promote(call, arg, 1));
}

// The length of an integer range; negative if the step leads away from its end. Doubles would not tell large
// integers apart.
static double count_steps(int64_t first, int64_t end, int64_t step) {
    if (step == 0 || (step > 0 ? end < first : end > first)) return -1;
    uint64_t span = step > 0 ? (uint64_t)end - (uint64_t)first : (uint64_t)first - (uint64_t)end;
    uint64_t size = step > 0 ? (uint64_t)step : -(uint64_t)step, count = span / size + (span % size != 0);
    return (double)count;
}

// (end) or (start, end, step). A range such as arange(position, position + n) stays symbolic, so that one
// graph serves every position.
static void arange(lap_call *call) {
    lap_arg zero = lap_arg_integer(0);
    bool has_start = lap_has_arg(call, 1);
    const lap_arg *start = has_start ? lap_arg_at(call, 0) : &zero, *end = lap_arg_at(call, has_start);
    double step = lap_real_arg(call, 2, 1), count;
    bool real_step = is_real(call, lap_arg_at(call, 2));
    int64_t span,
        whole_step = real_step ? (int64_t)fmax(fmin(step, 0x1p62), -0x1p62) : lap_integer_arg(call, 2, 1);
    bool moves = step == trunc(step) && lap_symbols_span(start, end, &span);
    double first = moves ? 0 : lap_as_real(call, start);
    if (moves)
        count = count_steps(0, span, whole_step);
    else if (real_step || is_real(call, start) || is_real(call, end))
        count = ceil((lap_as_real(call, end) - first) / step);
    else
        count = count_steps(lap_as_integer(call, start), lap_as_integer(call, end), whole_step);
    if (!lap_expect(call, count >= 0 && count <= INT32_MAX, "a step toward its end, and under 2^31 elements"))
        return;
    if (!lap_dtype_is_float(call->dtypes[0]) || moves || (first == 0 && step == 1))
        lap_give(call, LAP_DTYPE_I64, integer_range(call, start, whole_step, (int64_t)count));
    else
        lap_give_computed(call, real_range(call, first, step, (int64_t)count));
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
