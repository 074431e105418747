// Turns a graph into steps, placed on back ends, with a place in memory for every temporary.
#ifndef LAP_COMPILE_COMPILE_H
#define LAP_COMPILE_COMPILE_H

#include "backend/backend.h"

typedef struct lap_placement {
    lap_backend *backend;
    const char *refusal; // why the node is not on the device; NULL if it is
    const char *kernel;
} lap_placement;

// Lives in the graph's arena.
typedef struct lap_schedule {
    lap_placement *placements; // one for each node of the graph as compiling left it
    size_t fallback_nodes;
    lap_partition *partitions;
    size_t partition_count;
} lap_schedule;

// Rewrites the graph, and touches no device. Without a fallback, a node that the device refuses is an error.
lap_status lap_compile(lap_graph *graph, lap_backend *device, lap_backend *fallback, lap_schedule *schedule,
                       lap_error *error);

// The memory that a schedule needs on one back end.
typedef struct lap_footprint {
    uint64_t constants, state, arena, largest_binding;
    uint64_t tables; // the constants that only embeddings read
} lap_footprint;

lap_status lap_measure(const lap_graph *graph, const lap_schedule *schedule, const lap_backend *backend,
                       lap_footprint *footprint, lap_error *error);

#endif
