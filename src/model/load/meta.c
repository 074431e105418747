// A checkpoint as Meta publishes it: params.json and consolidated.00.pth.
#include <string.h>

#include "base/arith.h"
#include "format/pytorch.h"
#include "model/families/table.h"
#include "model/load/loader.h"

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

static lap_status read_params(lap_loader *loader, const lap_json *file) {
    lap_settings settings = lap_loader_settings(loader, *file);
    settings.config->family = lap_family_of_params();
    settings.config->rope_pairs = LAP_PAIRS_ADJACENT;
    LAP_TRY(refuse_departures(file, loader->error));
    return settings.config->family->read_params(&settings);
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
