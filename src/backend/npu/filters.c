// The layers that have weights or slide a window.
#include <math.h>
#include <stdlib.h>

#include "backend/npu/weights.h"
#include "base/arith.h"
#include "graph/propagate.h"

enum { HEIGHT = 1, WIDTH, CHANNELS }; // an image's axes; a window has the first two at the same indices
enum { LARGEST_EVEN_FILTER = 1 << 24 };

typedef struct placed_window {
    lap_value x, y;
    int padding;
    lap_margins margins; // where TensorFlow Lite's padding is not the window's
} placed_window;

// TensorFlow Lite has two paddings: VALID is none, and SAME gives ceil(size / stride) outputs, with any odd
// element last. Another padding becomes explicit margins.
static placed_window place_window(lap_translation *t, const lap_node *node, const lap_window *window) {
    placed_window p = {
        lap_as_image(t, &node->inputs[0]), lap_as_image(t, &node->output), LAP_TF_VALID, {{{0}}}};
    bool same = true, valid = true, covers = true;
    lap_require(t, window->size[0] == 1 && !window->padding[0], "it has three spatial axes");
    for (int axis = HEIGHT; axis <= WIDTH; axis++) {
        int64_t from = p.x.shape.size[axis], to = p.y.shape.size[axis], stride = window->stride[axis];
        int64_t before = window->padding[axis],
                extent = (int64_t)(window->size[axis] - 1) * window->dilation[axis] + 1;
        int64_t overhang = (to - 1) * stride + extent - from;
        same &= to == (from + stride - 1) / stride && before == LAP_MAX(overhang, 0) / 2;
        valid &= !before && overhang <= 0;
        covers &= before - overhang < stride;
        p.margins.axis[axis][0] = (int32_t)before;
        p.margins.axis[axis][1] = (int32_t)LAP_MAX(overhang - before, 0);
    }
    lap_require(t, covers, "its windows leave a part of its input out");
    if (same && !(valid && window->size[HEIGHT] * (int64_t)window->size[WIDTH] > 1))
        p.padding = LAP_TF_SAME, p.margins = (lap_margins){0};
    return p;
}

static void convolve(lap_translation *t, const placed_window *p, const lap_window *window, int64_t groups,
                     lap_filter filter) {
    const int32_t *size = window->size, *stride = window->stride, *dilation = window->dilation;
    int64_t inputs = p->x.shape.size[CHANNELS], outputs = p->y.shape.size[CHANNELS];
    lap_npu_operator op = {groups == 1 ? LAP_NPU_CONVOLUTION : LAP_NPU_GROUPED, .input_count = 1,
                           .inputs = {lap_take_padded(t, p->x, &p->margins)}};
    int activation = lap_activation(t);
    if (groups > 1 && groups == inputs) {
        op.op = LAP_NPU_DEPTHWISE;
        op.settings = (lap_tf_settings){.depthwise = {p->padding, stride[WIDTH], stride[HEIGHT],
                                                      (int)(outputs / inputs), activation, dilation[WIDTH],
                                                      dilation[HEIGHT]}};
        filter.shape = LAP_SHAPE(1, size[HEIGHT], size[WIDTH], outputs);
        filter.axis = CHANNELS;
    } else {
        op.settings = (lap_tf_settings){.convolution = {p->padding, stride[WIDTH], stride[HEIGHT], activation,
                                                        dilation[WIDTH], dilation[HEIGHT]}};
        filter.shape = LAP_SHAPE(outputs, size[HEIGHT], size[WIDTH], inputs / groups);
    }
    filter.rows = (size_t)outputs;
    filter.columns = lap_shape_elements(&filter.shape) / filter.rows;
    lap_add_filter(t, &filter, &op);
    lap_give_operator(t, op, p->y);
}

// The caller frees them.
static float *new_floats(lap_translation *t, size_t count) {
    float *floats = t->refusal ? NULL : calloc(count + 1, sizeof *floats);
    t->no_memory |= !floats && !t->refusal;
    lap_require(t, floats != NULL, "memory ran out");
    return floats;
}

// The weight's parameters, if it has one scale or one for each output channel.
static lap_quant_params params_by_row(const lap_value *weight) {
    const lap_quant_params *quant = &weight->storage->quant;
    return !quant->scales || lap_channel_axis(weight) == 0 ? *quant : (lap_quant_params){0};
}

void lap_translate_convolution(lap_translation *t, const lap_node *const *nodes) {
    const lap_node *node = nodes[0];
    const float *stored = lap_constant_floats(&node->inputs[1]),
                *bias = lap_constant_floats(&node->inputs[2]);
    lap_require(t, !node->convolution.transposed, "it is a transposed convolution");
    if (!lap_require(t, stored && bias, "its weights are not constant") || !stored) return;
    placed_window p = place_window(t, node, &node->convolution.window);
    lap_value w = lap_as_image(t, &node->inputs[1]);
    float *weights = new_floats(t, lap_shape_elements(&w.shape)), *next = weights;
    if (!weights) return;
    for (int64_t row = 0; row < w.shape.size[0]; row++)
        for (int64_t y = 0; y < w.shape.size[HEIGHT]; y++)
            for (int64_t x = 0; x < w.shape.size[WIDTH]; x++)
                for (int64_t c = 0; c < w.shape.size[CHANNELS]; c++)
                    *next++ = stored[row * w.stride[0] + y * w.stride[HEIGHT] + x * w.stride[WIDTH] +
                                     c * w.stride[CHANNELS]];
    convolve(t, &p, &node->convolution.window, node->convolution.groups,
             (lap_filter){weights, params_by_row(&node->inputs[1]), bias,
                          .bias_stride = node->inputs[2].stride[0]});
    free(weights);
}

