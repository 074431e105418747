// A 1x1 convolution fused into the depthwise one that follows it, as in MobileNet's inverted residual blocks.
// Its result is the network's largest tensor, and never reaches memory: each thread keeps the three rows
// under the window in a ring.
#include <stdalign.h>

#include "backend/cpu/ops/filters.h"
#include "backend/cpu/ops/gemm.h"
#include "backend/cpu/ops/image.h"
#include "backend/cpu/ops/share.h"
#include "backend/cpu/ops/window.h"
#include "backend/quantized.h"
#include "base/arith.h"

enum {
    SIDE = LAP_DEPTHWISE_SIDE,
    LEAST_BYTES = 1 << 20, // a smaller result would stay in the L2 cache anyway
    MOST_TERMS = LAP_MAX_GEMM_DEPTH,
    TILE_PIXELS = 8 * LAP_MICROTILE_ROWS,
};

static const lap_node *expansion_of(const lap_group *group) {
    return *lap_group_nodes(group);
}

static size_t channels_of(const lap_group *group) {
    return lap_cpu_size(&group->main->output, LAP_CHANNEL);
}

// The packed weights are the depthwise ones, and then the panels of the expansion.
static size_t panels_offset(const lap_group *group) {
    return lap_round_up((size_t)SIDE * SIDE * channels_of(group), LAP_MAX_LANES);
}

static lap_gemm weights_of(const lap_cpu_call *call) {
    const lap_value *weight = &expansion_of(call->group)->inputs[1];
    lap_gemm p = lap_gemm_start();
    p.b = lap_cpu_at(call, weight, 0, 0);
    p.columns = channels_of(call->group);
    p.b_across = weight->stride[0];
    LAP_NEST_ADD(&p.terms, weight->shape.size[1], 0, 0, weight->stride[1]);
    return p;
}

static bool pack(const lap_cpu_call *call, const void *subject, void *memory) {
    lap_gemm p = weights_of(call);
    p.packed = (float *)memory + panels_offset(call->group);
    lap_gemm_pack(call, &p);
    return lap_arrange_depthwise(call, subject, memory);
}

static lap_status prepare(lap_cpu_call *call, lap_error *error) {
    lap_gemm p = weights_of(call);
    const uint64_t variant[LAP_FILTER_VARIANT] = {(uintptr_t)p.b, p.terms.count, (uint64_t)p.b_across,
                                                  (uint64_t)p.terms.stride[LAP_B][0]};
    size_t floats = panels_offset(call->group) + lap_gemm_packed_floats(call, &p);
    return lap_filters_pack(call, variant, floats * sizeof(float), pack, NULL, error);
}

// A thread's share of scratch memory. It takes its rows in order, so it seldom computes one that another has.
typedef struct ring {
    int64_t held[SIDE]; // the rows, counted over all the images
    alignas(LAP_CACHE_LINE) float rows[];
} ring;

static size_t row_floats(const lap_group *group) {
    return lap_round_up(lap_cpu_size(&group->main->inputs[0], LAP_WIDTH) * channels_of(group), LAP_MAX_LANES);
}

static size_t scratch_bytes(const lap_group *group, int threads) {
    return (size_t)threads * (sizeof(ring) + SIDE * row_floats(group) * sizeof(float));
}

static ring *ring_of(const lap_cpu_call *call, int thread) {
    return (ring *)((char *)call->scratch + scratch_bytes(call->group, thread));
}

typedef struct expansion_job {
    const lap_cpu_call *call;
    int64_t terms[MOST_TERMS], x_rows[TILE_PIXELS], y_rows[TILE_PIXELS], bias_rows[TILE_PIXELS];
} expansion_job;

static void expand_row(const expansion_job *job, int64_t image, int64_t row, float *y) {
    const lap_cpu_call *call = job->call;
    const lap_node *node = expansion_of(call->group), *activation = call->group->prologue;
    const lap_value *x = &node->inputs[0];
    size_t width = lap_cpu_size(x, LAP_WIDTH), depth = lap_cpu_size(x, LAP_CHANNEL),
           channels = channels_of(call->group);
    float *start = (float *)lap_cpu_at(call, x, (size_t)image, 0) + row * x->stride[LAP_HEIGHT];
    for (size_t left = 0; left < width; left += TILE_PIXELS) {
        lap_gemm_tile tile = {.rows = LAP_MIN(width - left, TILE_PIXELS),
                              .columns = channels,
                              .depth = depth,
                              .y = {y + left * channels, job->y_rows},
                              .a = {start + (int64_t)left * x->stride[LAP_WIDTH], job->x_rows},
                              .addend = {lap_cpu_at(call, &node->inputs[2], 0, 0), job->bias_rows},
                              .k_offsets = job->terms,
                              .b = (float *)lap_filters_data(call) + panels_offset(call->group),
                              .panel_stride = depth * call->isa->gemm.term_floats,
                              .low = node->convolution.low,
                              .high = node->convolution.high,
                              .prefetch = &(lap_prefetch){0}};
        call->isa->gemm.tile(&tile);
        lap_plane results = {tile.y.data, 0, 1};
        if (activation != node)
            call->isa->map(activation, (lap_plane[]){results, results}, 1, tile.rows * channels);
    }
}

