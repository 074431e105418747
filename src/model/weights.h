// A model's weights: their names in each kind of file, their shapes, and their tensors once they are loaded.
#ifndef LAP_MODEL_WEIGHTS_H
#define LAP_MODEL_WEIGHTS_H

#include "format/locate.h"
#include "model/model.h"

// Without the layer's prefix ("blk.3.") and the suffix (".weight"). The code calls a weight by its GGUF name.
typedef struct lap_weight_names {
    const char *gguf, *hugging_face;
    const char *meta;   // only in a family that reads params.json
    const char *ollama; // where its GGUF files differ from llama.cpp's
} lap_weight_names;

#define LAP_NAMES(...) ((lap_weight_names){.gguf = __VA_ARGS__})

enum {
    LAP_WEIGHT_BIAS = 1 << 0,     // its suffix is ".bias"
    LAP_WEIGHT_OPTIONAL = 1 << 1, // if the files lack it, so does the model
    LAP_WEIGHT_ROTATED = 1 << 2,  // its rows are heads that RoPE rotates, so their order differs by file
    LAP_WEIGHT_FILTER = 1 << 3,   // [channels, taps] of a depthwise convolution
};

// A loaded tensor has the declared shape. Matrices are [outputs, inputs] in the file's type, and all else is
// f32. The data is aligned to 4 bytes for f32 and to 2 for other types.
typedef struct lap_weight {
    lap_weight_names names;
    int32_t layer; // -1 outside the layers
    unsigned flags;
    lap_shape shape; // as the config implies
    lap_tensor tensor;
} lap_weight;

// What a family declares its weights to. `export` writes them in the order of their declaration.
typedef struct lap_declarer {
    const lap_model *model;
    const lap_config *config;
    int32_t layer;
    LAP_LIST(lap_weight) weights;
    bool failed;
} lap_declarer;

void lap_declare(lap_declarer *d, lap_weight_names names, lap_shape shape, unsigned flags);

// The bias, if any, of a matrix that this layer has declared.
void lap_declare_bias(lap_declarer *d, const char *matrix, lap_biases biases);

// Gives the model the weights that its family declares for its config, still without their tensors.
lap_status lap_weights_declare(lap_model *model, lap_error *error);

// These two are NULL if the layer has none.
const lap_weight *lap_weight_find(const lap_model *model, int32_t layer, const char *name);
const lap_weight *lap_weight_find_bias(const lap_model *model, int32_t layer, const char *matrix);

// Whether it has this GGUF name, and is no bias.
bool lap_weight_is(const lap_weight *weight, const char *name);
bool lap_weight_is_matrix(const lap_weight *weight);

// The whole name, as a file of that kind has it.
typedef struct lap_weight_name {
    char text[96];
} lap_weight_name;
lap_weight_name lap_weight_name_in(const lap_weight *weight, lap_source_kind kind);

#endif