// The operator flattens its input itself.
static int take_rows(lap_translation *t, lap_value x) {
    const lap_shape *inside = lap_shape_inside(t, x.storage);
    if (inside && lap_is_whole(&x) && inside->size[inside->rank - 1] == x.shape.size[1])
        lap_view_as(&x, *inside, &x);
    return lap_take(t, x);
}

void lap_translate_linear(lap_translation *t, const lap_node *const *nodes) {
    const lap_tensor *matrix = &nodes[0]->inputs[1].storage->constant;
    lap_filter filter = {.quant = params_by_row(&nodes[0]->inputs[1]),
                         .rows = (size_t)matrix->shape.size[0],
                         .columns = (size_t)matrix->shape.size[1],
                         .shape = matrix->shape};
    if (nodes[1]->function == LAP_FN_ADD) {
        lap_value sums = lap_as_laid_out(t, &nodes[1]->output, &nodes[1]->output);
        lap_value bias = lap_as_laid_out(t, &nodes[1]->inputs[1], &nodes[1]->output);
        filter.bias = lap_constant_floats(&bias);
        filter.bias_stride = filter.rows > 1 ? bias.stride[CHANNELS] : 0;
        bool by_row =
            filter.rows == 1 ? !bias.stride[CHANNELS] : sums.shape.size[CHANNELS] == (int64_t)filter.rows;
        lap_require(t,
                    filter.bias && by_row && !bias.stride[0] && !bias.stride[HEIGHT] && !bias.stride[WIDTH],
                    "what it adds is no constant bias");
    }
    lap_npu_operator op = {LAP_NPU_FULLY_CONNECTED, .input_count = 1,
                           .inputs = {take_rows(t, nodes[0]->inputs[0])}};
    op.settings.activation = lap_activation(t);
    float *weights = new_floats(t, filter.rows * filter.columns);
    if (!weights) return;
    for (size_t row = 0; row < filter.rows; row++)
        lap_tensor_decode_row(matrix, row, weights + row * filter.columns);
    filter.weights = weights;
    lap_add_filter(t, &filter, &op);
    lap_give_operator(t, op, nodes[0]->output);
    free(weights);
}

// Multiplies each window's sum, as a depthwise convolution.
static void weigh_evenly(lap_translation *t, const placed_window *p, const lap_window *window, float weight) {
    int64_t channels = p->x.shape.size[CHANNELS];
    double count = (double)channels * window->size[HEIGHT] * window->size[WIDTH];
    if (!lap_require(t, count <= LARGEST_EVEN_FILTER, "its window is too large")) return;
    float *weights = new_floats(t, (size_t)count);
    if (!weights) return;
    for (size_t i = 0; i < (size_t)count; i++) weights[i] = weight;
    convolve(t, p, window, channels, (lap_filter){weights, .quant.scale = fabsf(weight) / INT8_MAX});
    free(weights);
}

// As a depthwise convolution, since TensorFlow Lite's own average pool can neither change the scale nor count
// the padding.
void lap_translate_average_pool(lap_translation *t, const lap_node *const *nodes) {
    lap_value divisors = {.storage = nodes[1]->inputs[1].storage, .type = LAP_F32};
    const float *divisor = divisors.storage ? lap_constant_floats(&divisors) : NULL;
    bool alike = divisor != NULL;
    for (size_t i = 0; alike && i < divisors.storage->bytes / sizeof *divisor; i++)
        alike = divisor[i] == *divisor;
    placed_window p = place_window(t, nodes[0], &nodes[0]->window);
    if (lap_require(t, alike, "its windows have different divisors") && alike)
        weigh_evenly(t, &p, &nodes[0]->window, 1 / *divisor);
}

// As a depthwise 1x1 convolution by 1: few delegates take a quantized ReLU alone, and all take a fused one.
void lap_give_clamped(lap_translation *t, lap_value x, lap_value y) {
    const lap_window point = {{1, 1, 1}, {1, 1, 1}, {0}, {1, 1, 1}};
    weigh_evenly(t, &(placed_window){x, y, .padding = LAP_TF_SAME}, &point, 1);
}

void lap_translate_max_pool(lap_translation *t, const lap_node *const *nodes) {
    const lap_window *window = &nodes[0]->window;
    placed_window p = place_window(t, nodes[0], window);
    bool has_margins = false;
    for (int axis = HEIGHT; axis <= WIDTH; axis++)
        has_margins |= p.margins.axis[axis][0] || p.margins.axis[axis][1];
    lap_require(t, window->dilation[HEIGHT] == 1 && window->dilation[WIDTH] == 1, "its window is dilated");
    lap_require(t, !has_margins || lap_starts_at_zero(lap_npu_quant_params(p.x.storage)),
                "it needs padding with zeros, and its input may be negative");
    lap_npu_operator op = {LAP_NPU_MAX_POOL, .input_count = 1,
                           .inputs = {lap_take_padded(t, p.x, &p.margins)}};
    op.settings = (lap_tf_settings){.pool = {p.padding, window->stride[WIDTH], window->stride[HEIGHT],
                                             window->size[WIDTH], window->size[HEIGHT]}};
    lap_give_operator(t, op, p.y);
}
