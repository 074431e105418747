#include "model/blocks/transformer.h"

#include <math.h>

#include "model/blocks/convolution.h"

static lap_value linear(const lap_builder *b, lap_value x, const lap_tensor *matrix) {
    return lap_linear(b->graph, x, lap_constant(b->graph, matrix));
}

static lap_value add(const lap_builder *b, lap_value x, lap_value y) {
    return lap_binary(b->graph, LAP_FN_ADD, x, y);
}

// A norm or a bias that the layer lacks is left out.
static lap_value norm(const lap_builder *b, lap_value x, const lap_tensor *weight) {
    if (!weight->shape.rank) return x;
    return lap_rms_norm(b->graph, x, lap_constant(b->graph, weight), b->config->norm_epsilon);
}

static lap_value biased(const lap_builder *b, lap_value x, const lap_tensor *matrix, const lap_tensor *bias) {
    x = linear(b, x, matrix);
    return bias->shape.rank ? add(b, x, lap_constant(b->graph, bias)) : x;
}

static lap_value heads(const lap_builder *b, lap_value x, int32_t count, const lap_tensor *norm_weight) {
    int64_t tokens = b->batch.tokens, size = b->config->head_size;
    if (norm_weight) x = norm(b, lap_reshape(b->graph, x, LAP_SHAPE(tokens * count, size)), norm_weight);
    return lap_reshape(b->graph, x, LAP_SHAPE(tokens, count, size));
}

static lap_value last_rows(const lap_builder *b, lap_value x) {
    if (b->batch.rows == 0) return x; // nothing will use it, and compiling drops what nothing uses
    return lap_slice(b->graph, x, 0, b->batch.tokens - b->batch.rows, b->batch.rows);
}

static lap_value attend(const lap_builder *b, int32_t index, lap_value h) {
    const lap_config *config = b->config;
    const lap_layer *layer = &b->transformer->model->layers[index];
    lap_value query = biased(b, h, &layer->query, &layer->query_bias);
    lap_value key = biased(b, h, &layer->key, &layer->key_bias);
    lap_value value = biased(b, h, &layer->value, &layer->value_bias);
    query = heads(b, query, config->heads, &layer->query_norm);
    key = heads(b, key, config->kv_heads, &layer->key_norm);
    query = lap_block_rope(b, query);
    key = lap_block_rope(b, key);
    return lap_block_attention(b, query, key, heads(b, value, config->kv_heads, NULL));
}

static lap_value convolve(const lap_builder *b, int32_t index, lap_value h) {
    lap_graph *g = b->graph;
    const lap_layer *layer = &b->transformer->model->layers[index];
    int64_t width = b->config->width;
    h = linear(b, h, &layer->convolution_input);
    lap_value before = lap_slice(g, h, 1, 0, width), after = lap_slice(g, h, 1, width, width);
    h = lap_binary(g, LAP_FN_MUL, before, lap_slice(g, h, 1, 2 * width, width));
    h = lap_block_convolution(b, h, &layer->taps);
    return lap_binary(g, LAP_FN_MUL, h, after);
}

static lap_value mixing_block(const lap_builder *b, int32_t index, lap_value x) {
    const lap_layer *layer = &b->transformer->model->layers[index];
    bool convolves = layer->kind == LAP_LAYER_RECURRENT;
    lap_scope(b->graph, "layer.%d.%s", index, convolves ? "convolution" : "attention");
    lap_value h = (convolves ? convolve : attend)(b, index, norm(b, x, &layer->attention_norm));
    if (index == b->config->layers - 1) { // from here on no token looks at another
        x = last_rows(b, x);
        h = last_rows(b, h);
    }
    return add(b, norm(b, biased(b, h, &layer->output, &layer->output_bias), &layer->attention_result_norm),
               x);
}

static lap_value feed_forward_block(const lap_builder *b, int32_t index, lap_value x) {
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
                                            lap_batch batch) {
    const lap_model *model = transformer->model;
    const lap_config *config = &model->config;
    lap_transformer_ports ports = {0};
    ports.ids = lap_input(graph, LAP_I32, LAP_SHAPE(batch.tokens));
    ports.position = lap_input(graph, LAP_I32, LAP_SHAPE(1));
    lap_builder b = {graph, transformer, model, config, batch, .ids = ports.ids, .position = ports.position};
    b.rope_table = lap_block_rope_table(&b);

    lap_scope(graph, "embedding");
    lap_value x = lap_embedding(graph, lap_constant(graph, &model->embedding), ports.ids);
    if (config->family->scales_embedding) x = lap_affine(graph, x, sqrtf((float)config->width), 0);
    for (; b.layer < config->layers; b.layer++)
        x = feed_forward_block(&b, b.layer, mixing_block(&b, b.layer, x));
    if (batch.rows == 0) return ports;

    lap_scope(graph, "head");
    lap_transformer_add_results(graph, linear(&b, norm(&b, x, &model->norm), &model->head), batch, &ports);
    return ports;
}

void lap_transformer_add_results(lap_graph *graph, lap_value logits, lap_batch batch,
                                 lap_transformer_ports *ports) {
    lap_candidates_shape top = batch.candidates;
    ports->result = batch.greedy ? lap_argmax(graph, logits) : logits;
    if (top.chunks) {
        lap_value chunks = lap_reshape(graph, logits, LAP_SHAPE(logits.shape.size[1] / top.width, top.width));
        ports->chunks = lap_argsort(graph, lap_reduce(graph, LAP_REDUCE_MAX, chunks, 1), 0, true);
        lap_value best = lap_slice(graph, ports->chunks, 0, 0, top.chunks);
        ports->result = lap_contiguous(graph, lap_gather(graph, chunks, 0, best));
        lap_output(graph, ports->chunks);
    }
    lap_output(graph, ports->result);
}
