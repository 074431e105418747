// A checkpoint as Meta publishes it: params.json and consolidated.00.pth.
#include <string.h>

#include "base/arith.h"
#include "format/pytorch.h"
#include "model/loader.h"
#include "model/settings.h"

// What params.json leaves out, because Meta's code for each release knows it.
enum { LLAMA_3_2_1B_WIDTH = 2048, LLAMA_3_2_3B_WIDTH = 3072 };
enum {
    LLAMA_2_CONTEXT = 4096,
    LLAMA_3_CONTEXT = 8192,
    LLAMA_3_1_CONTEXT = 131072,
    LLAMA_3_ROPE_BASE = 500000
};
static const lap_config defaults = {
    .family = lap_families, .norm_epsilon = 1e-5F, .rope_pairs = LAP_PAIRS_ADJACENT};

// Meta's, Mistral's and ExecuTorch's code all read a params.json. Settings that add tensors show by those.
static const char *const unsupported[] = {
    "quantization_args",
    "lora_args",
    "moe",
    "moe_args",
    "use_qk_norm",
    "use_hf_rope",
    "vision_args",
    "sliding_window",
    "yarn",
    "llama_4_scaling",
    "attention_chunk_size",
    "nope_layer_interval",
    "no_rope_layer_interval",
    "local_rope_theta",
    "rope_scaling_short_factor",
    "rope_scaling_long_factor",
    "layer_types",
    "mlp_type",
    "num_kv_shared_layers",
    "rms_norm_add_unit_offset",
    "normalize_tok_embeddings",
    "attention_multiplier",
    "residual_multiplier",
    "logits_scaling",
    "attn_logit_softcapping",
    "final_logit_softcapping",
    "output_soft_cap_temp",
    "input_prune_map",
    "output_prune_map",
    "use_attn_o_norm",
    NULL,
};
static const char *const only_one[] = {"partial_rotary_factor", "embedding_scale_factor", "scale_query_by"};
static const struct { const char *key, *value; } only_text[] = {{"act_fn", "silu"}, {"norm_type", "rmsnorm"}};

static lap_status refuse_departures(const lap_json *settings, lap_error *error) {
    for (size_t i = 0; i < LAP_COUNT(only_one); i++)
        LAP_TRY(lap_setting_expect(settings, only_one[i], 1, error));
    for (size_t i = 0; i < LAP_COUNT(only_text); i++) {
        const char *given = only_text[i].value;
        LAP_TRY(lap_setting_text(settings, only_text[i].key, &given, error));
        if (strcmp(given, only_text[i].value) != 0)
            return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED, "%s is '%.100s', and only %s is supported",
                            only_text[i].key, given, only_text[i].value);
    }
    return lap_settings_refuse(settings, unsupported, error);
}

static lap_status read_scaling(const lap_json *settings, const lap_config *config, lap_rope_scaling *scaling,
                               lap_error *error) {
    bool small = config->width == LLAMA_3_2_1B_WIDTH || config->width == LLAMA_3_2_3B_WIDTH;
    *scaling = (lap_rope_scaling){
        .llama3 = {.factor = small ? 32 : 8, .low = 1, .high = 4, .context = LLAMA_3_CONTEXT}};
    LAP_TRY(lap_setting_positive(settings, "rope_scale_factor", &scaling->llama3.factor, error));
    return lap_setting_positive(settings, "high_freq_factor", &scaling->llama3.high, error);
}

static lap_status read_params(lap_loader *loader, const lap_json *settings) {
    lap_config *config = &loader->model->config;
    *config = defaults;
    bool scaled = false;
    LAP_TRY(refuse_departures(settings, loader->error));
    LAP_TRY(lap_loader_read_sizes(loader, settings));
    if (!lap_json_get(settings, "rope_theta"))
        LAP_TRY(lap_setting_positive(settings, "rope_freq_base", &config->rope.base, loader->error));
    LAP_TRY(lap_setting_flag(settings, "use_scaled_rope", &scaled, loader->error));
    int32_t unscaled_context = config->rope.base < LLAMA_3_ROPE_BASE ? LLAMA_2_CONTEXT : LLAMA_3_CONTEXT;
    if (!config->trained_context) config->trained_context = scaled ? LLAMA_3_1_CONTEXT : unscaled_context;
    return scaled ? read_scaling(settings, config, &config->rope.scaling, loader->error) : LAP_OK;
}

lap_status lap_load_meta(lap_loader *loader) {
    loader->model->info.format = "pytorch";
    loader->settings_name = "params.json";
    const char *second = lap_path_join(&loader->scratch, loader->source.folder, "consolidated.01.pth");
    if (!second) return LAP_NO_MEMORY(loader->error);
    if (lap_path_is_file(second))
        return LAP_FAIL(
            loader->error, LAP_ERROR_UNSUPPORTED,
            "%s shows that the checkpoint is split among several GPUs, which is not supported; use the "
            "model's safetensors or GGUF files",
            second);
    LAP_TRY(lap_loader_read_json(loader, loader->settings_name, read_params));
    return lap_loader_add_file(loader, loader->source.weights, lap_pytorch_parse);
}
