// What the Arm instruction sets share.
#ifndef LAP_BACKEND_CPU_MICROKERNELS_ARM_H
#define LAP_BACKEND_CPU_MICROKERNELS_ARM_H

#define LANES 4
#define REGISTERS 32
#define GROUP_PANELS 2
#define SIGNED_CODES true
#define FREE_SIGNS true
#define BIASED_DOTS true
#define OWN_CLAMP
#define CODES LAP_SIGNED_CODES

#include <arm_neon.h>
#include <math.h>

#include "backend/cpu/microkernels/vector.h"

INLINE floats load_f16(const void *data) {
    return (floats)vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(data)));
}

INLINE floats load_bf16(const void *data) {
    return (floats)vshll_n_u16(vreinterpret_u16_u8(vld1_u8(data)), 16);
}

INLINE floats at_least(floats x, floats low) {
    return choose(x < low, low, x);
}

INLINE floats at_most(floats x, floats high) {
    return choose(x > high, high, x);
}

// Half the instructions of the two above. These would pass on a NaN in a limit too, which is no limit.
INLINE floats clamp(floats x, float low, float high) {
    return (floats)vminq_f32(vmaxq_f32((float32x4_t)x, vdupq_n_f32(fmaxf(low, -INFINITY))),
                             vdupq_n_f32(fminf(high, INFINITY)));
}

INLINE floats square_root(floats x) {
    return (floats)vsqrtq_f32((float32x4_t)x);
}

INLINE floats fused_multiply_add(floats a, floats b, floats c) {
    return (floats)vfmaq_f32((float32x4_t)c, (float32x4_t)a, (float32x4_t)b);
}

INLINE void transpose(floats v[LANES]) {
    float32x4x2_t even = vzipq_f32((float32x4_t)v[0], (float32x4_t)v[2]);
    float32x4x2_t odd = vzipq_f32((float32x4_t)v[1], (float32x4_t)v[3]);
    UNROLLED for (size_t i = 0; i < 2; i++) {
        v[2 * i] = (floats)vzip1q_f32(even.val[i], odd.val[i]);
        v[2 * i + 1] = (floats)vzip2q_f32(even.val[i], odd.val[i]);
    }
}

INLINE quad_of_floats sum_lanes(const floats v[4]) {
    return (quad_of_floats)vpaddq_f32(vpaddq_f32((float32x4_t)v[0], (float32x4_t)v[1]),
                                      vpaddq_f32((float32x4_t)v[2], (float32x4_t)v[3]));
}

INLINE words look_up(const int8_t table[16], words v) {
    return (words)vqtbl1q_s8(vld1q_s8(table), (uint8x16_t)v);
}

INLINE ints load_codes(const uint8_t *x) {
    return (ints)vmovl_s16(vget_low_s16(vmovl_s8(vld1_s8((const int8_t *)x))));
}

// Conversions run at half the rate of additions. Adding ROUNDER rounds, and larger floats have larger bits,
// so whatever is out of range still saturates.
INLINE octets to_codes(const floats v[LAP_QUAD], lap_coding c) {
    const int32x4_t origin = (int32x4_t)((ints)splat(ROUNDER) - c.zero);
    int32x4_t whole[LAP_QUAD];
    UNROLLED for (size_t j = 0; j < LAP_QUAD; j++) whole[j] = vqsubq_s32((int32x4_t)(v[j] + ROUNDER), origin);
    int16x8_t first = vqmovn_high_s32(vqmovn_s32(whole[0]), whole[1]),
              last = vqmovn_high_s32(vqmovn_s32(whole[2]), whole[3]);
    int8x16_t bytes = vqmovn_high_s16(vqmovn_s16(first), last);
    return (octets)vminq_s8(vmaxq_s8(bytes, vdupq_n_s8((int8_t)c.low)), vdupq_n_s8((int8_t)c.high));
}

INLINE octets look_up_bytes(const words *table, octets v) {
    uint8x16_t found = (uint8x16_t)v;
    UNROLLED for (size_t i = 0; i < 16; i += 4, v -= 64) {
        uint8x16x4_t quarter = {{(uint8x16_t)table[i], (uint8x16_t)table[i + 1], (uint8x16_t)table[i + 2],
                                 (uint8x16_t)table[i + 3]}};
        found = vqtbx4q_u8(found, quarter, (uint8x16_t)v);
    }
    return (octets)found;
}

INLINE void interleave_bytes(words v[LAP_QUAD]) {
    uint8x16x2_t first = vzipq_u8((uint8x16_t)v[0], (uint8x16_t)v[1]),
                 last = vzipq_u8((uint8x16_t)v[2], (uint8x16_t)v[3]);
    UNROLLED for (size_t j = 0; j < 2; j++) {
        v[2 * j] = (words)vzip1q_u16((uint16x8_t)first.val[j], (uint16x8_t)last.val[j]);
        v[2 * j + 1] = (words)vzip2q_u16((uint16x8_t)first.val[j], (uint16x8_t)last.val[j]);
    }
}

#endif
