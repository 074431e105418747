// Qwen3: Llama with QK-norm, and optionally a sliding window in the later layers.
#include "model/families/llama.h"

static lap_value layer(const lap_builder *b, lap_value x) {
    lap_block_scope(b, "attention");
    lap_qkv qkv = lap_block_qk_norm(b, lap_block_qkv(b, lap_block_norm(b, x, "attn_norm")));
    x = lap_block_residual(b, x, lap_block_attend(b, lap_block_qk_rope(b, qkv)));
    return lap_llama_feed_forward(b, x);
}

static lap_value decoder(lap_builder *b) {
    return lap_block_layers(b, lap_block_embedding(b), layer);
}

static void declare_layer(lap_declarer *d) {
    lap_llama_declare_attention_norm(d);
    lap_llama_declare_qkv(d);
    lap_declare(d, LAP_NAMES("attn_q_norm", "self_attn.q_norm"), LAP_SHAPE(d->config->head_size), 0);
    lap_declare(d, LAP_NAMES("attn_k_norm", "self_attn.k_norm"), LAP_SHAPE(d->config->head_size), 0);
    lap_llama_declare_attention_output(d);
    lap_llama_declare_feed_forward_norm(d);
    lap_llama_declare_feed_forward(d);
}

static lap_status read_config(lap_settings *s) {
    LAP_TRY(lap_config_expect_activation(s, "hidden_act", "silu"));
    LAP_TRY(lap_settings_read_sizes(s));
    LAP_TRY(lap_config_read_late_window(s));
    return lap_config_read_rope(s);
}

const lap_family lap_family_qwen3 = {
    .name = "qwen3",
    .model_type = "qwen3",
    .class_name = "Qwen3ForCausalLM",
    .architecture = "qwen3",
    // clang-format off
    .defaults = LAP_JSON_TEXT({"max_position_embeddings": 32768, "rms_norm_eps": 1e-6, "head_dim": 128,
                               "num_key_value_heads": 32, "sliding_window": 4096, "max_window_layers": 28}),
    // clang-format on
    .read_config = read_config,
    .read_metadata = lap_llama_read_metadata,
    .write_metadata = lap_llama_write_metadata,
    .declare_model = lap_llama_declare_model,
    .declare_layer = declare_layer,
    .gguf_pairs = LAP_PAIRS_HALVES,
    .decoder = decoder,
    .head = lap_llama_head,
};
