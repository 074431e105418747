// Phi-3 and Phi-4: Llama with the query, key and value stacked in one matrix, and the gate and up projections
// in another. RoPE may rotate only part of each head, and long contexts use LongRoPE.
#include <float.h>
#include <math.h>
#include <string.h>

#include "model/families/llama.h"

// The graph.

static lap_value layer(const lap_builder *b, lap_value x) {
    int64_t queries = lap_query_size(b->config), keys = lap_key_size(b->config), hidden = b->config->hidden;
    lap_block_scope(b, "attention");
    lap_value h = lap_block_norm(b, x, "attn_norm");
    lap_qkv qkv;
    qkv.query = lap_block_heads(b, lap_block_linear_rows(b, h, "attn_qkv", 0, queries));
    qkv.key = lap_block_heads(b, lap_block_linear_rows(b, h, "attn_qkv", queries, keys));
    qkv.value = lap_block_heads(b, lap_block_linear_rows(b, h, "attn_qkv", queries + keys, keys));
    x = lap_block_residual(b, x, lap_block_attend(b, lap_block_qk_rope(b, qkv)));

    lap_block_scope(b, "feed_forward");
    h = lap_block_norm(b, x, "ffn_norm");
    lap_value gate = lap_block_linear_rows(b, h, "ffn_up", 0, hidden);
    lap_value up = lap_block_linear_rows(b, h, "ffn_up", hidden, hidden);
    h = lap_block_linear(b, lap_gated(b->graph, gate, up, LAP_GATE_SILU), "ffn_down");
    return lap_block_residual(b, x, h);
}

static lap_value decoder(lap_builder *b) {
    return lap_block_layers(b, lap_block_embedding(b), layer);
}

// The weights.

static void declare_layer(lap_declarer *d) {
    const lap_config *c = d->config;
    int64_t qkv = lap_query_size(c) + 2 * lap_key_size(c), hidden = c->hidden;
    lap_llama_declare_attention_norm(d);
    lap_declare(d, LAP_NAMES("attn_qkv", "self_attn.qkv_proj"), LAP_SHAPE(qkv, c->width), 0);
    lap_llama_declare_attention_output(d);
    lap_llama_declare_feed_forward_norm(d);
    lap_declare(d, LAP_NAMES("ffn_up", "mlp.gate_up_proj"), LAP_SHAPE(2 * hidden, c->width), 0);
    lap_declare(d, LAP_NAMES("ffn_down", "mlp.down_proj"), LAP_SHAPE(c->width, hidden), 0);
    lap_declare_bias(d, "ffn_down", c->ffn_biases);
}

// The settings.

static lap_status read_factors(lap_settings *s, const lap_json *rope, const char *key,
                               const float **factors) {
    const lap_json *list = lap_json_get(rope, key);
    uint32_t count = (uint32_t)s->config->rope.size / 2;
    float *read = LAP_NEW(&s->model->arena, float, count);
    if (!read) return LAP_NO_MEMORY(s->error);
    for (uint32_t i = 0; i < count; i++) {
        const lap_json *item = lap_json_at(list, i);
        if (!lap_json_is(item, LAP_JSON_NUMBER) || list->count != count ||
            !(item->number >= FLT_MIN && item->number <= FLT_MAX))
            return LAP_FAIL(s->error, LAP_ERROR_FORMAT, "%s must be a list of %u positive numbers", key,
                            count);
        read[i] = (float)item->number;
    }
    *factors = read;
    return LAP_OK;
}

static lap_status read_longrope(lap_settings *s, const lap_json *rope) {
    lap_rope_scaling *scaling = &s->config->rope.scaling;
    int32_t *original = &scaling->longrope.context;
    LAP_TRY(read_factors(s, rope, "short_factor", &scaling->longrope.short_factors));
    LAP_TRY(read_factors(s, rope, "long_factor", &scaling->longrope.long_factors));
    LAP_TRY(lap_config_read_original_context(s, rope, original));
    float stretch = (float)s->config->trained_context / (float)*original;
    LAP_TRY(lap_setting_positive(rope, "factor", &stretch, s->error));
    scaling->magnitude =
        stretch > 1 && *original > 1 ? (float)sqrt(1 + log((double)stretch) / log(*original)) : 1;
    return lap_setting_positive(rope, "attention_factor", &scaling->magnitude, s->error);
}

static lap_status read_config(lap_settings *s) {
    const lap_json *rope;
    const char *type;
    LAP_TRY(lap_config_expect_activation(s, "hidden_act", "silu"));
    LAP_TRY(lap_settings_read_sizes(s));
    LAP_TRY(lap_config_read_window(s, 0, 0));
    LAP_TRY(lap_config_find_rope(s, &rope));
    LAP_TRY(lap_config_read_partial_rope(s, rope));
    LAP_TRY(lap_config_read_rope_type(s, rope, &s->config->rope, &type));
    // Early releases called LongRoPE "su" or "yarn".
    if (!strcmp(type, "longrope") || !strcmp(type, "su") || !strcmp(type, "yarn"))
        return read_longrope(s, rope);
    return lap_config_read_rope_scaling(s, rope, type, &s->config->rope);
}

// GGUF holds LongRoPE's factors as tensors, which the loader takes once it has an original context.
static lap_status read_metadata(lap_settings *s) {
    LAP_TRY(lap_settings_read_sizes(s));
    LAP_TRY(lap_metadata_read_attention(s, 0));
    LAP_TRY(lap_metadata_read_partial_rope(s));
    LAP_TRY(lap_metadata_read_original_context(s, &s->config->rope.scaling.longrope.context));
    return lap_metadata_read_rope_scaling(s, "longrope");
}

const lap_family lap_family_phi3 = {
    .name = "phi3",
    .model_type = "phi3",
    .class_name = "Phi3ForCausalLM",
    .architecture = "phi3",
    // clang-format off
    .defaults = LAP_JSON_TEXT({"max_position_embeddings": 4096, "rms_norm_eps": 1e-5,
                               "original_max_position_embeddings": 4096}),
    // clang-format on
    .read_config = read_config,
    .read_metadata = read_metadata,
    .write_metadata = lap_llama_write_metadata,
    .declare_model = lap_llama_declare_model,
    .declare_layer = declare_layer,
    .gguf_pairs = LAP_PAIRS_HALVES,
    .decoder = decoder,
    .head = lap_llama_head,
};
