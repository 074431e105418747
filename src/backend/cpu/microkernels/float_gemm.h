// The float GEMM microkernel. A microtile of 6 rows of `a` by one packed panel of `b` is accumulated in
// registers, as outer products.
#ifndef LAP_BACKEND_CPU_MICROKERNELS_FLOAT_GEMM_H
#define LAP_BACKEND_CPU_MICROKERNELS_FLOAT_GEMM_H

#include "backend/cpu/microkernels/functions.h"

// The accumulators take three quarters of the registers.
enum { PANEL_VECTORS = REGISTERS / 8, PANEL_COLUMNS = PANEL_VECTORS * LANES };

#define TWICE _Pragma("GCC unroll 2")
#define FOR_SUMS UNROLLED for (size_t i = 0; i < height; i++) UNROLLED for (size_t j = 0; j < width; j++)

typedef struct microtile {
    const float *a[LAP_MICROTILE_ROWS], *addend[LAP_MICROTILE_ROWS];
    float *y[LAP_MICROTILE_ROWS];
} microtile;

// Gives where the loop over `depth` terms prefetches a line for each: the next part of a long row, or else
// what follows `a_row`, which is likely to be the next rows. Short rows are prefetched here, at once, which
// stalls the arithmetic for longer.
INLINE uintptr_t prefetch_some(lap_prefetch *prefetch, size_t depth, const float *a_row) {
    if (!prefetch->rows) return (uintptr_t)a_row;
    lap_prefetch a = *prefetch;
    uintptr_t start = a.share ? (uintptr_t)a_row : a.row + a.done;
    if (!a.share && (a.done += depth * LAP_CACHE_LINE) >= a.bytes) {
        a.row += a.stride;
        a.rows--;
        a.done = 0;
    }
    for (size_t bytes = 0; bytes < a.share && a.rows; bytes += LAP_CACHE_LINE) {
        __builtin_prefetch((const void *)(a.row + a.done), 0, 2);
        a.done += LAP_CACHE_LINE;
        if (a.done < a.bytes) continue;
        a.row += a.stride;
        a.rows--;
        a.done = 0;
    }
    *prefetch = a;
    return start;
}

// `width` vectors from column `left` on, of which the last has `last` elements.
INLINE void multiply_panel(size_t height, size_t width, size_t last, const lap_gemm_tile *p,
                           const microtile *rows, size_t left) {
    const float *b = p->b + left / PANEL_COLUMNS * p->panel_stride;
    floats sums[LAP_MICROTILE_ROWS][PANEL_VECTORS] = {0};
    uintptr_t ahead = prefetch_some(p->prefetch, p->depth, rows->a[height - 1]);
    TWICE for (const int64_t *k = p->k_offsets, *end = k + p->depth; k < end; k++) {
        floats weights[PANEL_VECTORS];
        UNROLLED for (size_t j = 0; j < width; j++) weights[j] = load_floats(b + j * LANES);
        UNROLLED for (size_t i = 0; i < height; i++) {
            float factor = rows->a[i][*k];
            UNROLLED for (size_t j = 0; j < width; j++) sums[i][j] += weights[j] * factor;
        }
        b += PANEL_COLUMNS;
        __builtin_prefetch((const void *)ahead, 0, 2);
        ahead += LAP_CACHE_LINE;
    }
    if (p->addend.data)
        FOR_SUMS sums[i][j] += load_part(rows->addend[i] + left + j * LANES, j + 1 < width ? LANES : last);
    if (p->low > -INFINITY || p->high < INFINITY) FOR_SUMS sums[i][j] = clamp(sums[i][j], p->low, p->high);
    FOR_SUMS store_part(rows->y[i] + left + j * LANES, sums[i][j], j + 1 < width ? LANES : last);
}

INLINE void multiply_microtile(size_t height, const lap_gemm_tile *p, const microtile *rows) {
    size_t left = 0;
    for (; left + PANEL_COLUMNS <= p->columns; left += PANEL_COLUMNS)
        multiply_panel(height, PANEL_VECTORS, LANES, p, rows, left);
    size_t rest = p->columns - left;
    UNROLLED for (size_t width = 1; width <= PANEL_VECTORS; width++) if (lap_div_up(rest, LANES) == width)
        multiply_panel(height, width, rest - (width - 1) * LANES, p, rows, left);
}

// These two are not inlined, so that they have enough registers for their rows' addresses.
__attribute__((noinline)) static void multiply_whole_microtile(const lap_gemm_tile *p,
                                                               const microtile *rows) {
    multiply_microtile(LAP_MICROTILE_ROWS, p, rows);
}

__attribute__((noinline)) static void multiply_half_microtile(const lap_gemm_tile *p, const microtile *rows) {
    multiply_microtile(LAP_MICROTILE_ROWS / 2, p, rows);
}

// The rows of a microtile stay in the L1 cache while all the panels of `b` stream past. A microtile that is
// short of rows repeats the last one.
static void gemm_tile(const lap_gemm_tile *p) {
    for (size_t top = 0; top < p->rows; top += LAP_MICROTILE_ROWS) {
        size_t height = LAP_MIN(p->rows - top, LAP_MICROTILE_ROWS);
        microtile rows;
        UNROLLED for (size_t i = 0; i < LAP_MICROTILE_ROWS; i++) {
            size_t row = top + LAP_MIN(i, height - 1);
            rows.a[i] = p->a.data + p->a.offsets[row];
            rows.y[i] = p->y.data + p->y.offsets[row];
            rows.addend[i] = p->addend.data ? p->addend.data + p->addend.offsets[row] : NULL;
        }
        (height > LAP_MICROTILE_ROWS / 2 ? multiply_whole_microtile : multiply_half_microtile)(p, &rows);
    }
}

#endif
