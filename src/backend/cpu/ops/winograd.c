// Winograd's 3x3 convolution, F(2x2) or F(4x4). Tiles of the input and the filters are evaluated at 4x4 or
// 6x6 points, where the convolution is one GEMM for each point, with 2.25 or 4 times fewer products. A thread
// takes a block of tiles through all three steps, so that they stay in its L2 cache.
#include <math.h>
#include <string.h>

#include "backend/cpu/ops/filters.h"
#include "backend/cpu/ops/image.h"
#include "base/arith.h"

enum {
    TAPS = 3,
    FEWEST_CHANNELS = 16, // below which the transforms cost more than they save
    MOST_CHANNELS = 1024,
    FEWEST_TILES = 24, // below which reading the larger filters costs more
    BLOCK_TILES = 30,
    BLOCK_COLUMNS = 64,
    MOST_POINTS = LAP_WINOGRAD_POINTS * LAP_WINOGRAD_POINTS,
};

typedef struct plan {
    size_t side, points;        // of a tile's outputs along an axis, and of its points in all
    size_t across, down, tiles; // of an image, and of all
    size_t channels, filters;
} plan;

static plan plan_for(const lap_node *node, size_t side) {
    const lap_value *y = &node->output;
    size_t across = lap_div_up(lap_cpu_size(y, LAP_WIDTH), side),
           down = lap_div_up(lap_cpu_size(y, LAP_HEIGHT), side);
    return (plan){side,
                  (side + 2) * (side + 2),
                  across,
                  down,
                  across * down * lap_cpu_size(y, LAP_BATCH),
                  lap_cpu_size(&node->inputs[0], LAP_CHANNEL),
                  lap_cpu_size(y, LAP_CHANNEL)};
}

static plan plan_of(const lap_node *node) {
    plan small = plan_for(node, 2), large = plan_for(node, 4);
    return large.tiles >= FEWEST_TILES && large.tiles * large.points < small.tiles * small.points ? large
                                                                                                  : small;
}

// Gives a row of three taps at each point, divided by what the interpolation needs.
static void evaluate_taps(size_t side, const double *taps, size_t step, double *y, size_t y_step) {
    const double a = LAP_WINOGRAD_A, b = LAP_WINOGRAD_B, by_a = 2 * a * a * (a * a - b * b),
                 by_b = 2 * b * b * (b * b - a * a);
    const struct {
        double at, factor;
    } small[] = {{0, -1}, {1, 0.5}, {-1, 0.5}},
      large[] = {{0, 1 / (a * a * b * b)}, {a, 1 / by_a}, {-a, 1 / by_a}, {b, 1 / by_b}, {-b, 1 / by_b}};
    for (size_t i = 0; i <= side; i++) {
        double at = side == 2 ? small[i].at : large[i].at,
               factor = side == 2 ? small[i].factor : large[i].factor;
        y[i * y_step] = (taps[0] + at * (taps[step] + at * taps[2 * step])) * factor;
    }
    y[(side + 1) * y_step] = taps[2 * step];
}

typedef struct pack_job {
    const lap_cpu_call *call;
    plan p;
    float *packed;
} pack_job;

// The filters are packed as [panel][point][channel][panel_columns].
static void pack_channel(void *argument, size_t channel, int thread) {
    (void)thread;
    const pack_job *job = argument;
    const plan *p = &job->p;
    const lap_value *weight = &job->call->node->inputs[1];
    size_t width = job->call->isa->gemm.panel_columns, n = p->side + 2;
    for (size_t filter = 0; filter < p->filters; filter++) {
        const float *w = lap_cpu_at(job->call, weight, filter, channel);
        double taps[TAPS][TAPS], rows[TAPS][LAP_WINOGRAD_POINTS], points[MOST_POINTS];
        for (int64_t i = 0; i < TAPS; i++) {
            for (int64_t j = 0; j < TAPS; j++)
                taps[i][j] = w[i * weight->stride[LAP_HEIGHT] + j * weight->stride[LAP_WIDTH]];
            evaluate_taps(p->side, taps[i], 1, rows[i], 1);
        }
        for (size_t j = 0; j < n; j++)
            evaluate_taps(p->side, (const double *)rows + j, LAP_WINOGRAD_POINTS, points + j, n);
        float *y =
            job->packed + (filter / width * p->points * p->channels + channel) * width + filter % width;
        for (size_t k = 0; k < p->points; k++) y[k * p->channels * width] = (float)points[k];
    }
}

static bool pack(const lap_cpu_call *call, const void *subject, void *memory) {
    pack_job job = {call, *(const plan *)subject, memory};
    lap_pool_run(call->pool, pack_channel, &job, job.p.channels);
    return true;
}

