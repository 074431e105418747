// The functions of graph/function.h, an element at a time.
#include "backend/cpu/reference/primitives.h"
#include "base/arith.h"

#define GELU_CUBIC 0.044715

// Arithmetic on f32 numbers gives the same through doubles. The C library's functions are faster in f32.
#define ONE(name) (node->output.type == LAP_F32 ? name##f((float)x) : name(x))
#define TWO(name) (node->output.type == LAP_F32 ? name##f((float)a, (float)b) : name(a, b))

static float rounded_to(lap_type type, float x) {
    uint16_t narrow;
    lap_type_encode(type, &x, &narrow, 1);
    lap_type_decode(type, &narrow, &x, 1);
    return x;
}

static double times_sigmoid(double factor, double x) {
    return factor / (1 + exp(-x));
}

static double float_unary(const lap_node *node, double x) {
    switch (node->function) {
    case LAP_FN_NEG: return -x;
    case LAP_FN_ABS: return fabs(x);
    case LAP_FN_SIGN: return (x > 0) - (x < 0);
    case LAP_FN_ROUND_F16: return rounded_to(LAP_F16, (float)x);
    case LAP_FN_ROUND_BF16: return rounded_to(LAP_BF16, (float)x);
    case LAP_FN_AFFINE: return (float)x * node->alpha + node->beta;
    case LAP_FN_CLAMP: return lap_clamped(x, node->alpha, node->beta);
    case LAP_FN_FLOOR: return floor(x);
    case LAP_FN_CEIL: return ceil(x);
    case LAP_FN_TRUNC: return trunc(x);
    case LAP_FN_ROUND: return rint(x);
    case LAP_FN_FAKE_QUANTIZE: return rintf((float)x * node->alpha) * node->beta;
    case LAP_FN_RECIPROCAL: return 1 / x;
    case LAP_FN_SQRT: return sqrt(x);
    case LAP_FN_RSQRT: return 1 / sqrt(x);
    case LAP_FN_EXP: return ONE(exp);
    case LAP_FN_EXPM1: return ONE(expm1);
    case LAP_FN_LOG: return ONE(log);
    case LAP_FN_LOG2: return ONE(log2);
    case LAP_FN_LOG10: return ONE(log10);
    case LAP_FN_LOG1P: return ONE(log1p);
    case LAP_FN_SIN: return ONE(sin);
    case LAP_FN_COS: return ONE(cos);
    case LAP_FN_TAN: return ONE(tan);
    case LAP_FN_ASIN: return ONE(asin);
    case LAP_FN_ACOS: return ONE(acos);
    case LAP_FN_ATAN: return ONE(atan);
    case LAP_FN_SINH: return ONE(sinh);
    case LAP_FN_COSH: return ONE(cosh);
    case LAP_FN_TANH: return ONE(tanh);
    case LAP_FN_ASINH: return ONE(asinh);
    case LAP_FN_ACOSH: return ONE(acosh);
    case LAP_FN_ATANH: return ONE(atanh);
    case LAP_FN_ERF: return ONE(erf);
    case LAP_FN_SIGMOID: return times_sigmoid(1, x);
    case LAP_FN_SILU: return times_sigmoid(x, x);
    case LAP_FN_GELU: return 0.5 * x * erfc(-x * M_SQRT1_2);
    case LAP_FN_GELU_TANH: return times_sigmoid(x, M_SQRT2 * M_2_SQRTPI * (x + GELU_CUBIC * x * x * x));
    case LAP_FN_HARDSWISH: return x * (lap_clamped(x + 3, 0, 6) / 6);
    default: return x;
    }
}

// Whether division toward zero, which left `rest`, came out one above the floor.
static bool rounded_up(double rest, double divisor) {
    return rest != 0 && (rest < 0) != (divisor < 0);
}

// floor(a / b) would be wrong where the quotient rounds up to a whole number.
static double floor_quotient(double a, double b) {
    if (b == 0) return a / b;
    double rest = fmod(a, b), quotient = round((a - rest) / b) - rounded_up(rest, b);
    return copysign(quotient, a / b);
}

static double float_remainder(double a, double b) {
    double rest = fmod(a, b);
    return rounded_up(rest, b) ? rest + b : rest;
}

static double float_binary(const lap_node *node, double a, double b) {
    switch (node->function) {
    case LAP_FN_ADD: return a + b;
    case LAP_FN_SUB: return a - b;
    case LAP_FN_MUL: return a * b;
    case LAP_FN_DIV: return a / b;
    case LAP_FN_FLOOR_DIV: return floor_quotient(a, b);
    case LAP_FN_FMOD: return fmod(a, b);
    case LAP_FN_REMAINDER: return float_remainder(a, b);
    case LAP_FN_POW: return TWO(pow);
    default: return TWO(atan2);
    }
}

