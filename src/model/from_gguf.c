// A GGUF file, or several parts of which the first has the metadata.
#include <math.h>
#include <string.h>

#include "base/arith.h"
#include "format/gguf.h"
#include "model/loader.h"
#include "model/settings.h"

#define KEY(ending) lap_gguf_key(config->family, ending).text

static const char *const unsupported[] = {"expert_count", "attention.max_alibi_bias", "attention.clamp_kqv",
                                          "attn_logit_softcapping", "rope.scaling.alpha"};

static const char *const stop_keys[] = {
    "tokenizer.ggml.eos_token_id", "tokenizer.ggml.eot_token_id", "tokenizer.ggml.eom_token_id",
    "tokenizer.ggml.eos_token_ids", // Ollama's
};

// Arrays are left empty, but for short ones of numbers. False if memory runs out.
static bool to_json(lap_arena *arena, const lap_gguf_value *value, lap_json *json) {
    lap_gguf_string text;
    if (value->is_array) {
        size_t count = value->kind != LAP_GGUF_STRING && value->count <= LAP_MAX_LAYERS ? value->count : 0;
        lap_json *items = LAP_NEW(arena, lap_json, count);
        if (!items) return false;
        for (size_t i = 0; i < count; i++)
            if (lap_gguf_number(value, i, &items[i].number)) items[i].kind = LAP_JSON_NUMBER;
        *json = (lap_json){LAP_JSON_ARRAY, (uint32_t)count, .items = items};
    } else if (lap_gguf_text(value, 0, &text)) {
        size_t length = LAP_MIN(text.length, LAP_MAX_NAME);
        *json =
            (lap_json){LAP_JSON_STRING, (uint32_t)length, .string = lap_arena_text(arena, text.text, length)};
        return json->string != NULL;
    } else if (lap_gguf_number(value, 0, &json->number)) {
        json->kind = LAP_JSON_NUMBER;
    }
    return true;
}

static lap_status read_settings(lap_loader *loader, const lap_gguf *gguf, lap_json *settings) {
    lap_json_member *members = LAP_NEW(&loader->scratch, lap_json_member, gguf->value_count);
    if (!members) return LAP_NO_MEMORY(loader->error);
    for (size_t i = 0; i < gguf->value_count; i++) {
        const char *key = gguf->values[i].key;
        members[i].key = (lap_json){LAP_JSON_STRING, (uint32_t)strlen(key), .string = key};
        if (!to_json(&loader->scratch, &gguf->values[i], &members[i].value))
            return LAP_NO_MEMORY(loader->error);
    }
    *settings = (lap_json){LAP_JSON_OBJECT, (uint32_t)gguf->value_count, .members = members};
    return LAP_OK;
}

// Gives `kind` to the layers whose entry in the array is `entry`, and needs the others' to be `other`.
static lap_status mark_layers(lap_loader *loader, const lap_gguf_value *array, lap_layer_kind kind,
                              int64_t entry, int64_t other) {
    lap_model *model = loader->model;
    for (int32_t i = 0; i < model->config.layers; i++) {
        int64_t found;
        if (array->count != (size_t)model->config.layers || !lap_gguf_integer(array, (size_t)i, &found) ||
            (found != entry && found != other))
            return LAP_FAIL(loader->error, LAP_ERROR_FORMAT,
                            "%s must hold %d or %d for each of the %d layers", array->key, (int)entry,
                            (int)other, model->config.layers);
        if (found == entry) model->layers[i].kind = kind;
    }
    return LAP_OK;
}

static lap_status read_windows(lap_loader *loader, const lap_gguf *gguf, const lap_json *settings) {
    lap_config *config = &loader->model->config;
    lap_error *error = loader->error;
    LAP_TRY(lap_setting_count(settings, KEY("attention.sliding_window"), LAP_MAX_TRAINED_CONTEXT,
                              &config->window, error));
    int32_t period = config->family->windows == LAP_WINDOWS_LOCAL ? LAP_LOCAL_PERIOD : 0;
    lap_key key = lap_gguf_key(config->family, "attention.sliding_window_pattern");
    const lap_gguf_value *pattern = lap_gguf_get(gguf, key.text);
    if (pattern && pattern->is_array)
        return config->window ? mark_layers(loader, pattern, LAP_LAYER_SLIDING, true, false) : LAP_OK;
    LAP_TRY(lap_setting_count(settings, key.text, LAP_MAX_LAYERS, &period, error));
    lap_loader_slide(loader, 0, period);
    return LAP_OK;
}

