// Any 64-bit Arm.
#ifdef __aarch64__

#define ISA lap_isa_neon
#define INTEGERS lap_integers_neon
#define NARROW_PRODUCTS 1
#define INT8_ROWS 2
#define INT8_VECTORS 4
#define SPLIT_SUMS

#include "backend/cpu/microkernels/arm.h"

// Four sums for each of the first two lanes, and for each of the last two.
typedef struct partial_sums {
    int16x8_t low, high;
} partial_sums;

INLINE partial_sums multiply_quad(partial_sums sums, words codes, bool is_signed, const int8_t *x,
                                  size_t quad) {
    (void)is_signed;
    int8x16_t weights = (int8x16_t)codes, inputs = (int8x16_t)vdupq_n_u32(load_quad(x, quad));
    return (partial_sums){vmlal_s8(sums.low, vget_low_s8(weights), vget_low_s8(inputs)),
                          vmlal_high_s8(sums.high, weights, inputs)};
}

INLINE ints end_run(ints dot, partial_sums sums) {
    return dot + (ints)vpaddq_s32(vpaddlq_s16(sums.low), vpaddlq_s16(sums.high));
}

// Two sums for each of the first two lanes, and for each of the last two.
typedef struct code_sums {
    int32x4_t low, high;
} code_sums;

INLINE code_sums begin_sums(ints start) {
    return (code_sums){vzip1q_s32((int32x4_t)start, vdupq_n_s32(0)),
                       vzip2q_s32((int32x4_t)start, vdupq_n_s32(0))};
}

INLINE code_sums add_products(code_sums sums, words weights, words x) {
    int8x16_t a = (int8x16_t)weights, b = (int8x16_t)x;
    return (code_sums){vpadalq_s16(sums.low, vmull_s8(vget_low_s8(a), vget_low_s8(b))),
                       vpadalq_s16(sums.high, vmull_high_s8(a, b))};
}

INLINE ints end_sums(code_sums sums) {
    return (ints)vpaddq_s32(sums.low, sums.high);
}

#include "backend/cpu/microkernels/integer_table.h"
#include "backend/cpu/microkernels/table.h"

#endif
