// The microkernels for quantized weights, as tables of function pointers. This folder builds a GEMV and a
// GEMM for each kind of integer dot product instruction. Activations are rounded to int8 on the fly, with a
// scale for each 32, so that the dot products are integer ones. pack/panels.h has the layout of the weights.
#ifndef LAP_BACKEND_CPU_MICROKERNELS_INTEGERS_H
#define LAP_BACKEND_CPU_MICROKERNELS_INTEGERS_H

#include "backend/cpu/pack/panels.h"

enum {
    LAP_TILE_ROWS = 64, // of a matrix; a multiple of any panel
    LAP_MAX_MICROTILE_TOKENS = 64,
    LAP_MAX_ROUNDED_BYTES = 80, // that 32 activations take once rounded
};

// A weight tile: up to LAP_TILE_ROWS rows of a packed matrix.
typedef struct lap_panel_tile {
    lap_type type;
    const uint8_t *panels;
    size_t rows, row_bytes, sub_blocks;
} lap_panel_tile;

// One token's activations, to be multiplied by weights of `type`. For finer arithmetic a token is multiplied
// twice: as it is, and as the remainder that rounding it leaves.
typedef struct lap_activations {
    const float *data;
    size_t sub_blocks;
    lap_type type;
    bool is_remainder;
} lap_activations;

// A microtile is the rounded activations of the few tokens that the innermost loop takes together. Only these
// loops know its layout.
typedef struct lap_integer_loops {
    size_t fewest_tokens; // for which they are faster than `fewer`
    const struct lap_integer_loops *fewer;

    size_t microtile_tokens; // a power of two
    size_t sub_block_bytes;  // of a microtile
    void (*round)(const lap_activations *x, size_t token, void *microtile);
    // out[token][row] = x[token] . tile[row], where x is a run of whole microtiles.
    void (*multiply)(const lap_panel_tile *tile, const void *x, size_t microtiles,
                     float (*out)[LAP_TILE_ROWS]);

    // Only the loops for one token have it.
    void (*decode_panel_row)(lap_type type, const void *panel, size_t sub_blocks, size_t lane, float *out);

    const struct lap_int8_loops *int8; // only in an instruction set's own table
} lap_integer_loops;

static inline const lap_integer_loops *lap_loops_for(const lap_integer_loops *loops, size_t tokens) {
    while (tokens < loops->fewest_tokens) loops = loops->fewer;
    return loops;
}

// Each exists only on its own architecture, but for the first.
extern const lap_integer_loops lap_integers_portable, lap_integers_avx2, lap_integers_avxvnni,
    lap_integers_avx512bw, lap_integers_avx512, lap_integers_neon, lap_integers_dotprod, lap_integers_i8mm;

// The same interface, but activations and weights are rounded to f16. It has no `fewer`, and takes no
// remainders.
extern const lap_integer_loops lap_outer_products_sme2;

#endif
