// The reference kernels: each operator as lap_op defines it. The fused ones are here, and work a row at a
// time. The primitives are in the other files of this folder.
#include <math.h>
#include <string.h>

#include "backend/cpu/reference/primitives.h"
#include "base/arith.h"
#include "graph/positions.h"
#include "tensor/cache.h"

enum { PARTIAL_SUMS = 16 };

// Several partial sums keep the rounding error of a long row small.
static float dot(const float *a, const float *b, size_t n) {
    float partial[PARTIAL_SUMS] = {0}, sum = 0;
    size_t i = 0;
    for (; i + PARTIAL_SUMS <= n; i += PARTIAL_SUMS)
        for (size_t j = 0; j < PARTIAL_SUMS; j++) partial[j] += a[i + j] * b[i + j];
    for (; i < n; i++) sum += a[i] * b[i];
    for (size_t j = 0; j < PARTIAL_SUMS; j++) sum += partial[j];
    return sum;
}

static void argmax_row(void *job, size_t row, int thread) {
    (void)thread;
    const lap_cpu_call *call = job;
    const float *x = lap_cpu_at(call, &call->node->inputs[0], row, 0);
    size_t best = 0;
    float highest = -INFINITY;
    for (size_t i = 0; i < lap_cpu_size(&call->node->inputs[0], 1); i++)
        if (x[i] > highest) {
            highest = x[i];
            best = i;
        }
    *(int32_t *)lap_cpu_at(call, &call->node->output, row, 0) = (int32_t)best;
}

static void embedding_row(void *job, size_t token, int thread) {
    (void)thread;
    const lap_cpu_call *call = job;
    const lap_value *matrix = &call->node->inputs[0];
    size_t row = lap_cpu_index(call, &call->node->inputs[1], token) - (size_t)call->node->first_row;
    if (row < lap_cpu_size(matrix, 0))
        lap_tensor_decode_row(&matrix->storage->constant, row,
                              lap_cpu_at(call, &call->node->output, token, 0));
}

static void rms_norm_row(void *job, size_t token, int thread) {
    (void)thread;
    const lap_cpu_call *call = job;
    const float *x = lap_cpu_at(call, &call->node->inputs[0], token, 0);
    const float *weight = lap_cpu_at(call, &call->node->inputs[1], 0, 0);
    float *y = lap_cpu_at(call, &call->node->output, token, 0);
    size_t n = lap_cpu_size(&call->node->output, 1);
    float scale = 1 / sqrtf(dot(x, x, n) / (float)n + call->node->epsilon);
    for (size_t i = 0; i < n; i++) y[i] = x[i] * scale * weight[i];
}

static size_t linear_scratch(const lap_group *group, int threads) {
    return (size_t)threads * lap_cpu_size(&group->main->inputs[0], 1) * sizeof(float);
}

static void linear_column(void *job, size_t column, int thread) {
    const lap_cpu_call *call = job;
    const lap_value *x = &call->node->inputs[0];
    size_t k = lap_cpu_size(x, 1);
    float *weights = (float *)call->scratch + (size_t)thread * k;
    lap_tensor_decode_row(&call->node->inputs[1].storage->constant, column, weights);
    for (size_t token = 0; token < lap_cpu_size(x, 0); token++)
        *(float *)lap_cpu_at(call, &call->node->output, token, column) =
            dot(lap_cpu_at(call, x, token, 0), weights, k);
}

static void linear(lap_cpu_call *call) {
    lap_pool_run(call->pool, linear_column, call, lap_cpu_size(&call->node->output, 1));
}

static float activate(lap_gate_activation activation, float x) {
    if (activation == LAP_GATE_SILU) return x / (1 + expf(-x));
    return (float)(x / (1 + exp(-M_SQRT2 * M_2_SQRTPI * (x + 0.044715 * x * x * x))));
}

