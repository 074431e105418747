#include "export/metadata.h"

#include <math.h>

#include "base/arith.h"
#include "model/settings/metadata.h"
#include "text/gguf_keys.h"
#include "text/to_gguf.h"

enum { QUANTIZATION_VERSION = 2 };

#define KEY(key) LAP_GGUF_KEY(config, key)

static void put_sizes(const lap_config *config, lap_gguf_writer *writer) {
    const struct {
        const char *key;
        int32_t value;
    } sizes[] = {
        {"block_count", config->layers},
        {"context_length", config->trained_context},
        {"embedding_length", config->width},
        {"feed_forward_length", config->hidden},
        {"vocab_size", config->vocabulary},
        {"attention.head_count", config->heads},
        {"attention.key_length", config->head_size},
        {"attention.value_length", config->head_size},
        {"rope.dimension_count", config->rope.size},
        {"attention.sliding_window", config->window},
    };
    for (size_t i = 0; i < LAP_COUNT(sizes); i++)
        if (sizes[i].value) lap_gguf_put_u32(writer, KEY(sizes[i].key), (uint32_t)sizes[i].value);
}

static void put_own_settings(const lap_config *config, lap_gguf_writer *writer) {
    const lap_own_setting *own = config->family->own;
    for (size_t i = 0; i < LAP_MAX_OWN_SETTINGS && own[i].gguf; i++) {
        if (own[i].limit)
            lap_gguf_put_u32(writer, KEY(own[i].gguf), (uint32_t)config->own[i].size);
        else
            lap_gguf_put_f32(writer, KEY(own[i].gguf), config->own[i].number);
    }
}

static void put_numbers(const lap_config *config, lap_gguf_writer *writer) {
    const bool usual_scale = config->attention_scale == 1 / sqrtf((float)config->head_size);
    const struct {
        const char *key;
        float value;
    } numbers[] = {
        {"attention.layer_norm_rms_epsilon", config->norm_epsilon},
        {"attention.scale", usual_scale ? 0 : config->attention_scale},
        {"rope.freq_base", config->rope.base},
        {"rope.freq_base_swa", config->local_rope.base},
    };
    for (size_t i = 0; i < LAP_COUNT(numbers); i++)
        if (numbers[i].value != 0) lap_gguf_put_f32(writer, KEY(numbers[i].key), numbers[i].value);
}

static bool has_yarn_keys(const lap_rope_scaling *scaling) {
    return scaling->yarn.factor > 0 && !scaling->yarn.fractional;
}

// GGUF's attn_factor multiplies the magnitude that YaRN has anyway.
static float attention_factor(const lap_rope_scaling *scaling) {
    const float implied = has_yarn_keys(scaling) ? (float)lap_yarn_magnitude(scaling->yarn.factor, 1) : 1;
    return scaling->magnitude > 0 ? scaling->magnitude / implied : 1;
}

static void put_rope_scaling(const lap_config *config, lap_gguf_writer *writer) {
    const lap_rope_scaling *scaling = &config->rope.scaling;
    const bool yarn = has_yarn_keys(scaling);
    const int32_t original = yarn ? scaling->yarn.context : scaling->longrope.context;
    if (original) lap_gguf_put_u32(writer, KEY("rope.scaling.original_context_length"), (uint32_t)original);
    if (attention_factor(scaling) != 1)
        lap_gguf_put_f32(writer, KEY("rope.scaling.attn_factor"), attention_factor(scaling));
    if (!yarn && scaling->linear == 0) return;
    lap_gguf_put_text(writer, KEY("rope.scaling.type"), yarn ? "yarn" : "linear");
    lap_gguf_put_f32(writer, KEY("rope.scaling.factor"), yarn ? scaling->yarn.factor : scaling->linear);
    if (!yarn) return;
    lap_gguf_put_f32(writer, KEY("rope.scaling.yarn_beta_fast"), scaling->yarn.fast);
    lap_gguf_put_f32(writer, KEY("rope.scaling.yarn_beta_slow"), scaling->yarn.slow);
}