static lap_status prepare(lap_cpu_call *call, lap_error *error) {
    plan p = plan_of(call->node);
    size_t floats = lap_round_up(p.filters, call->isa->gemm.panel_columns) * p.points * p.channels;
    return lap_filters_pack(call, (uint64_t[LAP_FILTER_VARIANT]){p.side}, floats * sizeof(float), pack, &p,
                            error);
}

// A tile's points lie together, and one more line keeps the tiles from meeting in the same sets of the cache.
static size_t tile_floats(const plan *p, size_t channels) {
    return p->points * lap_round_up(channels, LAP_MAX_LANES) + LAP_MAX_LANES;
}

// Scratch memory holds the bias, and then for each thread a block of the input's points and one of the
// output's.
static size_t scratch_bytes(const lap_group *group, int threads) {
    plan p = plan_of(group->main);
    size_t own = BLOCK_TILES * (tile_floats(&p, p.channels) + tile_floats(&p, BLOCK_COLUMNS));
    return (lap_round_up(p.filters, LAP_MAX_LANES) + (size_t)threads * own) * sizeof(float);
}

typedef struct winograd_job {
    const lap_cpu_call *call;
    plan p;
    lap_cpu_image x, y;
    const float *bias;
    size_t blocks, column_parts;
    int64_t terms[MOST_CHANNELS];
} winograd_job;

// Where a tile's first output is.
typedef struct corner {
    int64_t image, row, column;
} corner;

static corner corner_of(const plan *p, size_t tile) {
    return (corner){(int64_t)(tile / p->across / p->down), (int64_t)(tile / p->across % p->down * p->side),
                    (int64_t)(tile % p->across * p->side)};
}

// Points at the square of pixels from `c` on, and at `outside` for those that the image lacks.
static void find_pixels(const lap_value *value, const lap_cpu_image *image, corner c, int64_t side,
                        float *outside, float **pixels) {
    int64_t height = value->shape.size[LAP_HEIGHT], width = value->shape.size[LAP_WIDTH];
    for (int64_t row = c.row; row < c.row + side; row++) {
        int64_t start = c.image * image->stride[LAP_BATCH] + row * image->stride[LAP_HEIGHT];
        int64_t end = row >= 0 && row < height ? width : 0;
        for (int64_t column = c.column; column < c.column + side; column++)
            *pixels++ = column >= 0 && column < end ? image->data + start + column * image->stride[LAP_WIDTH]
                                                    : outside;
    }
}

static void transform_inputs(const winograd_job *job, size_t first, size_t end, float *points) {
    static const float zeros[MOST_CHANNELS];
    const lap_node *node = job->call->node;
    const plan *p = &job->p;
    lap_winograd_tile t = {p->side, p->channels, .stride = lap_round_up(p->channels, LAP_MAX_LANES)};
    for (t.points = points; first < end; first++, t.points += tile_floats(p, p->channels)) {
        corner c = corner_of(p, first);
        c.row -= node->convolution.window.padding[1];
        c.column -= node->convolution.window.padding[2];
        find_pixels(&node->inputs[0], &job->x, c, (int64_t)p->side + 2, (float *)zeros, t.pixels);
        job->call->isa->winograd_input(&t);
    }
}

static void multiply_points(const winograd_job *job, size_t tiles, size_t left, size_t columns, float *x,
                            float *y) {
    const plan *p = &job->p;
    const lap_cpu_isa *isa = job->call->isa;
    int64_t x_rows[BLOCK_TILES], y_rows[BLOCK_TILES];
    for (size_t i = 0; i < tiles; i++) {
        x_rows[i] = (int64_t)(i * tile_floats(p, p->channels));
        y_rows[i] = (int64_t)(i * tile_floats(p, columns));
    }
    size_t point_floats = p->channels * isa->gemm.panel_columns,
           panels = lap_div_up(columns, isa->gemm.panel_columns);
    const float *filters = (const float *)lap_filters_data(job->call) + left * p->points * p->channels;
    for (size_t k = 0; k < p->points; k++, filters += point_floats) {
        lap_prefetch next = {(uintptr_t)(filters + point_floats),      panels, point_floats * sizeof(float),
                             p->points * point_floats * sizeof(float), 0,      0};
        isa->gemm.tile(&(lap_gemm_tile){.rows = tiles,
                                        .columns = columns,
                                        .depth = p->channels,
                                        .y = {y + k * lap_round_up(columns, LAP_MAX_LANES), y_rows},
                                        .a = {x + k * lap_round_up(p->channels, LAP_MAX_LANES), x_rows},
                                        .k_offsets = job->terms,
                                        .b = filters,
                                        .panel_stride = p->points * point_floats,
                                        .low = -INFINITY,
                                        .high = INFINITY,
                                        .prefetch = &next});
    }
}

