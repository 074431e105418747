// f32 and i32 elements, held as their bits. Drivers may assume that no float is NaN, so the tests look at bits.
const bool INTEGERS = ELEMENT == LAP_ELEMENT_I32;

#define F(bits) uintBitsToFloat(bits)
#define BITS_OF(value) floatBitsToUint(value)
#define INFINITY F(0x7f800000u)
#define NAN F(0x7fc00000u)

// As lap_reduction.
const uint SUM = 0, PRODUCT = 1, MAX = 2, MIN = 3, ARGMAX = 4, ARGMIN = 5;

bool is_nan(float x) {
    return (BITS_OF(x) & 0x7fffffffu) > 0x7f800000u;
}

bool is_finite(float x) {
    return (BITS_OF(x) & 0x7fffffffu) < 0x7f800000u;
}

uint plus(uint a, uint b) {
    return INTEGERS ? a + b : BITS_OF(F(a) + F(b));
}

// An integer that is ordered as the element is, with NaN above everything and the two zeros equal.
int order_of(uint bits) {
    if (INTEGERS) return int(bits);
    int magnitude = int(bits & 0x7fffffffu);
    return is_nan(F(bits)) ? 0x7fffffff : int(bits) < 0 ? -magnitude : magnitude;
}

float bounded(float x, float low, float high) {
    return is_nan(x) ? x : min(max(x, low), high);
}
