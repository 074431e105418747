// Tuned attention. The queries that share a head of the cache are numbered token by token, and a few of them
// at a time share each read of its keys and values.
#include <string.h>

#include "backend/cpu/ops/kernel.h"
#include "base/arith.h"

enum {
    MAX_QUERIES = 12,
    CHUNK_POSITIONS = 64, // stay in the first cache while the queries take turns
};

typedef struct attention_job {
    const lap_cpu_call *call;
    size_t size, group, position;
    size_t queries;             // for each head of the cache
    size_t item_queries, items; // likewise
} attention_job;

// A thread's scratch memory, with a row of each for a query.
typedef struct workspace {
    lap_results queries, mixed, scores;
    float *decoded; // a chunk of an 8-bit cache
} workspace;

static size_t padded_size(const lap_node *node, int axis) {
    return lap_round_up(lap_cpu_size(&node->inputs[1], axis), LAP_MAX_LANES);
}

// Rows of scores are kept from being a power of two apart, where they would share a set of the cache.
static size_t scores_stride(const lap_node *node) {
    return padded_size(node, 0) | LAP_MAX_LANES;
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

static size_t seen_by(const attention_job *job, size_t query) {
    return job->position + query / job->group + 1;
}

static size_t first_seen_by(const attention_job *job, size_t query) {
    return lap_first_seen(job->call->node, seen_by(job, query) - 1);
}

// Turns a query's scores for the rows from `start` to `end` into weights, and gives their sum.
static float weigh(const attention_job *job, size_t query, float *scores, size_t start, size_t end) {
    size_t first = first_seen_by(job, query) - start, seen = seen_by(job, query) - start;
    float sum = job->call->isa->exponentiate(scores + first, seen - first);
    memset(scores, 0, first * sizeof *scores);
    memset(scores + seen, 0, (end - start - seen) * sizeof *scores);
    return sum;
}

static lap_rows chunk_of(const attention_job *job, const lap_value *cache, size_t head, size_t first,
                         size_t end, float *decoded) {
    size_t count = LAP_MIN(end - first, CHUNK_POSITIONS), size = job->size;
    if (cache->type != LAP_Q8_CACHE)
        return (lap_rows){cache->type, lap_cpu_at(job->call, cache, first, head), count, size,
                          (size_t)cache->stride[0]};
    for (size_t i = 0; i < count; i++)
        lap_cache_decode(lap_cpu_at(job->call, cache, first + i, head), decoded + i * size, size);
    return (lap_rows){LAP_F32, decoded, count, size, size};
}

static void scale_row(const float *x, float factor, size_t n, float *y) {
    for (size_t i = 0; i < n; i++) y[i] = x[i] * factor;
}

static void attend(void *argument, size_t index, int thread) {
    const attention_job *job = argument;
    const lap_node *node = job->call->node;
    const lap_cpu_isa *isa = job->call->isa;
    size_t head = index / job->items, first = index % job->items * job->item_queries;
    size_t count = LAP_MIN(job->queries - first, job->item_queries);
    size_t start = first_seen_by(job, first), end = seen_by(job, first + count - 1);
    workspace w = workspace_of(job->call, thread);
    float sums[MAX_QUERIES];

    for (size_t i = 0; i < count; i++)
        scale_row(query_at(job, &node->inputs[0], head, first + i), node->scale, job->size,
                  row_of(w.queries, i));
    lap_rows queries = {LAP_F32, w.queries.data, count, job->size, w.queries.stride};
    for (size_t p = start; p < end; p += CHUNK_POSITIONS) {
        lap_rows keys = chunk_of(job, &node->inputs[1], head, p, end, w.decoded);
        isa->dot_rows(&keys, &queries, (lap_results){w.scores.data + (p - start), w.scores.stride});
    }

    for (size_t i = 0; i < count; i++) sums[i] = weigh(job, first + i, row_of(w.scores, i), start, end);

    memset(w.mixed.data, 0, count * w.mixed.stride * sizeof(float));
    for (size_t p = start; p < end; p += CHUNK_POSITIONS) {
        lap_rows values = chunk_of(job, &node->inputs[2], head, p, end, w.decoded);
        isa->mix_rows(&values,
                      &(lap_rows){LAP_F32, w.scores.data + (p - start), count, values.count, w.scores.stride},
                      w.mixed);
    }
    for (size_t i = 0; i < count; i++)
        scale_row(row_of(w.mixed, i), 1 / sums[i], job->size, query_at(job, &node->output, head, first + i));
}

static void attention(lap_cpu_call *call) {
    const lap_value *y = &call->node->output;
    size_t cache_heads = lap_cpu_size(&call->node->inputs[1], 1);
    attention_job job = {.call = call,
                         .size = lap_cpu_size(y, 2),
                         .group = lap_cpu_size(y, 1) / cache_heads,
                         .position = lap_cpu_index(call, &call->node->inputs[3], 0)};
    job.queries = lap_cpu_size(y, 0) * job.group;
    // Fewer queries go together where threads would otherwise have nothing to do.
    size_t share = lap_div_up(job.queries * cache_heads, (size_t)lap_pool_threads(call->pool));
    job.item_queries = LAP_MIN(share, MAX_QUERIES);
    job.items = lap_div_up(job.queries, job.item_queries);
    lap_pool_run(call->pool, attend, &job, cache_heads * job.items);
}

const lap_cpu_kernel lap_cpu_attention = {
    .name = "simd_attention", .run = attention, .scratch_bytes = scratch_bytes};
