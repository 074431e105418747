#include "backend/npu/weights.h"

#include <math.h>

#include "base/arith.h"

#define EXACT 1e-3F         // of a code: more than f32's rounding can move one
#define LARGEST_BIAS 0x1p30 // leaves a sum room in 32 bits
#define NO_CODES "its weights are not 8-bit codes with one scale, or a symmetric one for each channel"

// Of some weights, in multiples of their scales. It includes zero.
typedef struct range {
    float low, high;
} range;

static float bias_of(const lap_filter *f, size_t row) {
    return f->bias ? f->bias[(int64_t)row * f->bias_stride] : 0;
}

static range range_of_row(lap_translation *t, const lap_filter *f, size_t row, float scale) {
    const float *weights = f->weights + row * f->columns;
    float inverse = 1 / scale;
    range r = {0};
    bool exact = true;
    for (size_t i = 0; i < f->columns; i++) {
        float code = weights[i] ? weights[i] * inverse : 0, whole = lap_nearest(code);
        exact &= fabsf(code - whole) <= EXACT;
        r = (range){LAP_MIN(r.low, whole), LAP_MAX(r.high, whole)};
    }
    lap_require(t, exact, NO_CODES);
    return r;
}

// Weights that are all zero lie on any scale, and exporters give them one too fine for the bias.
static float scale_of_zeros(const lap_translation *t, const lap_filter *f, float input_scale) {
    float bias = 0;
    for (size_t row = 0; row < f->rows; row++) bias = fmaxf(bias, fabsf(bias_of(f, row)));
    return fmaxf(t->quant.scale / UINT8_MAX, (float)(2 * bias / LARGEST_BIAS)) / input_scale;
}

// Fills `scales`, and gives the zero point as a uint8 code. In TensorFlow Lite only uint8 weights may be
// asymmetric, and only int8 weights may have a scale for each channel. What counts is the codes that occur,
// not the program's type.
static int choose_codes(lap_translation *t, const lap_filter *f, float input_scale, float *scales) {
    const float *own = f->quant.scales;
    float spare = scale_of_zeros(t, f, input_scale);
    range all = {0};
    for (size_t row = 0; row < f->rows; row++) {
        scales[row] = own ? own[row] : f->quant.scale;
        range r = range_of_row(t, f, row, scales[row]);
        if (own && r.low == r.high) scales[row] = spare;
        all = (range){fminf(all.low, r.low), fmaxf(all.high, r.high)};
    }
    for (size_t row = 0; all.low == all.high && row < f->rows; row++) scales[row] = spare;
    bool symmetric = all.low >= INT8_MIN && all.high <= INT8_MAX;
    lap_require(t, symmetric || (!own && all.high - all.low <= UINT8_MAX), NO_CODES);
    if (t->dialect.is_unsigned)
        lap_require(t, !own,
                    "its weights have a scale for each channel, which uint8 cannot hold exactly; export it "
                    "per tensor");
    else
        lap_require(t, symmetric, "its weights are not symmetric, which int8 cannot hold exactly");
    return symmetric || t->refusal ? LAP_SIGNED_SHIFT : (int)-all.low;
}

static void encode_row(const lap_filter *f, size_t row, float scale, int zero, uint8_t *codes) {
    const float *weights = f->weights + row * f->columns;
    size_t stride = f->axis ? f->rows : 1;
    float inverse = 1 / scale;
    codes += f->axis ? row : row * f->columns;
    for (size_t i = 0; i < f->columns; i++)
        codes[i * stride] = (uint8_t)((int)lap_nearest(weights[i] * inverse) + zero);
}

void lap_add_filter(lap_translation *t, const lap_filter *f, lap_npu_operator *op) {
    const lap_npu_tensor *x = &t->model.tensors[op->inputs[0]];
    float *scales = lap_constant_memory(t, 2 * f->rows, sizeof *scales);
    uint8_t *codes = lap_constant_memory(t, f->rows * f->columns, 1);
    int32_t *biases = lap_constant_memory(t, f->rows, sizeof *biases);
    if (t->refusal) return;
    float *bias_scales = scales + f->rows;
    int zero = choose_codes(t, f, x->scale, scales) - (t->dialect.is_unsigned ? 0 : LAP_SIGNED_SHIFT);
    for (size_t row = 0; row < f->rows && !t->refusal; row++) {
        encode_row(f, row, scales[row], zero, codes);
        bias_scales[row] = x->scale * scales[row];
        double bias = (double)bias_of(f, row) / bias_scales[row];
        if (lap_require(t, fabs(bias) <= LARGEST_BIAS, "its bias does not fit 32 bits"))
            biases[row] = (int32_t)round(bias);
    }
    lap_npu_tensor weights = {
        x->type, f->shape, codes, scales[0], zero, f->quant.scales ? scales : NULL, .axis = f->axis};
    lap_npu_tensor bias = {LAP_TF_INT32, LAP_SHAPE((int64_t)f->rows), biases, bias_scales[0],
                           .scales = f->quant.scales ? bias_scales : NULL};
    op->inputs[op->input_count++] = lap_add_tensor(t, weights);
    op->inputs[op->input_count++] = lap_add_tensor(t, bias);
}
