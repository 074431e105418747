#include "export/metadata.h"

#include "base/arith.h"
#include "text/gguf_keys.h"
#include "text/to_gguf.h"

enum { QUANTIZATION_VERSION = 2 };

static void put_config(const lap_config *config, lap_gguf_writer *writer) {
    const struct {
        const char *key;
        int32_t value;
    } sizes[] = {
        {"llama.block_count", config->layers},
        {"llama.context_length", config->trained_context},
        {"llama.embedding_length", config->width},
        {"llama.feed_forward_length", config->hidden},
        {"llama.vocab_size", config->vocabulary},
        {"llama.attention.head_count", config->heads},
        {"llama.attention.head_count_kv", config->kv_heads},
        {"llama.attention.key_length", config->head_size},
        {"llama.attention.value_length", config->head_size},
        {"llama.rope.dimension_count", config->head_size},
    };
    for (size_t i = 0; i < LAP_COUNT(sizes); i++)
        lap_gguf_put_u32(writer, sizes[i].key, (uint32_t)sizes[i].value);
    lap_gguf_put_f32(writer, "llama.attention.layer_norm_rms_epsilon", config->norm_epsilon);
    lap_gguf_put_f32(writer, "llama.rope.freq_base", config->rope_base);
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
    lap_gguf_put_text(writer, "general.architecture", "llama");
    lap_gguf_put_text(writer, "general.name", model->info.name);
    lap_gguf_put_u32(writer, "general.file_type", mix->file_type);
    lap_gguf_put_u32(writer, "general.quantization_version", QUANTIZATION_VERSION);
    put_config(&model->config, writer);
    if (tokenizer) return lap_tokenizer_to_gguf(tokenizer, &model->info, writer, error);
    put_no_vocabulary(&model->info, writer);
    return LAP_OK;
}
