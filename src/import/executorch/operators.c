// ExecuTorch's own operators: Python's arithmetic on numbers, the sizes of tensors, and dim orders.
#include "import/executorch/operators.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/arith.h"
#include "import/core/wide.h"
#include "import/ops/operators.h"

enum { EQUAL, GREATER, LESS, GREATER_EQUAL, LESS_EQUAL, NOT_EQUAL };
enum { COPY, EMPTY };
enum { CEIL, FLOOR, ROUND, TRUNC };

static lap_arg boolean(bool holds) {
    return (lap_arg){.kind = LAP_ARG_BOOL, .integer = holds};
}

static bool has_kind(const lap_call *call, lap_arg_kind kind) {
    return lap_arg_at(call, 0)->kind == kind || lap_arg_at(call, 1)->kind == kind;
}

static lap_arg symbol(lap_value value) {
    return (lap_arg){.kind = LAP_ARG_SYMBOL, .typed = {LAP_DTYPE_I64, value}};
}

static double real_result(lap_function function, double a, double b) {
    switch (function) {
    case LAP_FN_ADD: return a + b;
    case LAP_FN_SUB: return a - b;
    case LAP_FN_MUL: return a * b;
    case LAP_FN_FLOOR_DIV: return round((a - fmod(a, b)) / b) - (fmod(a, b) != 0 && (a < 0) != (b < 0));
    case LAP_FN_REMAINDER: return fmod(a, b) + (fmod(a, b) != 0 && (a < 0) != (b < 0) ? b : 0);
    case LAP_FN_MAX: return fmax(a, b);
    default: return fmin(a, b);
    }
}

// False if there is no such integer.
static bool integer_result(lap_function function, int64_t a, int64_t b, int64_t *result) {
    switch (function) {
    case LAP_FN_ADD: return LAP_ADD(a, b, result);
    case LAP_FN_SUB: return !__builtin_sub_overflow(a, b, result);
    case LAP_FN_MUL: return LAP_MUL(a, b, result);
    case LAP_FN_MAX: *result = LAP_MAX(a, b); return true;
    case LAP_FN_MIN: *result = LAP_MIN(a, b); return true;
    default: break;
    }
    if (b == 0 || (a == INT64_MIN && b == -1)) return false;
    bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
    *result = function == LAP_FN_FLOOR_DIV ? a / b - rounded_up : a % b + (rounded_up ? b : 0);
    return true;
}

// Offsets stay apart from the symbol, so that a lowering sees that `position + n` is n past `position`.
static lap_arg compute(lap_call *call, lap_function function, const lap_arg *a, const lap_arg *b) {
    if (a->kind == LAP_ARG_REAL || b->kind == LAP_ARG_REAL)
        return lap_arg_real(real_result(function, lap_as_real(call, a), lap_as_real(call, b)));
    bool a_varies = a->kind == LAP_ARG_SYMBOL, b_varies = b->kind == LAP_ARG_SYMBOL;
    bool cancels =
        function == LAP_FN_SUB && a_varies && b_varies && lap_value_is_same(&a->typed.value, &b->typed.value);
    bool shifts =
        function == LAP_FN_ADD ? a_varies != b_varies : function == LAP_FN_SUB && a_varies && !b_varies;
    if ((a_varies || b_varies) && !cancels && !shifts)
        return symbol(lap_exact_map(call, LAP_DTYPE_I64, function, lap_as_typed(call, a).value,
                                    lap_as_typed(call, b).value));
    lap_arg result = shifts ? *(a_varies ? a : b) : lap_arg_integer(0);
    bool exists = integer_result(function, a_varies ? a->integer : lap_as_integer(call, a),
                                 b_varies ? b->integer : lap_as_integer(call, b), &result.integer);
    lap_expect(call, exists, "a divisor other than 0, and a result that fits 64 bits");
    return result;
}

static void arithmetic(lap_call *call) {
    call->results[0] =
        compute(call, (lap_function)call->op->variant, lap_arg_at(call, 0), lap_arg_at(call, 1));
}

static void negate(lap_call *call) {
    lap_arg minus_one = lap_arg_integer(-1);
    call->results[0] = compute(call, LAP_FN_MUL, lap_arg_at(call, 0), &minus_one);
}

static void divide(lap_call *call) {
    double a = lap_real_arg(call, 0, 0), b = lap_real_arg(call, 1, 0);
    if (lap_expect(call, b != 0, "a divisor other than 0")) call->results[0] = lap_arg_real(a / b);
}

static void compare(lap_call *call) {
    bool less, equal, greater;
    if (has_kind(call, LAP_ARG_REAL)) {
        double a = lap_real_arg(call, 0, 0), b = lap_real_arg(call, 1, 0);
        less = a<b, equal = a == b, greater = a> b;
    } else {
        int64_t a = lap_integer_arg(call, 0, 0), b = lap_integer_arg(call, 1, 0);
        less = a<b, equal = a == b, greater = a> b;
    }
    const bool outcomes[] = {equal, greater, less, greater || equal, less || equal, !equal};
    call->results[0] = boolean(outcomes[call->op->variant]);
}

static void to_real(lap_call *call) {
    call->results[0] = lap_arg_real(lap_real_arg(call, 0, 0));
}

