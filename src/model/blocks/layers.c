#include "model/blocks/layers.h"

#include "graph/check.h"
#include "model/blocks/attention.h"
#include "model/weights.h"

const lap_tensor *lap_block_weight(const lap_builder *b, const char *name) {
    static const lap_tensor none;
    const lap_weight *weight = lap_weight_find(b->model, b->layer, name);
    if (!weight) weight = lap_weight_find(b->model, -1, name);
    lap_graph_require(b->graph, weight != NULL, name, "to be declared by the model's family");
    return weight ? &weight->tensor : &none;
}

static lap_value constant(const lap_builder *b, const char *name) {
    return lap_constant(b->graph, lap_block_weight(b, name));
}

void lap_block_scope(const lap_builder *b, const char *part) {
    lap_scope(b->graph, "layer.%d.%s", b->layer, part);
}

lap_value lap_block_embedding(const lap_builder *b) {
    lap_scope(b->graph, "embedding");
    return lap_embedding(b->graph, constant(b, "token_embd"), b->ids);
}

lap_value lap_block_layers(lap_builder *b, lap_value x, lap_layer_builder *layer) {
    for (b->layer = 0; b->layer < b->config->layers; b->layer++) x = layer(b, x);
    return x;
}

lap_value lap_block_norm(const lap_builder *b, lap_value x, const char *name) {
    return lap_rms_norm(b->graph, x, constant(b, name), b->config->norm_epsilon);
}

lap_value lap_block_linear(const lap_builder *b, lap_value x, const char *name) {
    const lap_weight *bias = lap_weight_find_bias(b->model, b->layer, name);
    x = lap_linear(b->graph, x, constant(b, name));
    return bias ? lap_binary(b->graph, LAP_FN_ADD, x, lap_constant(b->graph, &bias->tensor)) : x;
}

lap_value lap_block_linear_rows(const lap_builder *b, lap_value x, const char *name, int64_t first,
                                int64_t count) {
    lap_tensor rows = lap_tensor_rows(lap_block_weight(b, name), first, count);
    return lap_linear(b->graph, x, lap_constant(b->graph, &rows));
}

static lap_value last_rows(const lap_builder *b, lap_value x, int64_t rows) {
    return lap_slice(b->graph, x, 0, x.shape.size[0] - rows, rows);
}

// In a batch without results nothing uses the last layer's output, and compiling drops it.
lap_value lap_block_output(const lap_builder *b, lap_value x, const char *name) {
    if (b->layer == b->config->layers - 1 && b->batch.rows) x = last_rows(b, x, b->batch.rows);
    return lap_block_linear(b, x, name);
}

lap_value lap_block_residual(const lap_builder *b, lap_value x, lap_value h) {
    return lap_binary(b->graph, LAP_FN_ADD, h, last_rows(b, x, h.shape.size[0]));
}

lap_value lap_block_feed_forward(const lap_builder *b, lap_value x, lap_gate_activation activation) {
    lap_value gate = lap_block_linear(b, x, "ffn_gate");
    lap_value up = lap_block_linear(b, x, "ffn_up");
    return lap_block_linear(b, lap_gated(b->graph, gate, up, activation), "ffn_down");
}

lap_value lap_block_heads(const lap_builder *b, lap_value x) {
    int64_t size = b->config->head_size;
    return lap_reshape(b->graph, x, LAP_SHAPE(x.shape.size[0], x.shape.size[1] / size, size));
}

lap_qkv lap_block_qkv(const lap_builder *b, lap_value x) {
    lap_value query = lap_block_heads(b, lap_block_linear(b, x, "attn_q"));
    lap_value key = lap_block_heads(b, lap_block_linear(b, x, "attn_k"));
    lap_value value = lap_block_heads(b, lap_block_linear(b, x, "attn_v"));
    return (lap_qkv){query, key, value};
}

static lap_value head_norm(const lap_builder *b, lap_value x, const char *name) {
    lap_value rows = lap_reshape(b->graph, x, LAP_SHAPE(x.shape.size[0] * x.shape.size[1], x.shape.size[2]));
    return lap_reshape(b->graph, lap_block_norm(b, rows, name), x.shape);
}

lap_qkv lap_block_qk_norm(const lap_builder *b, lap_qkv qkv) {
    qkv.query = head_norm(b, qkv.query, "attn_q_norm");
    qkv.key = head_norm(b, qkv.key, "attn_k_norm");
    return qkv;
}

lap_qkv lap_block_qk_rope(const lap_builder *b, lap_qkv qkv) {
    qkv.query = lap_block_rope(b, qkv.query);
    qkv.key = lap_block_rope(b, qkv.key);
    return qkv;
}

lap_value lap_block_attend(const lap_builder *b, lap_qkv qkv) {
    return lap_block_output(b, lap_block_attention(b, qkv.query, qkv.key, qkv.value), "attn_output");
}
