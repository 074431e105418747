// Vectorized elementwise kernels, in tiles of a loop nest's two innermost axes. An operand whose elements are
// codes, or not adjacent along the first of them, goes through a buffer.
#include "backend/cpu/ops/map.h"

#include "backend/cpu/ops/lookup.h"
#include "backend/cpu/ops/share.h"
#include "base/arith.h"

enum {
    TILE_ELEMENTS = 2048,
    TURNED_COLUMNS = 32, // of a tile that is transposed, so that it uses whole cache lines both ways
    FEW_COLUMNS = 8,
};

typedef struct map_job {
    const lap_cpu_isa *isa;
    const lap_node *node; // NULL for a plain copy
    int operands;
    lap_elements data[LAP_NEST_OPERANDS];
    lap_lookup lookup; // of the first input
    lap_chain chain;
    lap_loop_nest nest;
    size_t rows, columns; // of a tile
    lap_loop_nest tiles;
} map_job;

static void swap(int64_t *a, int64_t *b) {
    int64_t was = *a;
    *a = *b;
    *b = was;
}

static void swap_axes(lap_loop_nest *nest, int a, int b) {
    swap(&nest->size[a], &nest->size[b]);
    for (int i = 0; i < LAP_NEST_OPERANDS; i++) swap(&nest->stride[i][a], &nest->stride[i][b]);
}

// If some input's elements are adjacent along another axis than the output's, makes that the second axis.
static bool turn(lap_loop_nest *nest) {
    for (int i = 1; i < LAP_NEST_OPERANDS; i++)
        for (int axis = 1; nest->stride[i][0] > 1 && axis < nest->rank; axis++)
            if (nest->stride[i][axis] == 1) {
                swap_axes(nest, 1, axis);
                return true;
            }
    return false;
}

static void map_tile(const map_job *job, const lap_tile *tiles) {
    alignas(LAP_CACHE_LINE) float buffers[LAP_NEST_OPERANDS][TILE_ELEMENTS];
    bool is_direct = !job->chain.count && !job->chain.y.coding.scale && tiles[0].across == 1;
    lap_plane planes[LAP_NEST_OPERANDS] = {is_direct ? lap_plane_of(job->chain.y, tiles[0])
                                                     : (lap_plane){buffers[0], (int64_t)tiles[0].columns, 1}};
    for (int i = 1; i < job->operands; i++)
        planes[i] = lap_load_tile(job->isa, job->data[i], tiles[i], buffers[i]);
    bool copies = job->node->function == LAP_FN_COPY;
    if (!copies) job->isa->map(job->node, planes, tiles[0].rows, tiles[0].columns);
    lap_chain_run(&job->chain, planes[copies], tiles[0], buffers[0]);
}

static void map_tiles(const void *argument, size_t first, size_t end, int thread) {
    (void)thread;
    const map_job *job = argument;
    const lap_loop_nest *nest = &job->nest;
    size_t width = (size_t)nest->size[0], height = (size_t)nest->size[1];
    size_t across = (size_t)job->tiles.size[0], down = (size_t)job->tiles.size[1];
    for (; first < end; first++) {
        size_t columns = LAP_MIN(width - first % across * job->columns, job->columns);
        size_t rows = LAP_MIN(height - first / across % down * job->rows, job->rows);
        lap_tile tiles[LAP_NEST_OPERANDS] = {0};
        for (int i = 0; i < job->operands; i++)
            tiles[i] = (lap_tile){lap_nest_offset(&job->tiles, i, first), nest->stride[i][1],
                                  nest->stride[i][0], rows, columns};
        if (job->lookup.count)
            lap_lookup_run(&job->lookup, &job->chain, lap_plane_of(job->data[1], tiles[1]), tiles[0]);
        else if (job->node)
            map_tile(job, tiles);
        else
            job->isa->copy(lap_plane_of(job->data[0], tiles[0]), LAP_F32,
                           lap_plane_of(job->data[1], tiles[1]), rows, columns);
    }
}

// Makes the loop nest take `step` elements of an axis at a time.
static void coarsen(lap_loop_nest *nest, int axis, size_t step) {
    size_t size = (size_t)nest->size[axis];
    nest->size[axis] = (int64_t)lap_div_up(size, step);
    nest->count = nest->count / size * lap_div_up(size, step);
    for (int i = 0; i < LAP_NEST_OPERANDS; i++) nest->stride[i][axis] *= (int64_t)step;
}

static void try_lookup(const lap_cpu_call *call, map_job *job) {
    if (!job->node || job->nest.stride[1][0] != 1) return;
    job->lookup =
        lap_lookup_of(call, lap_group_nodes(call->group), job->node->inputs[0].storage, job->data[1].coding);
    if (job->lookup.count) job->chain = lap_chain_of(call, job->lookup.count - 1);
}

static void run_job(const lap_cpu_call *call, map_job *job) {
    lap_loop_nest *nest = &job->nest;
    bool turned = turn(nest);
    if (nest->size[0] < FEW_COLUMNS && nest->size[1] > nest->size[0]) swap_axes(nest, 0, 1);
    try_lookup(call, job);
    size_t width = (size_t)nest->size[0], height = (size_t)nest->size[1];
    bool strided = turned || nest->stride[0][0] > 1;
    size_t widest = strided ? LAP_MAX(TURNED_COLUMNS, TILE_ELEMENTS / height / LAP_MAX_LANES * LAP_MAX_LANES)
                            : TILE_ELEMENTS;
    job->columns = LAP_MIN(width, widest);
    job->rows = LAP_MIN(height, TILE_ELEMENTS / job->columns);
    job->tiles = *nest;
    coarsen(&job->tiles, 0, job->columns);
    coarsen(&job->tiles, 1, job->rows);
    lap_cpu_share(call, map_tiles, job, job->tiles.count, job->rows * job->columns);
}

void lap_cpu_copy(const lap_cpu_call *call, const lap_loop_nest *nest, float *y, const float *x) {
    run_job(call, &(map_job){.isa = call->isa,
                             .operands = 2,
                             .data = {{.data = (char *)y}, {.data = (char *)x}},
                             .nest = *nest});
}

static void map(lap_cpu_call *call) {
    const lap_node *node = call->node;
    map_job job = {call->isa, node, 1 + node->input_count, .chain = lap_chain_of(call, 0),
                   .nest = lap_nest_node(node, 0)};
    job.data[0] = job.chain.y;
    for (int i = 0; i < node->input_count; i++) job.data[1 + i] = lap_elements_of(call, &node->inputs[i]);
    bool has_codes = job.data[0].coding.scale || job.data[1].coding.scale;
    if (node->function == LAP_FN_COPY && lap_group_is_single(call->group) && !has_codes) job.node = NULL;
    run_job(call, &job);
}

static bool takes(const lap_cpu_isa *isa, const lap_group *group) {
    const lap_node *node = group->main;
    return node->function == LAP_FN_COPY || isa->maps(node);
}

const lap_cpu_kernel lap_cpu_map = {
    .name = "simd_map", .run = map, .takes = takes, .fusions = LAP_FUSE_CHAIN, .takes_codes = true};
