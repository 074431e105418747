// Attention as two small matrix products around a softmax. The queries that share a KV head (grouped-query
// attention) are numbered token by token, and a tile of them shares each read of that head's keys and values.
#include <math.h>
#include <string.h>

#include "backend/cpu/ops/kernel.h"
#include "base/arith.h"
#include "graph/positions.h"

enum {
    MAX_QUERIES = 12,
    CHUNK_POSITIONS = 64, // stay in L1 while the queries take turns
};

typedef struct attention_job {
    const lap_cpu_call *call;
    const lap_value *bias; // or NULL
    size_t size, group;
    size_t run;          // of queries that are known to share a sequence; no tile crosses the end of one
    size_t tile_queries; // in a full tile
    size_t run_tiles, head_tiles;
} attention_job;

// A thread's scratch memory, with a row of each for a query.
typedef struct workspace {
    lap_results queries, mixed, scores;
    float *decoded; // a chunk of an 8-bit cache
} workspace;

static size_t padded_size(const lap_node *node, int axis) {
    return lap_round_up(lap_cpu_size(&node->inputs[1], axis), LAP_MAX_LANES);
}

// A chunk after the end of a page or a ring may start at any score, and is stored in whole vectors, hence the
// spare one. Rows are kept from being a power of two apart, where they would share a set of the CPU's cache.
static size_t scores_stride(const lap_node *node) {
    size_t spare = lap_pages_input(node) || lap_ring_rows(node) ? LAP_MAX_LANES : 0;
    return (padded_size(node, 0) + spare) | LAP_MAX_LANES;
}

static size_t workspace_floats(const lap_node *node) {
    return MAX_QUERIES * (2 * padded_size(node, 2) + scores_stride(node)) +
           CHUNK_POSITIONS * padded_size(node, 2);
}

static size_t scratch_bytes(const lap_group *group, int threads) {
    return (size_t)threads * workspace_floats(group->main) * sizeof(float);
}

static workspace workspace_of(const lap_cpu_call *call, int thread) {
    float *start = (float *)call->scratch + (size_t)thread * workspace_floats(call->node);
    size_t size = padded_size(call->node, 2), all = MAX_QUERIES * size;
    lap_results scores = {start + 2 * all, scores_stride(call->node)};
    return (workspace){{start, size}, {start + all, size}, scores, scores.data + MAX_QUERIES * scores.stride};
}

static float *row_of(lap_results rows, size_t index) {
    return rows.data + index * rows.stride;
}

static float *query_at(const attention_job *job, const lap_value *value, size_t cache_head, size_t query) {
    return lap_cpu_at(job->call, value, query / job->group, cache_head * job->group + query % job->group);
}

// False if it hides every key.
static bool add_bias(float *restrict scores, const float *restrict bias, size_t n) {
    size_t hidden = 0;
    for (size_t i = 0; i < n; i++) {
        scores[i] += bias[i];
        hidden += scores[i] == -INFINITY;
    }
    return hidden < n;
}

// Turns a query's scores for its tile's keys into softmax's numerators, and gives the denominator. It sees
// those before `end`.
static float weigh(const attention_job *job, float *scores, const float *bias, const lap_key_range *tile,
                   size_t end) {
    size_t first = lap_window_start(job->call->node, end) - tile->first, seen = end - tile->first;
    if (bias && !add_bias(scores, bias, seen)) {
        memset(scores, 0, seen * sizeof *scores);
        return 1;
    }
    float sum = job->call->isa->exponentiate(scores + first, seen - first);
    memset(scores, 0, first * sizeof *scores);
    memset(scores + seen, 0, (tile->end - end) * sizeof *scores);
    return sum;
}

// The keys or values from `position` on, as far as they are adjacent in the cache.
static lap_rows chunk_of(const attention_job *job, const lap_value *cache, size_t head,
                         const lap_key_range *tile, size_t position, float *decoded) {
    lap_row_run rows = lap_key_rows(tile, position);
    size_t count = LAP_MIN(rows.count, CHUNK_POSITIONS), size = job->size;
    if (cache->type != LAP_Q8_CACHE)
        return (lap_rows){cache->type, lap_cpu_at(job->call, cache, rows.first, head), count, size,
                          (size_t)cache->stride[0]};
    for (size_t i = 0; i < count; i++)
        lap_cache_decode(lap_cpu_at(job->call, cache, rows.first + i, head), decoded + i * size, size);
    return (lap_rows){LAP_F32, decoded, count, size, size};
}

