// 16-bit floats against IEEE 754's definition, over every value and every rounding boundary.
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "tensor/half.h"

enum { SIGN = 0x8000, F16_INFINITY = 0x7c00 };

// The magnitude that a 16-bit format gives `bits`, if its top exponent were like any other.
static float magnitude(unsigned bits, int fraction_bits) {
    const int bias = (1 << (14 - fraction_bits)) - 1, exponent = (int)(bits & (SIGN - 1)) >> fraction_bits;
    const double fraction = ldexp(bits & ((1U << fraction_bits) - 1), -fraction_bits);
    return (float)(exponent ? ldexp(1 + fraction, exponent - bias) : ldexp(fraction, 1 - bias));
}

static void check_widening(float (*widen)(uint16_t), int fraction_bits) {
    const unsigned infinity = SIGN - (1U << fraction_bits);
    for (unsigned bits = 0; bits <= UINT16_MAX; bits++) {
        const float value = widen((uint16_t)bits);
        const unsigned rest = bits & (SIGN - 1);
        assert_int_equal(signbit(value) != 0, bits >= SIGN);
        if (rest > infinity)
            assert_true(isnan(value));
        else
            assert_true(fabsf(value) == (rest == infinity ? INFINITY : magnitude(bits, fraction_bits)));
    }
}

static void every_half_widens_exactly(void **state) {
    (void)state;
    check_widening(lap_f16_to_float, 10);
    check_widening(lap_bf16_to_float, 7);
}

static void check_narrowing(float value, unsigned expected) {
    assert_int_equal(lap_f16_from_float(value), expected);
    assert_int_equal(lap_f16_from_float(-value), expected | SIGN);
}

static void floats_round_to_the_nearest_half_and_ties_to_even(void **state) {
    (void)state;
    for (unsigned bits = 0; bits < F16_INFINITY; bits++) {
        const float value = magnitude(bits, 10), tie = (value + magnitude(bits + 1, 10)) / 2;
        check_narrowing(value, bits);
        check_narrowing(nextafterf(tie, 0), bits);
        check_narrowing(tie, bits + bits % 2);
        check_narrowing(nextafterf(tie, INFINITY), bits + 1);
    }
}

static void floats_outside_the_range_become_zero_or_infinity(void **state) {
    (void)state;
    check_narrowing(LAP_F16_MAX, F16_INFINITY - 1);
    for (int exponent = -149; exponent < -25; exponent++) check_narrowing(ldexpf(1, exponent), 0);
    for (int exponent = 16; exponent < 128; exponent++) check_narrowing(ldexpf(1, exponent), F16_INFINITY);
    check_narrowing(INFINITY, F16_INFINITY);
    for (int bit = 0; bit < 23; bit++) {
        const float not_a_number = lap_float_from_bits(lap_float_bits(INFINITY) | 1U << bit);
        assert_true(isnan(lap_f16_to_float(lap_f16_from_float(not_a_number))));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_half_widens_exactly),
        cmocka_unit_test(floats_round_to_the_nearest_half_and_ties_to_even),
        cmocka_unit_test(floats_outside_the_range_become_zero_or_infinity),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
