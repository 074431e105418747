// Kernels trust their positions. So the checks refuse a saved case's that are out of range, and make up only
// valid ones.
#ifndef LAP_CHECK_POSITIONS_H
#define LAP_CHECK_POSITIONS_H

#include "graph/positions.h"

// What the position of the node's first token must stay below.
int64_t lap_position_limit(const lap_node *node);

// `memory` is by storage id. A node without positions passes.
lap_status lap_check_positions(const lap_node *node, void *const *memory, lap_error *error);

// Fills the node's positions and pages, in `storage`, with the first token at `position`.
void lap_fill_positions(const lap_node *node, int32_t position, int32_t *storage);

#endif
