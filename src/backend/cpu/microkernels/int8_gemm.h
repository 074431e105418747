// The GEMM and the depthwise convolution of 8-bit codes. A microtile of rows by one panel is summed in
// registers over its whole depth, exactly, and then scaled and rounded once.
#ifndef LAP_BACKEND_CPU_MICROKERNELS_INT8_GEMM_H
#define LAP_BACKEND_CPU_MICROKERNELS_INT8_GEMM_H

#include "backend/cpu/microkernels/int8_codes.h"

enum { INT8_COLUMNS = INT8_VECTORS * LANES, FEW_ROWS = 2 };

#define FOR_ROWS UNROLLED for (size_t i = 0; i < height; i++)
#define FOR_VECTORS UNROLLED for (size_t j = 0; j < width; j++)

#ifdef MASKED_OCTETS
enum { HAS_MASKED_OCTETS = true };
#else
enum { HAS_MASKED_OCTETS = false };
#endif

#ifndef SPLIT_SUMS
typedef ints code_sums;

INLINE code_sums begin_sums(ints start) {
    return start;
}

INLINE ints end_sums(code_sums sums) {
    return sums;
}
#endif

typedef code_sums int8_microtile[INT8_ROWS][INT8_VECTORS];

#ifndef LANE_PRODUCTS
INLINE code_sums add_quad_products(code_sums sums, words weights, const uint8_t *x) {
    return add_products(sums, weights, (words){0} + load_quad(x, 0));
}
#endif

#ifndef STEP_BYTES
#define STEP_BYTES LAP_QUAD

INLINE void multiply_step(size_t height, size_t width, int8_microtile sums, const uint8_t *const *x,
                          int64_t k, const char *weights) {
    words w[INT8_VECTORS];
    FOR_VECTORS w[j] = load_words(weights + j * VECTOR_BYTES);
    FOR_ROWS FOR_VECTORS sums[i][j] = add_quad_products(sums[i][j], w[j], x[i] + k);
}

INLINE void pair_rows(size_t height, size_t width, int8_microtile sums) {
    (void)height, (void)width, (void)sums;
}
#endif

// The compile-time constants that one copy of the loop is specialized for.
typedef struct int8_form {
    bool is_depthwise;
    size_t height, width; // the latter in vectors
} int8_form;

INLINE void sum_runs(int8_form f, const lap_int8_tile *p, int8_microtile sums, const uint8_t *const *x,
                     const char *weights) {
    const size_t height = f.height, width = f.width;
    const int64_t *run = p->runs, *last = run + p->run_count - 1;
    if (f.is_depthwise) {
        do {
            FOR_VECTORS {
                words w = load_words(weights + j * VECTOR_BYTES);
                FOR_ROWS sums[i][j] = add_products(sums[i][j], w, load_words(x[i] + *run + j * VECTOR_BYTES));
            }
            weights += width * VECTOR_BYTES;
        } while (run++ < last);
        return;
    }
    pair_rows(height, width, sums);
    // One loop for all the runs, since GCC would move the sums between registers around an inner one.
    const int64_t run_bytes = (int64_t)p->run_bytes;
    for (int64_t k = *run, end = k + run_bytes;;) {
        multiply_step(height, width, sums, x, k, weights);
        weights += width * LANES * STEP_BYTES;
        k += STEP_BYTES;
        if (__builtin_expect(k < end, true)) continue;
        if (run == last) break;
        k = *++run;
        end = k + run_bytes;
    }
    pair_rows(height, width, sums);
}

// Reading the bias again for each row costs a load, where Arm would otherwise copy a register.
INLINE void scale_row(size_t width, const ints *sums, const floats *scales, const char *biases,
                      floats y[LAP_QUAD]) {
    FOR_VECTORS y[j] = to_floats(sums[j]) * scales[j] + load_floats(biases + j * VECTOR_BYTES);
    UNROLLED for (size_t j = width; j < LAP_QUAD; j++) y[j] = y[j % width];
}

