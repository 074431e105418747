// A Hugging Face folder: config.json, perhaps generation_config.json, and safetensors or PyTorch's files.
#include <string.h>

#include "format/pytorch.h"
#include "format/safetensors.h"
#include "model/families/table.h"
#include "model/load/loader.h"
#include "os/file.h"

// These change the answer, so they are refused in a family that does not declare them as its own.
static const char *const unsupported[] = {
    "quantization_config",
    "quantization",
    "num_local_experts",
    "num_experts",
    "attn_logit_softcapping",
    "final_logit_softcapping",
    "use_bidirectional_attention",
    "attention_chunk_size",
    "per_layer_config",
    NULL,
};

static lap_status find_family(lap_loader *loader, const lap_json *file) {
    const char *name = lap_json_string(lap_json_at(lap_json_get(file, "architectures"), 0));
    LAP_TRY(lap_setting_text(file, "model_type", &name, loader->error));
    return lap_family_find(name, &loader->model->config.family, loader->error);
}

// The family's defaults, and over them the language model's settings. A model that also sees images keeps
// those in text_config.
static lap_status gather_settings(lap_loader *loader, const lap_json *file, lap_settings *settings) {
    const char *text = loader->model->config.family->defaults;
    const lap_json *defaults, *nested = lap_json_get(file, "text_config");
    *settings = lap_loader_settings(loader, *file);
    LAP_TRY(lap_settings_refuse_unless_own(settings, unsupported));
    LAP_TRY(lap_json_parse(&loader->scratch, text, strlen(text), &defaults, loader->error));
    loader->nested = lap_json_is(nested, LAP_JSON_OBJECT);
    settings->json = *defaults;
    LAP_TRY(
        lap_settings_add(&loader->scratch, &settings->json, loader->nested ? nested : file, loader->error));
    return lap_settings_refuse_unless_own(settings, unsupported);
}

static lap_status read_stop_tokens(lap_loader *loader, const lap_json *settings) {
    return lap_loader_add_stop_tokens(loader, settings, "eos_token_id");
}

static lap_status read_tying(lap_loader *loader, const lap_json *settings, const char *key) {
    bool tied = false;
    LAP_TRY(lap_setting_flag(settings, key, &tied, loader->error));
    if (lap_json_get(settings, key)) loader->tying = tied ? LAP_TIED : LAP_UNTIED;
    return LAP_OK;
}

static lap_status read_biases(lap_settings *s) {
    bool attention = false, ffn = false;
    LAP_TRY(lap_setting_flag(&s->json, "attention_bias", &attention, s->error));
    LAP_TRY(lap_setting_flag(&s->json, "mlp_bias", &ffn, s->error));
    if (attention) s->config->qkv_biases = s->config->output_biases = LAP_BIASES_OPTIONAL;
    if (ffn) s->config->ffn_biases = LAP_BIASES_OPTIONAL;
    return LAP_OK;
}

static lap_status expect_causal(const lap_json *settings, lap_error *error) {
    bool causal = true;
    LAP_TRY(lap_setting_flag(settings, "is_causal", &causal, error));
    if (causal) return LAP_OK;
    return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED, "is_causal is false, which is not supported");
}

static lap_status read_config(lap_loader *loader, const lap_json *file) {
    lap_config *config = &loader->model->config;
    lap_settings settings;
    config->rope_pairs = LAP_PAIRS_HALVES;
    LAP_TRY(find_family(loader, file));
    LAP_TRY(gather_settings(loader, file, &settings));
    LAP_TRY(read_biases(&settings));
    LAP_TRY(config->family->read_config(&settings));
    LAP_TRY(expect_causal(&settings.json, loader->error));
    LAP_TRY(read_tying(loader, &settings.json, "tie_word_embeddings"));
    LAP_TRY(read_tying(loader, file, lap_config_key(config->family, "tie_word_embeddings")));
    if (loader->nested) LAP_TRY(read_stop_tokens(loader, file));
    return read_stop_tokens(loader, &settings.json);
}

static lap_status read_config_of_folder(lap_loader *loader, const lap_json *file) {
    LAP_TRY(read_config(loader, file));
    const char *found = lap_path_name(loader->source.weights), *named = found;
    LAP_TRY(lap_setting_text(file, "transformers_weights", &named, loader->error));
    if (strcmp(named, found) == 0) return LAP_OK;
    return LAP_FAIL(loader->error, LAP_ERROR_ARGUMENT,
                    "transformers_weights says that the weights are in %.200s and not in %s; name that file",
                    named, found);
}

static lap_status read_generation_config(lap_loader *loader, const lap_json *settings) {
    LAP_TRY(read_stop_tokens(loader, settings));
    return lap_load_hugging_face_sampling(loader, settings);
}

// Models from before generation_config.json have its keys in config.json.
static lap_status read_older_sampling(lap_loader *loader, const lap_json *file) {
    lap_json all = {.kind = LAP_JSON_OBJECT};
    LAP_TRY(lap_settings_add(&loader->scratch, &all, lap_json_get(file, "text_config"), loader->error));
    LAP_TRY(lap_settings_add(&loader->scratch, &all, file, loader->error));
    return lap_load_hugging_face_sampling(loader, &all);
}

static lap_status add_weights(lap_loader *loader, const char *path) {
    bool pickled = lap_path_ends_with(path, ".bin");
    loader->model->info.format = pickled ? "pytorch" : "safetensors";
    return lap_loader_add_file(loader, path, pickled ? lap_pytorch_parse : lap_safetensors_parse);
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
        LAP_TRY(add_weights(loader, path));
    }
    return LAP_OK;
}

lap_status lap_load_hugging_face(lap_loader *loader) {
    loader->settings_name = "config.json";
    LAP_TRY(lap_loader_read_json(loader, loader->settings_name, read_config_of_folder));
    const char *generation = lap_path_join(&loader->scratch, loader->source.folder, "generation_config.json");
    if (!generation) return LAP_NO_MEMORY(loader->error);
    if (lap_path_is_file(generation))
        LAP_TRY(lap_loader_read_json(loader, lap_path_name(generation), read_generation_config));
    else
        LAP_TRY(lap_loader_read_json(loader, loader->settings_name, read_older_sampling));
    if (lap_path_ends_with(loader->source.weights, ".json")) return add_shards(loader);
    return add_weights(loader, loader->source.weights);
}

lap_status lap_check_hugging_face(lap_loader *loader, const uint8_t *data, size_t size) {
    const lap_json *settings;
    LAP_TRY(lap_json_parse(&loader->scratch, data, size, &settings, loader->error));
    return read_config(loader, settings);
}
