// The functions of graph/function.h, an element at a time.
#include "backend/cpu/plain/plain.h"
#include "base/arith.h"

#define GELU_CUBIC 0.044715

static float rounded_to(lap_type type, float x) {
    uint16_t narrow;
    lap_type_encode(type, &x, &narrow, 1);
    lap_type_decode(type, &narrow, &x, 1);
    return x;
}

static float times_sigmoid(double factor, double x) {
    return (float)(factor / (1 + exp(-x)));
}

static float float_unary(const lap_node *node, float x) {
    switch (node->function) {
    case LAP_FN_NEG: return -x;
    case LAP_FN_ABS: return fabsf(x);
    case LAP_FN_SIGN: return (float)((x > 0) - (x < 0));
    case LAP_FN_ROUND_F16: return rounded_to(LAP_F16, x);
    case LAP_FN_ROUND_BF16: return rounded_to(LAP_BF16, x);
    case LAP_FN_AFFINE: return x * node->alpha + node->beta;
    case LAP_FN_CLAMP: return lap_clamped(x, node->alpha, node->beta);
    case LAP_FN_FLOOR: return floorf(x);
    case LAP_FN_CEIL: return ceilf(x);
    case LAP_FN_TRUNC: return truncf(x);
    case LAP_FN_ROUND: return rintf(x);
    case LAP_FN_SNAP: return rintf(x * node->alpha) * node->beta;
    case LAP_FN_RECIPROCAL: return 1 / x;
    case LAP_FN_SQRT: return sqrtf(x);
    case LAP_FN_RSQRT: return 1 / sqrtf(x);
    case LAP_FN_EXP: return expf(x);
    case LAP_FN_EXPM1: return expm1f(x);
    case LAP_FN_LOG: return logf(x);
    case LAP_FN_LOG2: return log2f(x);
    case LAP_FN_LOG10: return log10f(x);
    case LAP_FN_LOG1P: return log1pf(x);
    case LAP_FN_SIN: return sinf(x);
    case LAP_FN_COS: return cosf(x);
    case LAP_FN_TAN: return tanf(x);
    case LAP_FN_ASIN: return asinf(x);
    case LAP_FN_ACOS: return acosf(x);
    case LAP_FN_ATAN: return atanf(x);
    case LAP_FN_SINH: return sinhf(x);
    case LAP_FN_COSH: return coshf(x);
    case LAP_FN_TANH: return tanhf(x);
    case LAP_FN_ASINH: return asinhf(x);
    case LAP_FN_ACOSH: return acoshf(x);
    case LAP_FN_ATANH: return atanhf(x);
    case LAP_FN_ERF: return erff(x);
    case LAP_FN_SIGMOID: return times_sigmoid(1, x);
    case LAP_FN_SILU: return times_sigmoid(x, x);
    case LAP_FN_GELU: return (float)(0.5 * x * erfc(-x * M_SQRT1_2));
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
static float floor_quotient(float a, float b) {
    if (b == 0) return a / b;
    double rest = fmodf(a, b), quotient = round((a - rest) / b) - rounded_up(rest, b);
    return copysignf((float)quotient, a / b);
}

static float float_remainder(float a, float b) {
    float rest = fmodf(a, b);
    return rounded_up(rest, b) ? rest + b : rest;
}

static float float_binary(lap_function function, float a, float b) {
    switch (function) {
    case LAP_FN_ADD: return a + b;
    case LAP_FN_SUB: return a - b;
    case LAP_FN_MUL: return a * b;
    case LAP_FN_DIV: return a / b;
    case LAP_FN_FLOOR_DIV: return floor_quotient(a, b);
    case LAP_FN_FMOD: return fmodf(a, b);
    case LAP_FN_REMAINDER: return float_remainder(a, b);
    case LAP_FN_POW: return powf(a, b);
    case LAP_FN_MAX: return lap_beats(b, a) ? b : a;
    case LAP_FN_MIN: return lap_beats(-b, -a) ? b : a;
    default: return atan2f(a, b);
    }
}

static uint32_t integer_power(int64_t base, int64_t exponent) {
    if (exponent < 0 && base != 1 && base != -1) return 0;
    uint32_t power = 1, square = (uint32_t)base;
    for (int64_t rest = exponent < 0 ? -exponent : exponent; rest; rest /= 2, square *= square)
        if (rest % 2) power *= square;
    return power;
}

// Nothing overflows 64 bits, and the caller keeps the low 32.
static int64_t integer_function(lap_function function, int64_t a, int64_t b) {
    int shift = b < 0 || b > 31 ? 32 : (int)b;
    switch (function) {
    case LAP_FN_NEG: return -a;
    case LAP_FN_ABS: return a < 0 ? -a : a;
    case LAP_FN_SIGN: return (a > 0) - (a < 0);
    case LAP_FN_ADD: return a + b;
    case LAP_FN_SUB: return a - b;
    case LAP_FN_MUL: return a * b;
    case LAP_FN_DIV: return b ? a / b : 0;
    case LAP_FN_FLOOR_DIV: return b ? a / b - rounded_up((double)(a % b), (double)b) : 0;
    case LAP_FN_FMOD: return b ? a % b : 0;
    case LAP_FN_REMAINDER: return b ? a % b + b * rounded_up((double)(a % b), (double)b) : 0;
    case LAP_FN_POW: return integer_power(a, b);
    case LAP_FN_MAX: return LAP_MAX(a, b);
    case LAP_FN_MIN: return LAP_MIN(a, b);
    case LAP_FN_AND: return a & b;
    case LAP_FN_OR: return a | b;
    case LAP_FN_XOR: return a ^ b;
    case LAP_FN_SHIFT_LEFT: return a * ((int64_t)1 << shift);
    case LAP_FN_SHIFT_RIGHT: return a < 0 ? ~(~a >> shift) : a >> shift;
    default: return a;
    }
}

static bool test(lap_function function, double a, double b) {
    switch (function) {
    case LAP_FN_EQUAL: return a == b;
    case LAP_FN_NOT_EQUAL: return a != b;
    case LAP_FN_LESS: return a < b;
    default: return a <= b;
    }
}

static int32_t saturated(double x) {
    return isnan(x) ? 0 : (int32_t)fmin(fmax(x, INT32_MIN), INT32_MAX);
}

static lap_element apply(const lap_node *node, const lap_element *x) {
    lap_function function = node->function;
    lap_type type = node->inputs[0].type;
    if (function == LAP_FN_WHERE) return x[0].i ? x[1] : x[2];
    if (function == LAP_FN_TO_FLOAT) return (lap_element){.f = (float)x[0].i};
    if (function == LAP_FN_TO_INT) return (lap_element){.i = saturated(x[0].f)};
    if (lap_functions[function].types == LAP_TYPES_TEST)
        return (lap_element){.i = test(function, lap_number(type, x[0]), lap_number(type, x[1]))};
    if (type == LAP_I32) return (lap_element){.bits = (uint32_t)integer_function(function, x[0].i, x[1].i)};
    if (node->input_count == 1) return (lap_element){.f = float_unary(node, x[0].f)};
    return (lap_element){.f = float_binary(function, x[0].f, x[1].f)};
}

static void map_run(const lap_node *node, lap_line y, const lap_line *x, void *scratch) {
    (void)scratch;
    lap_element arguments[LAP_MAX_INPUTS] = {0};
    for (int64_t i = 0; i < y.size; i++) {
        for (int k = 0; k < node->input_count; k++) arguments[k] = *lap_line_at(x[k], i);
        *lap_line_at(y, i) = apply(node, arguments);
    }
}

void lap_plain_map(lap_cpu_call *call) {
    lap_cpu_each_run(call, map_run, LAP_PLAIN_COST);
}
