// The key under which a back end shares its copy of a constant (see os/resource.h).
#ifndef LAP_BACKEND_CONSTANT_KEY_H
#define LAP_BACKEND_CONSTANT_KEY_H

#include <string.h>

#include "tensor/tensor.h"

// What lap_tensor_is_same compares, and the layout of the copy.
typedef struct lap_constant_key {
    uint64_t data, source, first_row, type, rank, layout;
    int64_t size[LAP_MAX_RANK];
} lap_constant_key;

// `layout` is a number of the back end's choosing.
static inline lap_constant_key lap_constant_key_of(const lap_tensor *constant, size_t layout) {
    lap_constant_key key = {.data = (uintptr_t)constant->data,
                            .source = (uintptr_t)constant->source,
                            .first_row = constant->first_row,
                            .type = constant->type,
                            .rank = (uint64_t)constant->shape.rank,
                            .layout = layout};
    memcpy(key.size, constant->shape.size, key.rank * sizeof key.size[0]);
    return key;
}

#endif
