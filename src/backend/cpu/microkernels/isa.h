// The float microkernels, as a table of function pointers. This folder compiles the same sources into one
// table for each instruction set (ISA). The kernels in ops/ cut their work into tiles, and call these on
// each.
#ifndef LAP_BACKEND_CPU_MICROKERNELS_ISA_H
#define LAP_BACKEND_CPU_MICROKERNELS_ISA_H

#include "backend/cpu/microkernels/integers.h"
#include "backend/cpu/microkernels/line.h"

// What kernels and microkernels may need. A kernel set is a mask of these.
typedef enum lap_cpu_feature {
    LAP_CPU_VECTORS = 1 << 0,          // the compiler's portable vectors, which every processor has
    LAP_CPU_INT8_ACTIVATIONS = 1 << 1, // no instruction: activations may be rounded to 8 bits
    LAP_CPU_AVX2 = 1 << 2,             // with FMA and F16C
    LAP_CPU_AVX_VNNI = 1 << 3,
    LAP_CPU_AVX512 = 1 << 4, // BW, DQ and VL
    LAP_CPU_AVX512_VNNI = 1 << 5,
    LAP_CPU_NEON = 1 << 6,
    LAP_CPU_DOTPROD = 1 << 7,
    LAP_CPU_I8MM = 1 << 8,
    LAP_CPU_FP16 = 1 << 9, // Arm's f16 arithmetic
    LAP_CPU_SME2 = 1 << 10,
    LAP_CPU_F16_PRODUCTS = 1 << 11, // no instruction: the user lets float models be multiplied in f16
} lap_cpu_feature;

enum {
    LAP_MAX_LANES = 16,
    LAP_CACHE_LINE = 64,
    LAP_SPIN_VECTORS = 12,  // enough to hide a multiply-add's latency
    LAP_MICROTILE_ROWS = 6, // of the float GEMM, whose accumulators stay in registers
    LAP_SCORES_STEP = 32,   // attention's scores are exponentiated in multiples of this many
    LAP_F16_LANES = 8,
    LAP_F16_PANEL_COLUMNS = 32,
    LAP_MAX_GEMM_DEPTH = 192, // of a tile of the f16 GEMM
    LAP_F16_TERMS = 32,       // the most that are summed in f16, which then errs by about 0.1%
};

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

// A 2-D view, with the strides in elements from row to row and from column to column.
typedef struct lap_plane {
    void *data;
    int64_t down, across;
} lap_plane;

// Rows at arbitrary offsets from `data`, like the indirection buffer of an indirect GEMM.
typedef struct lap_listed_rows {
    float *data;
    const int64_t *offsets;
} lap_listed_rows;

// Memory to prefetch while a tile is computed: `rows` runs of `bytes`, `stride` apart. It need not all exist.
typedef struct lap_prefetch {
    uintptr_t row;
    size_t rows, bytes, stride;
    // Bytes: prefetched of the first row, and to prefetch for each microtile and panel. With a share of 0,
    // each term of the sums prefetches one line, which suits long rows.
    size_t done, share;
} lap_prefetch;

// One tile of a float GEMM: y = clamp(a * b + addend). Element k of a row of `a` is k_offsets[k] from its
// start. `b` is packed as [panel][k][panel_columns], with its panels `panel_stride` apart.
typedef struct lap_gemm_tile {
    size_t rows, columns, depth;
    lap_listed_rows y, a, addend; // the addend may be y, or lack data
    const int64_t *k_offsets;
    const float *b;
    size_t panel_stride;
    float low, high;
    lap_prefetch *prefetch;
} lap_gemm_tile;

typedef struct lap_gemm_loops {
    size_t panel_columns, term_floats; // the latter is the room that a row of a panel takes
    // Copies some rows of one panel into it, in the type that `tile` reads.
    void (*pack)(lap_plane y, lap_type type, lap_plane x, size_t rows, size_t columns);
    void (*tile)(const lap_gemm_tile *tile);
} lap_gemm_loops;

// F(4x4, 3x3) evaluates at 0, at plus and minus these two, and at infinity. Its error is a few times smaller
// than with 1 and 2.
#define LAP_WINOGRAD_A 0.625F
#define LAP_WINOGRAD_B 1.5F
enum { LAP_WINOGRAD_POINTS = 6 };

// Some channels of one tile of Winograd's convolution, with 2 or 4 outputs a side.
typedef struct lap_winograd_tile {
    size_t side, channels;
    float *pixels[LAP_WINOGRAD_POINTS * LAP_WINOGRAD_POINTS]; // the square of inputs or outputs, row by row
    float *points; // side + 2 squared, `stride` apart, each with room for whole vectors
    size_t stride;
    const float *bias; // these three are for the output
    float low, high;
} lap_winograd_tile;

