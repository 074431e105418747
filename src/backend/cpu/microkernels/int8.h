// The microkernels for statically quantized layers, whose activations are 8-bit codes in memory, as a table
// of function pointers. They may read up to LAP_CODES_SLACK bytes past the last code.
#ifndef LAP_BACKEND_CPU_MICROKERNELS_INT8_H
#define LAP_BACKEND_CPU_MICROKERNELS_INT8_H

#include "backend/cpu/microkernels/isa.h"

enum { LAP_BYTE_VALUES = 256 };
enum { LAP_QUAD = 4 }; // the bytes of a lane, which one instruction multiplies and sums

// What a byte stands for: (byte - zero) * scale. Results are clamped to the bytes from `low` to `high`.
typedef struct lap_coding {
    float scale; // 0 for elements that are f32
    int32_t zero, low, high;
} lap_coding;

// Packed weights are panels of `panel_columns` output channels. The last may be narrower, by whole vectors. A
// panel has these for each of its columns in turn, and then its codes, as int8 [step][column][step_bytes].
typedef enum lap_panel_header {
    LAP_PANEL_STARTS, // i32: what a sum starts from, which makes up for the activations' zero point
    LAP_PANEL_SCALES, // f32: y = sum * scale + bias, in steps of the result's scale if it has one
    LAP_PANEL_BIASES, // f32
    LAP_PANEL_HEADERS,
} lap_panel_header;

// One tile of a product. Row i of x is runs of `run_bytes`, each at x + x_rows[i] + runs[r].
typedef struct lap_int8_tile {
    size_t rows, columns;
    const uint8_t *x;
    const int64_t *x_rows, *runs;
    size_t run_count, run_bytes;
    const char *panels;
    size_t column_bytes;       // of a panel, with its header
    const int32_t *row_starts; // adds to the sums of each row; may be NULL
    void *y;
    size_t y_stride; // in elements
    lap_coding coding;
    float low, high; // of results that are f32
} lap_int8_tile;

typedef struct lap_int8_loops {
    lap_codes codes; // whichever the dot product instruction multiplies by signed weights
    size_t panel_columns, step_bytes;

    // y = x * weights. A run has a multiple of `step_bytes`.
    void (*multiply)(const lap_int8_tile *tile);
    // The same for a depthwise convolution: a run has a quad for each column, and is one step of LAP_QUAD.
    void (*multiply_columns)(const lap_int8_tile *tile);
    // Quad i of y gets byte i of each row. It may write up to LAP_CODES_SLACK quads too many.
    void (*interleave)(uint8_t *y, const uint8_t *const rows[LAP_QUAD], size_t count);
    // The sums or maxima of a run's codes, as the numbers that they stand for. `run` has no weights.
    void (*pool)(const lap_window_run *run, lap_coding coding);

    // The planes of these three have adjacent columns.
    void (*look_up)(lap_plane y, const uint8_t table[LAP_BYTE_VALUES], lap_plane x, size_t rows,
                    size_t columns);
    void (*encode)(lap_plane y, lap_coding coding, lap_plane x, size_t rows, size_t columns);
    void (*decode)(lap_plane y, lap_coding coding, lap_plane x, size_t rows, size_t columns);
} lap_int8_loops;

#endif
