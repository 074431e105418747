// A loaded transformer: the same tables whichever kind of file it came from.
#ifndef LAP_MODEL_MODEL_H
#define LAP_MODEL_MODEL_H

#include "base/arena.h"
#include "base/list.h"
#include "format/locate.h"
#include "lapilli/model.h"
#include "model/family.h"
#include "model/rope.h"
#include "os/file.h"

typedef struct lap_config {
    int32_t layers, width, hidden, heads, kv_heads, head_size, vocabulary, trained_context;
    const lap_family *family;
    int32_t window, taps; // of sliding layers, and of convolutions
    float norm_epsilon;
    float attention_scale;
    lap_rotation rope;
    lap_rotation local_rope;   // of sliding layers; its size is 0 if they have none of their own
    lap_rope_pairs rope_pairs; // the order of the query and key weights' rows
} lap_config;

// How a layer lets a token see earlier ones: through a KV cache, whole or within a sliding window, or through
// a state of fixed size, as a convolution does.
typedef enum lap_layer_kind { LAP_LAYER_ATTENTION, LAP_LAYER_SLIDING, LAP_LAYER_RECURRENT } lap_layer_kind;

// Norm weights, biases and taps are f32. Matrices are [outputs, inputs] in the file's type. All have been
// checked against the config, and their data is aligned to 4 bytes for f32 and to 2 for the rest. A weight
// that the layer lacks is zeroed.
typedef struct lap_layer {
    lap_layer_kind kind;
    uint32_t optional_biases; // a bit for the lap_weight_role of each one that the files hold
    lap_tensor attention_norm, query, key, value, output, attention_result_norm;
    lap_tensor query_bias, key_bias, value_bias, output_bias, query_norm, key_norm;
    lap_tensor convolution_input, taps; // a convolution's output is `output`
    lap_tensor ffn_norm, gate, up, down, ffn_result_norm;
    lap_tensor gate_bias, up_bias, down_bias;
    lap_tensor stacked_query_key_value, stacked_gate_up; // of which those are then parts
} lap_layer;

struct lap_model {
    lap_model_info info;
    lap_config config;
    lap_tensor embedding, norm;
    lap_tensor head; // has the embedding's data if the two are tied
    lap_layer *layers;
    lap_arena arena;
    LAP_LIST(lap_file) files;
};

#define LAP_NO_SAMPLING_DEFAULTS ((lap_sampling_defaults){-1, -1, -1, -1, -1})

// Fills a zeroed model from the checkpoint that `path` was found to be.
lap_status lap_checkpoint_load(lap_model *model, const char *path, lap_source source, lap_error *error);

#endif