static void to_integer(lap_call *call) {
    static double (*const roundings[])(double) = {ceil, floor, nearbyint, trunc};
    const lap_arg *x = lap_arg_at(call, 0);
    if (x->kind != LAP_ARG_REAL) {
        call->results[0] = x->kind == LAP_ARG_SYMBOL ? *x : lap_arg_integer(lap_as_integer(call, x));
        return;
    }
    double whole = roundings[call->op->variant](x->real);
    if (lap_expect(call, fabs(whole) < 0x1p63, "a number that fits 64 bits"))
        call->results[0] = lap_arg_integer((int64_t)whole);
}

static void logical_not(lap_call *call) {
    call->results[0] = boolean(lap_real_arg(call, 0, 0) == 0);
}

static void choose(lap_call *call) {
    call->results[0] = *lap_arg_at(call, lap_real_arg(call, 0, 0) != 0 ? 1 : 2);
}

static void size(lap_call *call) {
    lap_shape shape = lap_shape_of(call, lap_arg_at(call, 0));
    int axis = lap_axis(call, lap_integer_arg(call, 1, 0), shape.rank);
    if (lap_expect(call, shape.rank > 0, "a tensor with axes"))
        call->results[0] = lap_arg_integer(shape.size[axis]);
}

static void elements(lap_call *call) {
    lap_shape shape = lap_shape_of(call, lap_arg_at(call, 0));
    call->results[0] = lap_arg_integer((int64_t)lap_shape_elements(&shape));
}

// Tensor.item()
static void item(lap_call *call) {
    const lap_arg *x = lap_arg_at(call, 0);
    lap_dtype dtype = lap_promote(call, x, 1);
    if (lap_dtype_is_float(dtype))
        call->results[0] = lap_arg_real(lap_as_real(call, x));
    else if (dtype == LAP_DTYPE_BOOL)
        call->results[0] = boolean(lap_as_integer(call, x) != 0);
    else if (x->kind == LAP_ARG_TYPED && !lap_is_known(call, x->typed.value))
        call->results[0] = symbol(lap_reshape(call->graph, x->typed.value, (lap_shape){0}));
    else
        call->results[0] = lap_arg_integer(lap_as_integer(call, x));
}

// A dim order is a memory layout. Graphs choose their own, so these lower as their ATen forms, without it.
static void without_order(lap_call *call) {
    lap_call plain = *call;
    plain.op = lap_find_shared_operator(call->op->variant == EMPTY ? "aten::empty" : "aten::_to_copy");
    plain.count = LAP_MIN(call->count, 1);
    plain.op->lower(&plain);
    call->results[0] = plain.results[0];
}

static const lap_operator prim_operators[] = {
    {"executorch_prim::add", arithmetic, LAP_FN_ADD},
    {"executorch_prim::sub", arithmetic, LAP_FN_SUB},
    {"executorch_prim::mul", arithmetic, LAP_FN_MUL},
    {"executorch_prim::floordiv", arithmetic, LAP_FN_FLOOR_DIV},
    {"executorch_prim::mod", arithmetic, LAP_FN_REMAINDER},
    {"executorch_prim::sym_max", arithmetic, LAP_FN_MAX},
    {"executorch_prim::sym_min", arithmetic, LAP_FN_MIN},
    {"executorch_prim::neg", negate, 0},
    {"executorch_prim::truediv", divide, 0},
    {"executorch_prim::eq", compare, EQUAL},
    {"executorch_prim::ne", compare, NOT_EQUAL},
    {"executorch_prim::gt", compare, GREATER},
    {"executorch_prim::lt", compare, LESS},
    {"executorch_prim::ge", compare, GREATER_EQUAL},
    {"executorch_prim::le", compare, LESS_EQUAL},
    {"executorch_prim::sym_float", to_real, 0},
    {"executorch_prim::sym_int", to_integer, TRUNC},
    {"executorch_prim::ceil", to_integer, CEIL},
    {"executorch_prim::floor", to_integer, FLOOR},
    {"executorch_prim::round", to_integer, ROUND},
    {"executorch_prim::trunc", to_integer, TRUNC},
    {"executorch_prim::sym_not", logical_not, 0},
    {"executorch_prim::sym_ite", choose, 0},
    {"aten::sym_size", size, 0},
    {"aten::sym_numel", elements, 0},
    {"aten::_local_scalar_dense", item, 0},
    {"dim_order_ops::_to_dim_order_copy", without_order, COPY},
    {"dim_order_ops::_clone_dim_order", without_order, COPY},
    {"dim_order_ops::_empty_dim_order", without_order, EMPTY},
    {0},
};

const lap_operator *lap_find_exact_operator(const char *name) {
    const lap_operator *op = lap_find_shared_operator(name);
    if (!op) op = lap_find_in_table(prim_operators, name);
    return op ? op : lap_find_in_table(lap_vulkan_operators, name);
}

bool lap_is_in_place(const char *name) {
    size_t length = strlen(name);
    return length > 2 && name[length - 1] == '_' && name[length - 2] != '_';
}

const lap_operator *lap_find_executorch_operator(const char *name) {
    const lap_operator *op = lap_find_exact_operator(name);
    char functional[128] = "";
    if (op || !lap_is_in_place(name) || strlen(name) > sizeof functional) return op;
    snprintf(functional, sizeof functional, "%.*s", (int)strlen(name) - 1, name);
    return lap_find_exact_operator(functional);
}
