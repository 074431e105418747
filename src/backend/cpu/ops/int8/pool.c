// Pools of 8-bit codes, and the sums over pixels that a global average pool is lowered to.
#include "backend/cpu/ops/int8/layer.h"
#include "backend/cpu/ops/share.h"
#include "backend/quantized.h"
#include "base/arith.h"

static size_t scratch_bytes(const lap_group *group, int threads) {
    (void)threads;
    lap_node node;
    lap_as_integer_pool(group->main, &node);
    lap_cpu_frame frame = lap_tight_frame(&node.inputs[0]);
    return lap_code_image_bytes(&node.inputs[0], &frame);
}

typedef struct pool_job {
    lap_node node;
    lap_code_image x;
    lap_chain chain;
    lap_window_run common;
    size_t pieces, blocks; // of a row's pixels, and of its channels
} pool_job;

static void move(const pool_job *job, lap_window_run *s, int i, int64_t output) {
    lap_overlap taps = lap_overlap_of(&job->node.inputs[0], &job->node.window, i, output);
    s->taps[i] = taps.count;
    s->x.data = (uint8_t *)s->x.data + taps.position * job->x.stride[LAP_FIRST_SPATIAL + i];
}

static void pool_tiles(const void *argument, size_t first, size_t end, int thread) {
    (void)thread;
    const pool_job *job = argument;
    const int64_t *size = job->node.output.shape.size;
    lap_tile_buffer buffer;
    for (; first < end; first++) {
        int64_t channel = (int64_t)(first % job->blocks) * LAP_INT8_TILE_COLUMNS;
        int64_t left = (int64_t)(first / job->blocks % job->pieces) * LAP_INT8_TILE_ROWS;
        int64_t row = (int64_t)(first / job->blocks / job->pieces), plane = row / size[LAP_HEIGHT];
        int64_t right = LAP_MIN(left + LAP_INT8_TILE_ROWS, size[LAP_WIDTH]);
        lap_window_run run = job->common;
        run.channels = (size_t)LAP_MIN(size[LAP_CHANNEL] - channel, LAP_INT8_TILE_COLUMNS);
        run.y = (lap_plane){buffer.data, (int64_t)run.channels, 1};
        run.x.data = (uint8_t *)job->x.data + plane / size[LAP_DEPTH] * job->x.stride[LAP_BATCH] + channel;
        move(job, &run, 0, plane % size[LAP_DEPTH]);
        move(job, &run, 1, row % size[LAP_HEIGHT]);
        for (int64_t pixel = left; pixel < right;) {
            lap_window_run s = run;
            move(job, &s, 2, pixel);
            s.pixels = lap_alike_pixels(&job->node.inputs[0], &job->node.window, s.taps[2], pixel, right);
            s.y.data = buffer.data + (pixel - left) * s.y.down;
            job->chain.call->isa->integers->int8->pool(&s, job->x.coding);
            pixel += (int64_t)s.pixels;
        }
        lap_tile tile = {(row * size[LAP_WIDTH] + left) * size[LAP_CHANNEL] + channel, size[LAP_CHANNEL], 1,
                         (size_t)(right - left), run.channels};
        lap_chain_run(&job->chain, run.y, tile, buffer.data);
    }
}

static size_t taps_of(const lap_node *node) {
    size_t taps = 1;
    for (int i = 0; i < LAP_SPATIAL_AXES; i++)
        taps *= (size_t)LAP_MIN(node->window.size[i], node->inputs[0].shape.size[LAP_FIRST_SPATIAL + i]);
    return taps;
}

static void pool(lap_cpu_call *call) {
    pool_job job = {.chain = lap_chain_of(call, 0)};
    lap_as_integer_pool(call->node, &job.node);
    const lap_value *x = &job.node.inputs[0], *y = &job.node.output;
    const lap_window *w = &job.node.window;
    lap_cpu_frame frame = lap_tight_frame(x);
    size_t width = lap_cpu_size(y, LAP_WIDTH), channels = lap_cpu_size(y, LAP_CHANNEL);
    job.x = lap_code_image_of(call, x, &frame, call->scratch);
    job.pieces = lap_div_up(width, LAP_INT8_TILE_ROWS);
    job.blocks = lap_div_up(channels, LAP_INT8_TILE_COLUMNS);
    job.common.rule = job.node.reduction == LAP_REDUCE_SUM ? LAP_TAPS_SUM : LAP_TAPS_MAX;
    job.common.x.down = w->stride[2] * job.x.stride[LAP_WIDTH];
    for (int i = 0; i < LAP_SPATIAL_AXES; i++)
        job.common.x_steps[i] = w->dilation[i] * job.x.stride[LAP_FIRST_SPATIAL + i];
    size_t rows = lap_shape_elements(&y->shape) / channels / width;
    lap_cpu_share(call, pool_tiles, &job, rows * job.pieces * job.blocks,
                  width / job.pieces * channels / job.blocks * taps_of(&job.node) / 2);
}

static bool takes(const lap_cpu_isa *isa, const lap_group *group) {
    (void)isa;
    lap_node node;
    return lap_as_integer_pool(group->main, &node) && taps_of(&node) <= LAP_MAX_INTEGER_TERMS;
}

const lap_cpu_kernel lap_cpu_integer_pool = {.name = "integer_pool",
                                             .run = pool,
                                             .scratch_bytes = scratch_bytes,
                                             .takes = takes,
                                             .fusions = LAP_FUSE_CHAIN,
                                             .takes_codes = true};