static void gated_row(void *job, size_t token, int thread) {
    (void)thread;
    const lap_cpu_call *call = job;
    const float *gate = lap_cpu_at(call, &call->node->inputs[0], token, 0);
    const float *up = lap_cpu_at(call, &call->node->inputs[1], token, 0);
    float *y = lap_cpu_at(call, &call->node->output, token, 0);
    for (size_t i = 0; i < lap_cpu_size(&call->node->output, 1); i++)
        y[i] = activate(call->node->activation, gate[i]) * up[i];
}

static void rope_row(void *job, size_t token, int thread) {
    (void)thread;
    const lap_cpu_call *call = job;
    const lap_node *node = call->node;
    size_t pairs = lap_cpu_size(&node->output, 2) / 2;
    size_t position = (size_t)lap_place_of(node, call->memory, token).position;
    size_t step = node->pairs == LAP_PAIRS_ADJACENT ? 2 : 1,
           gap = node->pairs == LAP_PAIRS_ADJACENT ? 1 : pairs;
    const float *turns = lap_cpu_at(call, &node->inputs[1], position, 0);
    for (size_t head = 0; head < lap_cpu_size(&node->output, 1); head++) {
        const float *x = lap_cpu_at(call, &node->inputs[0], token, head);
        float *y = lap_cpu_at(call, &node->output, token, head);
        for (size_t i = 0; i < pairs; i++) {
            float cosine = turns[2 * i], sine = turns[2 * i + 1], a = x[i * step], b = x[i * step + gap];
            y[i * step] = a * cosine - b * sine;
            y[i * step + gap] = a * sine + b * cosine;
        }
    }
}

static void cache_write_row(void *job, size_t token, int thread) {
    (void)thread;
    const lap_cpu_call *call = job;
    const lap_value *cache = &call->node->output;
    size_t slot = (size_t)lap_place_of(call->node, call->memory, token).slot, size = lap_cpu_size(cache, 2);
    for (size_t head = 0; head < lap_cpu_size(cache, 1); head++) {
        const float *x = lap_cpu_at(call, &call->node->inputs[0], token, head);
        lap_cache_store(cache->type, x, lap_cpu_at(call, cache, slot, head), size);
    }
}

static void cache_write(lap_cpu_call *call) {
    lap_pool_run(call->pool, cache_write_row, call, lap_cpu_size(&call->node->inputs[0], 0));
}

// A thread needs a score for each key, and one decoded row of a cache.
static size_t attention_floats(const lap_node *node) {
    return lap_cpu_size(&node->inputs[1], 0) + lap_cpu_size(&node->inputs[1], 2);
}

static size_t attention_scratch(const lap_group *group, int threads) {
    return (size_t)threads * attention_floats(group->main) * sizeof(float);
}

static void softmax(float *x, size_t n) {
    float highest = -INFINITY;
    double sum = 0;
    for (size_t i = 0; i < n; i++) highest = fmaxf(highest, x[i]);
    for (size_t i = 0; i < n; i++) {
        x[i] = expf(x[i] - highest);
        sum += x[i];
    }
    for (size_t i = 0; i < n; i++) x[i] /= (float)sum;
}

// False if it hides every key.
static bool add_bias(float *scores, const float *bias, size_t n) {
    bool any = false;
    for (size_t i = 0; i < n; i++) {
        scores[i] += bias[i];
        any |= scores[i] != -INFINITY;
    }
    return any;
}

