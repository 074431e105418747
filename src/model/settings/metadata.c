#include "model/settings/metadata.h"

#include <string.h>

#define KEY(key) LAP_GGUF_KEY(s->config, key)

const lap_json *lap_metadata_get(const lap_settings *s, const char *key) {
    return lap_json_get(&s->json, KEY(key));
}

lap_status lap_metadata_put(lap_settings *s, const char *key, lap_json value) {
    return lap_settings_put(s->scratch, &s->json, KEY(key), value, s->error);
}

lap_status lap_metadata_remove(lap_settings *s, const char *key) {
    return lap_metadata_put(s, key, (lap_json){.kind = LAP_JSON_NULL});
}

lap_status lap_metadata_supply(lap_settings *s, const char *key, lap_json value) {
    return lap_metadata_get(s, key) ? LAP_OK : lap_metadata_put(s, key, value);
}

lap_status lap_metadata_alias(lap_settings *s, const char *key, const char *other_spelling) {
    const lap_json *value = lap_metadata_get(s, other_spelling);
    return value ? lap_metadata_supply(s, key, *value) : LAP_OK;
}

static lap_status expect(const lap_settings *s, const char *key, double expected) {
    return lap_setting_expect(&s->json, KEY(key), expected, s->error);
}

static lap_status read_count(const lap_settings *s, const char *key, int32_t limit, int32_t *value) {
    return lap_setting_count(&s->json, KEY(key), limit, value, s->error);
}

static lap_status read_positive(const lap_settings *s, const char *key, float *value) {
    return lap_setting_positive(&s->json, KEY(key), value, s->error);
}

static lap_status read_unless_zero(const lap_settings *s, const char *key, float *value) {
    return lap_setting_unless_zero(&s->json, KEY(key), value, s->error);
}

lap_status lap_metadata_mark_layers(lap_settings *s, const char *key, const lap_json *array,
                                    lap_layer_kind kind, int32_t entry, int32_t other) {
    int32_t count = s->config->layers;
    for (int32_t i = 0; i < count; i++) {
        int64_t found;
        if (array->count != (uint32_t)count ||
            !lap_json_integer(lap_json_at(array, (size_t)i), 0, INT32_MAX, &found) ||
            (found != entry && found != other))
            return LAP_FAIL(s->error, LAP_ERROR_FORMAT, "%s must hold %d or %d for each of the %d layers",
                            KEY(key), entry, other, count);
        if (found == entry) s->model->layers[i].kind = kind;
    }
    return LAP_OK;
}

// The pattern is a period, or a flag for each layer.
static lap_status read_window(lap_settings *s, int32_t period) {
    const char *key = "attention.sliding_window_pattern";
    const lap_json *pattern = lap_metadata_get(s, key);
    int32_t *window = &s->config->window;
    LAP_TRY(read_count(s, "attention.sliding_window", LAP_MAX_TRAINED_CONTEXT, window));
    if (lap_json_is(pattern, LAP_JSON_ARRAY))
        return *window ? lap_metadata_mark_layers(s, key, pattern, LAP_LAYER_SLIDING, true, false) : LAP_OK;
    LAP_TRY(read_count(s, key, LAP_MAX_LAYERS, &period));
    lap_settings_slide(s, 0, period);
    return LAP_OK;
}

lap_status lap_metadata_read_attention(lap_settings *s, int32_t period) {
    int32_t head_size = s->config->head_size;
    LAP_TRY(read_window(s, period));
    LAP_TRY(expect(s, "attention.value_length", head_size));
    LAP_TRY(expect(s, "attention.key_length_swa", head_size));
    LAP_TRY(expect(s, "attention.value_length_swa", head_size));
    LAP_TRY(expect(s, "rope.dimension_count_swa", head_size));
    LAP_TRY(expect(s, "attention.causal", true));
    return read_unless_zero(s, "attention.scale", &s->config->attention_scale);
}

lap_status lap_metadata_read_partial_rope(lap_settings *s) {
    int32_t *size = &s->config->rope.size;
    LAP_TRY(lap_setting_size(&s->json, KEY("rope.dimension_count"), s->config->head_size, size, s->error));
    if (*size % 2 == 0) return LAP_OK;
    return LAP_FAIL(s->error, LAP_ERROR_FORMAT, "%s must be even", KEY("rope.dimension_count"));
}

