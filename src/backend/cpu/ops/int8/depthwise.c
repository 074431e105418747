// Depthwise convolution of 8-bit codes, a piece of an output row at a time. The input rows under the window
// are interleaved, four into one strip, so that a dot product instruction takes a column of the window at
// once.
#include <string.h>

#include "backend/cpu/ops/filters.h"
#include "backend/cpu/ops/int8/layer.h"
#include "backend/cpu/ops/int8/panels.h"
#include "backend/cpu/ops/share.h"
#include "backend/quantized.h"
#include "base/arith.h"

enum {
    STRIP_BYTES = 16 << 10, // at most, if a few pixels allow, so that the strips stay in the L1 cache
    FEWEST_PIXELS = 12,
};

typedef struct geometry {
    size_t channels, strips, runs;
    size_t pixels, strip_bytes; // of a piece
} geometry;

static size_t span_of(const lap_window *w, size_t pixels) {
    return (pixels - 1) * (size_t)w->stride[2] + (size_t)(w->size[2] - 1) * (size_t)w->dilation[2] + 1;
}

static geometry geometry_of(const lap_node *node) {
    const lap_window *w = &node->convolution.window;
    geometry g = {lap_cpu_size(&node->output, LAP_CHANNEL),
                  .strips = lap_div_up((size_t)w->size[1], LAP_QUAD)};
    size_t width = lap_cpu_size(&node->output, LAP_WIDTH), pixel_bytes = g.channels * LAP_QUAD;
    size_t fitting =
        STRIP_BYTES / (g.strips * pixel_bytes * (size_t)w->stride[2]) / FEWEST_PIXELS * FEWEST_PIXELS;
    g.runs = g.strips * (size_t)w->size[2] * (size_t)lap_weight_parts(&node->inputs[1].storage->quant);
    g.pixels = LAP_MIN(LAP_MAX(fitting, FEWEST_PIXELS), LAP_INT8_TILE_ROWS);
    if (width <= LAP_MIN(g.pixels + FEWEST_PIXELS / 2, LAP_INT8_TILE_ROWS)) g.pixels = width;
    g.strip_bytes =
        lap_round_up(span_of(w, g.pixels) * pixel_bytes + LAP_QUAD * LAP_CODES_SLACK, LAP_CACHE_LINE);
    return g;
}

// Runs are in the order [part][strip][column of the window].
static lap_term term_of(const lap_node *node, const lap_panel_layout *layout, size_t index) {
    (void)layout;
    const int32_t *size = node->convolution.window.size;
    const int64_t *stride = node->inputs[1].stride;
    int64_t run = (int64_t)(index / LAP_QUAD), strips = (size[1] + LAP_QUAD - 1) / LAP_QUAD;
    int64_t row = run / size[2] % strips * LAP_QUAD + (int64_t)(index % LAP_QUAD);
    return (lap_term){row < size[1] ? row * stride[LAP_HEIGHT] + run % size[2] * stride[LAP_WIDTH] : -1,
                      (int)(run / size[2] / strips)};
}

static lap_panel_layout layout_of(geometry g) {
    return (lap_panel_layout){1, g.channels, g.runs * LAP_QUAD, LAP_QUAD, true, term_of};
}

static lap_status prepare(lap_cpu_call *call, lap_error *error) {
    lap_panel_layout layout = layout_of(geometry_of(call->node));
    return lap_int8_pack(call, &layout, error);
}

// Scratch memory holds any copy of the input, a row of padding, each thread's strips, and the offsets of the
// runs.
static size_t scratch_bytes(const lap_group *group, int threads) {
    const lap_value *x = &group->main->inputs[0];
    geometry g = geometry_of(group->main);
    lap_cpu_frame frame = lap_tight_frame(x);
    return lap_code_image_bytes(x, &frame) + (1 + (size_t)threads * g.strips) * g.strip_bytes +
           g.runs * sizeof(int64_t);
}

typedef struct depthwise_job {
    const lap_cpu_call *call;
    geometry g;
    lap_code_image x;
    lap_int8_product product;
    uint8_t *padding, *strips;
    size_t pieces; // of a row
} depthwise_job;

// Interleaves what the window meets in a piece of row `row` of an image.
static void fill_strips(const depthwise_job *job, const uint8_t *image, int64_t row, size_t left,
                        size_t pixels, uint8_t *strip) {
    const lap_window *w = &job->call->node->convolution.window;
    const int64_t *size = job->call->node->inputs[0].shape.size;
    int64_t start = (int64_t)left * w->stride[2] - w->padding[2], span = (int64_t)span_of(w, pixels);
    int64_t before = LAP_MIN(LAP_MAX(-start, 0), span),
            end = LAP_MAX(LAP_MIN(size[LAP_WIDTH] - start, span), before);
    size_t channels = job->g.channels, pixel_bytes = channels * LAP_QUAD;
    for (int64_t top = 0; top < w->size[1]; top += LAP_QUAD, strip += job->g.strip_bytes) {
        const uint8_t *rows[LAP_QUAD];
        for (int64_t i = 0; i < LAP_QUAD; i++) {
            int64_t h =
                row * w->stride[1] - w->padding[1] + LAP_MIN(top + i, w->size[1] - 1) * w->dilation[1];
            bool is_inside = h >= 0 && h < size[LAP_HEIGHT] && end > before;
            rows[i] = is_inside ? image + h * job->x.stride[LAP_HEIGHT] + (start + before) * (int64_t)channels
                                : job->padding;
        }
        job->call->isa->integers->int8->interleave(strip + (size_t)before * pixel_bytes, rows,
                                                   (size_t)(end - before) * channels);
        if (before) memset(strip, job->x.coding.zero, (size_t)before * pixel_bytes);
        if (end < span)
            memset(strip + (size_t)end * pixel_bytes, job->x.coding.zero, (size_t)(span - end) * pixel_bytes);
    }
}

