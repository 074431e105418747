// Mistral: Llama with sliding-window attention in every layer. GGUF has no name for it, so its files are
// read as Llama's, with the window in their metadata.
#include "model/families/llama.h"

static lap_status read_config(lap_settings *s) {
    LAP_TRY(lap_config_expect_activation(s, "hidden_act", "silu"));
    LAP_TRY(lap_settings_read_sizes(s));
    LAP_TRY(lap_config_read_window(s, 0, 0));
    return lap_config_read_rope(s);
}

const lap_family lap_family_mistral = {
    .name = "mistral",
    .model_type = "mistral",
    .class_name = "MistralForCausalLM",
    .architecture = "llama",
    // clang-format off
    .defaults = LAP_JSON_TEXT({"max_position_embeddings": 131072, "rms_norm_eps": 1e-6,
                               "num_key_value_heads": 8, "sliding_window": 4096}),
    // clang-format on
    .read_config = read_config,
    .read_metadata = lap_llama_read_metadata,
    .write_metadata = lap_llama_write_metadata,
    .declare_model = lap_llama_declare_model,
    .declare_layer = lap_llama_declare_layer,
    .gguf_pairs = LAP_PAIRS_ADJACENT,
    .decoder = lap_llama_decoder,
    .head = lap_llama_head,
};