static void transform_outputs(const winograd_job *job, size_t first, size_t end, size_t left, size_t columns,
                              float *points) {
    const lap_node *node = job->call->node;
    const plan *p = &job->p;
    const int64_t *size = node->output.shape.size, side = (int64_t)p->side;
    lap_cpu_image y = job->y;
    y.data += left;
    float unused[BLOCK_COLUMNS];
    lap_winograd_tile t = {p->side,
                           columns,
                           .stride = lap_round_up(columns, LAP_MAX_LANES),
                           .bias = job->bias + left,
                           .low = node->convolution.low,
                           .high = node->convolution.high};
    for (t.points = points; first < end; first++, t.points += tile_floats(p, columns)) {
        corner c = corner_of(p, first);
        find_pixels(&node->output, &y, c, side, unused, t.pixels);
        job->call->isa->winograd_output(&t);
        for (int64_t i = 0; *job->call->group->epilogues && i < LAP_MIN(side, size[LAP_HEIGHT] - c.row); i++)
            lap_convolution_epilogues(job->call, (lap_plane){t.pixels[i * side], y.stride[LAP_WIDTH], 1},
                                      (size_t)LAP_MIN(side, size[LAP_WIDTH] - c.column), columns);
    }
}

static void convolve_block(void *argument, size_t index, int thread) {
    const winograd_job *job = argument;
    const plan *p = &job->p;
    size_t block = index / job->column_parts, part = index % job->column_parts;
    size_t units = lap_div_up(p->tiles, LAP_MICROTILE_ROWS), chunks = lap_div_up(p->filters, BLOCK_COLUMNS);
    size_t first = units * block / job->blocks * LAP_MICROTILE_ROWS;
    size_t end = LAP_MIN(units * (block + 1) / job->blocks * LAP_MICROTILE_ROWS, p->tiles);
    float *x = (float *)((char *)job->call->scratch + scratch_bytes(job->call->group, thread));
    float *y = x + BLOCK_TILES * tile_floats(p, p->channels);
    transform_inputs(job, first, end, x);
    for (size_t chunk = chunks * part / job->column_parts; chunk < chunks * (part + 1) / job->column_parts;
         chunk++) {
        size_t left = chunk * BLOCK_COLUMNS, columns = LAP_MIN(p->filters - left, BLOCK_COLUMNS);
        multiply_points(job, end - first, left, columns, x, y);
        transform_outputs(job, first, end, left, columns, y);
    }
}

// Threads that share a block's columns each transform its input, so that is done only where blocks are few.
static void convolution(lap_cpu_call *call) {
    winograd_job job = {call, plan_of(call->node), lap_image_of(call, &call->node->inputs[0]),
                        lap_image_of(call, &call->node->output), .bias = lap_dense_bias(call, call->scratch)};
    job.y.data = lap_cpu_at(call, lap_group_output(call->group), 0, 0);
    for (size_t k = 0; k < job.p.channels; k++) job.terms[k] = (int64_t)k;
    size_t threads = (size_t)lap_pool_threads(call->pool), blocks = lap_div_up(job.p.tiles, BLOCK_TILES);
    job.column_parts = LAP_MIN(lap_div_up(threads, blocks), lap_div_up(job.p.filters, BLOCK_COLUMNS));
    job.blocks = LAP_MIN(lap_round_up(blocks, lap_div_up(threads, job.column_parts)),
                         lap_div_up(job.p.tiles, LAP_MICROTILE_ROWS));
    lap_pool_run(call->pool, convolve_block, &job, job.blocks * job.column_parts);
}

static bool takes(const lap_cpu_isa *isa, const lap_group *group) {
    (void)isa;
    const lap_node *node = group->main;
    const lap_convolution *c = &node->convolution;
    const lap_value *x = &node->inputs[0], *y = &node->output;
    const lap_window wanted = {{1, TAPS, TAPS},
                               {c->window.stride[0], 1, 1},
                               {0, c->window.padding[1], c->window.padding[2]},
                               {c->window.dilation[0], 1, 1}};
    if (c->transposed || c->groups != 1 || memcmp(&c->window, &wanted, sizeof wanted) != 0 ||
        y->shape.size[LAP_DEPTH] != 1 || node->inputs[1].storage->kind != LAP_CONSTANT ||
        !lap_cpu_is_dense(x, LAP_CHANNEL) || !lap_cpu_is_dense(y, LAP_CHANNEL))
        return false;
    plan p = plan_of(node);
    size_t direct = lap_shape_elements(&y->shape) / p.filters * TAPS * TAPS;
    return LAP_MIN(p.channels, p.filters) >= FEWEST_CHANNELS && p.channels <= MOST_CHANNELS &&
           p.tiles >= FEWEST_TILES && 3 * p.tiles * p.points <= 2 * direct;
}

const lap_cpu_kernel lap_cpu_winograd = {.name = "simd_winograd",
                                         .prepare = prepare,
                                         .run = convolution,
                                         .scratch_bytes = scratch_bytes,
                                         .takes = takes,
                                         .fusions = LAP_FUSE_POINTWISE};
