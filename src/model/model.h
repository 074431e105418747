// A loaded transformer: the same tables whichever kind of file it came from.
#ifndef LAP_MODEL_MODEL_H
#define LAP_MODEL_MODEL_H

#include "base/arena.h"
#include "base/file.h"
#include "base/list.h"
#include "format/locate.h"
#include "graph/graph.h"
#include "lapilli/model.h"

typedef struct lap_config {
    int32_t layers, width, hidden, heads, kv_heads, head_size, vocabulary, trained_context;
    float norm_epsilon;
    float rope_base;
    const float *rope_frequencies; // [head_size / 2] radians a position, with any scaling applied
    lap_rope_pairs rope_pairs;     // the order of the query and key weights' rows
} lap_config;

// Norm weights are f32 vectors. Matrices are [outputs, inputs] in the file's type. All have been checked
// against the config, and their data is aligned to 4 bytes for f32 and to 2 for the rest.
typedef struct lap_layer {
    lap_tensor attention_norm, query, key, value, output;
    lap_tensor ffn_norm, gate, up, down;
} lap_layer;

struct lap_model {
    lap_model_info info;
    struct lap_exported
        *exported; // an ExecuTorch program, which takes the place of the config and the weights
    lap_config config;
    lap_tensor embedding, norm;
    lap_tensor head; // has the embedding's data if the two are tied
    lap_layer *layers;
    lap_arena arena;
    LAP_LIST(lap_file) files;
};

// Fills a zeroed model from the checkpoint that `path` was found to be.
lap_status lap_checkpoint_load(lap_model *model, const char *path, lap_source source, lap_error *error);

// Frequency `index` before scaling, rounded as transformers rounds it: far positions magnify the last bit.
float lap_rope_frequency(const lap_config *config, int32_t index);

#endif
