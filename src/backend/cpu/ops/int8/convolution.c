// Convolutions and linear layers of 8-bit codes, as an implicit GEMM with a row for each output pixel. A
// row's terms are runs of adjacent bytes: the taps along the width together where they can be, and otherwise
// each tap.
#include <math.h>

#include "backend/cpu/ops/filters.h"
#include "backend/cpu/ops/int8/layer.h"
#include "backend/cpu/ops/int8/panels.h"
#include "backend/cpu/ops/share.h"
#include "backend/quantized.h"
#include "base/arith.h"
#include "graph/loop_nest.h"

enum {
    TILES_A_THREAD = 4,
    ROW_UNIT = 6,         // tiles have multiples of this many rows
    PRODUCTS_A_UNIT = 16, // of lap_cpu_share's cost
};

// The tokens of a linear layer are the pixels of an image with one row.
static lap_value as_image(const lap_value *x) {
    return (lap_value){x->storage,
                       x->type,
                       LAP_SHAPE(1, x->shape.size[1], 1, 1, x->shape.size[0]),
                       {0, x->stride[1], 0, 0, x->stride[0]},
                       x->offset};
}

static lap_node as_convolution(const lap_node *node) {
    lap_node image = *node;
    if (node->op == LAP_OP_CONVOLUTION) return image;
    image.inputs[0] = as_image(&node->inputs[0]);
    image.output = as_image(&node->output);
    image.convolution = (lap_convolution){{{1, 1, 1}, {1, 1, 1}, {0, 0, 0}, {1, 1, 1}}, .groups = 1};
    return image;
}

typedef struct runs {
    size_t count, across;   // in all, and along the width
    size_t taps, tap_bytes; // of each
} runs;

static runs runs_of(const lap_node *node) {
    const lap_window *w = &node->convolution.window;
    bool is_grouped = node->convolution.groups > 1;
    size_t taps = !is_grouped && w->dilation[2] == 1 ? (size_t)w->size[2] : 1,
           across = (size_t)w->size[2] / taps;
    int64_t bytes = is_grouped ? node->inputs[1].shape.size[1] : lap_pixel_bytes(&node->inputs[0]);
    return (runs){(size_t)w->size[0] * (size_t)w->size[1] * across, across, taps, (size_t)bytes};
}

// The place in the window at which a run starts, along each axis.
static void find_tap(const lap_node *node, runs r, size_t run, int64_t tap[LAP_SPATIAL_AXES]) {
    int64_t row = (int64_t)(run / r.across), height = node->convolution.window.size[1];
    tap[0] = row / height;
    tap[1] = row % height;
    tap[2] = (int64_t)(run % r.across);
}

static lap_term term_of(const lap_node *given, const lap_panel_layout *layout, size_t index) {
    const lap_value *weight = &given->inputs[1];
    if (given->op == LAP_OP_LINEAR)
        return (lap_term){.weight = index < lap_cpu_size(weight, 1) ? (int64_t)index : -1};
    runs r = runs_of(given);
    size_t run_bytes = layout->terms / r.count, within = index % run_bytes, channel = within % r.tap_bytes;
    if (within >= r.taps * r.tap_bytes || channel >= lap_cpu_size(weight, 1)) return (lap_term){.weight = -1};
    int64_t tap[LAP_SPATIAL_AXES], offset = (int64_t)channel * weight->stride[1];
    find_tap(given, r, index / run_bytes, tap);
    tap[2] += (int64_t)(within / r.tap_bytes);
    for (int i = 0; i < LAP_SPATIAL_AXES; i++) offset += tap[i] * weight->stride[LAP_FIRST_SPATIAL + i];
    return (lap_term){.weight = offset};
}

