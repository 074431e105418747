// A GGUF file, or several parts of which the first has the metadata.
#include <math.h>
#include <string.h>

#include "base/arith.h"
#include "format/gguf.h"
#include "model/loader.h"
#include "model/settings.h"

#define KEY(ending) lap_gguf_key(config->family, ending).text

enum { GEMMA_27B_LAYERS = 62 };

static const char *const unsupported[] = {"expert_count", "attention.max_alibi_bias", "attention.clamp_kqv",
                                          "attn_logit_softcapping", "final_logit_softcapping"};

static const char *const stop_keys[] = {
    "tokenizer.ggml.eos_token_id",
    "tokenizer.ggml.eot_token_id",
    "tokenizer.ggml.eom_token_id",
};

// Arrays are left empty. False if memory runs out.
static bool to_json(lap_arena *arena, const lap_gguf_value *value, lap_json *json) {
    lap_gguf_string text;
    if (value->is_array) {
        *json = (lap_json){.kind = LAP_JSON_ARRAY};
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

// There is room for one more member.
static lap_status read_settings(lap_loader *loader, const lap_gguf *gguf, lap_json *settings) {
    lap_json_member *members = LAP_NEW(&loader->scratch, lap_json_member, gguf->value_count + 1);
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

static lap_status read_long_rope(const lap_json *settings, lap_config *config, lap_error *error) {
    lap_rotation *rope = &config->rope;
    if (!config->family->long_rope) {
        LAP_TRY(lap_setting_expect(settings, KEY("rope.dimension_count"), config->head_size, error));
        return lap_setting_expect(settings, KEY("rope.scaling.attn_factor"), 1, error);
    }
    LAP_TRY(lap_setting_size(settings, KEY("rope.dimension_count"), config->head_size, &rope->size, error));
    if (rope->size % 2)
        return LAP_FAIL(error, LAP_ERROR_FORMAT, "%s must be even", KEY("rope.dimension_count"));
    rope->scaling.longrope.context = config->trained_context;
    LAP_TRY(lap_setting_size(settings, KEY("rope.scaling.original_context_length"), LAP_MAX_TRAINED_CONTEXT,
                             &rope->scaling.longrope.context, error));
    return lap_setting_positive(settings, KEY("rope.scaling.attn_factor"), &rope->scaling.longrope.magnitude,
                                error);
}

static lap_status read_linear_rope(const lap_json *settings, lap_config *config, lap_error *error) {
    const char *type = "linear";
    float *factor = &config->rope.scaling.linear;
    LAP_TRY(lap_setting_text(settings, KEY("rope.scaling.type"), &type, error));
    if (strcmp(type, "none") == 0 || (strcmp(type, "longrope") == 0 && config->family->long_rope))
        return LAP_OK;
    if (strcmp(type, "linear") != 0)
        return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED,
                        "the RoPE type '%.100s' is not supported, only none and linear", type);
    LAP_TRY(lap_setting_positive(settings, KEY("rope.scale_linear"), factor, error));
    // llama.cpp may write 0 for none.
    if (lap_setting_expect(settings, KEY("rope.scaling.factor"), 0, NULL) == LAP_OK) return LAP_OK;
    return lap_setting_positive(settings, KEY("rope.scaling.factor"), factor, error);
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
    int32_t period = 0;
    if (config->family->windows == LAP_WINDOWS_LOCAL) {
        period = LAP_LOCAL_PERIOD;
        config->local_rope = (lap_rotation){.size = config->head_size, .base = LAP_DEFAULT_ROPE_BASE};
        LAP_TRY(lap_setting_positive(settings, KEY("rope.freq_base_swa"), &config->local_rope.base, error));
    }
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
    lap_json_member *one = (lap_json_member *)&settings.members[settings.count++]; // hides the array
    *one = (lap_json_member){{LAP_JSON_STRING, (uint32_t)strlen(heads->key), .string = heads->key},
                             {LAP_JSON_NUMBER, .number = 1}};
    double count;
    for (size_t i = 0; i < LAP_MAX_LAYERS && lap_gguf_number(heads, i, &count); i++)
        one->value.number = fmax(one->value.number, count);
    LAP_TRY(lap_loader_read_sizes(loader, &settings));
    LAP_TRY(
        lap_setting_size(&settings, KEY("shortconv.l_cache"), LAP_MAX_TAPS, &config->taps, loader->error));
    if (!config->taps)
        return LAP_FAIL(loader->error, LAP_ERROR_FORMAT, "%s is missing", KEY("shortconv.l_cache"));
    LAP_TRY(read_windows(loader, gguf, &settings));
    return mark_layers(loader, heads, LAP_LAYER_CONVOLUTION, 0, config->kv_heads);
}

static lap_status read_attention(const lap_json *settings, lap_config *config, lap_error *error) {
    LAP_TRY(lap_setting_expect(settings, KEY("attention.value_length"), config->head_size, error));
    LAP_TRY(lap_setting_expect(settings, KEY("attention.causal"), true, error));
    // The largest Gemma scales by its width over its heads, and its files do not say so.
    if (config->family->scales_embedding && config->layers == GEMMA_27B_LAYERS)
        config->attention_scale = sqrtf((float)config->heads / (float)config->width);
    if (lap_setting_expect(settings, KEY("attention.scale"), 0, NULL) == LAP_OK) return LAP_OK;
    return lap_setting_positive(settings, KEY("attention.scale"), &config->attention_scale, error);
}

// The keys that are refused whatever the others say.
static lap_status read_family(const lap_json *settings, lap_config *config, lap_error *error) {
    LAP_TRY(lap_family_find(lap_json_string(lap_json_get(settings, "general.architecture")), &config->family,
                            error));
    config->rope_pairs = config->family->gguf_pairs;
    for (size_t i = 0; i < LAP_COUNT(unsupported); i++)
        LAP_TRY(lap_settings_refuse(settings,
                                    (const char *const[]){KEY(unsupported[i]), "adapter.type", NULL}, error));
    return LAP_OK;
}

static lap_status read_config(lap_loader *loader, const lap_gguf *gguf, const lap_json *settings) {
    lap_config *config = &loader->model->config;
    lap_error *error = loader->error;
    loader->model->info.name = lap_json_string(lap_json_get(settings, "general.name"));
    LAP_TRY(read_family(settings, config, error));
    LAP_TRY(read_layers(loader, gguf, *settings));
    if (!config->trained_context)
        return LAP_FAIL(error, LAP_ERROR_FORMAT, "%s is missing", KEY("context_length"));
    LAP_TRY(read_attention(settings, config, error));
    for (size_t i = 0; i < LAP_COUNT(stop_keys); i++)
        LAP_TRY(lap_loader_add_stop_tokens(loader, settings, stop_keys[i]));
    LAP_TRY(read_long_rope(settings, config, error));
    return read_linear_rope(settings, config, error);
}

// Siblings are found by name, so a part's name must agree with its metadata.
static lap_status check_part(const lap_json *settings, const char *path, lap_error *error) {
    int64_t index = 0, count = 1;
    lap_json_integer(lap_json_get(settings, "split.no"), 0, UINT16_MAX, &index);
    lap_json_integer(lap_json_get(settings, "split.count"), 1, UINT16_MAX, &count);
    lap_part named = lap_part_of(path);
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
