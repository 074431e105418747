// 64-bit Arm with f16 arithmetic, which has twice the lanes of f32: attention's weights, their sums of
// values, and the GEMM of float models.
#ifdef __aarch64__

#include "backend/cpu/microkernels/arm.h"

#include <math.h>

#include "backend/cpu/microkernels/f16_gemm.h"
#include "base/arith.h"

enum { TILE_HEIGHT = 4, TILE_WIDTH = 4, STEP_VECTORS = LAP_SCORES_STEP / LAP_F16_LANES };

// The power of two is made this many doublings too large, and the polynomial as many too small, so that
// their product reaches the subnormal numbers.
enum { HEADROOM = 8, EXPONENT_BIAS = 15, MANTISSA_BITS = 10 };

INLINE float16x8_t splat_f16(float value) {
    return vdupq_n_f16((float16_t)value);
}

// For x up to 0. It gives 0 below 2^-22.5.
INLINE float16x8_t two_to_f16(float16x8_t x) {
    static const float fit[] = {0.05500893F, 0.24221097F, 0.69328293F, 1}; // of 2^r from -1/2 to 1/2, to 1e-4
    const float16x8_t rounder = splat_f16(0x1.8p10F + EXPONENT_BIAS + HEADROOM);
    x = vmaxq_f16(x, splat_f16(-(EXPONENT_BIAS + HEADROOM)));
    float16x8_t rounded = vaddq_f16(x, rounder), r = vsubq_f16(x, vsubq_f16(rounded, rounder));
    float16x8_t sum = splat_f16(fit[0] / (1 << HEADROOM));
    UNROLLED for (size_t i = 1; i < LAP_COUNT(fit); i++) sum =
        vfmaq_f16(splat_f16(fit[i] / (1 << HEADROOM)), sum, r);
    return vmulq_f16(sum, (float16x8_t)vshlq_n_u16((uint16x8_t)rounded, MANTISSA_BITS));
}

static float exponentiate(float *x, size_t n, float *top) {
    float32x4_t tops[STEP_VECTORS], sums = vdupq_n_f32(0);
    UNROLLED for (size_t j = 0; j < STEP_VECTORS; j++) tops[j] = vdupq_n_f32(*top);
    for (const float *at = x; at < x + n; at += STEP_VECTORS * LANES)
        UNROLLED for (size_t j = 0; j < STEP_VECTORS; j++) tops[j] =
            vmaxnmq_f32(tops[j], vld1q_f32(at + j * LANES));
    *top = vmaxvq_f32(vmaxq_f32(vmaxq_f32(tops[0], tops[1]), vmaxq_f32(tops[2], tops[3])));

    const float highest = *top;
    for (size_t at = 0; at < n; at += LAP_SCORES_STEP) {
        float16x8_t weights[STEP_VECTORS];
        UNROLLED for (size_t j = 0; j < STEP_VECTORS; j++) {
            const float *scores = x + at + j * LAP_F16_LANES;
            floats low = (load_floats(scores) - highest) * (float)M_LOG2E;
            floats high = (load_floats(scores + LANES) - highest) * (float)M_LOG2E;
            weights[j] = two_to_f16(vcvt_high_f16_f32(vcvt_f16_f32((float32x4_t)low), (float32x4_t)high));
        }
        UNROLLED for (size_t j = 0; j < STEP_VECTORS; j++)
            store_floats(x + at / 2 + j * LANES, (floats)weights[j]);
        float16x8_t sum = vaddq_f16(vaddq_f16(weights[0], weights[1]), vaddq_f16(weights[2], weights[3]));
        sums += vcvt_f32_f16(vget_low_f16(sum)) + vcvt_high_f32_f16(sum);
    }
    return vaddvq_f32(sums);
}

INLINE const float16_t *row_at(const lap_rows *rows, size_t index) {
    return (const float16_t *)rows->data + index * rows->stride;
}

#define FOR_SUMS UNROLLED for (size_t i = 0; i < height; i++) UNROLLED for (size_t j = 0; j < width; j++)

// `height` rows of x from `top` on, and `width` vectors of columns from `first` on.
INLINE void mix_tile(size_t height, size_t width, const lap_rows *matrix, const lap_rows *x, size_t top,
                     size_t first, lap_results out) {
    float16x8_t sums[TILE_HEIGHT][TILE_WIDTH] = {0};
    const float16_t *row = row_at(matrix, 0) + first, *inputs[TILE_HEIGHT];
    UNROLLED for (size_t i = 0; i < height; i++) inputs[i] = row_at(x, top + i);
    for (size_t k = 0; k < matrix->count; k++, row += matrix->stride)
        FOR_SUMS sums[i][j] = vfmaq_n_f16(sums[i][j], vld1q_f16(row + j * LAP_F16_LANES), inputs[i][k]);
    FOR_SUMS {
        float *results = out.data + (top + i) * out.stride + first + j * LAP_F16_LANES;
        float32x4_t low = vld1q_f32(results), high = vld1q_f32(results + LANES);
        vst1q_f32(results, low + vcvt_f32_f16(vget_low_f16(sums[i][j])));
        vst1q_f32(results + LANES, high + vcvt_high_f32_f16(sums[i][j]));
    }
}

INLINE void mix_microtile(size_t height, const lap_rows *matrix, const lap_rows *x, size_t top,
                          lap_results out) {
    size_t at = 0;
    for (; at + TILE_WIDTH * LAP_F16_LANES <= matrix->length; at += TILE_WIDTH * LAP_F16_LANES)
        mix_tile(height, TILE_WIDTH, matrix, x, top, at, out);
    for (; at < matrix->length; at += LAP_F16_LANES) mix_tile(height, 1, matrix, x, top, at, out);
}

static void mix_rows(const lap_rows *matrix, const lap_rows *x, lap_results out) {
    for (size_t top = 0; top < x->count; top += TILE_HEIGHT) switch (x->count - top) {
        case 1: mix_microtile(1, matrix, x, top, out); break;
        case 2: mix_microtile(2, matrix, x, top, out); break;
        case 3: mix_microtile(3, matrix, x, top, out); break;
        default: mix_microtile(TILE_HEIGHT, matrix, x, top, out);
        }
}

const lap_f16_loops lap_f16_loops_arm = {
    .exponentiate = exponentiate,
    .mix_rows = mix_rows,
    .gemm = {LAP_F16_PANEL_COLUMNS, LAP_F16_PANEL_COLUMNS / 2, pack_f16, gemm_tile_f16}};

#endif
