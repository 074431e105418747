// The RoPE settings of a config.json, in the spellings of transformers 4 and 5.
#include <float.h>
#include <math.h>
#include <string.h>

#include "model/loader.h"
#include "model/settings.h"

#define ORIGINAL_CONTEXT "original_max_position_embeddings"

static lap_status read_factor(const lap_json *rope, const char *key, float *factor, lap_error *error) {
    if (!lap_json_get(rope, key))
        return LAP_FAIL(error, LAP_ERROR_FORMAT, "the RoPE scaling lacks its %s", key);
    return lap_setting_positive(rope, key, factor, error);
}

// The length before scaling. The top level goes first, except where layers differ in their RoPE.
static lap_status read_original(const lap_json *settings, const lap_json *rope, const lap_config *config,
                                int32_t *original, lap_error *error) {
    *original = config->trained_context;
    LAP_TRY(lap_setting_size(rope, ORIGINAL_CONTEXT, LAP_MAX_TRAINED_CONTEXT, original, error));
    if (config->family->windows == LAP_WINDOWS_LOCAL) return LAP_OK;
    return lap_setting_size(settings, ORIGINAL_CONTEXT, LAP_MAX_TRAINED_CONTEXT, original, error);
}

static lap_status read_llama3(const lap_json *settings, const lap_json *rope, const lap_config *config,
                              lap_rope_scaling *scaling, lap_error *error) {
    LAP_TRY(read_factor(rope, "factor", &scaling->llama3.factor, error));
    LAP_TRY(read_factor(rope, "low_freq_factor", &scaling->llama3.low, error));
    LAP_TRY(read_factor(rope, "high_freq_factor", &scaling->llama3.high, error));
    int32_t original;
    LAP_TRY(read_original(settings, rope, config, &original, error));
    scaling->llama3.context = (float)original;
    return LAP_OK;
}

static lap_status read_yarn(const lap_json *settings, const lap_json *rope, const lap_config *config,
                            lap_rope_scaling *scaling, lap_error *error) {
    LAP_TRY(read_original(settings, rope, config, &scaling->yarn.context, error));
    float factor = (float)config->trained_context / (float)scaling->yarn.context, above = 0, below = 0;
    bool whole = true;
    scaling->yarn.fast = LAP_YARN_FAST;
    scaling->yarn.slow = LAP_YARN_SLOW;
    LAP_TRY(lap_setting_positive(rope, "factor", &factor, error));
    LAP_TRY(lap_setting_unless_zero(rope, "beta_fast", &scaling->yarn.fast, error));
    LAP_TRY(lap_setting_unless_zero(rope, "beta_slow", &scaling->yarn.slow, error));
    LAP_TRY(lap_setting_unless_zero(rope, "mscale", &above, error));
    LAP_TRY(lap_setting_unless_zero(rope, "mscale_all_dim", &below, error));
    LAP_TRY(lap_setting_flag(rope, "truncate", &whole, error));
    scaling->yarn.factor = factor;
    scaling->yarn.fractional = !whole;
    scaling->magnitude =
        (float)(above > 0 && below > 0 ? lap_yarn_magnitude(factor, above) / lap_yarn_magnitude(factor, below)
                                       : lap_yarn_magnitude(factor, 1));
    return lap_setting_positive(rope, "attention_factor", &scaling->magnitude, error);
}

static lap_status read_factors(lap_loader *loader, const lap_json *rope, const char *key,
                               const float **factors) {
    const lap_json *list = lap_json_get(rope, key);
    uint32_t count = (uint32_t)loader->model->config.rope.size / 2;
    float *read = LAP_NEW(&loader->model->arena, float, count);
    if (!read) return LAP_NO_MEMORY(loader->error);
    for (uint32_t i = 0; i < count; i++) {
        const lap_json *item = lap_json_at(list, i);
        if (!lap_json_is(item, LAP_JSON_NUMBER) || list->count != count ||
            !(item->number >= FLT_MIN && item->number <= FLT_MAX))
            return LAP_FAIL(loader->error, LAP_ERROR_FORMAT, "%s must be a list of %u positive numbers", key,
                            count);
        read[i] = (float)item->number;
    }
    *factors = read;
    return LAP_OK;
}

static lap_status read_longrope(lap_loader *loader, const lap_json *settings, const lap_json *rope) {
    lap_config *config = &loader->model->config;
    lap_rope_scaling *scaling = &config->rope.scaling;
    int32_t *original = &scaling->longrope.context;
    LAP_TRY(read_factors(loader, rope, "short_factor", &scaling->longrope.short_factors));
    LAP_TRY(read_factors(loader, rope, "long_factor", &scaling->longrope.long_factors));
    LAP_TRY(read_original(settings, rope, config, original, loader->error));
    float stretch = (float)config->trained_context / (float)*original;
    LAP_TRY(lap_setting_positive(rope, "factor", &stretch, loader->error));
    scaling->magnitude =
        stretch > 1 && *original > 1 ? (float)sqrt(1 + log((double)stretch) / log(*original)) : 1;
    return lap_setting_positive(rope, "attention_factor", &scaling->magnitude, loader->error);
}

