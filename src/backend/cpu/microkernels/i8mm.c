// 64-bit Arm with the int8 matrix instructions (i8mm). SMMLA multiplies 8 activations of each of two tokens
// by 8 weights of each of two rows.
#ifdef __aarch64__

#define INTEGERS lap_integers_i8mm
#define MATRIX_PRODUCTS

#include "backend/cpu/microkernels/dotprod.h"

// Each two quads become 8 codes of the first two rows, and 8 of the last two.
INLINE void arrange_codes(words quads[LAP_SUB_BLOCK_QUADS]) {
    UNROLLED for (size_t q = 0; q < LAP_SUB_BLOCK_QUADS; q += 2) {
        uint32x4x2_t rows = vzipq_u32((uint32x4_t)quads[q], (uint32x4_t)quads[q + 1]);
        quads[q] = (words)rows.val[0];
        quads[q + 1] = (words)rows.val[1];
    }
}

// Each two tokens have a vector of sums for the first two rows, and one for the last two.
INLINE void multiply_quads(partial_sums sums[LAP_MICROTILE_TOKENS], const words *codes, bool is_signed,
                           const int8_t *x, size_t quad) {
    (void)is_signed;
    UNROLLED for (size_t t = 0; t < LAP_MICROTILE_TOKENS; t += 2) {
        int8x16_t inputs = vld1q_s8(x + (quad / 2 * LAP_MICROTILE_TOKENS + t) * 8);
        sums[t + quad % 2] = vmmlaq_s32(sums[t + quad % 2], inputs, (int8x16_t)codes[quad]);
    }
}

INLINE void arrange_dots(ints dots[LAP_MICROTILE_TOKENS]) {
    UNROLLED for (size_t t = 0; t < LAP_MICROTILE_TOKENS; t += 2) {
        int64x2_t first = (int64x2_t)dots[t], last = (int64x2_t)dots[t + 1];
        dots[t] = (ints)vzip1q_s64(first, last);
        dots[t + 1] = (ints)vzip2q_s64(first, last);
    }
}

#include "backend/cpu/microkernels/integer_table.h"

#endif
