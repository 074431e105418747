// A gather whose indices are the same for a run of adjacent elements, as a resize's are for a pixel's
// channels.
#include <string.h>

#include "backend/cpu/ops/chain.h"
#include "backend/cpu/ops/share.h"
#include "base/arith.h"
#include "graph/loop_nest.h"

enum { Y, X, INDEX }; // the operands of the loop nest

typedef struct gather_job {
    const lap_cpu_call *call;
    lap_loop_nest nest;
    lap_elements y, x;
} gather_job;

static void copy_run(const gather_job *job, int64_t to, int64_t from, size_t count) {
    lap_coding a = job->y.coding, b = job->x.coding;
    if (a.scale == b.scale && a.zero == b.zero) {
        memcpy(lap_plane_of(job->y, (lap_tile){.at = to}).data,
               lap_plane_of(job->x, (lap_tile){.at = from}).data,
               count * (a.scale ? 1 : sizeof(lap_element)));
        return;
    }
    lap_tile_buffer buffer;
    for (size_t done = 0; done < count; done += LAP_TILE_ELEMENTS) {
        lap_tile tile = {from + (int64_t)done, 0, 1, 1, LAP_MIN(count - done, LAP_TILE_ELEMENTS)};
        lap_plane run = lap_load_tile(job->call->isa, job->x, tile, buffer.data);
        tile.at += to - from;
        lap_store_tile(job->call->isa, job->y, tile, run);
    }
}

static void gather_runs(const void *argument, size_t first, size_t end, int thread) {
    (void)thread;
    const gather_job *job = argument;
    const lap_node *node = job->call->node;
    const lap_value *x = &node->inputs[0], *index = &node->inputs[1], *y = &node->output;
    const int32_t *indices = lap_cpu_at(job->call, index, 0, 0);
    int last = y->shape.rank - 1;
    size_t count = lap_cpu_size(y, last), length = (size_t)job->nest.size[0];
    for (; first < end; first++) {
        size_t line = first / count * length;
        int64_t j = (int64_t)(first % count),
                picked = indices[lap_nest_offset(&job->nest, INDEX, line) + j * index->stride[last]];
        picked = LAP_MIN(LAP_MAX(picked, 0), x->shape.size[last] - 1);
        copy_run(job, lap_nest_offset(&job->nest, Y, line) + j * y->stride[last],
                 lap_nest_offset(&job->nest, X, line) + picked * x->stride[last], length);
    }
}

static void gather(lap_cpu_call *call) {
    const lap_value *y = &call->node->output;
    gather_job job = {call, lap_nest_node(call->node, 1), lap_elements_of(call, y),
                      lap_elements_of(call, &call->node->inputs[0])};
    size_t length = (size_t)job.nest.size[0];
    lap_cpu_share(call, gather_runs, &job, lap_shape_elements(&y->shape) / length, length);
}

static bool takes(const lap_cpu_isa *isa, const lap_group *group) {
    (void)isa;
    lap_loop_nest nest = lap_nest_node(group->main, 1);
    return nest.stride[Y][0] == 1 && nest.stride[X][0] == 1 && nest.stride[INDEX][0] == 0;
}

const lap_cpu_kernel lap_cpu_gather = {
    .name = "simd_gather", .run = gather, .takes = takes, .takes_codes = true};