lap_status lap_metadata_read_original_context(const lap_settings *s, int32_t *original) {
    LAP_TRY(read_count(s, "rope.scaling.original_context_length", LAP_MAX_TRAINED_CONTEXT, original));
    if (!*original) *original = s->config->trained_context;
    return LAP_OK;
}

static lap_status read_factor(const lap_settings *s, float *factor) {
    LAP_TRY(read_unless_zero(s, "rope.scale_linear", factor));
    return read_unless_zero(s, "rope.scaling.factor", factor);
}

static lap_status read_yarn(lap_settings *s) {
    // Ollama's spellings.
    LAP_TRY(lap_metadata_alias(s, "rope.scaling.yarn_beta_fast", "rope.scaling.beta_fast"));
    LAP_TRY(lap_metadata_alias(s, "rope.scaling.yarn_beta_slow", "rope.scaling.beta_slow"));
    LAP_TRY(lap_metadata_alias(s, "rope.scaling.yarn_ext_factor", "rope.scaling.extrapolation_factor"));

    lap_rope_scaling *scaling = &s->config->rope.scaling;
    scaling->yarn.fast = LAP_YARN_FAST;
    scaling->yarn.slow = LAP_YARN_SLOW;
    LAP_TRY(read_factor(s, &scaling->yarn.factor));
    LAP_TRY(lap_metadata_read_original_context(s, &scaling->yarn.context));
    LAP_TRY(read_unless_zero(s, "rope.scaling.yarn_beta_fast", &scaling->yarn.fast));
    LAP_TRY(read_unless_zero(s, "rope.scaling.yarn_beta_slow", &scaling->yarn.slow));
    LAP_TRY(expect(s, "rope.scaling.yarn_ext_factor", 1));
    LAP_TRY(expect(s, "rope.scaling.yarn_log_multiplier", 0));
    // llama.cpp's converter puts either of two settings here: transformers' attention_factor, which is the
    // magnitude and so above 1, or a correction to it, which neither program applies.
    float given = 0;
    LAP_TRY(read_unless_zero(s, "rope.scaling.yarn_attn_factor", &given));
    double magnitude = given > 1 ? given : lap_yarn_magnitude(scaling->yarn.factor, 1);
    scaling->magnitude = (float)(scaling->magnitude > 0 ? magnitude * scaling->magnitude : magnitude);
    return LAP_OK;
}

lap_status lap_metadata_read_rope_scaling(lap_settings *s, const char *allowed) {
    lap_rope_scaling *scaling = &s->config->rope.scaling;
    const char *type = "linear";
    LAP_TRY(read_positive(s, "rope.scaling.attn_factor", &scaling->magnitude));
    LAP_TRY(lap_setting_text(&s->json, KEY("rope.scaling.type"), &type, s->error));
    if (strcmp(type, "linear") == 0) return read_factor(s, &scaling->linear);
    if (strcmp(type, "none") == 0 || strcmp(type, allowed) == 0) return LAP_OK;
    return LAP_FAIL(s->error, LAP_ERROR_UNSUPPORTED,
                    "the RoPE type '%.100s' is not supported, only none, linear, and yarn or Phi's longrope",
                    type);
}

lap_status lap_metadata_read_rope(lap_settings *s) {
    // Ollama, which alone writes head_dim, gives width / heads as the count, though whole heads are rotated.
    if (!lap_metadata_get(s, "attention.head_dim"))
        LAP_TRY(expect(s, "rope.dimension_count", s->config->head_size));
    LAP_TRY(lap_metadata_read_rope_scaling(s, "yarn"));
    const char *type = lap_json_string(lap_metadata_get(s, "rope.scaling.type"));
    return type && strcmp(type, "yarn") == 0 ? read_yarn(s) : LAP_OK;
}

// It shares attn_factor with the other layers, and has no other scaling.
lap_status lap_metadata_read_local_rope(lap_settings *s) {
    lap_rotation *local = &s->config->local_rope;
    *local = (lap_rotation){.size = s->config->head_size, .base = LAP_DEFAULT_ROPE_BASE};
    LAP_TRY(read_positive(s, "rope.scaling.attn_factor", &local->scaling.magnitude));
    return read_positive(s, "rope.freq_base_swa", &local->base);
}
