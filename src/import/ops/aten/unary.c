// Mathematical functions of one tensor.
#include <math.h>

#include "import/ops/aten/common.h"

// These turn integers into floats.
static void real_function(lap_call *call) {
    lap_dtype dtype = lap_floating(lap_common_dtype(call, 0, 1));
    lap_give_narrowed(call, dtype,
                      lap_unary(call->graph, call->op->variant, lap_operand_arg(call, 0, dtype)));
}

static void signed_function(lap_call *call) {
    lap_typed_value x = lap_typed_arg(call, 0);
    lap_value y = lap_exact_map(call, x.dtype, call->op->variant, x.value, (lap_value){0});
    lap_give(call, x.dtype, lap_dtype_is_float(x.dtype) ? y : lap_narrow(call, y, x.dtype));
}

static void rounding(lap_call *call) {
    lap_typed_value x = lap_typed_arg(call, 0);
    bool is_float = lap_dtype_is_float(x.dtype);
    lap_give(call, x.dtype, is_float ? lap_unary(call->graph, call->op->variant, x.value) : x.value);
}

// (x[, decimals])
static void round_to(lap_call *call) {
    lap_typed_value x = lap_typed_arg(call, 0);
    double decimals = lap_real_arg(call, 1, 0), power = pow(10, fabs(decimals));
    if (decimals == 0) {
        rounding(call);
        return;
    }
    lap_value scaled = lap_with_number(call, decimals > 0 ? LAP_FN_MUL : LAP_FN_DIV, x.value, power);
    lap_value whole = lap_unary(call->graph, LAP_FN_ROUND, scaled);
    lap_give_narrowed(call, x.dtype,
                      lap_with_number(call, decimals > 0 ? LAP_FN_DIV : LAP_FN_MUL, whole, power));
}

// (x, epsilon?)
static void logit(lap_call *call) {
    lap_graph *graph = call->graph;
    lap_dtype dtype = lap_floating(lap_common_dtype(call, 0, 1));
    lap_value x = lap_operand_arg(call, 0, dtype);
    double epsilon = lap_real_arg(call, 1, -1);
    if (epsilon >= 0) x = lap_limited(call, x, epsilon, 1 - epsilon);
    lap_value odds = lap_binary(graph, LAP_FN_DIV, x, lap_scaled(call, x, -1, 1));
    lap_give_narrowed(call, dtype, lap_unary(graph, LAP_FN_LOG, odds));
}

const lap_operator lap_unary_operators[] = {
    {"aten::abs", signed_function, LAP_FN_ABS},
    {"aten::acos", real_function, LAP_FN_ACOS},
    {"aten::acosh", real_function, LAP_FN_ACOSH},
    {"aten::asin", real_function, LAP_FN_ASIN},
    {"aten::asinh", real_function, LAP_FN_ASINH},
    {"aten::atan", real_function, LAP_FN_ATAN},
    {"aten::atanh", real_function, LAP_FN_ATANH},
    {"aten::ceil", rounding, LAP_FN_CEIL},
    {"aten::cos", real_function, LAP_FN_COS},
    {"aten::cosh", real_function, LAP_FN_COSH},
    {"aten::erf", real_function, LAP_FN_ERF},
    {"aten::exp", real_function, LAP_FN_EXP},
    {"aten::expm1", real_function, LAP_FN_EXPM1},
    {"aten::floor", rounding, LAP_FN_FLOOR},
    {"aten::hardswish", real_function, LAP_FN_HARDSWISH},
    {"aten::log", real_function, LAP_FN_LOG},
    {"aten::log10", real_function, LAP_FN_LOG10},
    {"aten::log1p", real_function, LAP_FN_LOG1P},
    {"aten::log2", real_function, LAP_FN_LOG2},
    {"aten::logit", logit, 0},
    {"aten::neg", signed_function, LAP_FN_NEG},
    {"aten::reciprocal", real_function, LAP_FN_RECIPROCAL},
    {"aten::round", round_to, LAP_FN_ROUND},
    {"aten::rsqrt", real_function, LAP_FN_RSQRT},
    {"aten::sigmoid", real_function, LAP_FN_SIGMOID},
    {"aten::sign", signed_function, LAP_FN_SIGN},
    {"aten::silu", real_function, LAP_FN_SILU},
    {"aten::sin", real_function, LAP_FN_SIN},
    {"aten::sinh", real_function, LAP_FN_SINH},
    {"aten::sqrt", real_function, LAP_FN_SQRT},
    {"aten::tan", real_function, LAP_FN_TAN},
    {"aten::tanh", real_function, LAP_FN_TANH},
    {"aten::trunc", rounding, LAP_FN_TRUNC},
    {0},
};
