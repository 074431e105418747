#include "model/family.h"

#include <stdio.h>
#include <string.h>

// clang-format off
#define NAMES(name_, type, class_, architecture_) \
    .name = (name_), .model_type = (type), .class_name = (class_), .architecture = (architecture_)
#define JSON(...) #__VA_ARGS__
#define SPELLINGS(...) .spellings = (const char *const[]){__VA_ARGS__, NULL}

const lap_family lap_families[] = {
    {
        NAMES("llama", "llama", "LlamaForCausalLM", "llama"),
        .defaults = JSON({"max_position_embeddings": 2048, "rms_norm_eps": 1e-6}),
    },
    {
        NAMES("mistral", "mistral", "MistralForCausalLM", "llama"),
        .defaults = JSON({"max_position_embeddings": 131072, "rms_norm_eps": 1e-6, "num_key_value_heads": 8,
                          "sliding_window": 4096}),
        .windows = LAP_WINDOWS_ALL,
    },
    {
        NAMES("qwen2", "qwen2", "Qwen2ForCausalLM", "qwen2"),
        .defaults = JSON({"max_position_embeddings": 32768, "rms_norm_eps": 1e-6, "num_key_value_heads": 32,
                          "sliding_window": 4096, "max_window_layers": 28}),
        .gguf_pairs = LAP_PAIRS_HALVES, .windows = LAP_WINDOWS_LATE, .biases = true,
    },
    {
        NAMES("qwen3", "qwen3", "Qwen3ForCausalLM", "qwen3"),
        .defaults = JSON({"max_position_embeddings": 32768, "rms_norm_eps": 1e-6, "num_key_value_heads": 32,
                          "sliding_window": 4096, "max_window_layers": 28, "head_dim": 128}),
        .gguf_pairs = LAP_PAIRS_HALVES, .windows = LAP_WINDOWS_LATE, .head_norms = true,
    },
    {
        NAMES("gemma3", "gemma3_text", "Gemma3ForCausalLM", "gemma3"),
        .defaults = JSON({"max_position_embeddings": 131072, "rms_norm_eps": 1e-6, "num_attention_heads": 8,
                          "num_key_value_heads": 4, "head_dim": 256, "query_pre_attn_scalar": 256,
                          "sliding_window": 4096, "rope_theta": 1e6, "tie_word_embeddings": true}),
        SPELLINGS("hidden_act", "hidden_activation",
                  "post_attention_layernorm", "pre_feedforward_layernorm"),
        .gguf_pairs = LAP_PAIRS_HALVES, .activation = LAP_GATE_GELU_TANH, .windows = LAP_WINDOWS_LOCAL,
        .head_norms = true, .result_norms = true, .scales_embedding = true, .norms_less_one = true,
    },
    {
        NAMES("phi3", "phi3", "Phi3ForCausalLM", "phi3"),
        .defaults = JSON({"max_position_embeddings": 4096, "rms_norm_eps": 1e-5,
                          "original_max_position_embeddings": 4096}),
        .gguf_pairs = LAP_PAIRS_HALVES, .windows = LAP_WINDOWS_ALL, .stacks = true, .long_rope = true,
    },
    {
        NAMES("lfm2", "lfm2", "Lfm2ForCausalLM", "lfm2"),
        .defaults = JSON({"max_position_embeddings": 128000, "norm_eps": 1e-5, "num_key_value_heads": 8,
                          "rope_theta": 1e6, "conv_L_cache": 3, "tie_word_embeddings": true}),
        SPELLINGS("rms_norm_eps", "norm_eps",
                  "tie_word_embeddings", "tie_embedding",
                  "output_norm", "token_embd_norm",
                  "model.norm", "model.embedding_norm",
                  "input_layernorm", "operator_norm",
                  "self_attn.q_norm", "self_attn.q_layernorm",
                  "self_attn.k_norm", "self_attn.k_layernorm",
                  "self_attn.o_proj", "self_attn.out_proj",
                  "post_attention_layernorm", "ffn_norm",
                  "mlp.gate_proj", "feed_forward.w1",
                  "mlp.up_proj", "feed_forward.w3",
                  "mlp.down_proj", "feed_forward.w2"),
        .gguf_pairs = LAP_PAIRS_HALVES, .head_norms = true, .convolves = true,
    },
    {0},
};
// clang-format on

lap_status lap_family_find(const char *name, const lap_family **family, lap_error *error) {
    if (!name) return LAP_FAIL(error, LAP_ERROR_FORMAT, "the model's architecture is not named");
    char known[128] = "";
    for (const lap_family *f = lap_families; f->name; f++) {
        *family = f;
        if (!strcmp(name, f->model_type) || !strcmp(name, f->class_name) || !strcmp(name, f->architecture))
            return LAP_OK;
        size_t used = strlen(known);
        snprintf(known + used, sizeof known - used, "%s%s", !used ? "" : f[1].name ? ", " : " and ", f->name);
    }
    return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED,
                    "the architecture '%.100s' is not supported; this version runs %s", name, known);
}

const char *lap_family_spell(const lap_family *family, const char *name) {
    for (const char *const *pair = family->spellings; pair && *pair; pair += 2)
        if (strcmp(pair[0], name) == 0) return pair[1];
    return name;
}

lap_key lap_gguf_key(const lap_family *family, const char *ending) {
    lap_key key;
    snprintf(key.text, sizeof key.text, "%s.%s", family->architecture, ending);
    return key;
}
