// The RoPE settings of a config.json, in the spellings of transformers 4 and 5.
#include <string.h>

#include "model/settings/config.h"

#define PARTIAL "partial_rotary_factor"
#define ORIGINAL_CONTEXT "original_max_position_embeddings"

static lap_status read_factor(const lap_json *rope, const char *key, float *factor, lap_error *error) {
    if (!lap_json_get(rope, key))
        return LAP_FAIL(error, LAP_ERROR_FORMAT, "the RoPE scaling lacks its %s", key);
    return lap_setting_positive(rope, key, factor, error);
}

// The top level goes before RoPE's own object.
lap_status lap_config_read_original_context(const lap_settings *s, const lap_json *rope, int32_t *original) {
    *original = s->config->trained_context;
    LAP_TRY(lap_setting_size(rope, ORIGINAL_CONTEXT, LAP_MAX_TRAINED_CONTEXT, original, s->error));
    return lap_setting_size(&s->json, ORIGINAL_CONTEXT, LAP_MAX_TRAINED_CONTEXT, original, s->error);
}

static lap_status read_llama3(const lap_settings *s, const lap_json *rope, lap_rope_scaling *scaling) {
    lap_error *error = s->error;
    LAP_TRY(read_factor(rope, "factor", &scaling->llama3.factor, error));
    LAP_TRY(read_factor(rope, "low_freq_factor", &scaling->llama3.low, error));
    LAP_TRY(read_factor(rope, "high_freq_factor", &scaling->llama3.high, error));
    int32_t original;
    LAP_TRY(lap_config_read_original_context(s, rope, &original));
    scaling->llama3.context = (float)original;
    return LAP_OK;
}

static lap_status read_yarn(const lap_settings *s, const lap_json *rope, lap_rope_scaling *scaling) {
    lap_error *error = s->error;
    LAP_TRY(lap_config_read_original_context(s, rope, &scaling->yarn.context));
    float factor = (float)s->config->trained_context / (float)scaling->yarn.context, above = 0, below = 0;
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

static lap_status read_partial(const lap_settings *s, const lap_json *share) {
    if (!share) return LAP_OK;
    lap_config *config = s->config;
    bool valid = share->kind == LAP_JSON_NUMBER && share->number > 0 && share->number <= 1;
    config->rope.size = valid ? (int32_t)(config->head_size * share->number) : 0;
    if (config->rope.size > 0 && config->rope.size % 2 == 0) return LAP_OK;
    return LAP_FAIL(s->error, LAP_ERROR_FORMAT, PARTIAL " must leave an even part of a head of %d",
                    config->head_size);
}

lap_status lap_config_read_partial_rope(lap_settings *s, const lap_json *rope) {
    LAP_TRY(read_partial(s, lap_json_get(&s->json, PARTIAL)));
    return read_partial(s, lap_json_get(rope, PARTIAL));
}

lap_status lap_config_read_rope_type(const lap_settings *s, const lap_json *rope, lap_rotation *rotation,
                                     const char **type) {
    *type = NULL;
    LAP_TRY(lap_setting_positive(rope, "rope_theta", &rotation->base, s->error));
    LAP_TRY(lap_setting_text(rope, "type", type, s->error));
    LAP_TRY(lap_setting_text(rope, "rope_type", type, s->error));
    if (!*type && lap_json_get(rope, "factor"))
        return LAP_FAIL(s->error, LAP_ERROR_FORMAT, "the RoPE scaling has a factor but names no rope_type");
    if (!*type) *type = "default";
    return LAP_OK;
}

lap_status lap_config_read_rope_scaling(const lap_settings *s, const lap_json *rope, const char *type,
                                        lap_rotation *rotation) {
    if (strcmp(type, "default") == 0) return LAP_OK;
    if (strcmp(type, "linear") == 0) return read_factor(rope, "factor", &rotation->scaling.linear, s->error);
    if (strcmp(type, "llama3") == 0) return read_llama3(s, rope, &rotation->scaling);
    if (strcmp(type, "yarn") == 0) return read_yarn(s, rope, &rotation->scaling);
    return LAP_FAIL(
        s->error, LAP_ERROR_UNSUPPORTED,
        "the RoPE type '%.100s' is not supported, only default, linear, llama3, yarn and Phi's longrope",
        type);
}

static lap_status read_rotation(const lap_settings *s, const lap_json *rope, lap_rotation *rotation) {
    const char *type;
    LAP_TRY(lap_setting_expect(&s->json, PARTIAL, 1, s->error));
    LAP_TRY(lap_setting_expect(rope, PARTIAL, 1, s->error));
    LAP_TRY(lap_config_read_rope_type(s, rope, rotation, &type));
    return lap_config_read_rope_scaling(s, rope, type, rotation);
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

// As in transformers 5, the older rope_scaling goes before rope_parameters, and both before the top level.
lap_status lap_config_find_rope(const lap_settings *s, const lap_json **rope) {
    const lap_json *older, *newer;
    LAP_TRY(find_object(&s->json, "rope_scaling", &older, s->error));
    LAP_TRY(find_object(&s->json, "rope_parameters", &newer, s->error));
    *rope = older ? older : newer;
    return lap_settings_refuse(*rope, (const char *const[]){"full_attention", "sliding_attention", NULL},
                               s->error);
}

lap_status lap_config_read_rope(lap_settings *s) {
    const lap_json *rope;
    LAP_TRY(lap_config_find_rope(s, &rope));
    return read_rotation(s, rope, &s->config->rope);
}

// Here transformers applies the older rope_scaling only to the layers with full attention, and ignores an
// original context at the top level.
lap_status lap_config_read_two_ropes(lap_settings *s, float default_local_base) {
    lap_config *config = s->config;
    const lap_json *older, *newer, *full, *sliding;
    LAP_TRY(find_object(&s->json, "rope_scaling", &older, s->error));
    LAP_TRY(find_object(&s->json, "rope_parameters", &newer, s->error));
    LAP_TRY(find_object(newer, "full_attention", &full, s->error));
    LAP_TRY(find_object(newer, "sliding_attention", &sliding, s->error));
    if (newer && !full && !sliding)
        return LAP_FAIL(s->error, LAP_ERROR_FORMAT,
                        "rope_parameters must have full_attention and sliding_attention");
    LAP_TRY(lap_settings_put(s->scratch, &s->json, ORIGINAL_CONTEXT, (lap_json){0}, s->error));
    config->local_rope = (lap_rotation){.size = config->head_size, .base = default_local_base};
    LAP_TRY(read_rotation(s, sliding, &config->local_rope));
    lap_json both = {.kind = LAP_JSON_OBJECT};
    LAP_TRY(lap_settings_add(s->scratch, &both, full, s->error));
    LAP_TRY(lap_settings_add(s->scratch, &both, older, s->error));
    return read_rotation(s, &both, &config->rope);
}
