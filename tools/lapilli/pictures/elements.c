#include "pictures/elements.h"

#include <math.h>
#include <string.h>

// The 16-bit floats, by the bits of their fraction and the exponent of their least normal number.
typedef struct half {
    int fraction_bits, least_exponent;
    unsigned infinity;
} half;

enum { SIGN = 0x8000 };

static half half_of(lap_dtype dtype) {
    return dtype == LAP_DTYPE_F16 ? (half){10, -14, 0x7c00} : (half){7, -126, 0x7f80};
}

static uint64_t to_half(half type, double real) {
    const int exponent = ilogb(fmax(fabs(real), ldexp(1, type.least_exponent)));
    const double bits = nearbyint(ldexp(fabs(real), type.fraction_bits - exponent)) +
                        ldexp((double)exponent - type.least_exponent, type.fraction_bits);
    return (real < 0 ? SIGN : 0) | (uint64_t)fmin(bits, type.infinity);
}

static double from_half(half type, unsigned bits) {
    const unsigned rest = bits & (SIGN - 1), field = rest >> type.fraction_bits,
                   steps = field ? field - 1 : 0;
    const double size = rest < type.infinity    ? ldexp(rest - (steps << type.fraction_bits),
                                                        (int)steps + type.least_exponent - type.fraction_bits)
                        : rest == type.infinity ? INFINITY
                                                : NAN;
    return bits & SIGN ? -size : size;
}

bool lap_dtype_range(lap_dtype dtype, double *low, double *high) {
    switch (dtype) {
    case LAP_DTYPE_BOOL:
    case LAP_DTYPE_U8: return *low = 0, *high = UINT8_MAX, true;
    case LAP_DTYPE_I8: return *low = INT8_MIN, *high = INT8_MAX, true;
    case LAP_DTYPE_I16: return *low = INT16_MIN, *high = INT16_MAX, true;
    case LAP_DTYPE_I32:
    case LAP_DTYPE_I64: return *low = INT32_MIN, *high = INT32_MAX, true;
    default: return false;
    }
}

uint64_t lap_element_from_real(lap_dtype dtype, const lap_annotation *annotation, double real) {
    uint64_t bits = 0;
    double low, high;
    if (lap_dtype_range(dtype, &low, &high)) {
        const double code = annotation->scale ? nearbyint(real / annotation->scale) + annotation->zero_point
                                              : nearbyint(real);
        return (uint64_t)(int64_t)fmin(fmax(code, low), high);
    }
    if (dtype == LAP_DTYPE_F64)
        memcpy(&bits, &real, sizeof real);
    else if (dtype == LAP_DTYPE_F32)
        memcpy(&bits, &(float){(float)real}, sizeof(float));
    else
        bits = to_half(half_of(dtype), real);
    return bits;
}

double lap_element_to_real(const lap_array *array, const lap_annotation *annotation, size_t index) {
    double code;
    switch (array->dtype) {
    case LAP_DTYPE_F64: return ((const double *)array->data)[index];
    case LAP_DTYPE_F32: return ((const float *)array->data)[index];
    case LAP_DTYPE_F16:
    case LAP_DTYPE_BF16: return from_half(half_of(array->dtype), ((const uint16_t *)array->data)[index]);
    case LAP_DTYPE_I8: code = ((const int8_t *)array->data)[index]; break;
    case LAP_DTYPE_I16: code = ((const int16_t *)array->data)[index]; break;
    case LAP_DTYPE_I32: code = ((const int32_t *)array->data)[index]; break;
    case LAP_DTYPE_I64: code = (double)((const int64_t *)array->data)[index]; break;
    default: code = ((const uint8_t *)array->data)[index];
    }
    return annotation->scale ? (code - annotation->zero_point) * annotation->scale : code;
}
