// Gemma 3's language model. Against Llama it has a scaled embedding, QK-norm, GeGLU, and a norm after each
// half of a layer as well as before it. Five layers in six have a sliding window, and a RoPE of their own.
#include <math.h>

#include "model/families/llama.h"

enum { WINDOW_PERIOD = 6 };
enum { LAYERS_1B = 26, LAYERS_4B = 34, LAYERS_12B = 48, LAYERS_27B = 62 };

// The graph.

static lap_value layer(const lap_builder *b, lap_value x) {
    lap_block_scope(b, "attention");
    lap_qkv qkv = lap_block_qk_norm(b, lap_block_qkv(b, lap_block_norm(b, x, "attn_norm")));
    lap_value h = lap_block_attend(b, lap_block_qk_rope(b, qkv));
    x = lap_block_residual(b, x, lap_block_norm(b, h, "post_attention_norm"));

    lap_block_scope(b, "feed_forward");
    h = lap_block_feed_forward(b, lap_block_norm(b, x, "ffn_norm"), LAP_GATE_GELU_TANH);
    return lap_block_residual(b, x, lap_block_norm(b, h, "post_ffw_norm"));
}

static lap_value decoder(lap_builder *b) {
    lap_value x = lap_affine(b->graph, lap_block_embedding(b), sqrtf((float)b->config->width), 0);
    return lap_block_layers(b, x, layer);
}

// The weights.

static void declare_layer(lap_declarer *d) {
    lap_shape width = LAP_SHAPE(d->config->width), head = LAP_SHAPE(d->config->head_size);
    lap_llama_declare_attention_norm(d);
    lap_llama_declare_qkv(d);
    lap_declare(d, LAP_NAMES("attn_q_norm", "self_attn.q_norm"), head, 0);
    lap_declare(d, LAP_NAMES("attn_k_norm", "self_attn.k_norm"), head, 0);
    lap_llama_declare_attention_output(d);
    lap_declare(d, LAP_NAMES("post_attention_norm", "post_attention_layernorm"), width, 0);
    lap_declare(d, LAP_NAMES("ffn_norm", "pre_feedforward_layernorm"), width, 0);
    lap_llama_declare_feed_forward(d);
    lap_declare(d, LAP_NAMES("post_ffw_norm", "post_feedforward_layernorm"), width, 0);
}

// Every norm multiplies by 1 + weight. GGUF has the 1 added already.
static void convert(const lap_weight *weight, float *values) {
    if (weight->flags & LAP_WEIGHT_BIAS) return;
    for (int64_t i = 0; i < weight->shape.size[0]; i++) values[i] += 1;
}

// The settings.

static lap_status read_config(lap_settings *s) {
    lap_config *config = s->config;
    LAP_TRY(lap_config_expect_activation(s, "hidden_activation", "gelu_pytorch_tanh"));
    LAP_TRY(lap_settings_read_sizes(s));
    int32_t period = WINDOW_PERIOD;
    LAP_TRY(lap_setting_size(&s->json, "sliding_window_pattern", LAP_MAX_LAYERS, &period, s->error));
    LAP_TRY(lap_config_read_window(s, 0, period));
    float scalar = (float)config->head_size, local_base = LAP_DEFAULT_ROPE_BASE;
    LAP_TRY(lap_setting_positive(&s->json, "query_pre_attn_scalar", &scalar, s->error));
    config->attention_scale = 1 / sqrtf(scalar);
    LAP_TRY(lap_setting_positive(&s->json, "rope_local_base_freq", &local_base, s->error));
    return lap_config_read_two_ropes(s, local_base);
}

// 0 if the key holds no number.
static double number(const lap_settings *s, const char *key) {
    const lap_json *value = lap_metadata_get(s, key);
    return lap_json_is(value, LAP_JSON_NUMBER) ? value->number : 0;
}

static lap_status supply(lap_settings *s, const char *key, double value) {
    return lap_metadata_supply(s, key, (lap_json){LAP_JSON_NUMBER, .number = value});
}

// Ollama's converter leaves out what Ollama's code knows. A file does not say who wrote it, but its keys
// show it.
static lap_status amend_ollama(lap_settings *s) {
    enum { SCALED_CONTEXT = 131072, ROPE_FACTOR = 8, GEMMA_2_SOFT_CAP = 30 };
    LAP_TRY(lap_metadata_alias(s, "rope.freq_base", "rope.global.freq_base"));
    LAP_TRY(lap_metadata_alias(s, "rope.freq_base_swa", "rope.local.freq_base"));
    if (lap_metadata_get(s, "attention.layer_norm_rms_epsilon") &&
        !lap_metadata_get(s, "rope.local.freq_base") && !lap_metadata_get(s, "vision.block_count"))
        return LAP_OK;
    LAP_TRY(supply(s, "attention.layer_norm_rms_epsilon", 1e-6));
    LAP_TRY(supply(s, "rope.freq_base", 1e6));
    // Its first version, which wrote rope.global.freq_base, gave Gemma 2's soft cap to models that have none.
    double layers = number(s, "block_count");
    if (number(s, "final_logit_softcapping") == GEMMA_2_SOFT_CAP &&
        (layers == LAYERS_1B || lap_metadata_get(s, "rope.global.freq_base")))
        LAP_TRY(lap_metadata_remove(s, "final_logit_softcapping"));
    // It never writes the linear RoPE scaling that the sizes from 4B up have.
    bool scaled = layers == LAYERS_4B || layers == LAYERS_12B || layers == LAYERS_27B ||
                  number(s, "context_length") >= SCALED_CONTEXT;
    return scaled ? supply(s, "rope.scaling.factor", ROPE_FACTOR) : LAP_OK;
}

static lap_status read_metadata(lap_settings *s) {
    lap_config *config = s->config;
    LAP_TRY(amend_ollama(s));
    LAP_TRY(lap_settings_read_sizes(s));
    // The 27B model scales attention by its width over its heads, and its files do not say so.
    if (config->layers == LAYERS_27B)
        config->attention_scale = sqrtf((float)config->heads / (float)config->width);
    LAP_TRY(lap_metadata_read_attention(s, WINDOW_PERIOD));
    LAP_TRY(lap_metadata_read_local_rope(s));
    return lap_metadata_read_rope(s);
}

const lap_family lap_family_gemma3 = {
    .name = "gemma3",
    .model_type = "gemma3_text",
    .class_name = "Gemma3ForCausalLM",
    .architecture = "gemma3",
    // clang-format off
    .defaults = LAP_JSON_TEXT({"max_position_embeddings": 131072, "rms_norm_eps": 1e-6,
                               "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256,
                               "query_pre_attn_scalar": 256, "sliding_window": 4096, "rope_theta": 1e6,
                               "tie_word_embeddings": true}),
    // clang-format on
    .read_config = read_config,
    .read_metadata = read_metadata,
    .write_metadata = lap_llama_write_metadata,
    .declare_model = lap_llama_declare_model,
    .declare_layer = declare_layer,
    .gguf_pairs = LAP_PAIRS_HALVES,
    .convert = convert,
    .decoder = decoder,
    .head = lap_llama_head,
};
