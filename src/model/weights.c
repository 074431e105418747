#include "model/weights.h"

#include <stdio.h>

typedef enum extent {
    NONE,
    WIDTH,
    HIDDEN,
    VOCABULARY,
    QUERIES,
    KEYS,
    HEAD,
    TAPS,
    QKV,
    HIDDEN_2,
    WIDTH_3,
    EXTENTS
} extent;

// What a layer must be or have for a weight to belong to it.
enum {
    ATTENDS = 1 << 0,
    CONVOLVES = 1 << 1,
    APART = 1 << 2,
    STACKED = 1 << 3,
    BIAS = 1 << 4,
    HEAD_NORMS = 1 << 5,
    RESULT_NORMS = 1 << 6,
};

// Names are in the order of lap_source_kind, and so is this.
static const char *const layer_prefixes[] = {"blk", "model.layers", "layers"};

// In the order of lap_weight_role.
static const struct {
    size_t place;
    unsigned needs;
    extent rows, columns;
    const char *names[3];
} roles[LAP_WEIGHT_ROLES] = {
// clang-format off
#define MODEL(field, rows, columns, ...) {offsetof(lap_model, field), 0, rows, columns, {__VA_ARGS__}}
#define LAYER(field, needs, rows, columns, ...) {offsetof(lap_layer, field), needs, rows, columns, {__VA_ARGS__}}
    MODEL(embedding, VOCABULARY, WIDTH, "token_embd", "model.embed_tokens", "tok_embeddings"),
    MODEL(norm, WIDTH, NONE, "output_norm", "model.norm", "norm"),
    MODEL(head, VOCABULARY, WIDTH, "output", "lm_head", "output"),
    LAYER(attention_norm, 0, WIDTH, NONE, "attn_norm", "input_layernorm", "attention_norm"),
    LAYER(query, ATTENDS | APART, QUERIES, WIDTH, "attn_q", "self_attn.q_proj", "attention.wq"),
    LAYER(key, ATTENDS | APART, KEYS, WIDTH, "attn_k", "self_attn.k_proj", "attention.wk"),
    LAYER(value, ATTENDS | APART, KEYS, WIDTH, "attn_v", "self_attn.v_proj", "attention.wv"),
    LAYER(stacked_query_key_value, ATTENDS | STACKED, QKV, WIDTH, "attn_qkv", "self_attn.qkv_proj"),
    LAYER(query_bias, ATTENDS | APART | BIAS, QUERIES, NONE, "attn_q", "self_attn.q_proj"),
    LAYER(key_bias, ATTENDS | APART | BIAS, KEYS, NONE, "attn_k", "self_attn.k_proj"),
    LAYER(value_bias, ATTENDS | APART | BIAS, KEYS, NONE, "attn_v", "self_attn.v_proj"),
    LAYER(query_norm, ATTENDS | HEAD_NORMS, HEAD, NONE, "attn_q_norm", "self_attn.q_norm"),
    LAYER(key_norm, ATTENDS | HEAD_NORMS, HEAD, NONE, "attn_k_norm", "self_attn.k_norm"),
    LAYER(output, ATTENDS, WIDTH, QUERIES, "attn_output", "self_attn.o_proj", "attention.wo"),
    LAYER(output_bias, ATTENDS | BIAS, WIDTH, NONE, "attn_output", "self_attn.o_proj"),
    LAYER(convolution_input, CONVOLVES, WIDTH_3, WIDTH, "shortconv.in_proj", "conv.in_proj"),
    LAYER(taps, CONVOLVES, WIDTH, TAPS, "shortconv.conv", "conv.conv"),
    LAYER(output, CONVOLVES, WIDTH, WIDTH, "shortconv.out_proj", "conv.out_proj"),
    LAYER(attention_result_norm, RESULT_NORMS, WIDTH, NONE, "post_attention_norm", "post_attention_layernorm"),
    LAYER(ffn_norm, 0, WIDTH, NONE, "ffn_norm", "post_attention_layernorm", "ffn_norm"),
    LAYER(gate, APART, HIDDEN, WIDTH, "ffn_gate", "mlp.gate_proj", "feed_forward.w1"),
    LAYER(up, APART, HIDDEN, WIDTH, "ffn_up", "mlp.up_proj", "feed_forward.w3"),
    LAYER(stacked_gate_up, STACKED, HIDDEN_2, WIDTH, "ffn_up", "mlp.gate_up_proj"),
    LAYER(down, 0, WIDTH, HIDDEN, "ffn_down", "mlp.down_proj", "feed_forward.w2"),
    LAYER(gate_bias, APART | BIAS, HIDDEN, NONE, "ffn_gate", "mlp.gate_proj"),
    LAYER(up_bias, APART | BIAS, HIDDEN, NONE, "ffn_up", "mlp.up_proj"),
    LAYER(down_bias, BIAS, WIDTH, NONE, "ffn_down", "mlp.down_proj"),
    LAYER(ffn_result_norm, RESULT_NORMS, WIDTH, NONE, "post_ffw_norm", "post_feedforward_layernorm"),
    // clang-format on
};

