// Vectorized depthwise convolution and pooling, a row of the output at a time. Taps (the places of the
// window) outside the input are skipped.
#include "backend/cpu/ops/window.h"

#include "backend/cpu/ops/filters.h"
#include "backend/cpu/ops/image.h"
#include "backend/cpu/ops/map.h"
#include "backend/cpu/ops/share.h"
#include "base/arith.h"

enum {
    WIDTH = LAP_SPATIAL_AXES - 1,
    PIECE_PIXELS = 128, // a longer row is cut, so that threads can share a 1-D signal
};

typedef struct slide_job {
    const lap_cpu_call *call;
    const lap_window *window;
    lap_cpu_image x;
    lap_window_run common;
    int64_t pieces; // of a row
    bool is_3x3;
} slide_job;

// Moves a window run along a spatial axis.
static void move(const slide_job *job, lap_window_run *s, int i, int64_t output) {
    int axis = LAP_FIRST_SPATIAL + i;
    lap_overlap taps = lap_overlap_of(&job->call->node->inputs[0], job->window, i, output);
    s->taps[i] = taps.count;
    s->y.data = (float *)s->y.data + output * job->call->node->output.stride[axis];
    s->x.data = (float *)s->x.data + taps.position * job->x.stride[axis];
    if (s->weights) s->weights += taps.first * s->weight_steps[i];
}

static void slide_piece(const slide_job *job, const lap_window_run *row, int64_t first, int64_t end) {
    while (first < end) {
        lap_window_run s = *row;
        move(job, &s, WIDTH, first);
        s.pixels = lap_alike_pixels(&job->call->node->inputs[0], job->window, s.taps[WIDTH], first, end);
        job->call->isa->slide(&s);
        lap_convolution_epilogues(job->call, s.y, s.pixels, s.channels);
        first += (int64_t)s.pixels;
    }
}

static bool is_depthwise(const lap_node *node) {
    int64_t groups = node->convolution.groups;
    return node->op == LAP_OP_CONVOLUTION && !node->convolution.transposed &&
           groups == node->inputs[0].shape.size[LAP_CHANNEL] &&
           groups == node->output.shape.size[LAP_CHANNEL] && lap_cpu_is_dense(&node->output, LAP_CHANNEL);
}

bool lap_is_depthwise_3x3(const lap_node *node) {
    const lap_window *w = &node->convolution.window;
    int64_t width = node->inputs[0].shape.size[LAP_WIDTH], last = node->output.shape.size[LAP_WIDTH] - 1;
    return is_depthwise(node) && w->size[0] == 1 && w->size[1] == LAP_DEPTHWISE_SIDE &&
           w->size[WIDTH] == LAP_DEPTHWISE_SIDE && w->stride[WIDTH] <= 2 && w->dilation[WIDTH] == 1 &&
           w->padding[WIDTH] <= 1 && last * w->stride[WIDTH] - w->padding[WIDTH] + 1 < width;
}

lap_depthwise_row lap_depthwise_row_of(const lap_node *node, int64_t first, int64_t end) {
    const lap_convolution *c = &node->convolution;
    int64_t stride = c->window.stride[WIDTH], padding = c->window.padding[WIDTH];
    return (lap_depthwise_row){
        (size_t)(end - first),
        (size_t)c->groups,
        (size_t)stride,
        .y_step = node->output.stride[LAP_WIDTH],
        .lacks_first =
            first *
            stride<padding, .lacks_last = (end - 1) * stride - padding + LAP_DEPTHWISE_SIDE> node->inputs[0]
                .shape.size[LAP_WIDTH],
        .low = c->low,
        .high = c->high};
}

// `row` starts at its first tap that is inside the input.
static void convolve_piece(const slide_job *job, const lap_window_run *row, int64_t first, int64_t end) {
    lap_depthwise_row r = lap_depthwise_row_of(job->call->node, first, end);
    int64_t start = first * job->window->stride[WIDTH] - job->window->padding[WIDTH] + r.lacks_first;
    r.y = (float *)row->y.data + first * r.y_step;
    r.x_step = job->x.stride[LAP_WIDTH];
    r.weights = job->common.weights;
    r.bias = row->bias;
    int64_t skipped = (row->weights - r.weights) / row->weight_steps[1];
    for (int64_t i = 0; i < row->taps[0] * row->taps[1]; i++)
        r.x[skipped + i] = (float *)row->x.data + i * row->x_steps[1] + start * r.x_step;
    job->call->isa->depthwise_row(&r);
    lap_convolution_epilogues(job->call, (lap_plane){r.y, r.y_step, 1}, r.pixels, r.channels);
}

static void slide_pieces(const void *argument, size_t first, size_t end, int thread) {
    (void)thread;
    const slide_job *job = argument;
    const lap_value *y = &job->call->node->output;
    const int64_t *size = y->shape.size + LAP_FIRST_SPATIAL;
    for (; first < end; first++) {
        int64_t left = (int64_t)first % job->pieces * PIECE_PIXELS, rest = (int64_t)first / job->pieces;
        lap_window_run row = job->common;
        for (int i = WIDTH - 1; i >= 0; rest /= size[i--]) move(job, &row, i, rest % size[i]);
        row.y.data = (float *)row.y.data + rest * y->stride[LAP_BATCH];
        row.x.data = (float *)row.x.data + rest * job->x.stride[LAP_BATCH];
        (job->is_3x3 ? convolve_piece : slide_piece)(job, &row, left,
                                                     LAP_MIN(left + PIECE_PIXELS, size[WIDTH]));
    }
}

