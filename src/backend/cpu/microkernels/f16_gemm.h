// The float GEMM with f16 products, on Arm. Its operands in memory stay f32, but for the packed panels. Runs
// of terms are summed in f16, and gathered in f32.
#ifndef LAP_BACKEND_CPU_MICROKERNELS_F16_GEMM_H
#define LAP_BACKEND_CPU_MICROKERNELS_F16_GEMM_H

#include "backend/cpu/microkernels/functions.h"

enum {
    F16_VECTORS = LAP_F16_PANEL_COLUMNS / LAP_F16_LANES,
    RUN_TERMS = 2 * LAP_F16_TERMS, // their error is about 1e-3
    ROWS = LAP_MICROTILE_ROWS,
    ROW_HALVES = LAP_MAX_GEMM_DEPTH + LAP_F16_LANES,
};

INLINE float16x8_t narrow(const float *x) {
    return vcvt_high_f16_f32(vcvt_f16_f32(vld1q_f32(x)), vld1q_f32(x + LANES));
}

static void pack_f16(lap_plane y, lap_type type, lap_plane x, size_t rows, size_t columns) {
    enum { PACKED_ROWS = 32 };
    float wide[PACKED_ROWS][LAP_F16_PANEL_COLUMNS] = {0};
    for (int64_t top = 0; top < (int64_t)rows; top += PACKED_ROWS) {
        size_t count = LAP_MIN(rows - (size_t)top, PACKED_ROWS);
        lap_plane from = {(char *)x.data + top * x.down * lap_types[type].block_bytes, x.down, x.across};
        lap_isa_neon.copy((lap_plane){wide, LAP_F16_PANEL_COLUMNS, 1}, type, from, count, columns);
        for (int64_t i = 0; i < (int64_t)count; i++)
            UNROLLED for (size_t j = 0; j < LAP_F16_PANEL_COLUMNS; j += LAP_F16_LANES)
                vst1q_f16((float16_t *)y.data + (top + i) * y.down + j, narrow(&wide[i][j]));
    }
}

typedef struct f16_microtile {
    float16_t a[ROWS][ROW_HALVES];
    const float *addend[ROWS];
    float *y[ROWS];
} f16_microtile;

// The terms from `first` to just before `end`, for `width` vectors from column `left` on, which have `count`
// columns.
INLINE void multiply_run(size_t height, size_t width, size_t count, const lap_gemm_tile *p,
                         const f16_microtile *rows, size_t left, size_t first, size_t end) {
    const float16_t *b = (const float16_t *)(p->b + left / LAP_F16_PANEL_COLUMNS * p->panel_stride) +
                         first * LAP_F16_PANEL_COLUMNS;
    float16x8_t sums[ROWS][F16_VECTORS] = {0};
    for (const float16_t *a = rows->a[0] + first, *last = rows->a[0] + end; a < last;
         a++, b += LAP_F16_PANEL_COLUMNS) {
        float16x8_t weights[F16_VECTORS];
        UNROLLED for (size_t j = 0; j < width; j++) weights[j] = vld1q_f16(b + j * LAP_F16_LANES);
        UNROLLED for (size_t i = 0; i < height; i++) {
            float16x4_t factor = vld1_f16(a + i * ROW_HALVES);
            UNROLLED for (size_t j = 0; j < width; j++) sums[i][j] =
                vfmaq_lane_f16(sums[i][j], weights[j], factor, 0);
        }
    }
    static const float zeros[LAP_F16_PANEL_COLUMNS];
    const float low = end == p->depth ? p->low : -INFINITY, high = end == p->depth ? p->high : INFINITY;
    const bool clamps = low > -INFINITY || high < INFINITY;
    UNROLLED for (size_t i = 0; i < height; i++) {
        float *y = rows->y[i] + left;
        const float *addend = first ? y : rows->addend[i] ? rows->addend[i] + left : zeros;
        floats v[2 * F16_VECTORS];
        UNROLLED for (size_t j = 0; j < 2 * width; j++) {
            v[j] = (floats)(j % 2 ? vcvt_high_f32_f16(sums[i][j / 2])
                                  : vcvt_f32_f16(vget_low_f16(sums[i][j / 2])));
            if (j * LANES < count) v[j] += load_part(addend + j * LANES, count - j * LANES);
        }
        if (clamps) UNROLLED for (size_t j = 0; j < 2 * width; j++) v[j] = clamp(v[j], low, high);
        UNROLLED for (size_t j = 0; j < 2 * width; j++) if (j * LANES < count)
            store_part(y + j * LANES, v[j], count - j * LANES);
    }
}

