#include "model/llama.h"

#include <math.h>
#include <stdlib.h>

#include "graph/build.h"

enum { KEYS, VALUES, CACHES_PER_LAYER };

typedef struct builder {
    lap_graph *graph;
    const lap_llama *llama;
    const lap_config *config;
    lap_llama_step step;
    lap_value position, rope_table;
} builder;

static lap_value linear(const builder *b, lap_value x, const lap_tensor *matrix) {
    return lap_linear(b->graph, x, lap_constant(b->graph, matrix));
}

static lap_value norm(const builder *b, lap_value x, const lap_tensor *weight) {
    return lap_rms_norm(b->graph, x, lap_constant(b->graph, weight), b->config->norm_epsilon);
}

static lap_value add(const builder *b, lap_value x, lap_value y) {
    return lap_binary(b->graph, LAP_FN_ADD, x, y);
}

static lap_value heads(const builder *b, lap_value x, int32_t count) {
    return lap_reshape(b->graph, x, LAP_SHAPE(b->step.tokens, count, b->config->head_size));
}

static lap_value rope(const builder *b, lap_value x) {
    return lap_rope(b->graph, x, b->rope_table, b->position, b->config->rope_pairs);
}

static lap_value last_rows(const builder *b, lap_value x) {
    if (b->step.rows == 0) return x; // nothing will use it, and compiling drops what nothing uses
    return lap_slice(b->graph, x, 0, b->step.tokens - b->step.rows, b->step.rows);
}

// Appends `x` to a cache, and gives the cache's visible part. A head's positions lie together in memory,
// which is the order that attention reads them in.
static lap_value cached(const builder *b, int32_t layer, int which, lap_value x) {
    lap_shape shape = LAP_SHAPE(b->config->kv_heads, b->llama->length, b->config->head_size);
    size_t slot = (size_t)layer * CACHES_PER_LAYER + (size_t)which;
    lap_value cache = lap_transpose(b->graph, lap_state(b->graph, slot, b->llama->cache_type, shape), 0, 1);
    lap_cache_write(b->graph, cache, x, b->position);
    return lap_slice(b->graph, cache, 0, 0, b->step.visible);
}

static lap_value attention_block(const builder *b, int32_t index, lap_value x) {
    const lap_config *config = b->config;
    const lap_layer *layer = &b->llama->model->layers[index];
    lap_scope(b->graph, "layer.%d.attention", index);
    lap_value h = norm(b, x, &layer->attention_norm);
    lap_value query = heads(b, linear(b, h, &layer->query), config->heads);
    lap_value key = heads(b, linear(b, h, &layer->key), config->kv_heads);
    lap_value value = heads(b, linear(b, h, &layer->value), config->kv_heads);
    query = rope(b, query);
    lap_value keys = cached(b, index, KEYS, rope(b, key));
    lap_value values = cached(b, index, VALUES, value);
    h = lap_attention(b->graph, query, keys, values, b->position, 1 / sqrtf((float)config->head_size));
    h = lap_reshape(b->graph, h, LAP_SHAPE(b->step.tokens, (int64_t)config->heads * config->head_size));
    if (index == config->layers - 1) { // from here on no token looks at another
        x = last_rows(b, x);
        h = last_rows(b, h);
    }
    return add(b, linear(b, h, &layer->output), x);
}

static lap_value feed_forward_block(const builder *b, int32_t index, lap_value x) {
    const lap_layer *layer = &b->llama->model->layers[index];
    lap_scope(b->graph, "layer.%d.feed_forward", index);
    lap_value h = norm(b, x, &layer->ffn_norm);
    lap_value gate = linear(b, h, &layer->gate);
    lap_value up = linear(b, h, &layer->up);
    return add(b, linear(b, lap_gated(b->graph, gate, up), &layer->down), x);
}

lap_llama_ports lap_llama_build(lap_graph *graph, const lap_llama *llama, lap_llama_step step) {
    const lap_model *model = llama->model;
    const lap_config *config = &model->config;
    lap_tensor table = {.name = "rope_table",
                        .type = LAP_F32,
                        .shape = LAP_SHAPE(llama->length, config->head_size / 2, 2),
                        .data = llama->rope_table};
    lap_llama_ports ports = {0};
    ports.ids = lap_input(graph, LAP_I32, LAP_SHAPE(step.tokens));
    ports.position = lap_input(graph, LAP_I32, LAP_SHAPE(1));
    builder b = {graph, llama, config, step, ports.position, lap_constant(graph, &table)};

    lap_scope(graph, "embedding");
    lap_value x = lap_embedding(graph, lap_constant(graph, &model->embedding), ports.ids);
    for (int32_t i = 0; i < config->layers; i++) x = feed_forward_block(&b, i, attention_block(&b, i, x));
    if (step.rows == 0) return ports;

    lap_scope(graph, "head");
    lap_llama_add_results(graph, linear(&b, norm(&b, x, &model->norm), &model->head), step, &ports);
    return ports;
}

void lap_llama_add_results(lap_graph *graph, lap_value logits, lap_llama_step step, lap_llama_ports *ports) {
    lap_shortlist_shape list = step.shortlist;
    ports->result = step.greedy ? lap_argmax(graph, logits) : logits;
    if (list.runs) {
        lap_value runs = lap_reshape(graph, logits, LAP_SHAPE(logits.shape.size[1] / list.width, list.width));
        ports->runs = lap_argsort(graph, lap_reduce(graph, LAP_REDUCE_MAX, runs, 1), 0, true);
        ports->result =
            lap_contiguous(graph, lap_gather(graph, runs, 0, lap_slice(graph, ports->runs, 0, 0, list.runs)));
        lap_output(graph, ports->runs);
    }
    lap_output(graph, ports->result);
}

float *lap_llama_rope_table(const lap_llama *llama) {
    const lap_config *config = &llama->model->config;
    float *table = calloc((size_t)llama->length, (size_t)config->head_size * sizeof *table);
    if (!table) return NULL;
    float *next = table;
    for (int32_t position = 0; position < llama->length; position++)
        for (int32_t i = 0; i < config->head_size / 2; i++) {
            // Rounded to f32, as it was when the model was trained.
            float angle = (float)position * config->rope_frequencies[i];
            *next++ = (float)cos((double)angle);
            *next++ = (float)sin((double)angle);
        }
    return table;
}

uint64_t lap_llama_bytes_per_position(const lap_llama *llama) {
    const lap_config *config = &llama->model->config;
    uint64_t cached_heads = (uint64_t)config->layers * CACHES_PER_LAYER * (uint64_t)config->kv_heads;
    size_t size = (size_t)config->head_size;
    return cached_heads * lap_type_bytes(llama->cache_type, size) + size * sizeof(float);
}