typedef enum lap_tap_rule { LAP_TAPS_WEIGHTED, LAP_TAPS_SUM, LAP_TAPS_MAX } lap_tap_rule;

// A run of neighbouring output pixels of a depthwise convolution or a pool, for which the same taps (the
// places of the window) are inside the image. Channels are adjacent, and `x` and `weights` are those of the
// first such tap.
typedef struct lap_window_run {
    lap_tap_rule rule;
    size_t pixels, channels;
    lap_plane y, x; // a row for each pixel
    int64_t taps[LAP_SPATIAL_AXES], x_steps[LAP_SPATIAL_AXES], weight_steps[LAP_SPATIAL_AXES];
    const float *weights, *bias;
    float low, high;
} lap_window_run;

enum { LAP_DEPTHWISE_SIDE = 3 };

// Neighbouring output pixels of a 3x3 depthwise convolution, whose stride along the row is 1 or 2. Only the
// very first and the very last column that they meet may be padding.
typedef struct lap_depthwise_row {
    size_t pixels, channels, stride;
    const float *x[LAP_DEPTHWISE_SIDE]; // the first column inside the image; NULL for a row of padding
    float *y;
    int64_t x_step, y_step; // from pixel to pixel
    bool lacks_first, lacks_last;
    const float *weights, *bias; // the former as [tap][channel]
    float low, high;
} lap_depthwise_row;

// Some of lap_cpu_isa's loops in f16 arithmetic. The first two are for attention.
typedef struct lap_f16_loops {
    // The results are f16, and fill the first half of x.
    float (*exponentiate)(float *x, size_t n, float *top);
    // Both operands are f16. The matrix has up to LAP_F16_TERMS rows, of a multiple of LAP_F16_LANES.
    void (*mix_rows)(const lap_rows *matrix, const lap_rows *x, lap_results out);
    lap_gemm_loops gemm;
} lap_f16_loops;

typedef struct lap_cpu_isa {
    size_t lanes;

    // A kernel set fills in these four.
    const lap_integer_loops *integers;
    const lap_integer_loops *outer_products; // with LAP_CPU_SME2
    const lap_f16_loops *f16;                // may be NULL without LAP_CPU_FP16
    unsigned features;                       // of lap_cpu_feature: those that the kernel set allows

    // out[i][j] = x[i] . matrix[j], where x is f32.
    void (*dot_rows)(const lap_rows *matrix, const lap_rows *x, lap_results out);
    // out[i] += the sum over j of x[i][j] * matrix[j], where x is f32 and the matrix is f32 or f16.
    void (*mix_rows)(const lap_rows *matrix, const lap_rows *x, lap_results out);

    lap_gemm_loops gemm;
    void (*winograd_input)(const lap_winograd_tile *tile);
    void (*winograd_output)(const lap_winograd_tile *tile);
    void (*depthwise_row)(const lap_depthwise_row *row);
    void (*slide)(const lap_window_run *run);

    // Copies 32-bit elements as they are, and widens f16 and bf16.
    void (*copy)(lap_plane y, lap_type type, lap_plane x, size_t rows, size_t columns);
    // Whether `map` has a loop for the node's function and type.
    bool (*maps)(const lap_node *node);
    // An elementwise function. `planes` has the output, whose columns are adjacent, and then the inputs,
    // which may also be broadcast along a row.
    void (*map)(const lap_node *node, const lap_plane *planes, size_t rows, size_t columns);
    // y[j] = the sum, maximum or minimum of column j. Either the rows or the columns are adjacent.
    void (*reduce)(const lap_node *node, lap_line y, lap_plane x, size_t rows);

    // Raises `top` to the maximum of x, makes x = exp(x - top), and gives the sum.
    float (*exponentiate)(float *x, size_t n, float *top);
    void (*softmax)(float *y, const float *x, size_t n, lap_softmax_kind kind);
    void (*rms_norm)(float *y, const float *x, const float *weight, size_t n, float epsilon);
    // y = activation(gate) * up
    void (*gate)(lap_gate_activation activation, float *y, const float *gate, const float *up, size_t n);

    // For measuring peak bandwidth and peak arithmetic. One reads `n` floats, a multiple of 64. The other
    // does LAP_SPIN_VECTORS multiply-adds `n` times.
    float (*stream)(const float *x, size_t n);
    float (*spin)(float factor, size_t n);
} lap_cpu_isa;

// Each exists only on its own architecture, but for the first.
extern const lap_cpu_isa lap_isa_portable, lap_isa_avx2, lap_isa_avx512, lap_isa_neon;
extern const lap_f16_loops lap_f16_loops_arm;

#endif
