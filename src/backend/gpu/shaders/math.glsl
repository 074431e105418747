// Elementary functions to about f32's precision. Vulkan promises only 11 bits of its own sin and atan, and leaves
// most functions undefined at the edges of their domains.
const float PI = 3.14159265359, LOG_2 = 0.69314718056;

float with_sign_of(float x, float magnitude) {
    return F(BITS_OF(magnitude) & 0x7fffffffu | BITS_OF(x) & 0x80000000u);
}

bool is_negative(float x) {
    return int(BITS_OF(x)) < 0;
}

// One correction makes whole quotients exact. A divisor above 2^126 has no reciprocal to multiply by.
float divide(float a, float b) {
    float scale = abs(b) > 1e30 ? 0.0009765625 : 1.0;
    precise float top = a * scale, bottom = b * scale, quotient = top / bottom;
    precise float better = quotient + fma(-quotient, bottom, top) / bottom;
    return is_finite(better) && quotient != 0 ? better : quotient;
}

float root(float x) {
    return x < 0 ? NAN : sqrt(x);
}

float exponential(float x) {
    return is_nan(x) ? x : x > 88.73 ? INFINITY : exp(max(x, -104.0));
}

float exponential_less_1(float x) {
    if (!(abs(x) < 0.5)) return exponential(x) - 1.0;
    float sum = 1;
    [[unroll]] for (int n = 9; n > 1; n--) sum = 1.0 + sum * x / n;
    return x * sum;
}

// x + x^3 / 3 + x^5 / 5 ... for `square` = x^2, and with alternating signs for its negative. Good to |x| = 0.42.
float odd_series(float x, float square) {
    float sum = 0;
    [[unroll]] for (int n = 19; n > 0; n -= 2) sum = 1.0 / n + sum * square;
    return x * sum;
}

float log_near_1(float less_1) {
    float s = less_1 / (2.0 + less_1);
    return 2.0 * odd_series(s, s * s);
}

float logarithm(float x) {
    if (x < 0) return NAN;
    if (x == 0) return -INFINITY;
    return !is_finite(x) ? x : x > 0.5 && x < 2 ? log_near_1(x - 1.0) : log(x);
}

float log_base_2(float x) {
    int exponent;
    return is_finite(x) && frexp(x, exponent) == 0.5 ? float(exponent - 1) : logarithm(x) * 1.44269504089;
}

float log_1_plus(float x) {
    return abs(x) < 0.5 ? log_near_1(x) : logarithm(1.0 + x);
}

// The exact remainder, by long division of the mantissas.
float modulo(float a, float b) {
    if (!is_finite(a) || is_nan(b) || b == 0) return NAN;
    if (abs(a) < abs(b)) return a;
    int a_exponent, b_exponent;
    uint rest = uint(frexp(abs(a), a_exponent) * 16777216.0), divisor = uint(frexp(abs(b), b_exponent) * 16777216.0);
    rest %= divisor;
    for (int left = a_exponent - b_exponent; left > 0; left -= 8) rest = (rest << min(left, 8)) % divisor;
    return with_sign_of(a, ldexp(float(rest) / 16777216.0, b_exponent / 2) * ldexp(1.0, b_exponent - b_exponent / 2));
}

// The bits of 2 / pi that lie `first` places and more after the point, 32 of them.
uint bits_of_2_over_pi(int first) {
    const uint words[8] = {0u, 0xa2f9836eu, 0x4e441529u, 0xfc2757d1u, 0xf534ddc0u, 0xdb629599u, 0x3c439041u, 0xfe5163abu};
    uint word = uint(first + 32) / 32, shift = uint(first + 32) % 32;
    return shift == 0 ? words[word] : words[word] << shift | words[word + 1] >> (32 - shift);
}

// (sin, cos), with Payne-Hanek range reduction: the angle's mantissa times the bits of 2 / pi that matter gives its
// quarter turns, modulo 4.
vec2 sine_cosine(float x) {
    if (!is_finite(x)) return vec2(NAN);
    float r = abs(x);
    uint quarter = 0;
    if (r > PI / 4) {
        uint mantissa = BITS_OF(r) & 0x7fffffu | 0x800000u, high, low, carry, unused;
        int first = int(BITS_OF(r) >> 23) - 152;
        umulExtended(mantissa, bits_of_2_over_pi(first + 32), high, low);
        umulExtended(mantissa, bits_of_2_over_pi(first + 64), carry, unused);
        low = uaddCarry(low, carry, carry);
        high += mantissa * bits_of_2_over_pi(first) + carry;
        quarter = (high + 0x20000000u) >> 30;
        r = (float(int(high << 2)) + float(low) * exp2(-30.0)) * (PI / 2 * exp2(-32.0));
    }
    vec2 sums = vec2(1);
    [[unroll]] for (int n = 10; n > 0; n -= 2) sums = 1.0 - sums * r * r / vec2(n * (n + 1), n * (n - 1));
    vec2 pair = vec2(r * sums.x, sums.y);
    if ((quarter & 1) != 0) pair = vec2(pair.y, -pair.x);
    if ((quarter & 2) != 0) pair = -pair;
    return vec2(is_negative(x) ? -pair.x : pair.x, pair.y);
}

