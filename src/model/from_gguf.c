// A GGUF file, or several parts of which the first has the metadata.
#include <string.h>

#include "base/arith.h"
#include "format/gguf.h"
#include "model/loader.h"
#include "model/settings.h"

static const char *const unsupported[] = {
    "llama.expert_count",
    "llama.attention.max_alibi_bias",
    "llama.attention.clamp_kqv",
    "llama.attention.scale",
    "adapter.type",
    NULL,
};

static const char *const stop_keys[] = {
    "tokenizer.ggml.eos_token_id",
    "tokenizer.ggml.eot_token_id",
    "tokenizer.ggml.eom_token_id",
};

// No setting is an array, so those are left empty. False if memory runs out.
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

static lap_status read_settings(lap_loader *loader, const lap_file *file, lap_json *settings) {
    lap_gguf gguf;
    LAP_TRY(lap_gguf_parse_metadata(&loader->scratch, file->data, file->size, &gguf, loader->error));
    lap_json_member *members = LAP_NEW(&loader->scratch, lap_json_member, gguf.value_count);
    if (!members) return LAP_NO_MEMORY(loader->error);
    for (size_t i = 0; i < gguf.value_count; i++) {
        const char *key = gguf.values[i].key;
        members[i].key = (lap_json){LAP_JSON_STRING, (uint32_t)strlen(key), .string = key};
        if (!to_json(&loader->scratch, &gguf.values[i], &members[i].value))
            return LAP_NO_MEMORY(loader->error);
    }
    *settings = (lap_json){LAP_JSON_OBJECT, (uint32_t)gguf.value_count, .members = members};
    return LAP_OK;
}

static lap_status read_rope(const lap_json *settings, const lap_config *config, lap_rope_scaling *scaling,
                            lap_error *error) {
    const char *type = "linear";
    LAP_TRY(lap_setting_expect(settings, "llama.rope.dimension_count", config->head_size, error));
    LAP_TRY(lap_setting_expect(settings, "llama.rope.scaling.attn_factor", 1, error));
    LAP_TRY(lap_setting_text(settings, "llama.rope.scaling.type", &type, error));
    if (strcmp(type, "none") == 0) return LAP_OK;
    if (strcmp(type, "linear") != 0)
        return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED,
                        "the RoPE type '%.100s' is not supported, only none and linear", type);
    LAP_TRY(lap_setting_positive(settings, "llama.rope.scale_linear", &scaling->linear, error));
    const char *key = "llama.rope.scaling.factor";
    bool unscaled = lap_setting_expect(settings, key, 0, NULL) == LAP_OK; // llama.cpp may write 0 for none
    return unscaled ? LAP_OK : lap_setting_positive(settings, key, &scaling->linear, error);
}

static lap_status read_config(lap_loader *loader, const lap_json *settings) {
    lap_config *config = &loader->model->config;
    lap_error *error = loader->error;
    config->rope_pairs = LAP_PAIRS_ADJACENT;
    loader->model->info.name = lap_json_string(lap_json_get(settings, "general.name"));
    LAP_TRY(lap_check_architecture(lap_json_string(lap_json_get(settings, "general.architecture")), error));
    LAP_TRY(lap_settings_refuse(settings, unsupported, error));
    LAP_TRY(lap_settings_read(settings, LAP_SOURCE_GGUF, config, error));
    if (!config->trained_context) return LAP_FAIL(error, LAP_ERROR_FORMAT, "llama.context_length is missing");
    LAP_TRY(lap_setting_expect(settings, "llama.attention.value_length", config->head_size, error));
    LAP_TRY(lap_setting_expect(settings, "llama.attention.causal", true, error));
    for (size_t i = 0; i < LAP_COUNT(stop_keys); i++)
        LAP_TRY(lap_loader_add_stop_tokens(loader, settings, stop_keys[i]));
    return read_rope(settings, config, &loader->scaling, error);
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
    LAP_TRY(read_settings(loader, file, &settings));
    LAP_TRY(check_part(&settings, path, loader->error));
    if (first) LAP_TRY(read_config(loader, &settings));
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
