// Convolution as an implicit GEMM: for each group of channels, a row for each output pixel, and a term for
// each tap and channel. Where taps reach outside the input, they read a zero-padded copy.
#include "backend/cpu/ops/filters.h"
#include "backend/cpu/ops/gemm.h"
#include "backend/cpu/ops/image.h"
#include "base/arith.h"

enum {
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

// In scratch memory, the GEMM's share is followed by the bias and the padded input.
static size_t image_offset(const lap_group *group, int threads) {
    size_t bias = lap_round_up(lap_cpu_size(&group->main->output, LAP_CHANNEL), LAP_MAX_LANES);
    return lap_gemm_scratch(group, threads) + bias * sizeof(float);
}

static size_t scratch_bytes(const lap_group *group, int threads) {
    const lap_node *node = group->main;
    const lap_value *x = &node->inputs[0];
    lap_cpu_frame frame = lap_frame_of(node);
    return image_offset(group, threads) +
           (lap_frame_is_padded(x, &frame) ? lap_framed_floats(x, &frame) * sizeof(float) : 0);
}

// An image without data gives a GEMM that can only be packed.
static lap_gemm phase_gemm(const lap_cpu_call *call, const lap_cpu_image *x, const float *bias,
                           int64_t index) {
    const lap_node *node = call->node;
    const lap_value *weight = &node->inputs[1], *y = &node->output;
    int64_t groups = node->convolution.groups, channels = weight->shape.size[1],
            filters = weight->shape.size[0] / groups;
    const float *b = lap_cpu_at(call, weight, 0, 0);
    lap_gemm p = lap_gemm_start();
    int64_t y_offset = 0, a_offset = 0;
    p.epilogue = lap_convolution_epilogues;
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
        y_offset += h.first_output * y->stride[axis];
        a_offset += h.first_input * x->stride[axis];
        b += h.first_tap * weight->stride[axis];
        LAP_NEST_ADD(&p.rows, h.outputs, h.output_step * y->stride[axis], h.by_output * x->stride[axis]);
        LAP_NEST_ADD(&p.terms, h.taps, 0, h.by_tap * x->stride[axis], h.tap_step * weight->stride[axis]);
    }
    LAP_NEST_ADD(&p.rows, y->shape.size[LAP_BATCH], y->stride[LAP_BATCH], x->stride[LAP_BATCH]);
    p.b = b;
    if (!x->data) return p;
    p.y = (float *)lap_cpu_at(call, lap_group_output(call->group), 0, 0) + y_offset;
    p.a = x->data + a_offset;
    return p;
}

// Of all the phases, which share out the taps. Zero if whole panels would waste too much.
static size_t packed_floats(const lap_cpu_call *call) {
    const lap_value *weight = &call->node->inputs[1];
    size_t floats = lap_shape_elements(&weight->shape);
    size_t filters = lap_cpu_size(weight, 0) / (size_t)call->node->convolution.groups;
    size_t packed = floats / filters * lap_round_up(filters, call->isa->gemm.panel_columns);
    packed = packed / call->isa->gemm.panel_columns * call->isa->gemm.term_floats;
    return packed <= floats + floats / 2 + SPARE_FLOATS ? packed : 0;
}

static lap_cpu_image padded_input(const lap_cpu_call *call, float *memory) {
    const lap_value *x = &call->node->inputs[0];
    lap_cpu_frame frame = lap_frame_of(call->node);
    frame.planar = !lap_cpu_is_dense(x, LAP_CHANNEL) && lap_cpu_size(x, LAP_CHANNEL) <= FEW_PLANES;
    return lap_frame_is_padded(x, &frame) ? lap_framed_image(call, x, &frame, memory) : lap_image_of(call, x);
}

static int64_t count_phases(const lap_node *node) {
    return lap_phase_count(node, 0) * lap_phase_count(node, 1) * lap_phase_count(node, 2);
}

static bool pack(const lap_cpu_call *call, const void *subject, void *memory) {
    (void)subject;
    float *packed = memory;
    for (int64_t i = 0; i < count_phases(call->node); i++) {
        lap_gemm p = phase_gemm(call, &(lap_cpu_image){0}, NULL, i);
        p.packed = packed;
        lap_gemm_pack(call, &p);
        packed += lap_gemm_packed_floats(call, &p);
    }
    return true;
}

static lap_status prepare(lap_cpu_call *call, lap_error *error) {
    size_t bytes = packed_floats(call) * sizeof(float);
    if (!bytes || call->node->inputs[1].storage->kind != LAP_CONSTANT) return LAP_OK;
    return lap_filters_pack(call, (uint64_t[LAP_FILTER_VARIANT]){0}, bytes, pack, NULL, error);
}

static void convolution(lap_cpu_call *call) {
    int threads = lap_pool_threads(call->pool);
    char *scratch = call->scratch;
    const float *bias = lap_dense_bias(call, (float *)(scratch + lap_gemm_scratch(call->group, threads)));
    lap_cpu_image x = padded_input(call, (float *)(scratch + image_offset(call->group, threads)));
    float *packed = lap_filters_data(call);
    for (int64_t i = 0; i < count_phases(call->node); i++) {
        lap_gemm p = phase_gemm(call, &x, bias, i);
        p.packed = packed;
        lap_gemm_run(call, &p);
        if (packed) packed += lap_gemm_packed_floats(call, &p);
    }
}

static bool takes(const lap_cpu_isa *isa, const lap_group *group) {
    (void)isa;
    return lap_cpu_is_dense(&group->main->output, LAP_CHANNEL) && lap_frame_is_modest(group->main);
}

const lap_cpu_kernel lap_cpu_convolution = {.name = "simd_convolution",
                                            .prepare = prepare,
                                            .run = convolution,
                                            .scratch_bytes = scratch_bytes,
                                            .takes = takes,
                                            .fusions = LAP_FUSE_POINTWISE};
const lap_cpu_kernel lap_cpu_convolution_f16 = {.name = "simd_convolution_f16",
                                                .prepare = prepare,
                                                .run = convolution,
                                                .scratch_bytes = scratch_bytes,
                                                .takes = takes,
                                                .fusions = LAP_FUSE_POINTWISE,
                                                .precision = LAP_PRECISION_F16,
                                                .needs = LAP_CPU_F16_PRODUCTS};