float angle_of(float y, float x) {
    if (is_nan(x) || is_nan(y)) return NAN;
    float small = min(abs(x), abs(y)), large = max(abs(x), abs(y));
    float t = large == 0 ? 0.0 : small == large ? 1.0 : divide(small, large);
    float s = t > 0.4142 ? (t - 1.0) / (t + 1.0) : t;
    float angle = odd_series(s, -s * s) + (t > 0.4142 ? PI / 4 : 0.0);
    if (abs(y) > abs(x)) angle = PI / 2 - angle;
    return with_sign_of(y, is_negative(x) ? PI - angle : angle);
}

float hyperbolic_sine(float x) {
    float e = exponential_less_1(min(abs(x), 20.0)), half_way = exponential(0.5 * abs(x));
    precise float large = 0.5 * half_way * half_way;
    return with_sign_of(x, abs(x) < 20 ? 0.5 * (e + e / (e + 1.0)) : large);
}

float hyperbolic_tangent(float x) {
    float e = exponential_less_1(2.0 * min(abs(x), 10.0));
    return is_nan(x) ? x : with_sign_of(x, e / (e + 2.0));
}

float inverse_hyperbolic_sine(float x) {
    float a = abs(x);
    return with_sign_of(x, a > 1e9 ? logarithm(a) + LOG_2 : log_1_plus(a + a * a / (1.0 + sqrt(1.0 + a * a))));
}

float inverse_hyperbolic_cosine(float x) {
    if (x < 1) return NAN;
    return x > 1e9 ? logarithm(x) + LOG_2 : log_1_plus(x - 1.0 + sqrt((x - 1.0) * (x + 1.0)));
}

float inverse_hyperbolic_tangent(float x) {
    float a = abs(x);
    return a > 1 ? NAN : with_sign_of(x, a == 1 ? INFINITY : 0.5 * log_1_plus(2.0 * a / (1.0 - a)));
}

// Taylor's series near zero, and elsewhere formula 7.1.26 of Abramowitz and Stegun.
float error_function(float x) {
    if (abs(x) < 1) {
        float sum = 0;
        [[unroll]] for (int n = 10; n >= 0; n--) sum = 1.0 / (2 * n + 1) - sum * x * x / (n + 1);
        return 1.1283791671 * x * sum;
    }
    float a = min(abs(x), 10.0), t = 1.0 / (1.0 + 0.3275911 * a);
    float tail = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))));
    return is_nan(x) ? x : with_sign_of(x, 1.0 - tail * exp(-a * a));
}

float sigmoid(float x) {
    float e = exponential(-abs(x));
    return (x < 0 ? e : 1.0) / (1.0 + e);
}

float gelu(float x) {
    return 0.5 * x * (1.0 + error_function(x * 0.70710678119));
}

float hardswish(float x) {
    return x * (bounded(x + 3.0, 0.0, 6.0) / 6.0);
}

float power(float a, float b) {
    if (b == 0 || a == 1) return 1.0;
    if (is_nan(a) || is_nan(b)) return NAN;
    bool whole = floor(b) == b, odd = whole && abs(b) < 16777216.0 && (int(b) & 1) != 0;
    if (a < 0 && is_finite(a) && !whole) return NAN;
    float result = abs(a) == 1 ? 1.0 : exponential(b * logarithm(abs(a)));
    if (whole && abs(b) <= 64) { // exact where it can be
        float base = b < 0 ? divide(1.0, abs(a)) : abs(a);
        result = 1;
        for (uint n = uint(abs(b)); n > 0; n >>= 1, base *= base)
            if ((n & 1) != 0) result *= base;
    }
    return odd ? with_sign_of(a, result) : result;
}

// The nearest float with `kept` bits after the point, ties to even.
float round_mantissa(float x, uint kept) {
    uint dropped = 23 - kept, bits = BITS_OF(x);
    return is_nan(x) ? x : F((bits + (1u << dropped - 1) - 1 + (bits >> dropped & 1)) >> dropped << dropped);
}

float round_to_f16(float x) {
    if (abs(x) >= 65520.0) return with_sign_of(x, INFINITY);
    return abs(x) < exp2(-14.0) ? with_sign_of(x, roundEven(x * exp2(24.0)) * exp2(-24.0)) : round_mantissa(x, 10);
}