INLINE void multiply_rows(size_t height, const lap_gemm_tile *p, const f16_microtile *rows) {
    size_t step = LAP_MAX(lap_div_up(p->depth, LAP_MAX(lap_div_up(p->depth, RUN_TERMS), 1)), 1);
    for (size_t left = 0; left < p->columns; left += LAP_F16_PANEL_COLUMNS)
        for (size_t first = 0; first < LAP_MAX(p->depth, 1); first += step) {
            size_t count = p->columns - left, end = LAP_MIN(first + step, p->depth);
            if (count >= LAP_F16_PANEL_COLUMNS)
                multiply_run(height, F16_VECTORS, LAP_F16_PANEL_COLUMNS, p, rows, left, first, end);
            else if (count == 3 * LAP_F16_LANES)
                multiply_run(height, 3, count, p, rows, left, first, end);
            else if (count > 2 * LAP_F16_LANES)
                multiply_run(height, F16_VECTORS, count, p, rows, left, first, end);
            else
                multiply_run(height, 2, count, p, rows, left, first, end);
        }
}

// Sets bit i if terms 8i to 8i + 7 are adjacent.
static uint32_t find_dense_terms(const lap_gemm_tile *p) {
    uint32_t dense = ((uint32_t)1 << p->depth / LAP_F16_LANES) - 1;
    for (size_t k = 1; k < p->depth; k++)
        if (k % LAP_F16_LANES && p->k_offsets[k] != p->k_offsets[k - 1] + 1)
            dense &= ~((uint32_t)1 << k / LAP_F16_LANES);
    return dense;
}

static void narrow_rows(const lap_gemm_tile *p, uint32_t dense, const float *const a[ROWS],
                        f16_microtile *rows) {
    for (size_t k = 0; k < p->depth; k += LAP_F16_LANES, dense >>= 1) {
        if (dense & 1) {
            int64_t offset = p->k_offsets[k];
            UNROLLED for (size_t i = 0; i < ROWS; i++) vst1q_f16(&rows->a[i][k], narrow(a[i] + offset));
            continue;
        }
        for (size_t at = k; at < LAP_MIN(k + LAP_F16_LANES, p->depth); at++)
            UNROLLED for (size_t i = 0; i < ROWS; i++) rows->a[i][at] = (float16_t)a[i][p->k_offsets[at]];
    }
}

// No microtile repeats a row, since a later run adds to what an earlier one stored.
static void gemm_tile_f16(const lap_gemm_tile *p) {
    const uint32_t dense = find_dense_terms(p);
    f16_microtile rows;
    for (size_t top = 0, height; top < p->rows; top += height) {
        height = p->rows - top >= ROWS ? ROWS : p->rows - top >= ROWS / 2 ? ROWS / 2 : 1;
        const float *a[ROWS];
        UNROLLED for (size_t i = 0; i < ROWS; i++) {
            size_t row = top + LAP_MIN(i, height - 1);
            a[i] = p->a.data + p->a.offsets[row];
            rows.y[i] = p->y.data + p->y.offsets[row];
            rows.addend[i] = p->addend.data ? p->addend.data + p->addend.offsets[row] : NULL;
        }
        narrow_rows(p, dense, a, &rows);
        if (height == ROWS)
            multiply_rows(ROWS, p, &rows);
        else if (height == ROWS / 2)
            multiply_rows(ROWS / 2, p, &rows);
        else
            multiply_rows(1, p, &rows);
    }
}

#endif
