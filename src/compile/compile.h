// Turns a graph into fusion groups, placed on back ends, with a place in memory for every temporary.
#ifndef LAP_COMPILE_COMPILE_H
#define LAP_COMPILE_COMPILE_H

#include "compile/schedule.h"

// Rewrites the graph, and touches no device. Without a fallback, a node that the device refuses is an error.
// A graph may be compiled again.
lap_status lap_compile(lap_graph *graph, lap_targets *targets, lap_schedule *schedule, lap_error *error);

// The memory that a schedule needs on one back end.
typedef struct lap_footprint {
    uint64_t constants, state, arena, largest_binding;
    uint64_t tables; // the constants that only embeddings read
    uint64_t loaded; // the constants that are on the device already, such as for another context
} lap_footprint;

// Counts the nodes from `first` on.
lap_status lap_measure(const lap_graph *graph, const lap_schedule *schedule, const lap_backend *backend,
                       size_t first, lap_footprint *footprint, lap_error *error);

// A node at which a layer begins, and the constant by which another graph of the model can find it.
typedef struct lap_layer_start {
    size_t node;
    const lap_storage *weights;
} lap_layer_start;

// Lists them in order, in the graph's arena. What follows a language model's last layer counts as one more.
lap_status lap_find_layers(lap_graph *graph, lap_layer_start **starts, size_t *count, lap_error *error);

#endif
