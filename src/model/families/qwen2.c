// Qwen2 and Qwen2.5: Llama with biases on the query, key and value, and optionally a sliding window in the
// later layers.
#include "model/families/llama.h"

static lap_status read_config(lap_settings *s) {
    s->config->qkv_biases = LAP_BIASES_REQUIRED;
    LAP_TRY(lap_config_expect_activation(s, "hidden_act", "silu"));
    LAP_TRY(lap_settings_read_sizes(s));
    LAP_TRY(lap_config_read_late_window(s));
    return lap_config_read_rope(s);
}

static lap_status read_metadata(lap_settings *s) {
    s->config->qkv_biases = LAP_BIASES_REQUIRED;
    return lap_llama_read_metadata(s);
}

const lap_family lap_family_qwen2 = {
    .name = "qwen2",
    .model_type = "qwen2",
    .class_name = "Qwen2ForCausalLM",
    .architecture = "qwen2",
    // clang-format off
    .defaults = LAP_JSON_TEXT({"max_position_embeddings": 32768, "rms_norm_eps": 1e-6,
                               "num_key_value_heads": 32, "sliding_window": 4096, "max_window_layers": 28}),
    // clang-format on
    .read_config = read_config,
    .read_metadata = read_metadata,
    .write_metadata = lap_llama_write_metadata,
    .declare_model = lap_llama_declare_model,
    .declare_layer = lap_llama_declare_layer,
    .gguf_pairs = LAP_PAIRS_HALVES,
    .decoder = lap_llama_decoder,
    .head = lap_llama_head,
};
