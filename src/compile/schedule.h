// The back ends that a graph is compiled for, and the schedule that comes of it.
#ifndef LAP_COMPILE_SCHEDULE_H
#define LAP_COMPILE_SCHEDULE_H

#include "backend/backend.h"

typedef struct lap_placement {
    lap_backend *backend;
    const char *refusal; // why the node is not on the primary back end; NULL if it is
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

// Names one of the back ends in lap_targets, in the order that they are asked to take a node.
typedef enum lap_target {
    LAP_TARGET_UNKNOWN,
    LAP_TARGET_ACCELERATOR,
    LAP_TARGET_DEVICE,
    LAP_TARGET_FALLBACK
} lap_target;

// The back ends, and what all the graphs that share them must agree on. Zeroed but for those, it is ready.
typedef struct lap_targets {
    lap_backend *accelerator; // an NPU or a plug-in, which has the first pick; may be NULL
    bool strict;              // no node may leave the primary back end
    lap_backend *device;      // a GPU or the CPU
    lap_backend *fallback;    // the CPU, for what the device refuses; NULL if strict, or if it is the device
    // When only the later layers fit the device's memory, the nodes before the first that reads the constant
    // `offload_boundary` are left to the CPU. A constant marks the same place in every graph of a model.
    bool offloads_part;
    lap_storage offload_boundary;
    LAP_LIST(lap_target) state_placements; // where each slot of state lives
} lap_targets;

// The primary back end: the one that the user asked for.
static inline lap_backend *lap_primary(const lap_targets *targets) {
    return targets->accelerator ? targets->accelerator : targets->device;
}

#endif