// Sliding layers with a RoPE of their own share attn_factor with the rest, and have no other scaling.
static bool holds_local_rope(const lap_config *config) {
    const lap_rope_scaling *local = &config->local_rope.scaling;
    return !config->local_rope.size ||
           (local->linear == 0 && local->llama3.factor == 0 && local->yarn.factor == 0 &&
            fabsf(attention_factor(local) - attention_factor(&config->rope.scaling)) < 1e-6F);
}

static void put_sampling(const lap_model_info *model, lap_gguf_writer *writer) {
    const lap_sampling_defaults *sampling = &model->sampling;
    if (sampling->temperature >= 0) lap_gguf_put_f32(writer, LAP_KEY_TEMPERATURE, sampling->temperature);
    if (sampling->top_k >= 0) lap_gguf_put_u32(writer, LAP_KEY_TOP_K, (uint32_t)sampling->top_k);
    if (sampling->top_p >= 0) lap_gguf_put_f32(writer, LAP_KEY_TOP_P, sampling->top_p);
    if (sampling->min_p >= 0) lap_gguf_put_f32(writer, LAP_KEY_MIN_P, sampling->min_p);
    if (sampling->repeat_penalty < 0) return;
    lap_gguf_put_f32(writer, LAP_KEY_REPEAT_PENALTY, sampling->repeat_penalty);
    // Or llama.cpp would look at the last 64 tokens only.
    if (sampling->repeat_penalty != 1)
        lap_gguf_put_u32(writer, LAP_KEY_REPEAT_WINDOW, (uint32_t)model->trained_context);
}

static void put_window_pattern(const lap_model *model, lap_gguf_writer *writer) {
    const lap_config *config = &model->config;
    if (!config->window) return;
    bool slides[LAP_MAX_LAYERS];
    for (int32_t i = 0; i < config->layers; i++) slides[i] = model->layers[i].kind == LAP_LAYER_SLIDING;
    lap_gguf_put_bool_array(writer, KEY("attention.sliding_window_pattern"), slides, (size_t)config->layers);
}

// The stop tokens are kept for a tokenizer that is given later.
static void put_no_vocabulary(const lap_model_info *model, lap_gguf_writer *writer) {
    static const char *const stop_keys[] = {LAP_KEY_EOS, LAP_KEY_EOT, LAP_KEY_EOM};
    lap_gguf_put_text(writer, LAP_KEY_MODEL, "none");
    for (size_t i = 0; i < LAP_MIN(model->stop_token_count, LAP_COUNT(stop_keys)); i++)
        lap_gguf_put_u32(writer, stop_keys[i], (uint32_t)model->stop_tokens[i]);
}

lap_status lap_export_metadata(const lap_model *model, const lap_tokenizer *tokenizer, const lap_mix *mix,
                               lap_gguf_writer *writer, lap_error *error) {
    if (!holds_local_rope(&model->config))
        return LAP_FAIL(
            error, LAP_ERROR_UNSUPPORTED,
            "GGUF cannot hold the RoPE scaling of sliding layers; run the model from its own files");
    lap_gguf_put_text(writer, "general.architecture", model->config.family->architecture);
    lap_gguf_put_text(writer, "general.name", model->info.name);
    lap_gguf_put_u32(writer, "general.file_type", mix->file_type);
    lap_gguf_put_u32(writer, "general.quantization_version", QUANTIZATION_VERSION);
    put_sizes(&model->config, writer);
    put_own_settings(&model->config, writer);
    put_numbers(&model->config, writer);
    put_rope_scaling(&model->config, writer);
    model->config.family->write_metadata(model, writer);
    put_window_pattern(model, writer);
    put_sampling(&model->info, writer);
    if (tokenizer) return lap_tokenizer_to_gguf(tokenizer, &model->info, writer, error);
    put_no_vocabulary(&model->info, writer);
    return LAP_OK;
}
