#include "model/settings/settings.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/arith.h"

// Keys are in the order of lap_source_kind.
static const struct {
    size_t place;
    int32_t limit;
    bool required;
    const char *keys[3];
} sizes[] = {
#define SIZE(field, limit, required, ...)               \
    {                                                   \
        offsetof(lap_config, field), limit, required, { \
            __VA_ARGS__                                 \
        }                                               \
    }
    SIZE(layers, LAP_MAX_LAYERS, true, "block_count", "num_hidden_layers", "n_layers"),
    SIZE(width, LAP_MAX_WIDTH, true, "embedding_length", "hidden_size", "dim"),
    SIZE(heads, LAP_MAX_HEADS, true, "attention.head_count", "num_attention_heads", "n_heads"),
    SIZE(kv_heads, LAP_MAX_HEADS, false, "attention.head_count_kv", "num_key_value_heads", "n_kv_heads"),
    SIZE(head_size, LAP_MAX_HEAD_SIZE, false, "attention.key_length", "head_dim", "head_dim"),
    SIZE(hidden, LAP_MAX_HIDDEN, false, "feed_forward_length", "intermediate_size", "hidden_dim"),
    SIZE(vocabulary, LAP_MAX_VOCABULARY, false, "vocab_size", "vocab_size", "vocab_size"),
    SIZE(trained_context, LAP_MAX_TRAINED_CONTEXT, false, "context_length", "max_position_embeddings",
         "max_seq_len"),
#undef SIZE
};
static const char *const epsilon_keys[] = {"attention.layer_norm_rms_epsilon", "rms_norm_eps", "norm_eps"};
static const char *const base_keys[] = {"rope.freq_base", "rope_theta", "rope_theta"};

const char *lap_config_key(const lap_family *family, const char *usual) {
    for (size_t i = 0; i < LAP_MAX_SPELLINGS && family->spellings[i].usual; i++)
        if (strcmp(family->spellings[i].usual, usual) == 0) return family->spellings[i].own;
    return usual;
}

lap_key lap_gguf_key(const lap_family *family, const char *key) {
    lap_key whole;
    snprintf(whole.text, sizeof whole.text, "%s.%s", family->architecture, key);
    return whole;
}

static lap_key whole_key(const lap_settings *s, const char *key) {
    if (s->kind == LAP_SOURCE_GGUF) return lap_gguf_key(s->config->family, key);
    lap_key whole;
    snprintf(whole.text, sizeof whole.text, "%s", lap_config_key(s->config->family, key));
    return whole;
}

// NULL after the last.
static const char *own_key(const lap_settings *s, size_t index) {
    if (index == LAP_MAX_OWN_SETTINGS) return NULL;
    const lap_own_setting *own = &s->config->family->own[index];
    return s->kind == LAP_SOURCE_GGUF ? own->gguf : own->hugging_face;
}

lap_status lap_settings_refuse_unless_own(const lap_settings *s, const char *const *keys) {
    for (; *keys; keys++) {
        size_t i = 0;
        while (own_key(s, i) && strcmp(own_key(s, i), *keys) != 0) i++;
        if (own_key(s, i)) continue;
        lap_key key = whole_key(s, *keys);
        LAP_TRY(lap_settings_refuse(&s->json, (const char *const[]){key.text, NULL}, s->error));
    }
    return LAP_OK;
}

static lap_status read_size(const lap_settings *s, const char *key, int32_t limit, bool required,
                            int32_t *size) {
    lap_key whole = whole_key(s, key);
    LAP_TRY(lap_setting_size(&s->json, whole.text, limit, size, s->error));
    return *size || !required ? LAP_OK : LAP_FAIL(s->error, LAP_ERROR_FORMAT, "%s is missing", whole.text);
}

// Fails unless the key is given or `*number` has a default.
static lap_status read_number(const lap_settings *s, const char *key, float *number) {
    lap_key whole = whole_key(s, key);
    LAP_TRY(lap_setting_positive(&s->json, whole.text, number, s->error));
    return *number != 0 ? LAP_OK : LAP_FAIL(s->error, LAP_ERROR_FORMAT, "%s is missing", whole.text);
}

static lap_status read_own(lap_settings *s) {
    for (size_t i = 0; own_key(s, i); i++) {
        int32_t limit = s->config->family->own[i].limit;
        LAP_TRY(limit ? read_size(s, own_key(s, i), limit, true, &s->config->own[i].size)
                      : read_number(s, own_key(s, i), &s->config->own[i].number));
    }
    return LAP_OK;
}

static lap_status complete_heads(lap_config *config, lap_error *error) {
    if (!config->kv_heads) config->kv_heads = config->heads;
    if (config->heads % config->kv_heads != 0)
        return LAP_FAIL(error, LAP_ERROR_FORMAT, "%d attention heads cannot share %d key-value heads evenly",
                        config->heads, config->kv_heads);
    if (!config->head_size && config->width % config->heads != 0)
        return LAP_FAIL(error, LAP_ERROR_FORMAT, "a width of %d cannot be split among %d attention heads",
                        config->width, config->heads);
    if (!config->head_size) config->head_size = config->width / config->heads;
    if (config->head_size % 2 != 0 || config->head_size > LAP_MAX_HEAD_SIZE)
        return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED, "the head size is %d, but must be even and at most %d",
                        config->head_size, LAP_MAX_HEAD_SIZE);
    return LAP_OK;
}

lap_status lap_settings_read_sizes(lap_settings *s) {
    lap_config *config = s->config;
    for (size_t i = 0; i < LAP_COUNT(sizes); i++) {
        int32_t *size = (int32_t *)((char *)config + sizes[i].place);
        LAP_TRY(read_size(s, sizes[i].keys[s->kind], sizes[i].limit, sizes[i].required, size));
    }
    LAP_TRY(read_number(s, epsilon_keys[s->kind], &config->norm_epsilon));
    LAP_TRY(complete_heads(config, s->error));
    config->attention_scale = 1 / sqrtf((float)config->head_size);
    config->rope = (lap_rotation){.size = config->head_size, .base = LAP_DEFAULT_ROPE_BASE};
    LAP_TRY(read_number(s, base_keys[s->kind], &config->rope.base));
    LAP_TRY(read_own(s));
    s->model->layers = LAP_NEW(&s->model->arena, lap_layer, (size_t)config->layers);
    return s->model->layers ? LAP_OK : LAP_NO_MEMORY(s->error);
}

void lap_settings_slide(lap_settings *s, int32_t first, int32_t period) {
    for (int32_t i = first; s->config->window && i < s->config->layers; i++)
        if (!period || (i + 1) % period) s->model->layers[i].kind = LAP_LAYER_SLIDING;
}
