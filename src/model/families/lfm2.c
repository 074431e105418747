// LFM2: most layers mix tokens with a gated short convolution, and the rest with attention that has QK-norm.
// The feed-forward network is Llama's.
#include <math.h>

#include "model/blocks/convolution.h"
#include "model/families/llama.h"

enum { TAPS }; // in the config's `own`
enum { MAX_TAPS = 64 };

#define KV_HEADS "attention.head_count_kv"

// The graph.

// out_proj(C * conv(B * x)), where B, C and x are the thirds of in_proj.
static lap_value gated_convolution(const lap_builder *b, lap_value h) {
    lap_graph *g = b->graph;
    int64_t width = b->config->width;
    h = lap_block_linear(b, h, "shortconv.in_proj");
    lap_value input_gate = lap_slice(g, h, 1, 0, width), output_gate = lap_slice(g, h, 1, width, width);
    h = lap_binary(g, LAP_FN_MUL, input_gate, lap_slice(g, h, 1, 2 * width, width));
    h = lap_block_convolution(b, h, lap_block_weight(b, "shortconv.conv"));
    return lap_block_output(b, lap_binary(g, LAP_FN_MUL, h, output_gate), "shortconv.out_proj");
}

static lap_value attention(const lap_builder *b, lap_value h) {
    return lap_block_attend(b, lap_block_qk_rope(b, lap_block_qk_norm(b, lap_block_qkv(b, h))));
}

static bool convolves(const lap_model *model, int32_t layer) {
    return model->layers[layer].kind == LAP_LAYER_RECURRENT;
}

static lap_value layer(const lap_builder *b, lap_value x) {
    bool convolution = convolves(b->model, b->layer);
    lap_block_scope(b, convolution ? "convolution" : "attention");
    lap_value h = lap_block_norm(b, x, "attn_norm");
    x = lap_block_residual(b, x, convolution ? gated_convolution(b, h) : attention(b, h));
    return lap_llama_feed_forward(b, x);
}

static lap_value decoder(lap_builder *b) {
    return lap_block_layers(b, lap_block_embedding(b), layer);
}

static lap_value head(const lap_builder *b, lap_value x) {
    return lap_block_linear(b, lap_block_norm(b, x, "token_embd_norm"), "output");
}

// The weights.

static void declare_model(lap_declarer *d) {
    lap_shape table = LAP_SHAPE(d->config->vocabulary, d->config->width), norm = LAP_SHAPE(d->config->width);
    lap_declare(d, LAP_NAMES("token_embd", "model.embed_tokens"), table, 0);
    lap_declare(d, LAP_NAMES("token_embd_norm", "model.embedding_norm", .ollama = "output_norm"), norm, 0);
    lap_declare(d, LAP_NAMES("output", "lm_head"), table, 0);
}

static void declare_convolution(lap_declarer *d) {
    int64_t width = d->config->width, taps = d->config->own[TAPS].size;
    lap_declare(d, LAP_NAMES("shortconv.in_proj", "conv.in_proj"), LAP_SHAPE(3 * width, width), 0);
    lap_declare(d, LAP_NAMES("shortconv.conv", "conv.conv"), LAP_SHAPE(width, taps), LAP_WEIGHT_FILTER);
    lap_declare(d, LAP_NAMES("shortconv.out_proj", "conv.out_proj"), LAP_SHAPE(width, width), 0);
}

static void declare_attention(lap_declarer *d) {
    const lap_config *c = d->config;
    lap_llama_declare_qkv(d);
    lap_declare(d, LAP_NAMES("attn_q_norm", "self_attn.q_layernorm"), LAP_SHAPE(c->head_size), 0);
    lap_declare(d, LAP_NAMES("attn_k_norm", "self_attn.k_layernorm"), LAP_SHAPE(c->head_size), 0);
    lap_declare(d, LAP_NAMES("attn_output", "self_attn.out_proj"), LAP_SHAPE(c->width, lap_query_size(c)), 0);
    lap_declare_bias(d, "attn_output", c->output_biases);
}