// `count` columns from `left` on, of the rows from `top` on. A microtile that is short of rows repeats the
// last.
INLINE void multiply_codes(int8_form f, const lap_int8_tile *p, size_t top, size_t left, size_t count) {
    const size_t height = f.height, width = f.width, header_bytes = width * VECTOR_BYTES;
    const size_t last = height == FEW_ROWS ? LAP_MIN(p->rows - top, height) - 1 : height - 1;
    const char *panel = p->panels + left * p->column_bytes, *biases = panel + LAP_PANEL_BIASES * header_bytes;
    const uint8_t *x[INT8_ROWS];
    int8_microtile running;
    FOR_ROWS x[i] = p->x + p->x_rows[top + LAP_MIN(i, last)] + (f.is_depthwise ? left * LAP_QUAD : 0);
    FOR_ROWS FOR_VECTORS running[i][j] = begin_sums((ints)load_words(panel + j * VECTOR_BYTES));
    sum_runs(f, p, running, x, panel + LAP_PANEL_HEADERS * header_bytes);

    ints sums[INT8_ROWS][INT8_VECTORS];
    floats scales[INT8_VECTORS], y[LAP_QUAD];
    FOR_ROWS FOR_VECTORS sums[i][j] = end_sums(running[i][j]);
    if (!f.is_depthwise && __builtin_expect(p->row_starts != NULL, false))
        FOR_ROWS FOR_VECTORS sums[i][j] =
            (ints)((words)sums[i][j] + (uint32_t)p->row_starts[top + LAP_MIN(i, last)]);
    FOR_VECTORS scales[j] = load_floats(panel + LAP_PANEL_SCALES * header_bytes + j * VECTOR_BYTES);
    const size_t stride = p->y_stride, place = top * stride + left;
    const lap_coding coding = p->coding;
    if (__builtin_expect(coding.scale == 0, false)) {
        const float low = p->low, high = p->high;
        float *to = (float *)p->y + place;
        FOR_ROWS {
            scale_row(width, sums[i], scales, biases, y);
            FOR_VECTORS store_part(to + LAP_MIN(i, last) * stride + j * LANES, clamp(y[j], low, high),
                                   j + 1 < width ? LANES : count - j * LANES);
        }
        return;
    }
    uint8_t *to = (uint8_t *)p->y + place;
    // Without a masked store, the last few columns take a call, around which the sums would be spilled.
    uint8_t spare[INT8_ROWS][INT8_COLUMNS];
    bool is_direct = HAS_MASKED_OCTETS || count == width * LANES;
    uint8_t *first = is_direct ? to : spare[0];
    const size_t step = is_direct ? stride : INT8_COLUMNS;
    FOR_ROWS {
        scale_row(width, sums[i], scales, biases, y);
        store_octets(first + LAP_MIN(i, last) * step, to_codes(y, coding),
                     HAS_MASKED_OCTETS ? count : width * LANES);
    }
    for (size_t i = 0; !is_direct && i <= last; i++) memcpy(to + i * stride, spare[i], count);
}

// A panel stays in the L1 cache, if it fits, while the rows pass it.
INLINE void multiply_tile(bool is_depthwise, const lap_int8_tile *p) {
    for (size_t left = 0; left < p->columns; left += INT8_COLUMNS) {
        size_t count = LAP_MIN(p->columns - left, INT8_COLUMNS);
        UNROLLED for (size_t width = 1; width <= INT8_VECTORS; width++) {
            if (lap_div_up(count, LANES) != width) continue;
            size_t top = 0;
            for (; top + INT8_ROWS <= p->rows; top += INT8_ROWS)
                multiply_codes((int8_form){is_depthwise, INT8_ROWS, width}, p, top, left, count);
            for (; top < p->rows; top += FEW_ROWS)
                multiply_codes((int8_form){is_depthwise, FEW_ROWS, width}, p, top, left, count);
        }
    }
}

static void multiply_rows(const lap_int8_tile *tile) {
    multiply_tile(false, tile);
}

static void multiply_columns(const lap_int8_tile *tile) {
    multiply_tile(true, tile);
}

static const lap_int8_loops int8_loops = {
    .codes = CODES,
    .panel_columns = INT8_COLUMNS,
    .step_bytes = STEP_BYTES,
    .multiply = multiply_rows,
    .multiply_columns = multiply_columns,
    .interleave = interleave,
    .pool = pool_codes,
    .look_up = look_up_codes,
    .encode = encode,
    .decode = decode,
};

#endif
