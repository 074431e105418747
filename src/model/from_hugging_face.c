// A Hugging Face folder: config.json, perhaps generation_config.json, and safetensors or PyTorch's files.
#include <math.h>
#include <string.h>

#include "format/pytorch.h"
#include "format/safetensors.h"
#include "model/loader.h"
#include "model/settings.h"
#include "os/file.h"

static const char *const unsupported[] = {
    "quantization_config",
    "quantization",
    "conv_bias",
    "num_local_experts",
    "num_experts",
    "attn_logit_softcapping",
    "final_logit_softcapping",
    "use_bidirectional_attention",
    "attention_chunk_size",
    "per_layer_config",
    NULL,
};

static const char *const layer_types[] = {[LAP_LAYER_ATTENTION] = "full_attention",
                                          [LAP_LAYER_SLIDING] = "sliding_attention",
                                          [LAP_LAYER_RECURRENT] = "conv"};

// The larger Gemmas also see images, and keep the language model's settings in a part of the file.
static lap_status find_family(lap_loader *loader, const lap_json **settings) {
    const char *name = lap_json_string(lap_json_at(lap_json_get(*settings, "architectures"), 0));
    LAP_TRY(lap_setting_text(*settings, "model_type", &name, loader->error));
    LAP_TRY(lap_family_find(name, &loader->model->config.family, loader->error));
    LAP_TRY(lap_settings_refuse(*settings, unsupported, loader->error));
    const lap_json *text = lap_json_get(*settings, "text_config");
    loader->nested = lap_json_is(text, LAP_JSON_OBJECT);
    if (loader->nested) *settings = text;
    return lap_settings_refuse(*settings, unsupported, loader->error);
}

static lap_status add_defaults(lap_loader *loader, const lap_json *given, lap_json *all) {
    const char *text = loader->model->config.family->defaults;
    const lap_json *defaults;
    LAP_TRY(lap_json_parse(&loader->scratch, text, strlen(text), &defaults, loader->error));
    *all = *defaults;
    return lap_settings_add(&loader->scratch, all, given, loader->error);
}

static lap_status check_activation(const lap_json *settings, const lap_family *family, lap_error *error) {
    const char *expected = family->activation == LAP_GATE_SILU ? "silu" : "gelu_pytorch_tanh",
               *name = expected;
    LAP_TRY(lap_setting_text(settings, lap_family_spell(family, "hidden_act"), &name, error));
    if (strcmp(strcmp(name, "swish") == 0 ? "silu" : name, expected) == 0) return LAP_OK;
    return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED, "the activation '%.100s' is not supported, only %s", name,
                    expected);
}

static lap_status read_layer_types(lap_loader *loader, const lap_json *list) {
    lap_model *model = loader->model;
    const lap_config *config = &model->config;
    lap_layer_kind other = config->family->convolves ? LAP_LAYER_RECURRENT
                           : config->window          ? LAP_LAYER_SLIDING
                                                     : LAP_LAYER_ATTENTION;
    for (int32_t i = 0; i < config->layers; i++) {
        const char *type = lap_json_string(lap_json_at(list, (size_t)i));
        if (!type || list->count != (uint32_t)config->layers)
            return LAP_FAIL(loader->error, LAP_ERROR_FORMAT, "layer_types must name each of the %d layers",
                            config->layers);
        model->layers[i].kind = strcmp(type, layer_types[other]) == 0 ? other : LAP_LAYER_ATTENTION;
        if (strcmp(type, layer_types[model->layers[i].kind]) != 0)
            return LAP_FAIL(loader->error, LAP_ERROR_UNSUPPORTED,
                            "layer_types has '%.100s', which this model cannot have", type);
    }
    return LAP_OK;
}