static uint64_t integer_power(int64_t base, int64_t exponent) {
    if (exponent < 0 && base != 1 && base != -1) return 0;
    uint64_t power = 1, square = (uint64_t)base; // 1 and -1 need only the exponent's lowest bit
    for (uint64_t rest = (uint64_t)exponent; rest; rest /= 2, square *= square)
        if (rest % 2) power *= square;
    return power;
}

// Unsigned arithmetic wraps around. An i32 is the result's low bits.
static uint64_t integer_function(lap_function function, int64_t a, int64_t b) {
    uint64_t x = (uint64_t)a, y = (uint64_t)b;
    bool is_plain = b != 0 && b != -1; // as a divisor; C leaves INT64_MIN / -1 undefined
    switch (function) {
    case LAP_FN_NEG: return -x;
    case LAP_FN_ABS: return a < 0 ? -x : x;
    case LAP_FN_SIGN: return (uint64_t)((a > 0) - (a < 0));
    case LAP_FN_ADD: return x + y;
    case LAP_FN_SUB: return x - y;
    case LAP_FN_MUL: return x * y;
    case LAP_FN_DIV: return is_plain ? (uint64_t)(a / b) : x * y;
    case LAP_FN_FLOOR_DIV:
        return is_plain ? (uint64_t)(a / b - rounded_up((double)(a % b), (double)b)) : x * y;
    case LAP_FN_FMOD: return is_plain ? (uint64_t)(a % b) : 0;
    case LAP_FN_REMAINDER:
        return is_plain ? (uint64_t)(a % b + b * rounded_up((double)(a % b), (double)b)) : 0;
    case LAP_FN_POW: return integer_power(a, b);
    case LAP_FN_AND: return x & y;
    case LAP_FN_OR: return x | y;
    case LAP_FN_XOR: return x ^ y;
    case LAP_FN_SHIFT_LEFT: return y < 64 ? x << y : 0;
    default: return a < 0 ? ~(~x >> LAP_MIN(y, 63)) : x >> LAP_MIN(y, 63);
    }
}

static bool test(lap_function function, lap_type type, lap_scalar a, lap_scalar b) {
    bool is_integer = lap_type_is_integer(type);
    bool less = is_integer ? a.i < b.i : a.f < b.f, equal = is_integer ? a.i == b.i : a.f == b.f;
    switch (function) {
    case LAP_FN_EQUAL: return equal;
    case LAP_FN_NOT_EQUAL: return !equal;
    case LAP_FN_LESS: return less;
    default: return less || equal;
    }
}

static lap_scalar converted(lap_type from, lap_type to, lap_scalar x) {
    if (lap_type_is_integer(from) == lap_type_is_integer(to)) return x;
    // Through a double, an i64 would be rounded twice on its way to f32.
    if (lap_type_is_integer(from)) return (lap_scalar){.f = to == LAP_F32 ? (float)x.i : (double)x.i};
    int64_t most = to == LAP_I32 ? INT32_MAX : INT64_MAX;
    if (isnan(x.f)) return (lap_scalar){.i = 0};
    return (lap_scalar){.i = x.f >= (double)most ? most : (int64_t)fmax(x.f, (double)(-most - 1))};
}

static lap_scalar apply(const lap_node *node, const lap_scalar *x) {
    lap_function function = node->function;
    lap_type type = node->inputs[0].type;
    switch (function) {
    case LAP_FN_COPY: return x[0];
    case LAP_FN_WHERE: return x[0].i ? x[1] : x[2];
    case LAP_FN_TO_FLOAT:
    case LAP_FN_TO_INT: return converted(type, node->output.type, x[0]);
    case LAP_FN_MAX:
    case LAP_FN_MIN: return x[lap_beats(type, x[1], x[0], function == LAP_FN_MAX)];
    default: break;
    }
    if (lap_functions[function].types == LAP_TYPES_TEST)
        return (lap_scalar){.i = test(function, type, x[0], x[1])};
    if (lap_type_is_integer(type))
        return (lap_scalar){.i = (int64_t)integer_function(function, x[0].i, x[1].i)};
    return (lap_scalar){.f = node->input_count == 1 ? float_unary(node, x[0].f)
                                                    : float_binary(node, x[0].f, x[1].f)};
}

static void map_run(const lap_node *node, lap_typed_line y, const lap_typed_line *x, void *scratch) {
    (void)scratch;
    lap_scalar arguments[LAP_MAX_INPUTS] = {0};
    for (int64_t i = 0; i < y.size; i++) {
        for (int k = 0; k < node->input_count; k++) arguments[k] = lap_line_get(x[k], i);
        lap_line_set(y, i, apply(node, arguments));
    }
}

void lap_reference_map(lap_cpu_call *call) {
    lap_cpu_each_run(call, map_run, LAP_REFERENCE_COST);
}