static void convolve_pieces(const void *argument, size_t first, size_t end, int thread) {
    const depthwise_job *job = argument;
    const geometry *g = &job->g;
    const lap_value *y = &job->call->node->output;
    size_t width = lap_cpu_size(y, LAP_WIDTH), height = lap_cpu_size(y, LAP_HEIGHT);
    size_t columns = job->product.is_direct ? g->channels : LAP_INT8_TILE_COLUMNS;
    uint8_t *strips = job->strips + (size_t)thread * g->strips * g->strip_bytes;
    for (; first < end; first++) {
        size_t row = first / job->pieces, left = first % job->pieces * g->pixels,
               pixels = LAP_MIN(width - left, g->pixels);
        fill_strips(job, job->x.data + (int64_t)(row / height) * job->x.stride[LAP_DEPTH],
                    (int64_t)(row % height), left, pixels, strips);
        for (size_t channel = 0; channel < g->channels; channel += columns) {
            lap_int8_tile tile = job->product.common;
            tile.rows = pixels;
            tile.columns = LAP_MIN(g->channels - channel, columns);
            tile.x = strips + channel * LAP_QUAD;
            tile.panels += channel * tile.column_bytes;
            lap_int8_multiply(&job->product, &tile, (int64_t)((row * width + left) * g->channels + channel));
        }
    }
}

static void depthwise(lap_cpu_call *call) {
    const lap_value *x = &call->node->inputs[0], *y = &call->node->output;
    const lap_window *w = &call->node->convolution.window;
    lap_cpu_frame frame = lap_tight_frame(x);
    geometry g = geometry_of(call->node);
    lap_panel_layout layout = layout_of(g);
    uint8_t *padding = (uint8_t *)call->scratch + lap_code_image_bytes(x, &frame);
    size_t width = lap_cpu_size(y, LAP_WIDTH), pixel_bytes = g.channels * LAP_QUAD;
    depthwise_job job = {call,
                         g,
                         lap_code_image_of(call, x, &frame, call->scratch),
                         lap_int8_product_of(call, call->isa->integers->int8->multiply_columns),
                         padding,
                         padding + g.strip_bytes,
                         lap_div_up(width, g.pixels)};
    memset(padding, job.x.coding.zero, g.strip_bytes / LAP_QUAD);

    int64_t x_rows[LAP_INT8_TILE_ROWS];
    int64_t *runs = (int64_t *)(job.strips + (size_t)lap_pool_threads(call->pool) * g.strips * g.strip_bytes);
    for (size_t i = 0; i < g.pixels; i++) x_rows[i] = (int64_t)(i * pixel_bytes) * w->stride[2];
    for (size_t i = 0, taps = (size_t)w->size[2]; i < g.runs; i++)
        runs[i] = (int64_t)(i / taps % g.strips * g.strip_bytes) +
                  (int64_t)(i % taps * pixel_bytes) * w->dilation[2];
    lap_int8_tile *tile = &job.product.common;
    tile->x_rows = x_rows;
    tile->runs = runs;
    tile->run_count = g.runs;
    tile->panels = lap_filters_data(call);
    tile->column_bytes = lap_column_bytes(&layout);
    size_t rows = lap_shape_elements(&y->shape) / g.channels / width;
    lap_cpu_share(call, convolve_pieces, &job, rows * job.pieces, g.pixels * g.channels * g.runs / 2);
}

static bool takes(const lap_cpu_isa *isa, const lap_group *group) {
    (void)isa;
    const lap_node *node = group->main;
    const lap_value *x = &node->inputs[0], *y = &node->output;
    const lap_convolution *c = &node->convolution;
    bool is_flat = x->shape.size[LAP_DEPTH] == 1 && y->shape.size[LAP_DEPTH] == 1 && c->window.size[0] == 1 &&
                   c->window.padding[0] == 0;
    return lap_has_integer_operands(node) && !c->transposed && is_flat && c->groups > 1 &&
           c->groups == x->shape.size[LAP_CHANNEL] && c->groups == y->shape.size[LAP_CHANNEL] &&
           c->groups == lap_pixel_bytes(x) && lap_is_dense_image(y) && lap_frame_is_modest(node);
}

const lap_cpu_kernel lap_cpu_integer_depthwise = {.name = "integer_depthwise",
                                                  .prepare = prepare,
                                                  .run = depthwise,
                                                  .scratch_bytes = scratch_bytes,
                                                  .takes = takes,
                                                  .fusions = LAP_FUSE_CHAIN,
                                                  .takes_codes = true};
