// Llama 1 to 3.3, and the many models that share its layer, such as SmolLM2 and TinyLlama: RMSNorm before
// each half of a layer, grouped-query attention with RoPE, and a SwiGLU feed-forward network.
#include "model/families/llama.h"

// The graph.

lap_value lap_llama_feed_forward(const lap_builder *b, lap_value x) {
    lap_block_scope(b, "feed_forward");
    lap_value h = lap_block_feed_forward(b, lap_block_norm(b, x, "ffn_norm"), LAP_GATE_SILU);
    return lap_block_residual(b, x, h);
}

static lap_value layer(const lap_builder *b, lap_value x) {
    lap_block_scope(b, "attention");
    lap_qkv qkv = lap_block_qkv(b, lap_block_norm(b, x, "attn_norm"));
    x = lap_block_residual(b, x, lap_block_attend(b, lap_block_qk_rope(b, qkv)));
    return lap_llama_feed_forward(b, x);
}

lap_value lap_llama_decoder(lap_builder *b) {
    return lap_block_layers(b, lap_block_embedding(b), layer);
}

lap_value lap_llama_head(const lap_builder *b, lap_value x) {
    return lap_block_linear(b, lap_block_norm(b, x, "output_norm"), "output");
}

// The weights.

void lap_llama_declare_model(lap_declarer *d) {
    lap_shape table = LAP_SHAPE(d->config->vocabulary, d->config->width);
    lap_declare(d, LAP_NAMES("token_embd", "model.embed_tokens", "tok_embeddings"), table, 0);
    lap_declare(d, LAP_NAMES("output_norm", "model.norm", "norm"), LAP_SHAPE(d->config->width), 0);
    lap_declare(d, LAP_NAMES("output", "lm_head", "output"), table, 0);
}

void lap_llama_declare_attention_norm(lap_declarer *d) {
    lap_shape shape = LAP_SHAPE(d->config->width);
    lap_declare(d, LAP_NAMES("attn_norm", "input_layernorm", "attention_norm"), shape, 0);
}

void lap_llama_declare_qkv(lap_declarer *d) {
    const lap_config *c = d->config;
    lap_shape query = LAP_SHAPE(lap_query_size(c), c->width), key = LAP_SHAPE(lap_key_size(c), c->width);
    lap_declare(d, LAP_NAMES("attn_q", "self_attn.q_proj", "attention.wq"), query, LAP_WEIGHT_ROTATED);
    lap_declare(d, LAP_NAMES("attn_k", "self_attn.k_proj", "attention.wk"), key, LAP_WEIGHT_ROTATED);
    lap_declare(d, LAP_NAMES("attn_v", "self_attn.v_proj", "attention.wv"), key, 0);
    lap_declare_bias(d, "attn_q", c->qkv_biases);
    lap_declare_bias(d, "attn_k", c->qkv_biases);
    lap_declare_bias(d, "attn_v", c->qkv_biases);
}

void lap_llama_declare_attention_output(lap_declarer *d) {
    lap_shape shape = LAP_SHAPE(d->config->width, lap_query_size(d->config));
    lap_declare(d, LAP_NAMES("attn_output", "self_attn.o_proj", "attention.wo"), shape, 0);
    lap_declare_bias(d, "attn_output", d->config->output_biases);
}

void lap_llama_declare_feed_forward_norm(lap_declarer *d) {
    lap_shape shape = LAP_SHAPE(d->config->width);
    lap_declare(d, LAP_NAMES("ffn_norm", "post_attention_layernorm", "ffn_norm"), shape, 0);
}

void lap_llama_declare_feed_forward(lap_declarer *d) {
    const lap_config *c = d->config;
    lap_shape up = LAP_SHAPE(c->hidden, c->width), down = LAP_SHAPE(c->width, c->hidden);
    lap_declare(d, LAP_NAMES("ffn_gate", "mlp.gate_proj", "feed_forward.w1"), up, 0);
    lap_declare(d, LAP_NAMES("ffn_up", "mlp.up_proj", "feed_forward.w3"), up, 0);
    lap_declare(d, LAP_NAMES("ffn_down", "mlp.down_proj", "feed_forward.w2"), down, 0);
    lap_declare_bias(d, "ffn_gate", c->ffn_biases);
    lap_declare_bias(d, "ffn_up", c->ffn_biases);
    lap_declare_bias(d, "ffn_down", c->ffn_biases);
}