// A family that convolves counts key-value heads for each layer, and a convolution has none.
static lap_status read_layers(lap_loader *loader, const lap_gguf *gguf, lap_json settings) {
    lap_config *config = &loader->model->config;
    const lap_gguf_value *heads = lap_gguf_get(gguf, KEY("attention.head_count_kv"));
    if (!config->family->convolves || !heads || !heads->is_array) {
        LAP_TRY(lap_loader_read_sizes(loader, &settings));
        return read_windows(loader, gguf, &settings);
    }
    lap_json most = {LAP_JSON_NUMBER, .number = 1};
    double count;
    for (size_t i = 0; i < LAP_MAX_LAYERS && lap_gguf_number(heads, i, &count); i++)
        most.number = fmax(most.number, count);
    LAP_TRY(lap_settings_put(&loader->scratch, &settings, heads->key, most, loader->error));
    LAP_TRY(lap_loader_read_sizes(loader, &settings));
    LAP_TRY(
        lap_setting_size(&settings, KEY("shortconv.l_cache"), LAP_MAX_TAPS, &config->taps, loader->error));
    if (!config->taps)
        return LAP_FAIL(loader->error, LAP_ERROR_FORMAT, "%s is missing", KEY("shortconv.l_cache"));
    LAP_TRY(read_windows(loader, gguf, &settings));
    return mark_layers(loader, heads, LAP_LAYER_RECURRENT, 0, config->kv_heads);
}

static lap_status read_attention(const lap_json *settings, lap_config *config, lap_error *error) {
    LAP_TRY(lap_setting_expect(settings, KEY("attention.value_length"), config->head_size, error));
    LAP_TRY(lap_setting_expect(settings, KEY("attention.key_length_swa"), config->head_size, error));
    LAP_TRY(lap_setting_expect(settings, KEY("attention.value_length_swa"), config->head_size, error));
    LAP_TRY(lap_setting_expect(settings, KEY("attention.causal"), true, error));
    // The largest Gemma scales by its width over its heads, and its files do not say so.
    if (config->family->scales_embedding && config->layers == LAP_GEMMA_27B_LAYERS)
        config->attention_scale = sqrtf((float)config->heads / (float)config->width);
    return lap_setting_unless_zero(settings, KEY("attention.scale"), &config->attention_scale, error);
}

static lap_status refuse_adapter(const lap_json *settings, lap_error *error) {
    const char *type = lap_json_string(lap_json_get(settings, "general.type"));
    if (!lap_json_get(settings, "adapter.type") && !(type && strcmp(type, "adapter") == 0)) return LAP_OK;
    return LAP_FAIL(
        error, LAP_ERROR_UNSUPPORTED,
        "the file is an adapter, such as a LoRA, and adapters are not supported; merge it into its "
        "base model with llama.cpp's llama-export-lora, and give the result");
}

// The keys that are refused whatever the others say.
static lap_status read_family(const lap_json *settings, lap_config *config, lap_error *error) {
    LAP_TRY(refuse_adapter(settings, error));
    LAP_TRY(lap_family_find(lap_json_string(lap_json_get(settings, "general.architecture")), &config->family,
                            error));
    config->rope_pairs = config->family->gguf_pairs;
    for (size_t i = 0; i < LAP_COUNT(unsupported); i++)
        LAP_TRY(lap_settings_refuse(settings, (const char *const[]){KEY(unsupported[i]), NULL}, error));
    return LAP_OK;
}