static void scale_row(const float *x, float factor, size_t n, float *y) {
    for (size_t i = 0; i < n; i++) y[i] = x[i] * factor;
}

static void attend(void *argument, size_t index, int thread) {
    const attention_job *job = argument;
    const lap_node *node = job->call->node;
    const lap_cpu_isa *isa = job->call->isa;
    size_t head = index / job->head_tiles, within = index % job->run_tiles * job->tile_queries;
    size_t first = index % job->head_tiles / job->run_tiles * job->run + within;
    size_t count = LAP_MIN(job->run - within, job->tile_queries);
    // A tile's tokens are consecutive, so under a causal mask each sees one key more than the one before.
    size_t token = first / job->group, growth = node->mask == LAP_MASK_CAUSAL;
    lap_key_range tile = lap_keys_seen(node, job->call->memory, token);
    size_t first_end = tile.end;
    tile.end += growth * ((first + count - 1) / job->group - token);
    workspace w = workspace_of(job->call, thread);
    float sums[MAX_QUERIES];

    for (size_t i = 0; i < count; i++)
        scale_row(query_at(job, &node->inputs[0], head, first + i), node->scale, job->size,
                  row_of(w.queries, i));
    lap_rows queries = {LAP_F32, w.queries.data, count, job->size, w.queries.stride};
    for (size_t p = tile.first; p < tile.end;) {
        lap_rows keys = chunk_of(job, &node->inputs[1], head, &tile, p, w.decoded);
        isa->dot_rows(&keys, &queries, (lap_results){w.scores.data + (p - tile.first), w.scores.stride});
        p += keys.count;
    }

    for (size_t i = 0; i < count; i++) {
        const float *bias = job->bias ? query_at(job, job->bias, head, first + i) : NULL;
        size_t end = first_end + growth * ((first + i) / job->group - token);
        sums[i] = weigh(job, row_of(w.scores, i), bias, &tile, end);
    }

    memset(w.mixed.data, 0, count * w.mixed.stride * sizeof(float));
    for (size_t p = tile.first; p < tile.end;) {
        lap_rows values = chunk_of(job, &node->inputs[2], head, &tile, p, w.decoded);
        lap_rows weights = {LAP_F32, w.scores.data + (p - tile.first), count, values.count, w.scores.stride};
        isa->mix_rows(&values, &weights, w.mixed);
        p += values.count;
    }
    for (size_t i = 0; i < count; i++)
        scale_row(row_of(w.mixed, i), 1 / sums[i], job->size, query_at(job, &node->output, head, first + i));
}

static void attention(lap_cpu_call *call) {
    const lap_value *y = &call->node->output;
    size_t cache_heads = lap_cpu_size(&call->node->inputs[1], 1);
    attention_job job = {.call = call,
                         .bias = lap_bias_input(call->node),
                         .size = lap_cpu_size(y, 2),
                         .group = lap_cpu_size(y, 1) / cache_heads};
    size_t queries = lap_cpu_size(y, 0) * job.group; // for each KV head
    job.run = lap_is_per_token(call->node) ? job.group : queries;
    // Fewer queries go together where threads would otherwise have nothing to do.
    size_t share = lap_div_up(queries * cache_heads, (size_t)lap_pool_threads(call->pool));
    job.tile_queries = LAP_MIN(share, MAX_QUERIES);
    job.run_tiles = lap_div_up(job.run, job.tile_queries);
    job.head_tiles = queries / job.run * job.run_tiles;
    lap_pool_run(call->pool, attend, &job, cache_heads * job.head_tiles);
}

const lap_cpu_kernel lap_cpu_attention = {
    .name = "simd_attention", .run = attention, .scratch_bytes = scratch_bytes};