static void attention_head(void *job, size_t index, int thread) {
    const lap_cpu_call *call = job;
    const lap_node *node = call->node;
    const lap_value *keys = &node->inputs[1], *values = &node->inputs[2], *bias = lap_bias_input(node);
    size_t heads = lap_cpu_size(&node->output, 1), size = lap_cpu_size(&node->output, 2);
    size_t token = index / heads, head = index % heads, cache_head = head / (heads / lap_cpu_size(keys, 1));
    lap_key_range seen = lap_keys_seen(node, call->memory, token);
    size_t count = seen.end - seen.first;
    const float *query = lap_cpu_at(call, &node->inputs[0], token, head);
    float *y = lap_cpu_at(call, &node->output, token, head);
    float *row = (float *)call->scratch + (size_t)thread * attention_floats(node), *scores = row + size;

    for (size_t k = 0; k < count; k++) {
        size_t slot = lap_key_rows(&seen, seen.first + k).first;
        lap_type_decode(keys->type, lap_cpu_at(call, keys, slot, cache_head), row, size);
        scores[k] = dot(query, row, size) * node->scale;
    }
    memset(y, 0, size * sizeof *y);
    if (bias && !add_bias(scores, lap_cpu_at(call, bias, token, head), count)) return;
    softmax(scores, count);
    for (size_t k = 0; k < count; k++) {
        size_t slot = lap_key_rows(&seen, seen.first + k).first;
        lap_type_decode(values->type, lap_cpu_at(call, values, slot, cache_head), row, size);
        for (size_t i = 0; i < size; i++) y[i] += scores[k] * row[i];
    }
}

static void attention(lap_cpu_call *call) {
    const lap_value *y = &call->node->output;
    lap_pool_run(call->pool, attention_head, call, lap_cpu_size(y, 0) * lap_cpu_size(y, 1));
}

static void by_rows(lap_cpu_call *call) {
    static lap_pool_task *const tasks[LAP_OP_COUNT] = {
        [LAP_OP_ARGMAX] = argmax_row, [LAP_OP_EMBEDDING] = embedding_row, [LAP_OP_RMS_NORM] = rms_norm_row,
        [LAP_OP_GATED] = gated_row,   [LAP_OP_ROPE] = rope_row,
    };
    lap_pool_run(call->pool, tasks[call->node->op], call, lap_cpu_size(&call->node->output, 0));
}

const lap_cpu_kernel lap_cpu_reference[LAP_OP_COUNT] = {
    [LAP_OP_MAP] = {.name = "plain_map", .run = lap_reference_map},
    [LAP_OP_REDUCE] = {.name = "plain_reduce", .run = lap_reference_lines},
    [LAP_OP_SCAN] = {.name = "plain_scan", .run = lap_reference_lines},
    [LAP_OP_SOFTMAX] = {.name = "plain_softmax", .run = lap_reference_lines},
    [LAP_OP_ARGSORT] = {.name = "plain_argsort",
                        .run = lap_reference_lines,
                        .scratch_bytes = lap_reference_argsort_scratch},
    [LAP_OP_GATHER] = {.name = "plain_gather", .run = lap_reference_lines},
    [LAP_OP_SCATTER] = {.name = "plain_scatter", .run = lap_reference_lines},
    [LAP_OP_MATMUL] = {.name = "plain_matmul", .run = lap_reference_matmul},
    [LAP_OP_CONVOLUTION] = {.name = "plain_convolution", .run = lap_reference_convolution},
    [LAP_OP_POOL] = {.name = "plain_pool", .run = lap_reference_pool},
    [LAP_OP_ARGMAX] = {.name = "plain_argmax", .run = by_rows},
    [LAP_OP_EMBEDDING] = {.name = "plain_embedding", .run = by_rows},
    [LAP_OP_RMS_NORM] = {.name = "plain_rms_norm", .run = by_rows},
    [LAP_OP_LINEAR] = {.name = "plain_linear", .run = linear, .scratch_bytes = linear_scratch},
    [LAP_OP_GATED] = {.name = "plain_gated", .run = by_rows},
    [LAP_OP_ROPE] = {.name = "plain_rope", .run = by_rows},
    [LAP_OP_CACHE_WRITE] = {.name = "plain_cache_write", .run = cache_write},
    [LAP_OP_ATTENTION] = {.name = "plain_attention", .run = attention, .scratch_bytes = attention_scratch},
};
