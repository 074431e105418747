// A Hugging Face folder: config.json, perhaps generation_config.json, and safetensors.
#include <string.h>

#include "format/safetensors.h"
#include "model/loader.h"
#include "model/settings.h"

// Those of transformers' LlamaConfig.
static const lap_config defaults = {
    .trained_context = 2048, .norm_epsilon = 1e-6F, .rope_pairs = LAP_PAIRS_HALVES};

static const char *const unsupported[] = {
    "quantization_config", "quantization", "attention_bias", "mlp_bias", "num_local_experts",
    "num_experts",         NULL,
};

static lap_status check_family(const lap_json *settings, lap_error *error) {
    const char *family = lap_json_string(lap_json_at(lap_json_get(settings, "architectures"), 0));
    if (family && strcmp(family, "LlamaForCausalLM") == 0) family = "llama";
    LAP_TRY(lap_setting_text(settings, "model_type", &family, error));
    LAP_TRY(lap_check_architecture(family, error));

    const char *activation = "silu";
    LAP_TRY(lap_setting_text(settings, "hidden_act", &activation, error));
    if (strcmp(activation, "silu") != 0 && strcmp(activation, "swish") != 0)
        return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED, "the activation '%.100s' is not supported, only silu",
                        activation);
    LAP_TRY(lap_setting_expect(settings, "partial_rotary_factor", 1, error));
    return lap_settings_refuse(settings, unsupported, error);
}

static lap_status read_factor(const lap_json *rope, const char *key, float *factor, lap_error *error) {
    if (!lap_json_get(rope, key))
        return LAP_FAIL(error, LAP_ERROR_FORMAT, "the RoPE scaling lacks its %s", key);
    return lap_setting_positive(rope, key, factor, error);
}

static lap_status read_scaling(const lap_json *rope, const lap_config *config, lap_rope_scaling *scaling,
                               lap_error *error) {
    const char *type = NULL;
    LAP_TRY(lap_setting_text(rope, "type", &type, error));
    LAP_TRY(lap_setting_text(rope, "rope_type", &type, error));
    if (!type && lap_json_get(rope, "factor"))
        return LAP_FAIL(error, LAP_ERROR_FORMAT, "the RoPE scaling has a factor but names no rope_type");
    if (!type || strcmp(type, "default") == 0) return LAP_OK;
    if (strcmp(type, "linear") == 0) return read_factor(rope, "factor", &scaling->linear, error);
    if (strcmp(type, "llama3") != 0)
        return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED,
                        "the RoPE type '%.100s' is not supported, only default, linear and llama3", type);
    LAP_TRY(read_factor(rope, "factor", &scaling->llama3.factor, error));
    LAP_TRY(read_factor(rope, "low_freq_factor", &scaling->llama3.low, error));
    LAP_TRY(read_factor(rope, "high_freq_factor", &scaling->llama3.high, error));
    scaling->llama3.context = (float)config->trained_context;
    return lap_setting_positive(rope, "original_max_position_embeddings", &scaling->llama3.context, error);
}

// As in transformers 5, the older rope_scaling goes before rope_parameters, and both before the top level.
static lap_status read_rope(lap_loader *loader, const lap_json *settings) {
    lap_config *config = &loader->model->config;
    const lap_json *older = lap_json_get(settings, "rope_scaling");
    bool has_older = older && (older->kind != LAP_JSON_OBJECT || older->count > 0);
    const char *key = has_older ? "rope_scaling" : "rope_parameters";
    const lap_json *rope = lap_json_get(settings, key);
    if (rope && rope->kind != LAP_JSON_OBJECT)
        return LAP_FAIL(loader->error, LAP_ERROR_FORMAT, "%s must be an object", key);
    // Parameters for each type of layer.
    LAP_TRY(lap_settings_refuse(rope, (const char *const[]){"full_attention", "sliding_attention", NULL},
                                loader->error));
    LAP_TRY(lap_setting_expect(rope, "partial_rotary_factor", 1, loader->error));
    LAP_TRY(lap_setting_positive(rope, "rope_theta", &config->rope_base, loader->error));
    return read_scaling(rope, config, &loader->scaling, loader->error);
}

static lap_status read_stop_tokens(lap_loader *loader, const lap_json *settings) {
    return lap_loader_add_stop_tokens(loader, settings, "eos_token_id");
}

static lap_status read_config(lap_loader *loader, const lap_json *settings) {
    loader->model->config = defaults;
    LAP_TRY(check_family(settings, loader->error));
    LAP_TRY(lap_settings_read(settings, LAP_SOURCE_HUGGING_FACE, &loader->model->config, loader->error));
    LAP_TRY(read_rope(loader, settings));
    bool tied = false;
    LAP_TRY(lap_setting_flag(settings, "tie_word_embeddings", &tied, loader->error));
    if (lap_json_get(settings, "tie_word_embeddings")) loader->tying = tied ? LAP_TIED : LAP_UNTIED;
    return read_stop_tokens(loader, settings);
}

static lap_status add_shards(lap_loader *loader) {
    const char *index_path = loader->source.weights, **names;
    const lap_json *index;
    size_t count;
    LAP_TRY(lap_json_read(&loader->scratch, index_path, &index, loader->error));
    LAP_TRY(lap_loader_blame(loader, index_path,
                             lap_safetensors_shards(&loader->scratch, index, &names, &count, loader->error)));
    for (size_t i = 0; i < count; i++) {
        const char *path = lap_path_join(&loader->scratch, loader->source.folder, names[i]);
        LAP_TRY(lap_loader_need_part(loader, path, i + 1, count));
        LAP_TRY(lap_loader_add_file(loader, path, lap_safetensors_parse));
    }
    return LAP_OK;
}

lap_status lap_load_hugging_face(lap_loader *loader) {
    loader->model->info.format = "safetensors";
    loader->settings_name = "config.json";
    LAP_TRY(lap_loader_read_json(loader, loader->settings_name, read_config));
    const char *generation = lap_path_join(&loader->scratch, loader->source.folder, "generation_config.json");
    if (!generation) return LAP_NO_MEMORY(loader->error);
    if (lap_path_is_file(generation))
        LAP_TRY(lap_loader_read_json(loader, lap_path_name(generation), read_stop_tokens));
    if (lap_path_ends_with(loader->source.weights, ".json")) return add_shards(loader);
    return lap_loader_add_file(loader, loader->source.weights, lap_safetensors_parse);
}
