// The compiler's passes, in the order that they run. They allocate from the graph's arena.
#ifndef LAP_COMPILE_PASSES_H
#define LAP_COMPILE_PASSES_H

#include "compile/schedule.h"

// Dead code elimination: drops the nodes that reach neither an output nor state.
lap_status lap_prune(lap_graph *graph, lap_error *error);

// Replaces decomposed operators with fused ones, and removes needless copies.
lap_status lap_recognise(lap_graph *graph, lap_error *error);

// Replaces each node whose matrix is above the device's binding limit with nodes on runs of its rows.
lap_status lap_split(lap_graph *graph, lap_backend *device, lap_error *error);

// Gives each node a back end.
lap_status lap_place(lap_graph *graph, lap_targets *targets, lap_schedule *schedule, lap_error *error);

// Makes the fusion groups, in running order, and names each node's kernel. `groups` has space for every
// node.
lap_status lap_fuse(lap_graph *graph, lap_placement *placements, lap_group *groups, size_t *group_count,
                    lap_error *error);

// Cuts the groups into partitions where the back end changes, and lists what passes between them.
lap_status lap_partition_groups(lap_graph *graph, const lap_group *groups, size_t group_count,
                                lap_schedule *schedule, lap_error *error);

// Sets the `codes` of every storage.
void lap_choose_codes(lap_graph *graph, const lap_schedule *schedule);

// Gives the partition's temporaries their offsets.
lap_status lap_plan_memory(lap_graph *graph, lap_partition *partition, lap_error *error);

// Whether the node reads the constant. An embedding does not count, since it may share the head's matrix.
bool lap_reads_weights(const lap_node *node, const lap_storage *weights);

#endif
