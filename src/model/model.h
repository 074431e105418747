// A loaded language model: its config and its weights, the same whichever kind of file it came from.
#ifndef LAP_MODEL_MODEL_H
#define LAP_MODEL_MODEL_H

#include "base/arena.h"
#include "base/list.h"
#include "graph/graph.h"
#include "lapilli/model.h"
#include "model/rope.h"
#include "os/file.h"

// Whether a kind of projection has biases. Where they are optional, one that the files lack is zero, in
// transformers as in llama.cpp.
typedef enum lap_biases { LAP_BIASES_NONE, LAP_BIASES_OPTIONAL, LAP_BIASES_REQUIRED } lap_biases;

enum { LAP_MAX_OWN_SETTINGS = 8 };

// A field that changes results, and that no tensor's shape shows, also belongs in llm/checkpoint.c's hash.
typedef struct lap_config {
    // `width` is the size of the residual stream, and `hidden` the feed-forward network's inner size.
    int32_t layers, width, hidden, heads, kv_heads, head_size, vocabulary, trained_context;
    const struct lap_family *family;
    int32_t window; // of sliding layers
    float norm_epsilon;
    float attention_scale;
    lap_rotation rope;
    lap_rotation local_rope;   // of sliding layers; its size is 0 if they have none of their own
    lap_rope_pairs rope_pairs; // the order of the query and key weights' rows
    lap_biases qkv_biases, output_biases, ffn_biases;
    union {
        int32_t size;
        float number;
    } own[LAP_MAX_OWN_SETTINGS]; // the values of the family's lap_own_setting list
} lap_config;

// The features of a token's queries, and of its keys or its values.
static inline int64_t lap_query_size(const lap_config *config) {
    return (int64_t)config->heads * config->head_size;
}

static inline int64_t lap_key_size(const lap_config *config) {
    return (int64_t)config->kv_heads * config->head_size;
}

// How a layer lets a token see earlier ones: through a KV cache, whole or within a sliding window, or through
// a state of fixed size, as a convolution does.
typedef enum lap_layer_kind { LAP_LAYER_ATTENTION, LAP_LAYER_SLIDING, LAP_LAYER_RECURRENT } lap_layer_kind;

typedef struct lap_layer {
    lap_layer_kind kind;
} lap_layer;

struct lap_model {
    lap_model_info info;
    lap_config config;
    lap_layer *layers;
    struct lap_weight *weights; // those outside the layers, and then layer after layer
    size_t weight_count;
    bool tied; // the weight `output` has the tensor of `token_embd`
    lap_arena arena;
    LAP_LIST(lap_file) files;
};

#define LAP_NO_SAMPLING_DEFAULTS ((lap_sampling_defaults){-1, -1, -1, -1, -1})

#endif
