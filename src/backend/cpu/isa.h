// The inner loops of the tuned kernels. simd/ builds this table once for each instruction set.
#ifndef LAP_BACKEND_CPU_ISA_H
#define LAP_BACKEND_CPU_ISA_H

#include "backend/cpu/panels.h"

enum {
    LAP_MAX_LANES = 16,
    LAP_TILE_ROWS = 64,   // of a matrix; a multiple of any panel
    LAP_TILE_TOKENS = 32, // that share one unpacking of the weights
};

// Activations rounded to 15 bits, as two int8 digits: each is about scale * (high * 128 + low). One digit is
// faster, but moves a real model's logits by several percent.
enum { LAP_DIGIT_BITS = 7, LAP_STRIP_MAX = INT8_MAX << LAP_DIGIT_BITS };
typedef struct lap_strip {
    int8_t high[LAP_STRIP], low[LAP_STRIP];
    float scale;
    float sum, half_sum[2]; // before scaling
} lap_strip;

// Rows of f32, f16 or bf16 that lie `stride` elements apart.
typedef struct lap_rows {
    lap_type type;
    const void *data;
    size_t count, length, stride;
} lap_rows;

// Rows of f32 results, each with room for a multiple of LAP_MAX_LANES.
typedef struct lap_results {
    float *data;
    size_t stride;
} lap_results;

typedef struct lap_cpu_isa {
    size_t lanes;

    // Rounds `strips` strips of x to out[0], out[stride], and so on.
    void (*quantize)(const float *x, size_t strips, lap_strip *out, size_t stride);
    // out[token][row] = x[token] . panel[row], where x is stored [strip][token] and `out` has LAP_TILE_ROWS
    // columns.
    void (*multiply_panel)(lap_type type, const void *panel, size_t strips, const lap_strip *x, size_t tokens,
                           float *out);
    void (*decode_panel_row)(lap_type type, const void *panel, size_t strips, size_t lane, float *out);

    // out[i][j] = x[i] . matrix[j], where x is f32.
    void (*dot_rows)(const lap_rows *matrix, const lap_rows *x, lap_results out);
    // out[i] += the sum over j of x[i][j] * matrix[j], where x is f32 and the matrix is f32 or f16.
    void (*mix_rows)(const lap_rows *matrix, const lap_rows *x, lap_results out);

    // These two work on whole vectors, so rows need room for a multiple of LAP_MAX_LANES.
    // x = exp(x - max(x)), and gives the sum.
    float (*exponentiate)(float *x, size_t n);
    // gate = silu(gate) * up
    void (*gate)(float *gate, const float *up, size_t n);
} lap_cpu_isa;

// Each exists only on its own architecture, but for the first.
extern const lap_cpu_isa lap_isa_portable, lap_isa_avx2, lap_isa_neon, lap_isa_dotprod;

#endif
