#version 450
// A thread computes one element. MODE is the lap_function.
#define PARAMS lap_map_params
#include "common.glsl"
#include "graph/function.h"
#include "numbers.glsl"
#include "math.glsl"
#include "loop_nest.glsl"

OUTPUT(0, uint, y);
INPUT(1, uint, first);
INPUT(2, uint, second);
INPUT(3, uint, third);

// GLSL has no enums, so the functions count themselves off; the compiler folds it away.
uint counted = 0;
#define X(function, name, inputs, types) uint FN_##function = counted++;
LAP_FUNCTIONS(X)
#define CASE(function, result) if (MODE == FN_##function) return result

float floor_remainder(float a, float b) {
    float rest = modulo(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

float floor_quotient(float a, float b) {
    if (b == 0) return divide(a, b);
    float rest = modulo(a, b), quotient = roundEven(divide(a - rest, b));
    if (rest != 0 && (rest < 0) != (b < 0)) quotient -= 1.0;
    return quotient == 0 ? with_sign_of(divide(a, b), 0.0) : quotient;
}

float of_floats(float a, float b) {
    CASE(NEG, F(BITS_OF(a) ^ 0x80000000u));
    CASE(ABS, with_sign_of(1.0, a));
    CASE(SIGN, is_nan(a) || a == 0 ? 0.0 : with_sign_of(a, 1.0));
    CASE(ROUND_F16, round_to_f16(a));
    CASE(ROUND_BF16, round_mantissa(a, 7));
    CASE(AFFINE, a * p.alpha + p.beta);
    CASE(CLAMP, bounded(a, p.alpha, p.beta));
    CASE(FLOOR, floor(a));
    CASE(CEIL, ceil(a));
    CASE(TRUNC, trunc(a));
    CASE(ROUND, roundEven(a));
    CASE(FAKE_QUANTIZE, roundEven(a * p.alpha) * p.beta);
    CASE(RECIPROCAL, divide(1.0, a));
    CASE(SQRT, root(a));
    CASE(RSQRT, divide(1.0, root(a)));
    CASE(EXP, exponential(a));
    CASE(EXPM1, exponential_less_1(a));
    CASE(LOG, logarithm(a));
    CASE(LOG2, log_base_2(a));
    CASE(LOG10, logarithm(a) * 0.43429448190);
    CASE(LOG1P, log_1_plus(a));
    CASE(SIN, sine_cosine(a).x);
    CASE(COS, sine_cosine(a).y);
    CASE(TAN, sine_cosine(a).x / sine_cosine(a).y);
    CASE(ASIN, angle_of(a, root((1.0 - a) * (1.0 + a))));
    CASE(ACOS, angle_of(root((1.0 - a) * (1.0 + a)), a));
    CASE(ATAN, angle_of(a, 1.0));
    CASE(SINH, hyperbolic_sine(a));
    CASE(COSH, abs(hyperbolic_sine(a)) + exponential(-abs(a)));
    CASE(TANH, hyperbolic_tangent(a));
    CASE(ASINH, inverse_hyperbolic_sine(a));
    CASE(ACOSH, inverse_hyperbolic_cosine(a));
    CASE(ATANH, inverse_hyperbolic_tangent(a));
    CASE(ERF, error_function(a));
    CASE(SIGMOID, sigmoid(a));
    CASE(SILU, a * sigmoid(a));
    CASE(GELU, gelu(a));
    CASE(GELU_TANH, a * sigmoid(1.59576912161 * (a + 0.044715 * a * a * a)));
    CASE(HARDSWISH, hardswish(a));
    CASE(ADD, a + b);
    CASE(SUB, a - b);
    CASE(MUL, a * b);
    CASE(DIV, divide(a, b));
    CASE(FLOOR_DIV, floor_quotient(a, b));
    CASE(FMOD, modulo(a, b));
    CASE(REMAINDER, floor_remainder(a, b));
    CASE(POW, power(a, b));
    CASE(MAX, is_nan(a) || is_nan(b) ? NAN : max(a, b));
    CASE(MIN, is_nan(a) || is_nan(b) ? NAN : min(a, b));
    return angle_of(a, b);
}

// GLSL leaves the division of negative integers undefined.
int quotient_of(int a, int b) {
    if (b == 0) return 0;
    int magnitude = int(uint(abs(a)) / uint(abs(b)));
    return (a ^ b) < 0 ? -magnitude : magnitude;
}

int integer_power(int a, int b) {
    if (b < 0 && abs(a) != 1) return 0;
    int result = 1;
    for (uint n = uint(b); n > 0; n >>= 1, a *= a)
        if ((n & 1) != 0) result *= a;
    return result;
}

int of_integers(int a, int b) {
    int quotient = quotient_of(a, b), rest = b == 0 ? 0 : a - quotient * b;
    bool rounded_up = rest != 0 && (rest ^ b) < 0;
    CASE(NEG, -a);
    CASE(ABS, abs(a));
    CASE(SIGN, sign(a));
    CASE(ADD, a + b);
    CASE(SUB, a - b);
    CASE(MUL, a * b);
    CASE(DIV, quotient);
    CASE(FLOOR_DIV, quotient - int(rounded_up));
    CASE(FMOD, rest);
    CASE(REMAINDER, rounded_up ? rest + b : rest);
    CASE(POW, integer_power(a, b));
    CASE(MAX, max(a, b));
    CASE(MIN, min(a, b));
    CASE(AND, a & b);
    CASE(OR, a | b);
    CASE(XOR, a ^ b);
    CASE(SHIFT_LEFT, uint(b) < 32 ? a << b : 0);
    return a >> min(uint(b), 31);
}

int to_integer(float a) {
    return is_nan(a) ? 0 : a >= 2147483648.0 ? 0x7fffffff : int(max(a, -2147483648.0));
}

uint of_bits(uint a, uint b, uint c) {
    bool ordered = INTEGERS || !is_nan(F(a)) && !is_nan(F(b));
    CASE(COPY, a);
    CASE(WHERE, a != 0 ? b : c);
    CASE(TO_FLOAT, BITS_OF(float(int(a))));
    CASE(TO_INT, uint(to_integer(F(a))));
    CASE(EQUAL, uint(ordered && order_of(a) == order_of(b)));
    CASE(NOT_EQUAL, uint(!ordered || order_of(a) != order_of(b)));
    CASE(LESS, uint(ordered && order_of(a) < order_of(b)));
    CASE(LESS_EQUAL, uint(ordered && order_of(a) <= order_of(b)));
    return INTEGERS ? uint(of_integers(int(a), int(b))) : BITS_OF(of_floats(F(a), F(b)));
}

// The push constants have room for only five axes.
layout(constant_id = LAP_SIXTH_AXIS) const uint SIXTH_SIZE = 0;
layout(constant_id = LAP_SIXTH_AXIS + 1) const uint SIXTH_Y = 0;
layout(constant_id = LAP_SIXTH_AXIS + 2) const uint SIXTH_FIRST = 0;
layout(constant_id = LAP_SIXTH_AXIS + 3) const uint SIXTH_SECOND = 0;
layout(constant_id = LAP_SIXTH_AXIS + 4) const uint SIXTH_THIRD = 0;

void main() {
    uint index = WORKGROUP * THREADS + THREAD;
    if (index >= p.nest.count) return;
    uint sixth = max(SIXTH_SIZE, 1);
    uvec4 place = nest_at(index / sixth, p.third_stride) + index % sixth * uvec4(SIXTH_Y, SIXTH_FIRST, SIXTH_SECOND, SIXTH_THIRD);
    y[place.x] = of_bits(first[place.y], second[place.z], third[p.third_offset + place.w]);
}
