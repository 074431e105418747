// Turns a graph into steps, placed on back ends, with a place in memory for every temporary.
#ifndef LAP_COMPILE_COMPILE_H
#define LAP_COMPILE_COMPILE_H

#include "backend/backend.h"

typedef struct lap_placement {
    lap_backend *backend;
    const char *refusal; // why the node is not on the lead; NULL if it is
    const char *kernel;
    lap_precision precision; // of that kernel
} lap_placement;

// Lives in the graph's arena.
typedef struct lap_schedule {
    lap_placement *placements; // one for each node of the graph as compiling left it
    size_t fallback_nodes;
    lap_partition *partitions;
    size_t partition_count;
} lap_schedule;

// In the order that the back ends are asked.
typedef enum lap_home { LAP_HOME_UNKNOWN, LAP_HOME_ACCELERATOR, LAP_HOME_DEVICE, LAP_HOME_FALLBACK } lap_home;

// The back ends, and what all the graphs that share them must agree on. Zeroed but for those, it is ready.
typedef struct lap_targets {
    lap_backend *accelerator; // an NPU or a plug-in, which has the first pick; may be NULL
    bool strict;              // no node may leave the lead
    lap_backend *device;      // a GPU or the CPU
    lap_backend *fallback;    // the CPU, for what the device refuses; NULL if strict, or if it is the device
    // If `cut`, the nodes before the first that reads the border are left to the CPU, to spare the device's
    // memory.
    bool cut;
    lap_storage border;
    LAP_LIST(lap_home) homes; // of state, by slot
} lap_targets;

// The back end that the user asked for.
static inline lap_backend *lap_lead(const lap_targets *targets) {
    return targets->accelerator ? targets->accelerator : targets->device;
}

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
    const lap_storage *border;
} lap_layer_start;

// Lists them in order, in the graph's arena. What follows a language model's last layer counts as one more.
lap_status lap_find_layers(lap_graph *graph, lap_layer_start **starts, size_t *count, lap_error *error);

#endif
