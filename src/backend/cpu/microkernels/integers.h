// The microkernels for quantized weights, as a table of function pointers. This folder builds one table for
// each kind of integer dot product instruction. Activations are quantized on the fly, 32 at a time, so that
// the dot products are integer ones. pack/panels.h has the layout of the weights.
#ifndef LAP_BACKEND_CPU_MICROKERNELS_INTEGERS_H
#define LAP_BACKEND_CPU_MICROKERNELS_INTEGERS_H

#include "backend/cpu/pack/panels.h"

enum {
    LAP_TILE_ROWS = 64,       // of a matrix; a multiple of any panel
    LAP_MICROTILE_TOKENS = 4, // of the quantized GEMM, whose accumulators stay in registers
    LAP_DIGIT_BITS = 7,
};

// 32 activations of one token, quantized for GEMV. They have 15 bits, split into two int8 "digits" so that
// int8 instructions can multiply them: each is about scale * (high * 128 + low). With one digit, each is
// about scale * high, which is faster but moves a real model's logits by several percent.
typedef struct lap_activation_block {
    int8_t high[LAP_SUB_BLOCK], low[LAP_SUB_BLOCK];
    float scale;
    float sum, half_sum[2]; // before scaling
} lap_activation_block;

// The same for GEMM: one sub-block of each token of a microtile, interleaved.
typedef struct lap_activation_tile {
    union {
        int8_t digits[2][LAP_SUB_BLOCK / 8][LAP_MICROTILE_TOKENS][8];
        int16_t whole[LAP_MICROTILE_TOKENS][LAP_SUB_BLOCK]; // each four in the order 0, 2, 1, 3
    };
    float scale[LAP_MICROTILE_TOKENS];
    float sum[LAP_MICROTILE_TOKENS], half_sum[2][LAP_MICROTILE_TOKENS]; // after scaling
} lap_activation_tile;

// A weight tile: up to LAP_TILE_ROWS rows of a packed matrix, and how many digits the activations have.
typedef struct lap_panel_tile {
    lap_type type;
    const uint8_t *panels;
    size_t rows, row_bytes, sub_blocks, digits;
} lap_panel_tile;

typedef struct lap_integer_loops {
    // Whether one digit is faster than two. The other loops take one only if it is.
    bool (*takes_one_digit)(lap_type type);

    void (*round_token)(const float *x, size_t sub_blocks, size_t digits, lap_activation_block *out);
    // Fills in one of the tokens of a microtile.
    void (*round_into_microtile)(const float *x, size_t sub_blocks, size_t digits, size_t token,
                                 lap_activation_tile *out);

    // out[row] = x . tile[row]
    void (*gemv)(const lap_panel_tile *tile, const lap_activation_block *x, float *out);
    // The same for each token, where x is stored [microtile][sub-block].
    void (*gemm)(const lap_panel_tile *tile, const lap_activation_tile *x, size_t microtiles,
                 float (*out)[LAP_TILE_ROWS]);

    void (*decode_panel_row)(lap_type type, const void *panel, size_t sub_blocks, size_t lane, float *out);
} lap_integer_loops;

// Each exists only on its own architecture, but for the first.
extern const lap_integer_loops lap_integers_portable, lap_integers_avx2, lap_integers_avxvnni,
    lap_integers_avx512bw, lap_integers_avx512, lap_integers_neon, lap_integers_dotprod, lap_integers_i8mm;

#endif
