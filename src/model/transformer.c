#include "model/transformer.h"

#include <math.h>
#include <stdlib.h>

#include "graph/build.h"

enum { KEYS, VALUES, SLOTS_PER_LAYER }; // a convolution's memory takes the first

typedef struct builder {
    lap_graph *graph;
    const lap_transformer *transformer;
    const lap_config *config;
    lap_transformer_step step;
    lap_value position, rope_tables;
} builder;

static lap_value linear(const builder *b, lap_value x, const lap_tensor *matrix) {
    return lap_linear(b->graph, x, lap_constant(b->graph, matrix));
}

static lap_value add(const builder *b, lap_value x, lap_value y) {
    return lap_binary(b->graph, LAP_FN_ADD, x, y);
}

// A norm or a bias that the layer lacks is left out.
static lap_value norm(const builder *b, lap_value x, const lap_tensor *weight) {
    if (!weight->shape.rank) return x;
    return lap_rms_norm(b->graph, x, lap_constant(b->graph, weight), b->config->norm_epsilon);
}

static lap_value biased(const builder *b, lap_value x, const lap_tensor *matrix, const lap_tensor *bias) {
    x = linear(b, x, matrix);
    return bias->shape.rank ? add(b, x, lap_constant(b->graph, bias)) : x;
}

static lap_value heads(const builder *b, lap_value x, int32_t count, const lap_tensor *norm_weight) {
    int64_t tokens = b->step.tokens, size = b->config->head_size;
    if (norm_weight) x = norm(b, lap_reshape(b->graph, x, LAP_SHAPE(tokens * count, size)), norm_weight);
    return lap_reshape(b->graph, x, LAP_SHAPE(tokens, count, size));
}

static int32_t rope_table_count(const lap_config *config) {
    return config->local_rope.size ? 2 : 1;
}

static lap_value rope(const builder *b, const lap_layer *layer, lap_value x) {
    int32_t length = b->transformer->length, size = b->config->rope.size;
    bool local = layer->kind == LAP_LAYER_SLIDING && b->config->local_rope.size;
    lap_value table = lap_slice(b->graph, b->rope_tables, 0, local ? length : 0, length);
    lap_value part = lap_slice(b->graph, x, 2, 0, size);
    lap_value turned = lap_rope(b->graph, part, table, b->position, b->config->rope_pairs);
    if (size == b->config->head_size) return turned;
    lap_copy_into(b->graph, part, turned);
    return x;
}

static lap_value last_rows(const builder *b, lap_value x) {
    if (b->step.rows == 0) return x; // nothing will use it, and compiling drops what nothing uses
    return lap_slice(b->graph, x, 0, b->step.tokens - b->step.rows, b->step.rows);
}

// Appends `x` to a cache, and gives the cache's visible part. A head's positions lie together in memory,
// which is the order that attention reads them in.
static lap_value cached(const builder *b, int32_t layer, int which, lap_value x) {
    lap_shape shape = LAP_SHAPE(b->config->kv_heads, b->transformer->length, b->config->head_size);
    size_t slot = (size_t)layer * SLOTS_PER_LAYER + (size_t)which;
    lap_value cache =
        lap_transpose(b->graph, lap_state(b->graph, slot, b->transformer->cache_type, shape), 0, 1);
    lap_cache_write(b->graph, cache, x, b->position);
    return lap_slice(b->graph, cache, 0, 0, b->step.visible);
}

static lap_value attend(const builder *b, int32_t index, lap_value h) {
    const lap_config *config = b->config;
    const lap_layer *layer = &b->transformer->model->layers[index];
    lap_value query = biased(b, h, &layer->query, &layer->query_bias);
    lap_value key = biased(b, h, &layer->key, &layer->key_bias);
    lap_value value = biased(b, h, &layer->value, &layer->value_bias);
    query = heads(b, query, config->heads, &layer->query_norm);
    key = heads(b, key, config->kv_heads, &layer->key_norm);
    query = rope(b, layer, query);
    lap_value keys = cached(b, index, KEYS, rope(b, layer, key));
    lap_value values = cached(b, index, VALUES, heads(b, value, config->kv_heads, NULL));
    int32_t reach = layer->kind == LAP_LAYER_SLIDING && config->window < b->step.visible ? config->window : 0;
    h = lap_attention(b->graph, query, keys, values, b->position, config->attention_scale, reach);
    return lap_reshape(b->graph, h, LAP_SHAPE(b->step.tokens, (int64_t)config->heads * config->head_size));
}

// Puts the rows that earlier steps have left before those of `x`, and leaves as many for the next.
static lap_value remembered(const builder *b, int32_t layer, lap_value x, int64_t rows) {
    lap_graph *g = b->graph;
    int64_t tokens = b->step.tokens, width = b->config->width;
    if (rows == 0) return x;
    lap_value memory = lap_state(g, (size_t)layer * SLOTS_PER_LAYER, LAP_F32, LAP_SHAPE(rows, width));
    lap_value all = lap_temporary(g, LAP_F32, LAP_SHAPE(rows + tokens, width));
    lap_copy_into(g, lap_slice(g, all, 0, 0, rows), memory);
    lap_copy_into(g, lap_slice(g, all, 0, rows, tokens), x);
    lap_copy_into(g, memory, lap_slice(g, all, 0, tokens, rows));
    return all;
}