_Static_assert(LAP_WEIGHT_ROLES <= 32, "a layer's optional_biases has a bit for each role");

static unsigned traits_of(const lap_model *model, int32_t layer, int role) {
    const lap_family *family = model->config.family;
    bool biased =
        (family->biases && role <= LAP_WEIGHT_VALUE_BIAS) || model->layers[layer].optional_biases >> role & 1;
    return (model->layers[layer].kind == LAP_LAYER_RECURRENT ? CONVOLVES : ATTENDS) |
           (family->stacks ? STACKED : APART) | (biased ? BIAS : 0) | (family->head_norms ? HEAD_NORMS : 0) |
           (family->result_norms ? RESULT_NORMS : 0);
}

static lap_shape shape_of(const lap_config *config, lap_weight_role role) {
    int64_t queries = (int64_t)config->heads * config->head_size;
    int64_t keys = (int64_t)config->kv_heads * config->head_size;
    const int64_t sizes[EXTENTS] = {
        [WIDTH] = config->width,
        [HIDDEN] = config->hidden,
        [VOCABULARY] = config->vocabulary,
        [QUERIES] = queries,
        [KEYS] = keys,
        [HEAD] = config->head_size,
        [TAPS] = config->taps,
        [QKV] = queries + 2 * keys,
        [HIDDEN_2] = 2 * (int64_t)config->hidden,
        [WIDTH_3] = 3 * (int64_t)config->width,
    };
    return (lap_shape){roles[role].columns == NONE ? 1 : 2,
                       {sizes[roles[role].rows], sizes[roles[role].columns]}};
}

lap_weight lap_weight_of(const lap_model *model, lap_weight_role role, int32_t layer,
                         lap_source_kind naming) {
    lap_weight weight = {role, layer, .is_matrix = roles[role].columns != NONE && role != LAP_WEIGHT_TAPS,
                         .is_bias = roles[role].needs & BIAS, .shape = shape_of(&model->config, role)};
    // A spelling replaces one of Llama's names, and Llama has no norms on results.
    const char *name = roles[role].names[naming], *ending = weight.is_bias ? "bias" : "weight";
    if (!(roles[role].needs & RESULT_NORMS)) name = lap_family_spell(model->config.family, name);
    if (layer < 0)
        snprintf(weight.name, sizeof weight.name, "%s.%s", name, ending);
    else
        snprintf(weight.name, sizeof weight.name, "%s.%d.%s.%s", layer_prefixes[naming], layer, name, ending);
    const char *owner = layer < 0 ? (const char *)model : (const char *)&model->layers[layer];
    weight.tensor = (const lap_tensor *)(owner + roles[role].place);
    return weight;
}

bool lap_weight_next(const lap_model *model, lap_source_kind naming, lap_weight *weight) {
    int role = weight->tensor ? (int)weight->role : -1;
    int32_t layer = weight->tensor ? weight->layer : -1;
    do {
        if (++role == LAP_WEIGHT_ROLES) role = LAP_WEIGHT_ATTENTION_NORM;
        if (role == LAP_WEIGHT_ATTENTION_NORM && ++layer == model->config.layers) return false;
    } while (layer >= 0 && roles[role].needs & ~traits_of(model, layer, role));
    *weight = lap_weight_of(model, (lap_weight_role)role, layer, naming);
    return true;
}