static lap_panel_layout layout_of(const lap_cpu_isa *isa, const lap_node *node) {
    runs r = runs_of(node);
    size_t groups = (size_t)node->convolution.groups, step = isa->integers->int8->step_bytes;
    return (lap_panel_layout){groups, lap_cpu_size(&node->output, LAP_CHANNEL) / groups,
                              r.count * lap_round_up(r.taps * r.tap_bytes, step), step, .term = term_of};
}

static lap_status prepare(lap_cpu_call *call, lap_error *error) {
    lap_node node = as_convolution(call->node);
    lap_panel_layout layout = layout_of(call->isa, &node);
    return lap_int8_pack(call, &layout, error);
}

// Scratch memory holds any copy of the input, and then the offsets of the runs.
static size_t scratch_bytes(const lap_group *group, int threads) {
    (void)threads;
    lap_node node = as_convolution(group->main);
    lap_cpu_frame frame = lap_frame_of(&node);
    return lap_code_image_bytes(&node.inputs[0], &frame) + runs_of(&node).count * sizeof(int64_t);
}

typedef struct product_job {
    lap_int8_product product;
    lap_loop_nest pixels; // its first operand is the input
    size_t columns, group_channels, group_bytes, sums_offset;
    int32_t shift;
    size_t down, across; // the tiles of a group
    bool by_columns;     // the weights are the larger operand, so a thread keeps to few of them
} product_job;

// Shifted weights have added the sum of each row, that many times.
static void find_row_starts(const product_job *job, lap_int8_tile tile, int32_t *starts) {
    float sums[LAP_INT8_TILE_ROWS];
    tile.panels += job->sums_offset;
    tile.columns = tile.y_stride = 1;
    tile.y = sums;
    tile.coding.scale = 0;
    tile.low = -INFINITY;
    tile.high = INFINITY;
    job->product.multiply(&tile);
    for (size_t i = 0; i < tile.rows; i++) starts[i] = -job->shift * (int32_t)sums[i];
}

static void multiply_tiles(const void *argument, size_t first, size_t end, int thread) {
    (void)thread;
    const product_job *job = argument;
    int64_t x_rows[LAP_INT8_TILE_ROWS];
    int32_t row_starts[LAP_INT8_TILE_ROWS];
    for (size_t listed = SIZE_MAX, tiles = job->down * job->across; first < end; first++) {
        size_t group = first / tiles, index = first % tiles;
        size_t row = job->by_columns ? index % job->down : index / job->across;
        size_t units = lap_div_up(job->pixels.count, ROW_UNIT), top = units * row / job->down * ROW_UNIT;
        size_t left = (job->by_columns ? index / job->down : index % job->across) * LAP_INT8_TILE_COLUMNS;
        lap_int8_tile tile = job->product.common;
        tile.rows = LAP_MIN(units * (row + 1) / job->down * ROW_UNIT, job->pixels.count) - top;
        tile.columns = LAP_MIN(job->columns - left, LAP_INT8_TILE_COLUMNS);
        tile.x += group * job->group_channels;
        tile.x_rows = x_rows;
        tile.panels += group * job->group_bytes;
        if (listed != group * job->down + row) {
            listed = group * job->down + row;
            lap_nest_list(&job->pixels, 0, top, top + tile.rows, x_rows);
            if (job->shift) find_row_starts(job, tile, row_starts);
        }
        tile.row_starts = job->shift ? row_starts : NULL;
        tile.panels += left * tile.column_bytes;
        lap_int8_multiply(&job->product, &tile, (int64_t)(top * tile.y_stride + group * job->columns + left));
    }
}

static void list_runs(const lap_node *node, runs r, const lap_code_image *x, int64_t *offsets) {
    for (size_t run = 0; run < r.count; run++) {
        int64_t tap[LAP_SPATIAL_AXES];
        find_tap(node, r, run, tap);
        offsets[run] = 0;
        for (int i = 0; i < LAP_SPATIAL_AXES; i++)
            offsets[run] += tap[i] * node->convolution.window.dilation[i] * x->stride[LAP_FIRST_SPATIAL + i];
    }
}

