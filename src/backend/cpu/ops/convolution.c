// Convolution as an implicit GEMM: for each group of channels, a row for each output pixel, and a term for
// each tap and channel. Where taps reach outside the input, they read a zero-padded copy.
#include "backend/cpu/ops/filters.h"
#include "backend/cpu/ops/gemm.h"
#include "backend/cpu/ops/image.h"
#include "base/arith.h"
#include "os/file.h"

enum {
    MOST_PADDING = 32,      // how many times the positions of the input and the output the copy may have
    FEW_PLANES = 4,         // are slow to interleave, and no faster to read then
    SPARE_FLOATS = 1 << 14, // what packed weights may waste, besides half their size
};

// One phase on one axis (see lap_phase_count): evenly spaced outputs that use the same evenly spaced taps.
typedef struct phase {
    int64_t outputs, first_output, output_step;
    int64_t taps, first_tap, tap_step;
    int64_t first_input, by_output, by_tap; // the input that an output and a tap meet
} phase;

static int64_t common_divisor(int64_t a, int64_t b) {
    return b ? common_divisor(b, a % b) : a;
}

static int64_t count_from(int64_t first, int64_t step, int64_t end) {
    return first < end ? (end - first + step - 1) / step : 0;
}

static int64_t output_size(const lap_node *node, int i) {
    return node->output.shape.size[LAP_FIRST_SPATIAL + i];
}

static phase phase_of(const lap_node *node, int i, int64_t index) {
    const lap_window *w = &node->convolution.window;
    int64_t stride = w->stride[i], dilation = w->dilation[i], shifted = index + w->padding[i];
    if (!node->convolution.transposed)
        return (phase){output_size(node, i), 0, 1, w->size[i], 0, 1, -w->padding[i], stride, dilation};
    int64_t first = 0, step = stride / common_divisor(stride, dilation);
    while (first < w->size[i] && (shifted - first * dilation) % stride != 0) first++;
    int64_t taps = count_from(first, step, w->size[i]);
    return (phase){count_from(index, stride, output_size(node, i)),
                   index,
                   stride,
                   taps,
                   taps ? first : 0,
                   step,
                   taps ? (shifted - first * dilation) / stride : 0,
                   1,
                   -step * dilation / stride};
}

// Covers the input, and every position that a tap meets.
static lap_cpu_frame frame_of(const lap_node *node) {
    const lap_window *w = &node->convolution.window;
    lap_cpu_frame frame = lap_tight_frame(&node->inputs[0]);
    for (int i = 0; i < LAP_SPATIAL_AXES; i++) {
        int64_t overhang = (int64_t)(w->size[i] - 1) * w->dilation[i] - w->padding[i],
                last = output_size(node, i) - 1;
        bool transposed = node->convolution.transposed;
        int64_t highest = transposed ? (last + w->padding[i]) / w->stride[i] : last * w->stride[i] + overhang;
        frame.before[i] = transposed ? LAP_MAX(overhang, 0) / w->stride[i] : w->padding[i];
        frame.size[i] = frame.before[i] + LAP_MAX(frame.size[i], highest + 1);
    }
    return frame;
}

static double volume(const int64_t *size) {
    return (double)size[0] * (double)size[1] * (double)size[2];
}

static bool is_padded(const lap_value *x, const lap_cpu_frame *frame) {
    return volume(frame->size) > volume(x->shape.size + LAP_FIRST_SPATIAL);
}

// In scratch memory, the GEMM's share is followed by the bias and the padded input.
static size_t image_offset(const lap_group *group, int threads) {
    size_t bias = lap_round_up(lap_cpu_size(&group->main->output, LAP_CHANNEL), LAP_MAX_LANES);
    return lap_gemm_scratch(group, threads) + bias * sizeof(float);
}

static size_t scratch_bytes(const lap_group *group, int threads) {
    const lap_node *node = group->main;
    const lap_value *x = &node->inputs[0];
    lap_cpu_frame frame = frame_of(node);
    return image_offset(group, threads) +
           (is_padded(x, &frame) ? lap_framed_floats(x, &frame) * sizeof(float) : 0);
}