static lap_status read_config(lap_loader *loader, const lap_gguf *gguf, lap_json *settings) {
    lap_config *config = &loader->model->config;
    lap_error *error = loader->error;
    loader->model->info.name = lap_json_string(lap_json_get(settings, "general.name"));
    loader->attention_biases = loader->ffn_biases = true;
    LAP_TRY(read_family(settings, config, error));
    LAP_TRY(lap_amend_ollama(loader, settings));
    LAP_TRY(
        lap_settings_refuse(settings, (const char *const[]){KEY("final_logit_softcapping"), NULL}, error));
    LAP_TRY(read_layers(loader, gguf, *settings));
    if (!config->trained_context)
        return LAP_FAIL(error, LAP_ERROR_FORMAT, "%s is missing", KEY("context_length"));
    LAP_TRY(read_attention(settings, config, error));
    for (size_t i = 0; i < LAP_COUNT(stop_keys); i++)
        LAP_TRY(lap_loader_add_stop_tokens(loader, settings, stop_keys[i]));
    LAP_TRY(lap_load_gguf_sampling(loader, settings));
    return lap_load_gguf_rope(loader, settings);
}

// Siblings are found by name, so a part's name must agree with its metadata.
static lap_status check_part(const lap_json *settings, const char *path, lap_error *error) {
    int64_t index = 0, count = 1;
    lap_json_integer(lap_json_get(settings, "split.no"), 0, UINT16_MAX, &index);
    lap_json_integer(lap_json_get(settings, "split.count"), 1, UINT16_MAX, &count);
    lap_file_part named = lap_part_of(path);
    if (count == 1 ? named.count <= 1 : named.number == index + 1 && named.count == count) return LAP_OK;
    if (count == 1)
        return LAP_FAIL(error, LAP_ERROR_FORMAT,
                        "the file is named as a part of a split model, but is not one");
    return LAP_FAIL(error, LAP_ERROR_FORMAT,
                    "the file is a part of a split model, so its name must end in -%05d-of-%05d.gguf",
                    (int)index + 1, (int)count);
}

// The settings come before the tensors, since an unknown architecture matters more than an unknown type.
static lap_status read_part(lap_loader *loader, const char *path, const lap_file *file, bool first) {
    lap_json settings;
    lap_gguf gguf;
    LAP_TRY(lap_gguf_parse_metadata(&loader->scratch, file->data, file->size, &gguf, loader->error));
    LAP_TRY(read_settings(loader, &gguf, &settings));
    LAP_TRY(check_part(&settings, path, loader->error));
    if (first) LAP_TRY(read_config(loader, &gguf, &settings));
    LAP_TRY(lap_gguf_parse(&loader->scratch, file->data, file->size, &gguf, loader->error));
    return lap_loader_add(loader, (lap_tensor_table){gguf.tensors, gguf.tensor_count});
}

lap_status lap_load_gguf(lap_loader *loader) {
    loader->model->info.format = "gguf";
    loader->settings_name = "the metadata";
    const char *first = loader->source.weights;
    int count = LAP_MAX(lap_part_of(first).count, 1);
    for (int number = 1; number <= count; number++) {
        const char *path = number == 1 ? first : lap_part_path(&loader->scratch, first, number);
        lap_file file;
        LAP_TRY(lap_loader_need_part(loader, path, (size_t)number, (size_t)count));
        LAP_TRY(lap_loader_map(loader, path, &file));
        LAP_TRY(lap_loader_blame(loader, path, read_part(loader, path, &file, number == 1)));
    }
    return LAP_OK;
}

lap_status lap_check_gguf(lap_loader *loader, const uint8_t *data, size_t size) {
    lap_json settings;
    lap_gguf gguf;
    lap_status status = lap_gguf_parse_metadata(&loader->scratch, data, size, &gguf, loader->error);
    if (!gguf.truncated) LAP_TRY(status);
    LAP_TRY(read_settings(loader, &gguf, &settings));
    // Keys come in any order, so none can be called missing until all have been seen.
    if (gguf.truncated)
        return lap_json_get(&settings, "general.architecture")
                   ? read_family(&settings, &loader->model->config, loader->error)
                   : LAP_OK;
    if (lap_setting_expect(&settings, "split.no", 0, NULL) == LAP_OK)
        LAP_TRY(read_config(loader, &gguf, &settings));
    status = lap_gguf_parse(&loader->scratch, data, size, &gguf, loader->error);
    return gguf.truncated ? LAP_OK : status;
}
