// Every weight of a model in turn, with its shape and its name in each kind of file.
#ifndef LAP_MODEL_WEIGHTS_H
#define LAP_MODEL_WEIGHTS_H

#include "format/locate.h"
#include "model/model.h"

typedef enum lap_weight_role {
    LAP_WEIGHT_EMBEDDING,
    LAP_WEIGHT_NORM,
    LAP_WEIGHT_HEAD,
    // Each layer has the rest.
    LAP_WEIGHT_ATTENTION_NORM,
    LAP_WEIGHT_QUERY,
    LAP_WEIGHT_KEY,
    LAP_WEIGHT_VALUE,
    LAP_WEIGHT_OUTPUT,
    LAP_WEIGHT_FFN_NORM,
    LAP_WEIGHT_GATE,
    LAP_WEIGHT_UP,
    LAP_WEIGHT_DOWN,
    LAP_WEIGHT_ROLES,
} lap_weight_role;

typedef struct lap_weight {
    lap_weight_role role;
    int32_t layer; // -1 outside the layers
    char name[64];
    lap_shape shape;          // as the config implies
    const lap_tensor *tensor; // its place in the model
} lap_weight;

// The head is counted, tied or not.
size_t lap_weight_count(const lap_config *config);

// In the order of the roles, layer after layer; named as files of kind `naming` name it.
lap_weight lap_weight_at(const lap_model *model, size_t index, lap_source_kind naming);

#endif