static void convolve_rows(const void *argument, size_t first, size_t end, int thread) {
    const expansion_job *job = argument;
    const lap_cpu_call *call = job->call;
    const lap_value *y = &call->node->output;
    const lap_window *w = &call->node->convolution.window;
    int64_t height = call->node->inputs[0].shape.size[LAP_HEIGHT];
    ring *own = ring_of(call, thread);
    lap_depthwise_row r = lap_depthwise_row_of(call->node, 0, y->shape.size[LAP_WIDTH]);
    r.x_step = (int64_t)r.channels;
    r.weights = lap_filters_data(call);
    r.bias = lap_cpu_at(call, &call->node->inputs[2], 0, 0);
    for (; first < end; first++) {
        int64_t image = (int64_t)first / y->shape.size[LAP_HEIGHT],
                row = (int64_t)first % y->shape.size[LAP_HEIGHT];
        for (int64_t i = 0, h = row * w->stride[1] - w->padding[1]; i < SIDE; i++, h++) {
            r.x[i] = NULL;
            if (h < 0 || h >= height) continue;
            float *slot = own->rows + (size_t)(h % SIDE) * row_floats(call->group);
            if (own->held[h % SIDE] != image * height + h) expand_row(job, image, h, slot);
            own->held[h % SIDE] = image * height + h;
            r.x[i] = slot;
        }
        r.y = (float *)lap_cpu_at(call, lap_group_output(call->group), 0, 0) + image * y->stride[LAP_BATCH] +
              row * y->stride[LAP_HEIGHT];
        call->isa->depthwise_row(&r);
        lap_convolution_epilogues(call, (lap_plane){r.y, r.y_step, 1}, r.pixels, r.channels);
    }
}

static void expand_and_convolve(lap_cpu_call *call) {
    const lap_value *x = &expansion_of(call->group)->inputs[0], *y = &call->node->output;
    expansion_job job = {.call = call};
    for (int64_t k = 0; k < x->shape.size[LAP_CHANNEL]; k++) job.terms[k] = k * x->stride[LAP_CHANNEL];
    for (int64_t i = 0; i < TILE_PIXELS; i++) {
        job.x_rows[i] = i * x->stride[LAP_WIDTH];
        job.y_rows[i] = i * y->shape.size[LAP_CHANNEL];
    }
    for (int thread = 0; thread < lap_pool_threads(call->pool); thread++)
        for (int i = 0; i < SIDE; i++) ring_of(call, thread)->held[i] = -1;
    lap_cpu_share(call, convolve_rows, &job, lap_cpu_size(y, LAP_BATCH) * lap_cpu_size(y, LAP_HEIGHT),
                  row_floats(call->group) * lap_cpu_size(x, LAP_CHANNEL));
}

static bool has_plain_constants(const lap_node *node) {
    return node->inputs[1].storage->kind == LAP_CONSTANT && lap_cpu_is_dense(&node->inputs[2], 0) &&
           !lap_has_integer_operands(node);
}

static bool takes(const lap_cpu_isa *isa, const lap_group *group) {
    (void)isa;
    const lap_node *node = group->main, *first = expansion_of(group);
    if (!group->prologue || !lap_fusions_cover(LAP_FUSE_EXPANSION | LAP_FUSE_POINTWISE, group)) return false;
    return lap_is_depthwise_3x3(node) && node->convolution.window.dilation[1] == 1 &&
           node->convolution.window.padding[0] == 0 && node->output.shape.size[LAP_DEPTH] == 1 &&
           first->output.storage->bytes >= LEAST_BYTES &&
           first->inputs[0].shape.size[LAP_CHANNEL] <= MOST_TERMS && has_plain_constants(first) &&
           has_plain_constants(node);
}

const lap_cpu_kernel lap_cpu_expansion = {.name = "simd_expansion",
                                          .prepare = prepare,
                                          .run = expand_and_convolve,
                                          .scratch_bytes = scratch_bytes,
                                          .takes = takes,
                                          .fusions = LAP_FUSE_EXPANSION | LAP_FUSE_POINTWISE};
const lap_cpu_kernel lap_cpu_expansion_f16 = {.name = "simd_expansion_f16",
                                              .prepare = prepare,
                                              .run = expand_and_convolve,
                                              .scratch_bytes = scratch_bytes,
                                              .takes = takes,
                                              .fusions = LAP_FUSE_EXPANSION | LAP_FUSE_POINTWISE,
                                              .precision = LAP_PRECISION_F16,
                                              .needs = LAP_CPU_F16_PRODUCTS};
