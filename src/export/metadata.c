#include "export/metadata.h"

#include <math.h>

#include "base/arith.h"
#include "model/settings.h"
#include "text/gguf_keys.h"
#include "text/to_gguf.h"

enum { QUANTIZATION_VERSION = 2 };

#define KEY(ending) lap_gguf_key(config->family, ending).text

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
        {"rope.scaling.original_context_length", config->rope.scaling.longrope.context},
        {"attention.sliding_window", config->window},
        {"shortconv.l_cache", config->taps},
    };
    for (size_t i = 0; i < LAP_COUNT(sizes); i++)
        if (sizes[i].value) lap_gguf_put_u32(writer, KEY(sizes[i].key), (uint32_t)sizes[i].value);
}

static void put_numbers(const lap_config *config, lap_gguf_writer *writer) {
    const lap_rope_scaling *scaling = &config->rope.scaling;
    const bool usual_scale = config->attention_scale == 1 / sqrtf((float)config->head_size);
    const struct {
        const char *key;
        float value;
    } numbers[] = {
        {"attention.layer_norm_rms_epsilon", config->norm_epsilon},
        {"attention.scale", usual_scale ? 0 : config->attention_scale},
        {"rope.freq_base", config->rope.base},
        {"rope.freq_base_swa", config->local_rope.base},
        {"rope.scaling.factor", scaling->linear},
        {"rope.scaling.attn_factor", scaling->longrope.magnitude},
    };
    for (size_t i = 0; i < LAP_COUNT(numbers); i++)
        if (numbers[i].value != 0) lap_gguf_put_f32(writer, KEY(numbers[i].key), numbers[i].value);
    if (scaling->linear != 0) lap_gguf_put_text(writer, KEY("rope.scaling.type"), "linear");
}

static void put_layers(const lap_model *model, lap_gguf_writer *writer) {
    const lap_config *config = &model->config;
    const size_t count = (size_t)config->layers;
    int32_t kv_heads[LAP_MAX_LAYERS];
    bool slides[LAP_MAX_LAYERS];
    for (size_t i = 0; i < count; i++) {
        kv_heads[i] = model->layers[i].kind == LAP_LAYER_CONVOLUTION ? 0 : config->kv_heads;
        slides[i] = model->layers[i].kind == LAP_LAYER_SLIDING;
    }
    if (config->family->convolves)
        lap_gguf_put_i32_array(writer, KEY("attention.head_count_kv"), kv_heads, count);
    else
        lap_gguf_put_u32(writer, KEY("attention.head_count_kv"), (uint32_t)config->kv_heads);
    if (config->window)
        lap_gguf_put_bool_array(writer, KEY("attention.sliding_window_pattern"), slides, count);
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
    const lap_rope_scaling *local = &model->config.local_rope.scaling;
    if (local->linear != 0 || local->llama3.factor != 0)
        return LAP_FAIL(
            error, LAP_ERROR_UNSUPPORTED,
            "GGUF cannot hold the RoPE scaling of sliding layers; run the model from its own files");
    lap_gguf_put_text(writer, "general.architecture", model->config.family->architecture);
    lap_gguf_put_text(writer, "general.name", model->info.name);
    lap_gguf_put_u32(writer, "general.file_type", mix->file_type);
    lap_gguf_put_u32(writer, "general.quantization_version", QUANTIZATION_VERSION);
    put_sizes(&model->config, writer);
    put_numbers(&model->config, writer);
    put_layers(model, writer);
    if (tokenizer) return lap_tokenizer_to_gguf(tokenizer, &model->info, writer, error);
    put_no_vocabulary(&model->info, writer);
    return LAP_OK;
}
