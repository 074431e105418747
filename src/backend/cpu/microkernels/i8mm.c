// 64-bit Arm with the int8 matrix instructions (i8mm). SMMLA multiplies 8 activations of each of two tokens
// by 8 weights of each of two rows. So each two tokens have a vector of dots for a panel's first two rows,
// and one for its last two.
#ifdef __aarch64__

#define INTEGERS lap_integers_i8mm
#define FEWER lap_integers_dotprod
#define VECTOR_TOKENS 2
#define STEP_BYTES 8

#include "backend/cpu/microkernels/dotprod.h"

// Each two quads become 8 codes of the first two rows, and 8 of the last two.
INLINE void arrange_codes(words quads[LAP_SUB_BLOCK_QUADS]) {
    UNROLLED for (size_t q = 0; q < LAP_SUB_BLOCK_QUADS; q += 2) {
        uint32x4x2_t rows = vzipq_u32((uint32x4_t)quads[q], (uint32x4_t)quads[q + 1]);
        quads[q] = (words)rows.val[0];
        quads[q + 1] = (words)rows.val[1];
    }
}

// The first (0) or second (1) half of `a`, and then that of `b`.
INLINE floats join_halves(floats a, floats b, size_t half) {
    return (floats)(half ? vzip2q_s64((int64x2_t)a, (int64x2_t)b) : vzip1q_s64((int64x2_t)a, (int64x2_t)b));
}

INLINE floats spread_rows(floats factors, size_t v) {
    return join_halves(factors, factors, v % 2);
}

INLINE floats spread_tokens(const float *factors, size_t v) {
    return load_floats(factors + v / 2 * LANES);
}

INLINE void sort_sums(floats sums[MICROTILE_TOKENS]) {
    UNROLLED for (size_t t = 0; t < MICROTILE_TOKENS; t += 2) {
        floats first = sums[t], last = sums[t + 1];
        sums[t] = join_halves(first, last, 0);
        sums[t + 1] = join_halves(first, last, 1);
    }
}

INLINE void multiply_quads(partial_sums sums[MICROTILE_TOKENS], const words *codes, bool is_signed,
                           const int8_t *x, size_t quad) {
    (void)is_signed;
    UNROLLED for (size_t t = 0; t < MICROTILE_TOKENS; t += 2) {
        int8x16_t inputs = vld1q_s8(x + (quad / 2 * MICROTILE_TOKENS + t) * 8);
        sums[t + quad % 2] = vmmlaq_s32(sums[t + quad % 2], inputs, (int8x16_t)codes[quad]);
    }
}

// Between a vector of sums for each row, and those that SMMLA has for each two rows. It is its own inverse.
INLINE void pair_rows(size_t height, size_t width, ints sums[INT8_ROWS][INT8_VECTORS]) {
    UNROLLED for (size_t i = 0; i < height; i += 2) UNROLLED for (size_t j = 0; j < width; j++) {
        floats first = (floats)sums[i][j], second = (floats)sums[i + 1][j];
        sums[i][j] = (ints)join_halves(first, second, 0);
        sums[i + 1][j] = (ints)join_halves(first, second, 1);
    }
}

INLINE void multiply_step(size_t height, size_t width, ints sums[INT8_ROWS][INT8_VECTORS],
                          const uint8_t *const *x, int64_t k, const char *weights) {
    int8x16_t pairs[INT8_ROWS / 2];
    UNROLLED for (size_t i = 0; i < height; i += 2) pairs[i / 2] =
        (int8x16_t)vcombine_u8(vld1_u8(x[i] + k), vld1_u8(x[i + 1] + k));
    UNROLLED for (size_t j = 0; j < 2 * width; j++) {
        int8x16_t w = (int8x16_t)load_words(weights + j * sizeof w);
        UNROLLED for (size_t i = 0; i < height; i += 2) sums[i + j % 2][j / 2] =
            (ints)vmmlaq_s32((int32x4_t)sums[i + j % 2][j / 2], pairs[i / 2], w);
    }
}

#include "backend/cpu/microkernels/integer_table.h"

#endif