static lap_gemm phase_gemm(const lap_cpu_call *call, const lap_cpu_image *x, const float *bias,
                           int64_t index) {
    const lap_node *node = call->node;
    const lap_value *weight = &node->inputs[1], *y = &node->output;
    int64_t groups = node->convolution.groups, channels = weight->shape.size[1],
            filters = weight->shape.size[0] / groups;
    const float *b = lap_cpu_at(call, weight, 0, 0);
    lap_gemm p = lap_gemm_start();
    p.y = lap_cpu_at(call, lap_group_output(call->group), 0, 0);
    p.epilogue = lap_convolution_epilogues;
    p.a = x->data;
    p.addend = bias;
    p.columns = (size_t)filters;
    p.b_across = weight->stride[0];
    p.low = node->convolution.low;
    p.high = node->convolution.high;
    LAP_NEST_ADD(&p.batches, groups, filters, channels * x->stride[LAP_CHANNEL], filters * weight->stride[0],
                 filters);
    LAP_NEST_ADD(&p.terms, channels, 0, x->stride[LAP_CHANNEL], weight->stride[1]);
    for (int i = LAP_SPATIAL_AXES - 1; i >= 0; index /= lap_phase_count(node, i--)) {
        int axis = LAP_FIRST_SPATIAL + i;
        phase h = phase_of(node, i, index % lap_phase_count(node, i));
        p.y += h.first_output * y->stride[axis];
        p.a += h.first_input * x->stride[axis];
        b += h.first_tap * weight->stride[axis];
        LAP_NEST_ADD(&p.rows, h.outputs, h.output_step * y->stride[axis], h.by_output * x->stride[axis]);
        LAP_NEST_ADD(&p.terms, h.taps, 0, h.by_tap * x->stride[axis], h.tap_step * weight->stride[axis]);
    }
    LAP_NEST_ADD(&p.rows, y->shape.size[LAP_BATCH], y->stride[LAP_BATCH], x->stride[LAP_BATCH]);
    p.b = b;
    return p;
}

// Of all the phases, which share out the taps. Zero if whole panels would waste too much.
static size_t packed_floats(const lap_cpu_call *call) {
    const lap_value *weight = &call->node->inputs[1];
    size_t floats = lap_shape_elements(&weight->shape);
    size_t filters = lap_cpu_size(weight, 0) / (size_t)call->node->convolution.groups;
    size_t packed = floats / filters * lap_round_up(filters, call->isa->panel_columns);
    return packed <= floats + floats / 2 + SPARE_FLOATS ? packed : 0;
}

static lap_cpu_image padded_input(const lap_cpu_call *call, float *memory) {
    const lap_value *x = &call->node->inputs[0];
    lap_cpu_frame frame = frame_of(call->node);
    frame.planar = !lap_cpu_is_dense(x, LAP_CHANNEL) && lap_cpu_size(x, LAP_CHANNEL) <= FEW_PLANES;
    return is_padded(x, &frame) ? lap_framed_image(call, x, &frame, memory) : lap_image_of(call, x);
}

// The first run packs constant weights, and then gives up their pages of the file.
static void convolution(lap_cpu_call *call) {
    const lap_node *node = call->node;
    int threads = lap_pool_threads(call->pool);
    char *scratch = call->scratch;
    const float *bias = lap_dense_bias(call, (float *)(scratch + lap_gemm_scratch(call->group, threads)));
    lap_cpu_image x = padded_input(call, (float *)(scratch + image_offset(call->group, threads)));
    bool packs;
    float *packed = lap_filters_memory(call, packed_floats(call), &packs);
    int64_t phases = lap_phase_count(node, 0) * lap_phase_count(node, 1) * lap_phase_count(node, 2);
    for (int64_t i = 0; i < phases; i++) {
        lap_gemm p = phase_gemm(call, &x, bias, i);
        p.packed = packed;
        if (packs) lap_gemm_pack(call, &p);
        lap_gemm_run(call, &p);
        if (packed) packed += lap_gemm_packed_floats(call, &p);
    }
    if (!packs) return;
    lap_filters_publish(call);
    const lap_tensor *weights = &node->inputs[1].storage->constant;
    if (weights->mapped) lap_file_release(weights->data, lap_tensor_bytes(weights));
}

static bool takes(const lap_cpu_isa *isa, const lap_group *group) {
    (void)isa;
    const lap_node *node = group->main;
    lap_cpu_frame frame = frame_of(node);
    double needed = volume(node->inputs[0].shape.size + LAP_FIRST_SPATIAL) +
                    volume(node->output.shape.size + LAP_FIRST_SPATIAL);
    return lap_cpu_is_dense(&node->output, LAP_CHANNEL) && volume(frame.size) <= MOST_PADDING * needed;
}

const lap_cpu_kernel lap_cpu_convolution = {.name = "simd_convolution",
                                            .run = convolution,
                                            .scratch_bytes = scratch_bytes,
                                            .takes = takes,
                                            .fusions = LAP_FUSE_POINTWISE};
