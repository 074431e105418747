// The inner loops of float products with many rows.
#ifndef LAP_BACKEND_CPU_SIMD_PATCH_H
#define LAP_BACKEND_CPU_SIMD_PATCH_H

#include "backend/cpu/simd/functions.h"

// A band's sums for one slab take three quarters of the registers.
enum { SLAB_VECTORS = REGISTERS / 8, SLAB_COLUMNS = SLAB_VECTORS * LANES };

#define TWICE _Pragma("GCC unroll 2")
#define FOR_SUMS UNROLLED for (size_t i = 0; i < height; i++) UNROLLED for (size_t j = 0; j < width; j++)

typedef struct band {
    const float *a[LAP_BAND_ROWS], *addend[LAP_BAND_ROWS];
    float *y[LAP_BAND_ROWS];
} band;

INLINE void fetch_ahead(lap_ahead *ahead) {
    if (!ahead->rows) return;
    lap_ahead a = *ahead;
    for (size_t bytes = 0; bytes < a.share && a.rows; bytes += LAP_CACHE_LINE) {
        __builtin_prefetch((const void *)(a.row + a.done), 0, 2);
        a.done += LAP_CACHE_LINE;
        if (a.done < a.bytes) continue;
        a.row += a.stride;
        a.rows--;
        a.done = 0;
    }
    *ahead = a;
}

// `width` vectors from column `left` on, of which the last has `last` elements.
INLINE void multiply_slab(size_t height, size_t width, size_t last, const lap_patch *p, const band *rows,
                          size_t left) {
    const float *b = p->b + left / SLAB_COLUMNS * p->slab_stride;
    floats sums[LAP_BAND_ROWS][SLAB_VECTORS] = {0};
    fetch_ahead(p->ahead);
    TWICE for (const int64_t *step = p->steps, *end = step + p->depth; step < end; step++) {
        floats weights[SLAB_VECTORS];
        UNROLLED for (size_t j = 0; j < width; j++) weights[j] = load_floats(b + j * LANES);
        UNROLLED for (size_t i = 0; i < height; i++) {
            float factor = rows->a[i][*step];
            UNROLLED for (size_t j = 0; j < width; j++) sums[i][j] += weights[j] * factor;
        }
        b += SLAB_COLUMNS;
    }
    if (p->addend.data)
        FOR_SUMS sums[i][j] += load_part(rows->addend[i] + left + j * LANES, j + 1 < width ? LANES : last);
    if (p->low > -INFINITY || p->high < INFINITY) FOR_SUMS sums[i][j] = clamp(sums[i][j], p->low, p->high);
    FOR_SUMS store_part(rows->y[i] + left + j * LANES, sums[i][j], j + 1 < width ? LANES : last);
}

INLINE void multiply_band(size_t height, const lap_patch *p, const band *rows) {
    size_t left = 0;
    for (; left + SLAB_COLUMNS <= p->columns; left += SLAB_COLUMNS)
        multiply_slab(height, SLAB_VECTORS, LANES, p, rows, left);
    size_t rest = p->columns - left;
    UNROLLED for (size_t width = 1; width <= SLAB_VECTORS; width++) if (lap_div_up(rest, LANES) == width)
        multiply_slab(height, width, rest - (width - 1) * LANES, p, rows, left);
}

// Apart from their caller, these have enough registers for their rows' addresses.
__attribute__((noinline)) static void multiply_whole_band(const lap_patch *p, const band *rows) {
    multiply_band(LAP_BAND_ROWS, p, rows);
}

__attribute__((noinline)) static void multiply_half_band(const lap_patch *p, const band *rows) {
    multiply_band(LAP_BAND_ROWS / 2, p, rows);
}

// A band of `a` stays in the first cache while all of `b` passes it. The last row stands in for any past it.
static void multiply_patch(const lap_patch *p) {
    for (size_t top = 0; top < p->rows; top += LAP_BAND_ROWS) {
        size_t height = LAP_MIN(p->rows - top, LAP_BAND_ROWS);
        band rows;
        UNROLLED for (size_t i = 0; i < LAP_BAND_ROWS; i++) {
            size_t row = top + LAP_MIN(i, height - 1);
            rows.a[i] = p->a.data + p->a.offsets[row];
            rows.y[i] = p->y.data + p->y.offsets[row];
            rows.addend[i] = p->addend.data ? p->addend.data + p->addend.offsets[row] : NULL;
        }
        (height > LAP_BAND_ROWS / 2 ? multiply_whole_band : multiply_half_band)(p, &rows);
    }
}

#endif