static lap_status read_size(const lap_json *settings, const lap_config *config, lap_rotation *rotation,
                            lap_error *error) {
    const char *key = "partial_rotary_factor";
    if (!config->family->long_rope) return lap_setting_expect(settings, key, 1, error);
    const lap_json *share = lap_json_get(settings, key);
    if (!share) return LAP_OK;
    bool valid = share->kind == LAP_JSON_NUMBER && share->number > 0 && share->number <= 1;
    rotation->size = valid ? (int32_t)(config->head_size * share->number) : 0;
    if (rotation->size > 0 && rotation->size % 2 == 0) return LAP_OK;
    return LAP_FAIL(error, LAP_ERROR_FORMAT, "%s must leave an even part of a head of %d", key,
                    config->head_size);
}

// `rope` may be NULL.
static lap_status read_rotation(lap_loader *loader, const lap_json *settings, const lap_json *rope,
                                lap_rotation *rotation) {
    const lap_config *config = &loader->model->config;
    lap_error *error = loader->error;
    const char *type = NULL;
    LAP_TRY(read_size(settings, config, rotation, error));
    LAP_TRY(read_size(rope, config, rotation, error));
    LAP_TRY(lap_setting_positive(rope, "rope_theta", &rotation->base, error));
    LAP_TRY(lap_setting_text(rope, "type", &type, error));
    LAP_TRY(lap_setting_text(rope, "rope_type", &type, error));
    if (!type && lap_json_get(rope, "factor"))
        return LAP_FAIL(error, LAP_ERROR_FORMAT, "the RoPE scaling has a factor but names no rope_type");
    if (!type || strcmp(type, "default") == 0) return LAP_OK;
    if (strcmp(type, "linear") == 0) return read_factor(rope, "factor", &rotation->scaling.linear, error);
    if (strcmp(type, "llama3") == 0) return read_llama3(settings, rope, config, &rotation->scaling, error);
    bool yarn = strcmp(type, "yarn") == 0; // which, like "su", is also an early name of Phi's for LongRoPE
    if (config->family->long_rope && (yarn || strcmp(type, "longrope") == 0 || strcmp(type, "su") == 0))
        return read_longrope(loader, settings, rope);
    if (yarn) return read_yarn(settings, rope, config, &rotation->scaling, error);
    return LAP_FAIL(
        error, LAP_ERROR_UNSUPPORTED,
        "the RoPE type '%.100s' is not supported, only default, linear, llama3, yarn and Phi's longrope",
        type);
}

// An empty object counts as none.
static lap_status find_object(const lap_json *settings, const char *key, const lap_json **object,
                              lap_error *error) {
    const lap_json *found = lap_json_get(settings, key);
    if (found && found->kind != LAP_JSON_OBJECT)
        return LAP_FAIL(error, LAP_ERROR_FORMAT, "%s must be an object", key);
    *object = found && found->count ? found : NULL;
    return LAP_OK;
}

// The older rope_scaling applies only to the layers that see everything.
static lap_status read_two_rotations(lap_loader *loader, const lap_json *settings, const lap_json *older,
                                     const lap_json *newer) {
    lap_config *config = &loader->model->config;
    const lap_json *full, *sliding;
    LAP_TRY(find_object(newer, "full_attention", &full, loader->error));
    LAP_TRY(find_object(newer, "sliding_attention", &sliding, loader->error));
    if (newer && !full && !sliding)
        return LAP_FAIL(loader->error, LAP_ERROR_FORMAT,
                        "rope_parameters must have full_attention and sliding_attention");
    config->local_rope = (lap_rotation){.size = config->head_size, .base = LAP_DEFAULT_ROPE_BASE};
    LAP_TRY(lap_setting_positive(settings, "rope_local_base_freq", &config->local_rope.base, loader->error));
    LAP_TRY(read_rotation(loader, settings, sliding, &config->local_rope));
    lap_json both = {.kind = LAP_JSON_OBJECT};
    LAP_TRY(lap_settings_add(&loader->scratch, &both, full, loader->error));
    LAP_TRY(lap_settings_add(&loader->scratch, &both, older, loader->error));
    return read_rotation(loader, settings, &both, &config->rope);
}

// As in transformers 5, the older rope_scaling goes before rope_parameters, and both before the top level.
lap_status lap_load_hugging_face_rope(lap_loader *loader, const lap_json *settings) {
    lap_config *config = &loader->model->config;
    const lap_json *older, *newer;
    LAP_TRY(find_object(settings, "rope_scaling", &older, loader->error));
    LAP_TRY(find_object(settings, "rope_parameters", &newer, loader->error));
    if (config->family->windows == LAP_WINDOWS_LOCAL)
        return read_two_rotations(loader, settings, older, newer);
    const lap_json *rope = older ? older : newer;
    LAP_TRY(lap_settings_refuse(rope, (const char *const[]){"full_attention", "sliding_attention", NULL},
                                loader->error));
    return read_rotation(loader, settings, rope, &config->rope);
}