void lap_llama_declare_layer(lap_declarer *d) {
    lap_llama_declare_attention_norm(d);
    lap_llama_declare_qkv(d);
    lap_llama_declare_attention_output(d);
    lap_llama_declare_feed_forward_norm(d);
    lap_llama_declare_feed_forward(d);
}

// The settings.

lap_status lap_llama_read_config(lap_settings *s) {
    LAP_TRY(lap_config_expect_activation(s, "hidden_act", "silu"));
    LAP_TRY(lap_settings_read_sizes(s));
    LAP_TRY(lap_config_refuse_window(s));
    LAP_TRY(lap_config_read_layer_types(s, NULL, LAP_LAYER_ATTENTION));
    return lap_config_read_rope(s);
}

lap_status lap_llama_read_metadata(lap_settings *s) {
    LAP_TRY(lap_settings_read_sizes(s));
    LAP_TRY(lap_metadata_read_attention(s, 0));
    return lap_metadata_read_rope(s);
}

void lap_llama_write_metadata(const lap_model *model, lap_gguf_writer *writer) {
    const lap_config *config = &model->config;
    lap_gguf_put_u32(writer, LAP_GGUF_KEY(config, "attention.head_count_kv"), (uint32_t)config->kv_heads);
}

// What params.json leaves out, because Meta's code for each release knows it.
enum { LLAMA_3_2_1B_WIDTH = 2048, LLAMA_3_2_3B_WIDTH = 3072, LLAMA_3_ROPE_BASE = 500000 };
enum { LLAMA_2_CONTEXT = 4096, LLAMA_3_CONTEXT = 8192, LLAMA_3_1_CONTEXT = 131072 };

static lap_status read_params_scaling(lap_settings *s) {
    lap_rope_scaling *scaling = &s->config->rope.scaling;
    bool small = s->config->width == LLAMA_3_2_1B_WIDTH || s->config->width == LLAMA_3_2_3B_WIDTH;
    *scaling = (lap_rope_scaling){
        .llama3 = {.factor = small ? 32 : 8, .low = 1, .high = 4, .context = LLAMA_3_CONTEXT}};
    LAP_TRY(lap_setting_positive(&s->json, "rope_scale_factor", &scaling->llama3.factor, s->error));
    return lap_setting_positive(&s->json, "high_freq_factor", &scaling->llama3.high, s->error);
}

static lap_status read_params(lap_settings *s) {
    lap_config *config = s->config;
    bool scaled = false;
    config->norm_epsilon = 1e-5F;
    LAP_TRY(lap_settings_read_sizes(s));
    if (!lap_json_get(&s->json, "rope_theta"))
        LAP_TRY(lap_setting_positive(&s->json, "rope_freq_base", &config->rope.base, s->error));
    LAP_TRY(lap_setting_flag(&s->json, "use_scaled_rope", &scaled, s->error));
    int32_t unscaled_context = config->rope.base < LLAMA_3_ROPE_BASE ? LLAMA_2_CONTEXT : LLAMA_3_CONTEXT;
    if (!config->trained_context) config->trained_context = scaled ? LLAMA_3_1_CONTEXT : unscaled_context;
    return scaled ? read_params_scaling(s) : LAP_OK;
}

const lap_family lap_family_llama = {
    .name = "llama",
    .model_type = "llama",
    .class_name = "LlamaForCausalLM",
    .architecture = "llama",
    // clang-format off
    .defaults = LAP_JSON_TEXT({"max_position_embeddings": 2048, "rms_norm_eps": 1e-6}),
    // clang-format on
    .read_config = lap_llama_read_config,
    .read_metadata = lap_llama_read_metadata,
    .read_params = read_params,
    .write_metadata = lap_llama_write_metadata,
    .declare_model = lap_llama_declare_model,
    .declare_layer = lap_llama_declare_layer,
    .gguf_pairs = LAP_PAIRS_ADJACENT,
    .decoder = lap_llama_decoder,
    .head = lap_llama_head,
};
