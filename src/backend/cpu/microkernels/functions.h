// Vectorized elementary functions, good to a few units in the last place. They follow C at infinities and
// NaN.
#ifndef LAP_BACKEND_CPU_MICROKERNELS_FUNCTIONS_H
#define LAP_BACKEND_CPU_MICROKERNELS_FUNCTIONS_H

#include <math.h>

#include "backend/cpu/microkernels/vector.h"
#include "base/arith.h"

#define SIGN_BIT 0x80000000U

INLINE floats magnitude(floats x) {
    return (floats)((words)x & ~SIGN_BIT);
}

INLINE floats with_sign(floats size, floats sign) {
    return (floats)((words)magnitude(size) | ((words)sign & SIGN_BIT));
}

INLINE floats zero_where(ints mask, floats x) {
    return (floats)(~mask & (ints)x);
}

#ifndef OWN_CLAMP
INLINE floats clamp(floats x, float low, float high) {
    return at_most(at_least(x, splat(low)), splat(high));
}
#endif

INLINE ints is_nan(floats x) {
    return (ints)magnitude(x) > (ints)splat(INFINITY);
}

// These two pass on a NaN in either operand.
INLINE floats maximum(floats a, floats b) {
    return choose(is_nan(b), b, at_least(a, b));
}

INLINE floats minimum(floats a, floats b) {
    return choose(is_nan(b), b, at_most(a, b));
}

// Ties go to even. From 2^23 on, every float is whole.
// From 2^23 on, every float is whole. Clang 19 miscompiles a choice between x and with_sign(..., x) for
// AVX-512.
INLINE floats nearest_whole(floats x) {
    const floats shift = zero_where(magnitude(x) >= 0x1p23F, splat(0x1p23F));
    return with_sign(magnitude(x) + shift - shift, x);
}

// Horner's rule. The highest power comes first.
INLINE floats polynomial(floats x, const float *coefficients, size_t count) {
    floats sum = splat(coefficients[0]);
    UNROLLED for (size_t i = 1; i < count; i++) sum = sum * x + coefficients[i];
    return sum;
}

// exp(x) = 2^twos * (1 + rest)
typedef struct power {
    ints twos;
    floats rest;
} power;

// Cody-Waite range reduction: takes whole multiples of ln(2) from x, in two parts, and sums Taylor's series
// for what is left.
INLINE power split_exponential(floats x) {
    static const float series[] = {1.0F / 5040, 1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 1.0F / 2, 1};
    floats rounded = x * (float)M_LOG2E + ROUNDER, n = rounded - ROUNDER;
    floats r = x - n * 0x1.62ep-1F - n * (float)(M_LN2 - 0x1.62ep-1);
    return (power){(ints)((words)rounded - (words)splat(ROUNDER)),
                   r * polynomial(r, series, LAP_COUNT(series))};
}

INLINE floats two_to(ints n) {
    return (floats)(((words)n + 127) << 23);
}

// For x up to 88. Below `lowest`, which is at least -87, it gives 0.
INLINE floats exponential_from(floats x, float lowest) {
    power p = split_exponential(at_least(x, splat(lowest)));
    floats scale = zero_where(x < lowest, two_to(p.twos));
    return scale * p.rest + scale;
}

// Two factors reach both the subnormal numbers and infinity.
INLINE floats exponential(floats x) {
    power p = split_exponential(clamp(x, -104, 89));
    floats scale = zero_where(x < -104, two_to(p.twos >> 1));
    return (scale * p.rest + scale) * two_to(p.twos - (p.twos >> 1));
}

// For x between -87 and 88.
INLINE floats exponential_minus_one(floats x) {
    power p = split_exponential(x);
    return two_to(p.twos) * p.rest + (two_to(p.twos) - 1);
}

INLINE floats times_sigmoid(floats factor, floats x) {
    floats small = exponential_from(-magnitude(x), -87);
    return factor * choose(x < 0, small, splat(1)) / (1 + small);
}

INLINE floats hyperbolic_tangent(floats x) {
    floats e = exponential_minus_one(2 * at_most(magnitude(x), splat(10)));
    return with_sign(e / (e + 2), x);
}

// From here on, erf is 1 in f32.
#define ERF_LIMIT 4.0F

// log(erfc(|x|)), by a fit that keeps the relative error of erf under 6e-8.
INLINE floats log_erfc(floats x) {
    static const float fit[] = {5.57805561e-6F,  -8.44302776e-5F, 5.16044267e-4F,
                                -1.46205607e-3F, -3.04038858e-5F, 1.92452520e-2F,
                                -0.102798685F,   -0.636617661F,   -1.12837923F};
    floats size = at_most(magnitude(x), splat(ERF_LIMIT));
    return size * polynomial(size, fit, LAP_COUNT(fit));
}

INLINE floats error_function(floats x) {
    return with_sign(exponential_minus_one(log_erfc(x)), x);
}

INLINE floats gelu(floats x) {
    floats scaled = x * (float)M_SQRT1_2;
    power p = split_exponential(log_erfc(scaled));
    floats scale = zero_where(magnitude(scaled) > ERF_LIMIT, two_to(p.twos - 1)),
           tail = scale * p.rest + scale;
    return x * choose(x < 0, tail, 1 - tail);
}

INLINE floats gelu_tanh(floats x) {
    const float slope = (float)(M_SQRT2 * M_2_SQRTPI);
    return times_sigmoid(x, x * (x * x * (0.044715F * slope) + slope));
}

#endif