// Scratch memory holds the input, unless its channels are adjacent, then the weights and the bias.
static size_t image_floats(const lap_node *node) {
    const lap_value *x = &node->inputs[0];
    return lap_cpu_is_dense(x, LAP_CHANNEL) ? 0 : lap_round_up(lap_shape_elements(&x->shape), LAP_MAX_LANES);
}

static size_t scratch_bytes(const lap_group *group, int threads) {
    (void)threads;
    const lap_node *node = group->main;
    size_t floats = image_floats(node);
    for (int i = 1; i < node->input_count; i++) floats += lap_shape_elements(&node->inputs[i].shape);
    return floats * sizeof(float);
}

static void slide(const lap_cpu_call *call, const lap_window *window, lap_window_run s) {
    const lap_value *x = &call->node->inputs[0], *y = &call->node->output;
    lap_cpu_frame frame = lap_tight_frame(x);
    lap_cpu_image image =
        image_floats(call->node) ? lap_framed_image(call, x, &frame, call->scratch) : lap_image_of(call, x);
    size_t width = lap_cpu_size(y, LAP_FIRST_SPATIAL + WIDTH), pieces = lap_div_up(width, PIECE_PIXELS),
           taps = 1;
    s.channels = lap_cpu_size(y, LAP_CHANNEL);
    s.y = (lap_plane){lap_cpu_at(call, lap_group_output(call->group), 0, 0),
                      y->stride[LAP_FIRST_SPATIAL + WIDTH], 1};
    s.x = (lap_plane){image.data, window->stride[WIDTH] * image.stride[LAP_FIRST_SPATIAL + WIDTH], 1};
    for (int i = 0; i < LAP_SPATIAL_AXES; i++) {
        s.x_steps[i] = window->dilation[i] * image.stride[LAP_FIRST_SPATIAL + i];
        taps *= (size_t)LAP_MIN(window->size[i], frame.size[i]);
    }
    size_t rows = lap_shape_elements(&y->shape) / s.channels / width;
    lap_cpu_share(call, slide_pieces,
                  &(slide_job){call, window, image, s, (int64_t)pieces, lap_is_depthwise_3x3(call->node)},
                  rows * pieces, width / pieces * s.channels * taps / 2);
}

bool lap_arrange_depthwise(const lap_cpu_call *call, const void *subject, void *memory) {
    (void)subject;
    const lap_value *weight = &call->node->inputs[1];
    lap_loop_nest nest = lap_nest_start();
    LAP_NEST_ADD(&nest, weight->shape.size[0], 1, weight->stride[0]);
    for (int axis = LAP_IMAGE_AXES - 1; axis >= LAP_FIRST_SPATIAL; axis--)
        LAP_NEST_ADD(&nest, weight->shape.size[axis], (int64_t)nest.count, weight->stride[axis]);
    lap_cpu_copy(call, &nest, memory, lap_cpu_at(call, weight, 0, 0));
    return true;
}

static lap_status prepare_depthwise(lap_cpu_call *call, lap_error *error) {
    const lap_value *weight = &call->node->inputs[1];
    if (weight->storage->kind != LAP_CONSTANT) return LAP_OK;
    return lap_filters_pack(call, (uint64_t[LAP_FILTER_VARIANT]){0},
                            lap_shape_elements(&weight->shape) * sizeof(float), lap_arrange_depthwise, NULL,
                            error);
}

static void depthwise(lap_cpu_call *call) {
    const lap_convolution *c = &call->node->convolution;
    float *spare = (float *)call->scratch + image_floats(call->node);
    lap_window_run s = {
        .rule = LAP_TAPS_WEIGHTED, .weights = lap_filters_data(call), .low = c->low, .high = c->high};
    if (!s.weights && lap_arrange_depthwise(call, NULL, spare)) s.weights = spare;
    int64_t count = c->groups;
    for (int i = LAP_SPATIAL_AXES - 1; i >= 0; count *= c->window.size[i--]) s.weight_steps[i] = count;
    s.bias = lap_dense_bias(call, spare + count);
    slide(call, &c->window, s);
}

static bool takes_depthwise(const lap_cpu_isa *isa, const lap_group *group) {
    (void)isa;
    return is_depthwise(group->main);
}

static void pool(lap_cpu_call *call) {
    bool is_sum = call->node->reduction == LAP_REDUCE_SUM;
    slide(call, &call->node->window, (lap_window_run){.rule = is_sum ? LAP_TAPS_SUM : LAP_TAPS_MAX});
}

static bool takes_pool(const lap_cpu_isa *isa, const lap_group *group) {
    (void)isa;
    const lap_node *node = group->main;
    return node->reduction != LAP_REDUCE_ARGMAX && lap_cpu_is_dense(&node->output, LAP_CHANNEL);
}

const lap_cpu_kernel lap_cpu_depthwise = {.name = "simd_depthwise",
                                          .prepare = prepare_depthwise,
                                          .run = depthwise,
                                          .scratch_bytes = scratch_bytes,
                                          .takes = takes_depthwise,
                                          .fusions = LAP_FUSE_POINTWISE};
const lap_cpu_kernel lap_cpu_pool = {
    .name = "simd_pool", .run = pool, .scratch_bytes = scratch_bytes, .takes = takes_pool};
