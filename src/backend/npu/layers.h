// Finds the quantized layers in a graph, which has them as f32 nodes that end in a rounding.
#ifndef LAP_BACKEND_NPU_LAYERS_H
#define LAP_BACKEND_NPU_LAYERS_H

#include "backend/backend.h"

typedef struct lap_translation lap_translation;

typedef struct lap_npu_layer_kind {
    const char *kernel;
    const char *pattern; // a letter for each node
    bool rounds;         // clamps and a snap follow; otherwise it only moves elements
    // `nodes` are a step's, and end with NULL.
    void (*translate)(lap_translation *t, const lap_node *const *nodes);
} lap_npu_layer_kind;

typedef struct lap_npu_layer {
    lap_group group;
    const char *refusal;
} lap_npu_layer;

typedef struct lap_layers {
    lap_npu_layer *items;
    size_t count;
    lap_npu_layer **of_node; // NULL for a node in none
} lap_layers;

// Also gives levels to the storages that have some. The lists are in the arena.
lap_status lap_find_quantized_layers(lap_graph *graph, lap_arena *arena, lap_layers *layers,
                                     lap_error *error);

// NULL if the step is no layer.
const lap_npu_layer_kind *lap_layer_kind_of(const lap_group *group);

// Whether the step is worth a journey to an NPU.
static inline bool lap_layer_is_heavy(const lap_group *group) {
    return group->main->op == LAP_OP_CONVOLUTION || group->main->op == LAP_OP_LINEAR;
}

#endif
