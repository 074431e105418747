// The inner loops of float products with many rows.
#ifndef LAP_BACKEND_CPU_SIMD_PATCH_H
#define LAP_BACKEND_CPU_SIMD_PATCH_H

#include "backend/cpu/simd/functions.h"

// A band's sums for one slab take three quarters of the registers.
enum { SLAB_VECTORS = REGISTERS / 8, SLAB_COLUMNS = SLAB_VECTORS * LANES };

typedef struct band {
    const float *a[LAP_BAND_ROWS], *addend[LAP_BAND_ROWS];
    float *y[LAP_BAND_ROWS];
} band;

// Works on whole vectors, from column `left` of the band.
INLINE void multiply_slab(size_t height, size_t width, const lap_patch *p, const band *rows, const float *b,
                          size_t left) {
    floats sums[LAP_BAND_ROWS][SLAB_VECTORS] = {0};
    _Pragma("GCC unroll 2") for (const int64_t *step = p->steps, *end = step + p->depth; step < end; step++) {
        floats weights[SLAB_VECTORS];
        UNROLLED for (size_t j = 0; j < width; j++) weights[j] = load_floats(b + j * LANES);
        UNROLLED for (size_t i = 0; i < height; i++) {
            float factor = rows->a[i][*step];
            UNROLLED for (size_t j = 0; j < width; j++) sums[i][j] += weights[j] * factor;
        }
        b += SLAB_COLUMNS;
    }
    if (p->addend.data)
        UNROLLED for (size_t i = 0; i < height; i++) UNROLLED for (size_t j = 0; j < width; j++) sums[i][j] +=
            load_floats(rows->addend[i] + left + j * LANES);
    if (p->low > -INFINITY || p->high < INFINITY)
        UNROLLED for (size_t i = 0; i < height; i++) UNROLLED for (size_t j = 0; j < width; j++) sums[i][j] =
            clamp(sums[i][j], p->low, p->high);
    UNROLLED for (size_t i = 0; i < height; i++) {
        float *y = rows->y[i] + left;
        UNROLLED for (size_t j = 0; j < width; j++) store_floats(y + j * LANES, sums[i][j]);
    }
}

INLINE void multiply_vectors(size_t height, size_t vectors, const lap_patch *p, const band *rows,
                             const float *b) {
    size_t left = 0;
    for (; vectors >= SLAB_VECTORS;
         vectors -= SLAB_VECTORS, left += SLAB_COLUMNS, b += p->depth * SLAB_COLUMNS)
        multiply_slab(height, SLAB_VECTORS, p, rows, b, left);
    UNROLLED for (size_t width = 1; width < SLAB_VECTORS; width++) if (vectors == width)
        multiply_slab(height, width, p, rows, b, left);
}

static void multiply_band(size_t height, size_t vectors, const lap_patch *p, const band *rows,
                          const float *b) {
    if (height > LAP_BAND_ROWS / 2)
        multiply_vectors(LAP_BAND_ROWS, vectors, p, rows, b);
    else
        multiply_vectors(LAP_BAND_ROWS / 2, vectors, p, rows, b);
}

// A last slab that ends within a vector goes through whole rows on the stack.
static void multiply_ragged(size_t height, const lap_patch *p, const band *rows, size_t left) {
    float padded[LAP_BAND_ROWS][SLAB_COLUMNS] = {0};
    size_t columns = p->columns - left;
    band whole = *rows;
    for (size_t i = 0; i < LAP_BAND_ROWS; i++) whole.addend[i] = whole.y[i] = padded[i];
    for (size_t i = 0; p->addend.data && i < height; i++)
        memcpy(padded[i], rows->addend[i] + left, columns * sizeof(float));
    multiply_band(height, lap_div_up(columns, LANES), p, &whole, p->b + left * p->depth);
    for (size_t i = 0; i < height; i++) memcpy(rows->y[i] + left, padded[i], columns * sizeof(float));
}

// A band of `a` stays in the first cache while all of `b` passes it. The last row stands in for any past it.
static void multiply_patch(const lap_patch *p) {
    size_t whole = p->columns % LANES ? p->columns / SLAB_COLUMNS * SLAB_COLUMNS : p->columns;
    for (size_t top = 0; top < p->rows; top += LAP_BAND_ROWS) {
        size_t height = LAP_MIN(p->rows - top, LAP_BAND_ROWS);
        band rows;
        UNROLLED for (size_t i = 0; i < LAP_BAND_ROWS; i++) {
            size_t row = top + LAP_MIN(i, height - 1);
            rows.a[i] = p->a.data + p->a.offsets[row];
            rows.y[i] = p->y.data + p->y.offsets[row];
            rows.addend[i] = p->addend.data ? p->addend.data + p->addend.offsets[row] : NULL;
        }
        multiply_band(height, whole / LANES, p, &rows, p->b);
        if (whole < p->columns) multiply_ragged(height, p, &rows, whole);
    }
}

#endif
