// Comparisons, logic, and choices between elements.
#include <math.h>

#include "import/ops/aten/common.h"

// The variant is the function.
static void compare_in_order(lap_call *call, size_t left, size_t right) {
    lap_dtype dtype = lap_common_dtype(call, 0, 2);
    lap_value a = lap_operand_arg(call, left, dtype), b = lap_operand_arg(call, right, dtype);
    lap_give(call, LAP_DTYPE_BOOL, lap_binary(call->graph, call->op->variant, a, b));
}

static void compare(lap_call *call) {
    compare_in_order(call, 0, 1);
}

static void compare_swapped(lap_call *call) {
    compare_in_order(call, 1, 0);
}

static void logical(lap_call *call) {
    lap_value a = lap_operand_arg(call, 0, LAP_DTYPE_BOOL), b = lap_operand_arg(call, 1, LAP_DTYPE_BOOL);
    lap_give(call, LAP_DTYPE_BOOL, lap_binary(call->graph, call->op->variant, a, b));
}

static void logical_not(lap_call *call) {
    lap_give(call, LAP_DTYPE_BOOL, lap_with_number(call, LAP_FN_EQUAL, lap_typed_arg(call, 0).value, 0));
}

static void bitwise_not(lap_call *call) {
    lap_arg ones = lap_arg_integer(-1);
    lap_typed_value x = lap_typed_arg(call, 0);
    lap_give(call, x.dtype, lap_binary(call->graph, LAP_FN_XOR, x.value, lap_operand(call, &ones, x.dtype)));
}

static void is_nan(lap_call *call) {
    lap_value x = lap_typed_arg(call, 0).value;
    lap_give(call, LAP_DTYPE_BOOL, lap_binary(call->graph, LAP_FN_NOT_EQUAL, x, x));
}

static void is_infinite(lap_call *call) {
    lap_value x = lap_operand_arg(call, 0, lap_floating(lap_common_dtype(call, 0, 1)));
    lap_value size = lap_unary(call->graph, LAP_FN_ABS, x);
    lap_give(call, LAP_DTYPE_BOOL, lap_with_number(call, LAP_FN_EQUAL, size, INFINITY));
}

// (condition, a, b)
static void where(lap_call *call) {
    lap_dtype dtype = lap_common_dtype(call, 1, 2);
    lap_value condition = lap_operand_arg(call, 0, LAP_DTYPE_BOOL);
    lap_value a = lap_operand_arg(call, 1, dtype), b = lap_operand_arg(call, 2, dtype);
    lap_give(call, dtype, lap_where(call->graph, condition, a, b));
}

// (x, mask, value)
static void masked_fill(lap_call *call) {
    lap_typed_value x = lap_typed_arg(call, 0);
    lap_value mask = lap_operand_arg(call, 1, LAP_DTYPE_BOOL), value = lap_operand_arg(call, 2, x.dtype);
    lap_give(call, x.dtype, lap_where(call->graph, mask, value, x.value));
}

// Whether the bound is a number, or none, which leaves `number` as it is.
static bool is_fixed_bound(const lap_arg *bound, double *number) {
    return bound->kind == LAP_ARG_NONE || (lap_is_fixed(bound, number) && !isnan(*number));
}

static void give_clamped(lap_call *call, lap_dtype dtype, const lap_arg *lower, const lap_arg *upper) {
    lap_graph *graph = call->graph;
    lap_value x = lap_operand_arg(call, 0, dtype);
    double low = -INFINITY, high = INFINITY;
    bool fixed_low = is_fixed_bound(lower, &low), fixed_high = is_fixed_bound(upper, &high);
    if (fixed_low && fixed_high && lap_dtype_is_float(dtype)) {
        x = lap_limited(call, x, lap_rounded(low, dtype), lap_rounded(high, dtype));
    } else {
        // No i32 reaches a bound past 32 bits.
        if (!fixed_low || low > (x.type == LAP_I32 ? (double)INT32_MIN : -INFINITY))
            x = lap_binary(graph, LAP_FN_MAX, x, lap_operand(call, lower, dtype));
        if (!fixed_high || high < (x.type == LAP_I32 ? (double)INT32_MAX : INFINITY))
            x = lap_binary(graph, LAP_FN_MIN, x, lap_operand(call, upper, dtype));
    }
    lap_give(call, dtype, x);
}

// (x, low?, high?)
static void clamp(lap_call *call) {
    give_clamped(call, lap_common_dtype(call, 0, 3), lap_arg_at(call, 1), lap_arg_at(call, 2));
}

static void hardtanh(lap_call *call) {
    lap_arg low = lap_has_arg(call, 1) ? *lap_arg_at(call, 1) : lap_arg_integer(-1);
    lap_arg high = lap_has_arg(call, 2) ? *lap_arg_at(call, 2) : lap_arg_integer(1);
    give_clamped(call, lap_common_dtype(call, 0, 1), &low, &high);
}

static void relu(lap_call *call) {
    lap_arg zero = lap_arg_integer(0), none = {0};
    give_clamped(call, lap_common_dtype(call, 0, 1), &zero, &none);
}

const lap_operator lap_logic_operators[] = {
    {"aten::bitwise_not", bitwise_not, 0},
    {"aten::clamp", clamp, 0},
    {"aten::eq", compare, LAP_FN_EQUAL},
    {"aten::ge", compare_swapped, LAP_FN_LESS_EQUAL},
    {"aten::gt", compare_swapped, LAP_FN_LESS},
    {"aten::hardtanh", hardtanh, 0},
    {"aten::isinf", is_infinite, 0},
    {"aten::isnan", is_nan, 0},
    {"aten::le", compare, LAP_FN_LESS_EQUAL},
    {"aten::logical_and", logical, LAP_FN_AND},
    {"aten::logical_not", logical_not, 0},
    {"aten::logical_or", logical, LAP_FN_OR},
    {"aten::logical_xor", logical, LAP_FN_XOR},
    {"aten::lt", compare, LAP_FN_LESS},
    {"aten::masked_fill", masked_fill, 0},
    {"aten::ne", compare, LAP_FN_NOT_EQUAL},
    {"aten::relu", relu, 0},
    {"aten::where", where, 0},
    {0},
};
