#include "model/weights.h"

#include <stdio.h>

enum { OUTER_ROLES = LAP_WEIGHT_ATTENTION_NORM, LAYER_ROLES = LAP_WEIGHT_ROLES - OUTER_ROLES };

typedef enum extent { NONE, WIDTH, HIDDEN, VOCABULARY, QUERIES, KEYS, EXTENTS } extent;

#define IN_MODEL(field) offsetof(lap_model, field)
#define IN_LAYER(field) offsetof(lap_layer, field)

// Names are in the order of lap_source_kind, and so is this.
static const char *const layer_prefixes[] = {"blk", "model.layers", "layers"};

// In the order of lap_weight_role.
static const struct {
    size_t place;
    extent rows, columns;
    const char *names[3];
} roles[LAP_WEIGHT_ROLES] = {
    {IN_MODEL(embedding), VOCABULARY, WIDTH, {"token_embd", "model.embed_tokens", "tok_embeddings"}},
    {IN_MODEL(norm), WIDTH, NONE, {"output_norm", "model.norm", "norm"}},
    {IN_MODEL(head), VOCABULARY, WIDTH, {"output", "lm_head", "output"}},
    {IN_LAYER(attention_norm), WIDTH, NONE, {"attn_norm", "input_layernorm", "attention_norm"}},
    {IN_LAYER(query), QUERIES, WIDTH, {"attn_q", "self_attn.q_proj", "attention.wq"}},
    {IN_LAYER(key), KEYS, WIDTH, {"attn_k", "self_attn.k_proj", "attention.wk"}},
    {IN_LAYER(value), KEYS, WIDTH, {"attn_v", "self_attn.v_proj", "attention.wv"}},
    {IN_LAYER(output), WIDTH, QUERIES, {"attn_output", "self_attn.o_proj", "attention.wo"}},
    {IN_LAYER(ffn_norm), WIDTH, NONE, {"ffn_norm", "post_attention_layernorm", "ffn_norm"}},
    {IN_LAYER(gate), HIDDEN, WIDTH, {"ffn_gate", "mlp.gate_proj", "feed_forward.w1"}},
    {IN_LAYER(up), HIDDEN, WIDTH, {"ffn_up", "mlp.up_proj", "feed_forward.w3"}},
    {IN_LAYER(down), WIDTH, HIDDEN, {"ffn_down", "mlp.down_proj", "feed_forward.w2"}},
};

static lap_shape shape_of(const lap_config *config, lap_weight_role role) {
    const int64_t sizes[EXTENTS] = {
        [WIDTH] = config->width,
        [HIDDEN] = config->hidden,
        [VOCABULARY] = config->vocabulary,
        [QUERIES] = (int64_t)config->heads * config->head_size,
        [KEYS] = (int64_t)config->kv_heads * config->head_size,
    };
    return (lap_shape){roles[role].columns == NONE ? 1 : 2,
                       {sizes[roles[role].rows], sizes[roles[role].columns]}};
}

size_t lap_weight_count(const lap_config *config) {
    return OUTER_ROLES + (size_t)config->layers * LAYER_ROLES;
}

lap_weight lap_weight_at(const lap_model *model, size_t index, lap_source_kind naming) {
    lap_weight weight = {.layer = -1};
    const void *owner = model;
    if (index < OUTER_ROLES) {
        weight.role = (lap_weight_role)index;
        snprintf(weight.name, sizeof weight.name, "%s.weight", roles[weight.role].names[naming]);
    } else {
        weight.role = (lap_weight_role)(OUTER_ROLES + (index - OUTER_ROLES) % LAYER_ROLES);
        weight.layer = (int32_t)((index - OUTER_ROLES) / LAYER_ROLES);
        owner = &model->layers[weight.layer];
        snprintf(weight.name, sizeof weight.name, "%s.%d.%s.weight", layer_prefixes[naming], weight.layer,
                 roles[weight.role].names[naming]);
    }
    weight.shape = shape_of(&model->config, weight.role);
    weight.tensor = (const lap_tensor *)((const char *)owner + roles[weight.role].place);
    return weight;
}
