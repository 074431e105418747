// Dynamic quantization of activations: symmetric, with a scale for each sub-block of 32.
#ifndef LAP_BACKEND_CPU_MICROKERNELS_ROUND_H
#define LAP_BACKEND_CPU_MICROKERNELS_ROUND_H

#include "backend/cpu/microkernels/vector.h"
#include "base/arith.h"
#include "tensor/half.h"

typedef struct rounded_sub_block {
    int32_t values[LAP_SUB_BLOCK];
    float scale, half_sum[2];
} rounded_sub_block;

// Whether microtiles hold 16-bit numbers, and not digits.
INLINE bool is_whole(size_t digits) {
    return WHOLE_PRODUCTS && digits == 2;
}

INLINE void round_sub_block(const float *restrict x, size_t digits, rounded_sub_block *restrict r) {
    // Magnitudes are ordered as their bits are, with NaN on top, so a NaN reaches the scale.
    int32_t top = 0;
    for (size_t i = 0; i < LAP_SUB_BLOCK; i++)
        top = LAP_MAX(top, (int32_t)(lap_float_bits(x[i]) & INT32_MAX));
    float limit = digits == 2 ? INT8_MAX << LAP_DIGIT_BITS : INT8_MAX;
    float largest = lap_float_from_bits((uint32_t)top), inverse = top ? limit / largest : 0;
    for (size_t i = 0; i < LAP_SUB_BLOCK; i++)
        r->values[i] = (int16_t)lap_float_bits(x[i] * inverse + ROUNDER);
    r->scale = largest / limit;
    UNROLLED for (size_t half = 0; half < 2; half++) {
        int32_t sum = 0;
        for (size_t i = 0; i < LAP_SUB_BLOCK / 2; i++) sum += r->values[half * LAP_SUB_BLOCK / 2 + i];
        r->half_sum[half] = (float)sum;
    }
}

INLINE void split_digits(const rounded_sub_block *r, size_t digits, int8_t *restrict high,
                         int8_t *restrict low) {
    int shift = digits == 2 ? LAP_DIGIT_BITS : 0;
    for (size_t i = 0; i < LAP_SUB_BLOCK; i++) high[i] = (int8_t)(r->values[i] >> shift);
    for (size_t i = 0; i < LAP_SUB_BLOCK; i++) low[i] = (int8_t)(r->values[i] & INT8_MAX);
}

static void round_token(const float *restrict x, size_t sub_blocks, size_t digits,
                        lap_activation_block *restrict out) {
    for (; sub_blocks > 0; sub_blocks--, x += LAP_SUB_BLOCK, out++) {
        rounded_sub_block r;
        round_sub_block(x, digits, &r);
        split_digits(&r, digits, out->high, out->low);
        out->scale = r.scale;
        out->sum = r.half_sum[0] + r.half_sum[1];
        memcpy(out->half_sum, r.half_sum, sizeof r.half_sum);
    }
}

INLINE void put_whole(const rounded_sub_block *r, int16_t *restrict whole) {
    for (size_t i = 0; i < LAP_SUB_BLOCK; i += 4)
        UNROLLED for (size_t j = 0; j < 4; j++) whole[i + j] = (int16_t)r->values[i + j % 2 * 2 + j / 2];
}

INLINE void put_digits(const rounded_sub_block *r, size_t digits, size_t token, lap_activation_tile *out) {
    int8_t split[2][LAP_SUB_BLOCK];
    split_digits(r, digits, split[0], split[1]);
    UNROLLED for (size_t digit = 0; digit < 2; digit++) UNROLLED for (size_t i = 0; i < LAP_SUB_BLOCK; i += 8)
        memcpy(out->digits[digit][i / 8][token], &split[digit][i], 8);
}

static void round_into_microtile(const float *restrict x, size_t sub_blocks, size_t digits, size_t token,
                                 lap_activation_tile *restrict out) {
    for (; sub_blocks > 0; sub_blocks--, x += LAP_SUB_BLOCK, out++) {
        rounded_sub_block r;
        round_sub_block(x, digits, &r);
        if (is_whole(digits))
            put_whole(&r, out->whole[token]);
        else
            put_digits(&r, digits, token, out);
        out->scale[token] = r.scale;
        out->sum[token] = (r.half_sum[0] + r.half_sum[1]) * r.scale;
        for (size_t half = 0; half < 2; half++) out->half_sum[half][token] = r.half_sum[half] * r.scale;
    }
}

#endif
