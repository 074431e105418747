// What the Arm instruction sets with dot products share.
#ifndef LAP_BACKEND_CPU_MICROKERNELS_DOTPROD_H
#define LAP_BACKEND_CPU_MICROKERNELS_DOTPROD_H

#define NARROW_PRODUCTS 0
#define INT8_ROWS 6
#define INT8_VECTORS 4
#define LANE_PRODUCTS

#include "backend/cpu/microkernels/arm.h"

typedef int32x4_t partial_sums;

// One load serves four quads. The instruction wants its lane spelled out.
INLINE partial_sums multiply_quad(partial_sums sums, words codes, bool is_signed, const int8_t *x,
                                  size_t quad) {
    (void)is_signed;
    int8x16_t weights = (int8x16_t)codes, inputs = vld1q_s8(x + quad / 4 * 16);
    switch (quad % 4) {
    case 0: return vdotq_laneq_s32(sums, weights, inputs, 0);
    case 1: return vdotq_laneq_s32(sums, weights, inputs, 1);
    case 2: return vdotq_laneq_s32(sums, weights, inputs, 2);
    default: return vdotq_laneq_s32(sums, weights, inputs, 3);
    }
}

INLINE ints add_products(ints sums, words weights, words x) {
    return (ints)vdotq_s32((int32x4_t)sums, (int8x16_t)weights, (int8x16_t)x);
}

INLINE ints add_quad_products(ints sums, words weights, const uint8_t *x) {
    return (ints)vdotq_lane_s32((int32x4_t)sums, (int8x16_t)weights, vld1_s8((const int8_t *)x), 0);
}

#endif