// Threads that each take the same share of the rows in every layer find most of their input in their own
// caches.
static size_t count_row_tiles(const product_job *job, size_t groups, size_t threads) {
    size_t down = lap_div_up(job->pixels.count, LAP_INT8_TILE_ROWS);
    if (threads > 1) down = LAP_MAX(down, lap_div_up(threads * TILES_A_THREAD, groups * job->across));
    if (!job->by_columns) down = lap_round_up(down, threads);
    return LAP_MIN(down, lap_div_up(job->pixels.count, ROW_UNIT));
}

static void convolution(lap_cpu_call *call) {
    const lap_node node = as_convolution(call->node);
    lap_cpu_frame frame = lap_frame_of(&node);
    lap_code_image x = lap_code_image_of(call, &node.inputs[0], &frame, call->scratch);
    lap_panel_layout layout = layout_of(call->isa, &node);
    runs r = runs_of(&node);
    int64_t *offsets = (int64_t *)((char *)call->scratch + lap_code_image_bytes(&node.inputs[0], &frame));
    list_runs(&node, r, &x, offsets);

    product_job job = {lap_int8_product_of(call, call->isa->integers->int8->multiply),
                       lap_nest_start(),
                       layout.columns,
                       r.tap_bytes,
                       lap_group_panel_bytes(call, &layout),
                       lap_round_up(layout.columns, call->isa->lanes) * lap_column_bytes(&layout),
                       lap_weight_shift(&node.inputs[1].storage->quant),
                       .across = lap_div_up(layout.columns, LAP_INT8_TILE_COLUMNS)};
    lap_int8_tile *tile = &job.product.common;
    tile->x = x.data;
    tile->runs = offsets;
    tile->run_count = r.count;
    tile->run_bytes = layout.terms / r.count;
    tile->panels = lap_filters_data(call);
    tile->column_bytes = lap_column_bytes(&layout);
    for (int i = LAP_SPATIAL_AXES - 1, axis = LAP_WIDTH; i >= 0; i--, axis--)
        LAP_NEST_ADD(&job.pixels, node.output.shape.size[axis],
                     node.convolution.window.stride[i] * x.stride[axis]);
    LAP_NEST_ADD(&job.pixels, node.output.shape.size[LAP_BATCH], x.stride[LAP_BATCH]);

    size_t rows = job.pixels.count;
    job.by_columns = !job.shift && layout.columns * layout.terms > rows * (r.tap_bytes + layout.columns);
    job.down = count_row_tiles(&job, layout.groups, (size_t)lap_pool_threads(call->pool));
    size_t products = rows / job.down * LAP_MIN(layout.columns, LAP_INT8_TILE_COLUMNS) * layout.terms;
    lap_cpu_share(call, multiply_tiles, &job, layout.groups * job.down * job.across,
                  products / PRODUCTS_A_UNIT);
}

// Groups of a channel or two would be mostly padding.
static bool takes(const lap_cpu_isa *isa, const lap_group *group) {
    (void)isa;
    if (!lap_has_integer_operands(group->main)) return false;
    lap_node node = as_convolution(group->main);
    return !node.convolution.transposed && lap_is_dense_image(&node.output) && lap_frame_is_modest(&node) &&
           (node.convolution.groups == 1 || node.inputs[1].shape.size[1] >= LAP_QUAD);
}

#define INTEGER_PRODUCT(name_)                                                                   \
    {                                                                                            \
        .name = (name_), .prepare = prepare, .run = convolution, .scratch_bytes = scratch_bytes, \
        .takes = takes, .fusions = LAP_FUSE_CHAIN, .takes_codes = true                           \
    }

const lap_cpu_kernel lap_cpu_integer_convolution = INTEGER_PRODUCT("integer_convolution"),
                     lap_cpu_integer_linear = INTEGER_PRODUCT("integer_linear");
