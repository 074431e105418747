// Functions of two tensors or numbers, which broadcast and promote.
#include <math.h>
#include <string.h>

#include "import/ops/aten/common.h"

// Whether the argument is a number in a float operation. PyTorch does not round those to 16 bits.
static bool is_real(const lap_arg *arg, lap_dtype dtype, double *number) {
    return lap_dtype_is_float(dtype) && lap_is_fixed(arg, number);
}

// Adding -0 leaves every float as it is, the zeros too.
static lap_value scaled(lap_call *call, const lap_arg *arg, lap_dtype dtype, double factor) {
    lap_value x = lap_operand(call, arg, dtype);
    return factor == 1 ? x : lap_scaled(call, x, factor, -0.0);
}

static lap_value apply(lap_call *call, lap_function function, lap_dtype dtype) {
    lap_value a = lap_operand_arg(call, 0, dtype);
    return lap_exact_map(call, dtype, function, a, lap_operand_arg(call, 1, dtype));
}

// a + alpha * b, or a - alpha * b
static void combine(lap_call *call, const lap_arg *a, lap_function function, const lap_arg *b) {
    lap_dtype dtype = lap_common_dtype(call, 0, 2);
    double alpha = lap_real_arg(call, 2, 1), signed_alpha = function == LAP_FN_SUB ? -alpha : alpha, number;
    lap_value y;
    if (is_real(b, dtype, &number)) {
        y = lap_scaled(call, lap_operand(call, a, dtype), 1, (signed_alpha * number));
    } else if (is_real(a, dtype, &number)) {
        y = lap_scaled(call, lap_operand(call, b, dtype), signed_alpha, number);
    } else {
        y = lap_operand(call, a, dtype);
        bool is_float = lap_dtype_is_float(dtype);
        lap_value other = scaled(call, b, dtype, is_float ? alpha : 1);
        if (!is_float && alpha != 1)
            other = lap_exact_map(call, dtype, LAP_FN_MUL, other, lap_operand_arg(call, 2, dtype));
        y = lap_exact_map(call, dtype, function, y, other);
    }
    lap_give_narrowed(call, dtype, y);
}

static void add(lap_call *call) {
    combine(call, lap_arg_at(call, 0), call->op->variant, lap_arg_at(call, 1));
}

static void rsub(lap_call *call) {
    combine(call, lap_arg_at(call, 1), LAP_FN_SUB, lap_arg_at(call, 0));
}

static void mul(lap_call *call) {
    lap_dtype dtype = lap_common_dtype(call, 0, 2);
    double number;
    lap_value y;
    if (is_real(lap_arg_at(call, 1), dtype, &number))
        y = scaled(call, lap_arg_at(call, 0), dtype, number);
    else if (is_real(lap_arg_at(call, 0), dtype, &number))
        y = scaled(call, lap_arg_at(call, 1), dtype, number);
    else
        y = apply(call, LAP_FN_MUL, dtype);
    lap_give_narrowed(call, dtype, y);
}

static bool has_exact_reciprocal(double number) {
    int exponent;
    return fabs(frexp(number, &exponent)) == 0.5 && exponent > -126 && exponent < 126;
}

static lap_value quotient(lap_call *call, lap_dtype dtype) {
    double number;
    if (!is_real(lap_arg_at(call, 1), dtype, &number)) return apply(call, LAP_FN_DIV, dtype);
    if (has_exact_reciprocal(number)) return scaled(call, lap_arg_at(call, 0), dtype, 1 / number);
    return lap_with_number(call, LAP_FN_DIV, lap_operand_arg(call, 0, dtype), number);
}

// (a, b, rounding mode?)
static void divide(lap_call *call) {
    lap_dtype dtype = lap_common_dtype(call, 0, 2);
    const lap_arg *mode = lap_arg_at(call, 2);
    if (mode->kind != LAP_ARG_TEXT) {
        lap_give_narrowed(call, lap_floating(dtype), quotient(call, lap_floating(dtype)));
    } else if (strcmp(mode->text, "floor") == 0) {
        lap_give_narrowed(call, dtype, apply(call, LAP_FN_FLOOR_DIV, dtype));
    } else if (lap_expect(call, strcmp(mode->text, "trunc") == 0, "the rounding mode floor or trunc")) {
        lap_value y = lap_narrow(call, quotient(call, dtype), dtype);
        lap_give(call, dtype, lap_dtype_is_float(dtype) ? lap_unary(call->graph, LAP_FN_TRUNC, y) : y);
    }
}

static lap_value fixed_power(lap_call *call, lap_value x, double exponent) {
    lap_graph *graph = call->graph;
    if (exponent == 1) return x;
    if (exponent == 2) return lap_binary(graph, LAP_FN_MUL, x, x);
    if (exponent == 3) return lap_binary(graph, LAP_FN_MUL, lap_binary(graph, LAP_FN_MUL, x, x), x);
    if (exponent == 0.5) return lap_unary(graph, LAP_FN_SQRT, x);
    if (exponent == -0.5) return lap_unary(graph, LAP_FN_RSQRT, x);
    if (exponent == -1) return lap_unary(graph, LAP_FN_RECIPROCAL, x);
    return lap_with_number(call, LAP_FN_POW, x, exponent);
}

static void power(lap_call *call) {
    lap_dtype dtype = lap_common_dtype(call, 0, 2);
    double exponent;
    lap_give_narrowed(call, dtype,
                      is_real(lap_arg_at(call, 1), dtype, &exponent)
                          ? fixed_power(call, lap_operand_arg(call, 0, dtype), exponent)
                          : apply(call, LAP_FN_POW, dtype));
}

static void real_function(lap_call *call) {
    lap_dtype dtype = lap_floating(lap_common_dtype(call, 0, 2));
    lap_give_narrowed(call, dtype, apply(call, call->op->variant, dtype));
}

static void any_function(lap_call *call) {
    lap_dtype dtype = lap_common_dtype(call, 0, 2);
    lap_give_narrowed(call, dtype, apply(call, call->op->variant, dtype));
}

// Functions whose results always fit their operands' dtype, so that they need no rounding or wrapping.
static void closed_function(lap_call *call) {
    lap_dtype dtype = lap_common_dtype(call, 0, 2);
    lap_give(call, dtype, apply(call, call->op->variant, dtype));
}

const lap_operator lap_arithmetic_operators[] = {
    {"aten::__lshift__", any_function, LAP_FN_SHIFT_LEFT},
    {"aten::__rshift__", closed_function, LAP_FN_SHIFT_RIGHT},
    {"aten::add", add, LAP_FN_ADD},
    {"aten::atan2", real_function, LAP_FN_ATAN2},
    {"aten::bitwise_and", closed_function, LAP_FN_AND},
    {"aten::bitwise_left_shift", any_function, LAP_FN_SHIFT_LEFT},
    {"aten::bitwise_or", closed_function, LAP_FN_OR},
    {"aten::bitwise_right_shift", closed_function, LAP_FN_SHIFT_RIGHT},
    {"aten::bitwise_xor", closed_function, LAP_FN_XOR},
    {"aten::div", divide, 0},
    {"aten::floor_divide", any_function, LAP_FN_FLOOR_DIV},
    {"aten::fmod", closed_function, LAP_FN_FMOD},
    {"aten::maximum", closed_function, LAP_FN_MAX},
    {"aten::minimum", closed_function, LAP_FN_MIN},
    {"aten::mul", mul, 0},
    {"aten::pow", power, 0},
    {"aten::remainder", any_function, LAP_FN_REMAINDER},
    {"aten::rsub", rsub, 0},
    {"aten::sub", add, LAP_FN_SUB},
    {0},
};