static lap_status read_windows(lap_loader *loader, const lap_json *settings) {
    lap_config *config = &loader->model->config;
    lap_error *error = loader->error;
    lap_windows windows = config->family->windows;
    if (windows == LAP_WINDOWS_NEVER) {
        // A Llama that was another family once may have kept a window that hides nothing.
        int64_t size;
        if (lap_json_integer(lap_json_get(settings, "sliding_window"), config->trained_context, INT32_MAX,
                             &size))
            return LAP_OK;
        return lap_settings_refuse(settings, (const char *const[]){"sliding_window", NULL}, error);
    }
    bool used = windows != LAP_WINDOWS_LATE;
    int32_t first = 0, period = windows == LAP_WINDOWS_LOCAL ? LAP_LOCAL_PERIOD : 0;
    if (!used) LAP_TRY(lap_setting_flag(settings, "use_sliding_window", &used, error));
    if (!used) return LAP_OK;
    if (windows == LAP_WINDOWS_LATE)
        LAP_TRY(lap_setting_count(settings, "max_window_layers", LAP_MAX_LAYERS, &first, error));
    if (period) LAP_TRY(lap_setting_size(settings, "sliding_window_pattern", LAP_MAX_LAYERS, &period, error));
    LAP_TRY(lap_setting_count(settings, "sliding_window", LAP_MAX_TRAINED_CONTEXT, &config->window, error));
    lap_loader_slide(loader, first, period);
    return LAP_OK;
}

static lap_status read_convolutions(lap_loader *loader, const lap_json *settings) {
    lap_model *model = loader->model;
    model->config.hidden = 0; // the config has a size before rounding, so the tensors' is taken
    LAP_TRY(lap_setting_size(settings, "conv_L_cache", LAP_MAX_TAPS, &model->config.taps, loader->error));
    const lap_json *attending = lap_json_get(settings, "full_attn_idxs");
    if (!attending) return LAP_OK;
    for (int32_t i = 0; i < model->config.layers; i++) model->layers[i].kind = LAP_LAYER_RECURRENT;
    size_t read = 0;
    for (int64_t i; lap_json_integer(lap_json_at(attending, read), 0, model->config.layers - 1, &i); read++)
        model->layers[i].kind = LAP_LAYER_ATTENTION;
    if (attending->kind == LAP_JSON_ARRAY && read == attending->count) return LAP_OK;
    return LAP_FAIL(loader->error, LAP_ERROR_FORMAT, "full_attn_idxs must be a list of layers from 0 to %d",
                    model->config.layers - 1);
}

static lap_status read_layers(lap_loader *loader, const lap_json *settings) {
    lap_config *config = &loader->model->config;
    LAP_TRY(lap_loader_read_sizes(loader, settings));
    LAP_TRY(read_windows(loader, settings));
    if (config->family->convolves) LAP_TRY(read_convolutions(loader, settings));
    if (config->family->scales_embedding) {
        float scalar = (float)config->head_size;
        LAP_TRY(lap_setting_positive(settings, "query_pre_attn_scalar", &scalar, loader->error));
        config->attention_scale = 1 / sqrtf(scalar);
    }
    const lap_json *types = lap_json_get(settings, "layer_types");
    return types ? read_layer_types(loader, types) : LAP_OK;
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

static lap_status read_attention(lap_loader *loader, const lap_json *settings) {
    bool causal = true;
    LAP_TRY(lap_setting_flag(settings, "is_causal", &causal, loader->error));
    if (!causal)
        return LAP_FAIL(loader->error, LAP_ERROR_UNSUPPORTED, "is_causal is false, which is not supported");
    LAP_TRY(lap_setting_flag(settings, "attention_bias", &loader->attention_biases, loader->error));
    return lap_load_hugging_face_rope(loader, settings);
}

static lap_status read_config(lap_loader *loader, const lap_json *file) {
    const lap_json *given = file;
    lap_json all, *settings = &all;
    lap_config *config = &loader->model->config;
    config->rope_pairs = LAP_PAIRS_HALVES;
    LAP_TRY(find_family(loader, &given));
    LAP_TRY(add_defaults(loader, given, &all));
    LAP_TRY(check_activation(settings, config->family, loader->error));
    LAP_TRY(read_layers(loader, settings));
    LAP_TRY(read_attention(loader, settings));
    LAP_TRY(lap_setting_flag(settings, "mlp_bias", &loader->ffn_biases, loader->error));
    LAP_TRY(read_tying(loader, settings, "tie_word_embeddings"));
    LAP_TRY(read_tying(loader, file, lap_family_spell(config->family, "tie_word_embeddings")));
    if (loader->nested) LAP_TRY(read_stop_tokens(loader, file));
    return read_stop_tokens(loader, settings);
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
