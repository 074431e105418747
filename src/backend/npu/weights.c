#include "backend/npu/weights.h"

#include <math.h>

#include "base/arith.h"

#define EXACT 1e-4F         // of a step: a few roundings of the largest code
#define LARGEST_BIAS 0x1p30 // leaves a sum room in 32 bits

typedef struct grid {
    float scale; // 0 for none
    int zero;    // counted from the lowest code
} grid;

// Weights that might share a grid.
typedef struct run {
    const float *weights;
    size_t count;
    float least_scale; // below which a bias overflows
    float idle_scale;  // for weights that are all zero
} run;

static bool lies_on(const run *r, float scale) {
    float inverse = 1 / scale;
    for (size_t i = 0; i < r->count; i++) {
        float steps = r->weights[i] * inverse;
        if (!(fabsf(steps - lap_nearest(steps)) <= EXACT)) return false;
    }
    return true;
}

// The largest weight is some number of steps. The finest grid serves a bias best. Unless `skewed`, its zero
// is in the middle.
static grid find_grid(const run *r, bool skewed) {
    float low = 0, high = 0;
    for (size_t i = 0; i < r->count; i++)
        low = LAP_MIN(low, r->weights[i]), high = LAP_MAX(high, r->weights[i]);
    float largest = fmaxf(-low, high), idle = fmaxf(r->idle_scale, r->least_scale);
    if (largest == 0) return (grid){lies_on(r, idle) ? idle : 0, LAP_SIGNED_SHIFT};
    for (int steps = skewed ? UINT8_MAX : LAP_SIGNED_SHIFT; steps > 0; steps--) {
        float scale = largest / (float)steps;
        if (!isnormal(scale) || scale < r->least_scale) continue;
        int zero = skewed ? (int)lap_nearest(-low / scale) : LAP_SIGNED_SHIFT;
        if (lap_nearest(high / scale) <= (float)(UINT8_MAX - zero) && lies_on(r, scale))
            return (grid){scale, zero};
    }
    return (grid){0};
}

static float bias_of(const lap_filter *f, size_t row) {
    return f->bias ? f->bias[(int64_t)row * f->bias_stride] : 0;
}

static run run_of(const lap_translation *t, const lap_filter *f, float input_scale, size_t first,
                  size_t rows) {
    float bias = 0;
    for (size_t row = first; row < first + rows; row++) bias = fmaxf(bias, fabsf(bias_of(f, row)));
    return (run){f->weights + first * f->columns, rows * f->columns,
                 (float)(bias / input_scale / LARGEST_BIAS),
                 t->target->levels.step / input_scale / UINT8_MAX};
}

// Fills `scales`, and gives the grid that all rows share, if they do. Only uint8 may be skewed, and only int8
// may have a scale for each channel.
static grid find_scales(lap_translation *t, const lap_filter *f, float input_scale, float *scales) {
    run all = run_of(t, f, input_scale, 0, f->rows);
    grid shared = find_grid(&all, false);
    if (!shared.scale) shared = find_grid(&all, true);
    for (size_t row = 0; row < f->rows && !t->refusal; row++) {
        run own = run_of(t, f, input_scale, row, 1);
        scales[row] = shared.scale ? shared.scale : find_grid(&own, false).scale;
        lap_require(t, scales[row],
                    "its weights are not 8-bit codes with one scale, or a symmetric one for each channel");
    }
    if (t->dialect.is_unsigned)
        lap_require(t, shared.scale,
                    "its weights have a scale for each channel, which uint8 cannot hold exactly; export it "
                    "per tensor");
    else
        lap_require(t, !shared.scale || shared.zero == LAP_SIGNED_SHIFT,
                    "its weights are not symmetric, which int8 cannot hold exactly");
    return shared;
}

static void encode_row(const lap_filter *f, size_t row, float scale, int zero, uint8_t *codes) {
    const float *weights = f->weights + row * f->columns;
    size_t step = f->axis ? f->rows : 1;
    float inverse = 1 / scale;
    codes += f->axis ? row : row * f->columns;
    for (size_t i = 0; i < f->columns; i++)
        codes[i * step] = (uint8_t)((int)lap_nearest(weights[i] * inverse) + zero);
}

void lap_add_filter(lap_translation *t, const lap_filter *f, lap_npu_operator *op) {
    const lap_npu_tensor *x = &t->model.tensors[op->inputs[0]];
    float *scales = lap_constant_memory(t, 2 * f->rows, sizeof *scales);
    uint8_t *codes = lap_constant_memory(t, f->rows * f->columns, 1);
    int32_t *biases = lap_constant_memory(t, f->rows, sizeof *biases);
    if (t->refusal) return;
    float *bias_scales = scales + f->rows;
    grid shared = find_scales(t, f, x->scale, scales);
    int zero = t->dialect.is_unsigned ? shared.zero : 0;
    for (size_t row = 0; row < f->rows && !t->refusal; row++) {
        encode_row(f, row, scales[row], zero, codes);
        bias_scales[row] = x->scale * scales[row];
        double bias = (double)bias_of(f, row) / bias_scales[row];
        if (lap_require(t, fabs(bias) < INT32_MAX, "its bias does not fit 32 bits"))
            biases[row] = (int32_t)round(bias);
    }
    lap_npu_tensor weights = {x->type,        f->shape, codes, scales[0], zero, shared.scale ? NULL : scales,
                              .axis = f->axis};
    lap_npu_tensor bias = {LAP_TF_INT32, LAP_SHAPE((int64_t)f->rows), biases, bias_scales[0],
                           .scales = shared.scale ? NULL : bias_scales};
    op->inputs[op->input_count++] = lap_add_tensor(t, weights);
    op->inputs[op->input_count++] = lap_add_tensor(t, bias);
}
