// Every weight of a model in turn, with its shape and its name in each kind of file.
#ifndef LAP_MODEL_WEIGHTS_H
#define LAP_MODEL_WEIGHTS_H

#include "format/locate.h"
#include "model/model.h"

typedef enum lap_weight_role {
    LAP_WEIGHT_EMBEDDING,
    LAP_WEIGHT_NORM,
    LAP_WEIGHT_HEAD,
    // A layer has some of the rest.
    LAP_WEIGHT_ATTENTION_NORM,
    LAP_WEIGHT_QUERY,
    LAP_WEIGHT_KEY,
    LAP_WEIGHT_VALUE,
    LAP_WEIGHT_QUERY_KEY_VALUE,
    LAP_WEIGHT_QUERY_BIAS,
    LAP_WEIGHT_KEY_BIAS,
    LAP_WEIGHT_VALUE_BIAS,
    LAP_WEIGHT_QUERY_NORM,
    LAP_WEIGHT_KEY_NORM,
    LAP_WEIGHT_OUTPUT,
    LAP_WEIGHT_OUTPUT_BIAS,
    LAP_WEIGHT_CONVOLUTION_INPUT,
    LAP_WEIGHT_TAPS,
    LAP_WEIGHT_CONVOLUTION_OUTPUT,
    LAP_WEIGHT_ATTENTION_RESULT_NORM,
    LAP_WEIGHT_FFN_NORM,
    LAP_WEIGHT_GATE,
    LAP_WEIGHT_UP,
    LAP_WEIGHT_GATE_UP,
    LAP_WEIGHT_DOWN,
    LAP_WEIGHT_GATE_BIAS,
    LAP_WEIGHT_UP_BIAS,
    LAP_WEIGHT_DOWN_BIAS,
    LAP_WEIGHT_FFN_RESULT_NORM,
    LAP_WEIGHT_ROLES,
} lap_weight_role;

typedef struct lap_weight {
    lap_weight_role role;
    int32_t layer; // -1 outside the layers
    char name[80];
    bool is_matrix; // and otherwise it is always f32
    bool is_bias;
    lap_shape shape;          // as the config implies
    const lap_tensor *tensor; // its place in the model; NULL before the first
} lap_weight;

// Named as files of kind `naming` name it.
lap_weight lap_weight_of(const lap_model *model, lap_weight_role role, int32_t layer, lap_source_kind naming);

// Steps from a zeroed weight through those that the model has, in the order of the roles, layer after layer.
// The head is among them, tied or not. False after the last.
bool lap_weight_next(const lap_model *model, lap_source_kind naming, lap_weight *weight);

#endif