static void declare_layer(lap_declarer *d) {
    const lap_config *c = d->config;
    lap_declare(d, LAP_NAMES("attn_norm", "operator_norm"), LAP_SHAPE(c->width), 0);
    if (convolves(d->model, d->layer))
        declare_convolution(d);
    else
        declare_attention(d);
    lap_declare(d, LAP_NAMES("ffn_norm", "ffn_norm"), LAP_SHAPE(c->width), 0);
    lap_declare(d, LAP_NAMES("ffn_gate", "feed_forward.w1"), LAP_SHAPE(c->hidden, c->width), 0);
    lap_declare(d, LAP_NAMES("ffn_up", "feed_forward.w3"), LAP_SHAPE(c->hidden, c->width), 0);
    lap_declare(d, LAP_NAMES("ffn_down", "feed_forward.w2"), LAP_SHAPE(c->width, c->hidden), 0);
    lap_declare_bias(d, "ffn_gate", c->ffn_biases);
    lap_declare_bias(d, "ffn_up", c->ffn_biases);
    lap_declare_bias(d, "ffn_down", c->ffn_biases);
}

// The settings.

// Before layer_types, a config listed the layers that attend.
static lap_status read_attending_layers(lap_settings *s) {
    const lap_json *attending = lap_json_get(&s->json, "full_attn_idxs");
    int32_t count = s->config->layers;
    if (!attending) return LAP_OK;
    for (int32_t i = 0; i < count; i++) s->model->layers[i].kind = LAP_LAYER_RECURRENT;
    size_t read = 0;
    for (int64_t i; lap_json_integer(lap_json_at(attending, read), 0, count - 1, &i); read++)
        s->model->layers[i].kind = LAP_LAYER_ATTENTION;
    if (attending->kind == LAP_JSON_ARRAY && read == attending->count) return LAP_OK;
    return LAP_FAIL(s->error, LAP_ERROR_FORMAT, "full_attn_idxs must be a list of layers from 0 to %d",
                    count - 1);
}

static lap_status read_config(lap_settings *s) {
    LAP_TRY(lap_settings_refuse(&s->json, (const char *const[]){"conv_bias", NULL}, s->error));
    LAP_TRY(lap_config_expect_activation(s, "hidden_act", "silu"));
    LAP_TRY(lap_settings_read_sizes(s));
    s->config->hidden = 0; // the file has the size before rounding, so the tensors' is taken
    LAP_TRY(lap_config_refuse_window(s));
    LAP_TRY(read_attending_layers(s));
    LAP_TRY(lap_config_read_layer_types(s, "conv", LAP_LAYER_RECURRENT));
    return lap_config_read_rope(s);
}

// GGUF counts the key-value heads of each layer, and a convolution has none.
static lap_status read_metadata(lap_settings *s) {
    LAP_TRY(lap_metadata_remove(s, "feed_forward_length")); // Ollama's is the size before rounding
    const lap_json *counts = lap_metadata_get(s, KV_HEADS);
    if (!lap_json_is(counts, LAP_JSON_ARRAY)) return lap_llama_read_metadata(s);
    lap_json most = {LAP_JSON_NUMBER, .number = 1};
    for (uint32_t i = 0; i < counts->count; i++) most.number = fmax(most.number, counts->items[i].number);
    LAP_TRY(lap_metadata_put(s, KV_HEADS, most));
    LAP_TRY(lap_llama_read_metadata(s));
    return lap_metadata_mark_layers(s, KV_HEADS, counts, LAP_LAYER_RECURRENT, 0, s->config->kv_heads);
}

static void write_metadata(const lap_model *model, lap_gguf_writer *writer) {
    const lap_config *config = &model->config;
    int32_t counts[LAP_MAX_LAYERS];
    for (int32_t i = 0; i < config->layers; i++) counts[i] = convolves(model, i) ? 0 : config->kv_heads;
    lap_gguf_put_i32_array(writer, LAP_GGUF_KEY(config, KV_HEADS), counts, (size_t)config->layers);
}

const lap_family lap_family_lfm2 = {
    .name = "lfm2",
    .model_type = "lfm2",
    .class_name = "Lfm2ForCausalLM",
    .architecture = "lfm2",
    // clang-format off
    .defaults = LAP_JSON_TEXT({"max_position_embeddings": 128000, "norm_eps": 1e-5, "num_key_value_heads": 8,
                               "rope_theta": 1e6, "conv_L_cache": 3, "tie_word_embeddings": true}),
    // clang-format on
    .spellings = {{"rms_norm_eps", "norm_eps"}, {"tie_word_embeddings", "tie_embedding"}},
    .own = {[TAPS] = {"shortconv.l_cache", "conv_L_cache", MAX_TAPS}},
    .read_config = read_config,
    .read_metadata = read_metadata,
    .write_metadata = write_metadata,
    .declare_model = declare_model,
    .declare_layer = declare_layer,
    .gguf_pairs = LAP_PAIRS_HALVES,
    .decoder = decoder,
    .head = head,
};