// Each column of x [taps - 1 + tokens, width] with its own taps.
static lap_value filter(const builder *b, lap_value x, const lap_tensor *weights) {
    static const float zero;
    lap_graph *g = b->graph;
    int32_t width = b->config->width, taps = b->config->taps, tokens = b->step.tokens;
    lap_convolution settings = {{.size = {1, 1, taps}, .stride = {1, 1, 1}, .dilation = {1, 1, 1}},
                                .groups = width,
                                .low = -INFINITY,
                                .high = INFINITY};
    lap_value bias = lap_constant(g, &(lap_tensor){"zero", LAP_F32, LAP_SHAPE(1), .data = &zero});
    x = lap_transpose(g, lap_reshape(g, x, LAP_SHAPE(1, taps - 1 + tokens, 1, 1, width)), 1, 4);
    x = lap_convolve(g, x, lap_reshape(g, lap_constant(g, weights), LAP_SHAPE(width, 1, 1, 1, taps)),
                     lap_expand(g, bias, LAP_SHAPE(width)), settings, (int64_t[]){1, 1, tokens});
    return lap_reshape(g, lap_transpose(g, x, 1, 4), LAP_SHAPE(tokens, width));
}

static lap_value convolve(const builder *b, int32_t index, lap_value h) {
    lap_graph *g = b->graph;
    const lap_layer *layer = &b->transformer->model->layers[index];
    int64_t width = b->config->width;
    h = linear(b, h, &layer->convolution_input);
    lap_value before = lap_slice(g, h, 1, 0, width), after = lap_slice(g, h, 1, width, width);
    h = lap_binary(g, LAP_FN_MUL, before, lap_slice(g, h, 1, 2 * width, width));
    h = filter(b, remembered(b, index, h, b->config->taps - 1), &layer->taps);
    return lap_binary(g, LAP_FN_MUL, h, after);
}

static lap_value mixing_block(const builder *b, int32_t index, lap_value x) {
    const lap_layer *layer = &b->transformer->model->layers[index];
    bool convolves = layer->kind == LAP_LAYER_CONVOLUTION;
    lap_scope(b->graph, "layer.%d.%s", index, convolves ? "convolution" : "attention");
    lap_value h = (convolves ? convolve : attend)(b, index, norm(b, x, &layer->attention_norm));
    if (index == b->config->layers - 1) { // from here on no token looks at another
        x = last_rows(b, x);
        h = last_rows(b, h);
    }
    return add(b, norm(b, biased(b, h, &layer->output, &layer->output_bias), &layer->attention_result_norm),
               x);
}

static lap_value feed_forward_block(const builder *b, int32_t index, lap_value x) {
    const lap_layer *layer = &b->transformer->model->layers[index];
    lap_scope(b->graph, "layer.%d.feed_forward", index);
    lap_value h = norm(b, x, &layer->ffn_norm);
    lap_value gate = biased(b, h, &layer->gate, &layer->gate_bias);
    lap_value up = biased(b, h, &layer->up, &layer->up_bias);
    h = biased(b, lap_gated(b->graph, gate, up, b->config->family->activation), &layer->down,
               &layer->down_bias);
    return add(b, norm(b, h, &layer->ffn_result_norm), x);
}

lap_transformer_ports lap_transformer_build(lap_graph *graph, const lap_transformer *transformer,
                                            lap_transformer_step step) {
    const lap_model *model = transformer->model;
    const lap_config *config = &model->config;
    lap_tensor table = {
        .name = "rope_table",
        .type = LAP_F32,
        .shape = LAP_SHAPE((int64_t)rope_table_count(config) * transformer->length, config->rope.size / 2, 2),
        .data = transformer->rope_table};
    lap_transformer_ports ports = {0};
    ports.ids = lap_input(graph, LAP_I32, LAP_SHAPE(step.tokens));
    ports.position = lap_input(graph, LAP_I32, LAP_SHAPE(1));
    builder b = {graph, transformer, config, step, ports.position, lap_constant(graph, &table)};

    lap_scope(graph, "embedding");
    lap_value x = lap_embedding(graph, lap_constant(graph, &model->embedding), ports.ids);
    if (config->family->scales_embedding) x = lap_affine(graph, x, sqrtf((float)config->width), 0);
    for (int32_t i = 0; i < config->layers; i++) x = feed_forward_block(&b, i, mixing_block(&b, i, x));
    if (step.rows == 0) return ports;

    lap_scope(graph, "head");
    lap_transformer_add_results(graph, linear(&b, norm(&b, x, &model->norm), &model->head), step, &ports);
    return ports;
}

void lap_transformer_add_results(lap_graph *graph, lap_value logits, lap_transformer_step step,
                                 lap_transformer_ports *ports) {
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

float *lap_transformer_rope_table(const lap_transformer *transformer) {
    const lap_config *config = &transformer->model->config;
    size_t floats = (size_t)transformer->length * (size_t)config->rope.size;
    float *table = calloc(floats, (size_t)rope_table_count(config) * sizeof *table);
    if (!table) return NULL;
    lap_rope_fill_table(&config->rope, transformer->length, table);
    lap_rope_fill_table(&config->local_rope, transformer->length, table + floats);
    return table;
}

uint64_t lap_transformer_bytes_per_position(const lap_transformer *transformer) {
    const lap_model *model = transformer->model;
    const lap_config *config = &model->config;
    uint64_t bytes = (uint64_t)rope_table_count(config) * (uint64_t)config->rope.size * sizeof(float);
    size_t cached = SLOTS_PER_LAYER * (size_t)config->kv_heads * (size_t)config->head_size;
    for (int32_t i = 0; i < config->layers; i++)
        if (model->layers[i].kind != LAP_LAYER_CONVOLUTION)
            bytes += lap_type_bytes(transformer->cache_type, cached);
    return bytes;
}
