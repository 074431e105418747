// The RoPE settings of a GGUF file, but for those that it holds as tensors.
#include <string.h>

#include "model/loader.h"
#include "model/settings.h"

#define KEY(ending) lap_gguf_key(config->family, ending).text

static lap_status read_size(const lap_json *settings, lap_config *config, lap_error *error) {
    lap_rotation *rope = &config->rope;
    LAP_TRY(lap_setting_expect(settings, KEY("rope.dimension_count_swa"), config->head_size, error));
    if (!config->family->long_rope)
        return lap_setting_expect(settings, KEY("rope.dimension_count"), config->head_size, error);
    LAP_TRY(lap_setting_size(settings, KEY("rope.dimension_count"), config->head_size, &rope->size, error));
    if (rope->size % 2 == 0) return LAP_OK;
    return LAP_FAIL(error, LAP_ERROR_FORMAT, "%s must be even", KEY("rope.dimension_count"));
}

static lap_status read_original(const lap_json *settings, const lap_config *config, int32_t *original,
                                lap_error *error) {
    LAP_TRY(lap_setting_count(settings, KEY("rope.scaling.original_context_length"), LAP_MAX_TRAINED_CONTEXT,
                              original, error));
    if (!*original) *original = config->trained_context;
    return LAP_OK;
}

static lap_status read_factor(const lap_json *settings, const lap_config *config, float *factor,
                              lap_error *error) {
    LAP_TRY(lap_setting_unless_zero(settings, KEY("rope.scale_linear"), factor, error));
    return lap_setting_unless_zero(settings, KEY("rope.scaling.factor"), factor, error);
}

static lap_status read_yarn(const lap_json *settings, lap_config *config, lap_error *error) {
    lap_rope_scaling *scaling = &config->rope.scaling;
    scaling->yarn.fast = LAP_YARN_FAST;
    scaling->yarn.slow = LAP_YARN_SLOW;
    LAP_TRY(read_factor(settings, config, &scaling->yarn.factor, error));
    LAP_TRY(read_original(settings, config, &scaling->yarn.context, error));
    LAP_TRY(
        lap_setting_unless_zero(settings, KEY("rope.scaling.yarn_beta_fast"), &scaling->yarn.fast, error));
    LAP_TRY(
        lap_setting_unless_zero(settings, KEY("rope.scaling.yarn_beta_slow"), &scaling->yarn.slow, error));
    LAP_TRY(lap_setting_expect(settings, KEY("rope.scaling.yarn_ext_factor"), 1, error));
    LAP_TRY(lap_setting_expect(settings, KEY("rope.scaling.yarn_log_multiplier"), 0, error));
    // llama.cpp's converter puts either of two settings here: transformers' attention_factor, which is the
    // magnitude and so above 1, or a correction to it, which neither program applies.
    float given = 0;
    LAP_TRY(lap_setting_unless_zero(settings, KEY("rope.scaling.yarn_attn_factor"), &given, error));
    double magnitude = given > 1 ? given : lap_yarn_magnitude(scaling->yarn.factor, 1);
    scaling->magnitude = (float)(scaling->magnitude > 0 ? magnitude * scaling->magnitude : magnitude);
    return LAP_OK;
}

lap_status lap_load_gguf_rope(lap_loader *loader, const lap_json *settings) {
    lap_config *config = &loader->model->config;
    lap_rope_scaling *scaling = &config->rope.scaling;
    lap_error *error = loader->error;
    const char *type = "linear";
    LAP_TRY(read_size(settings, config, error));
    LAP_TRY(lap_setting_positive(settings, KEY("rope.scaling.attn_factor"), &scaling->magnitude, error));
    if (config->family->windows == LAP_WINDOWS_LOCAL) {
        config->local_rope = (lap_rotation){config->head_size, LAP_DEFAULT_ROPE_BASE, *scaling};
        LAP_TRY(lap_setting_positive(settings, KEY("rope.freq_base_swa"), &config->local_rope.base, error));
    }
    if (config->family->long_rope)
        LAP_TRY(read_original(settings, config, &scaling->longrope.context, error));
    LAP_TRY(lap_setting_text(settings, KEY("rope.scaling.type"), &type, error));
    if (strcmp(type, "none") == 0) return LAP_OK;
    if (strcmp(type, "linear") == 0) return read_factor(settings, config, &scaling->linear, error);
    if (strcmp(type, config->family->long_rope ? "longrope" : "yarn") != 0)
        return LAP_FAIL(
            error, LAP_ERROR_UNSUPPORTED,
            "the RoPE type '%.100s' is not supported, only none, linear, and yarn or Phi's longrope", type);
    return config->family->long_rope ? LAP_OK : read_yarn(settings, config, error);
}
