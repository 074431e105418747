// Reorders a graph's nodes into as few partitions as their dependencies allow, by list scheduling.
#ifndef LAP_BACKEND_NPU_ORDER_H
#define LAP_BACKEND_NPU_ORDER_H

#include "backend/npu/layers.h"

// Refuses the layers whose partition would do no real work. `refusals` has a reason for each node, and those
// of the layers are replaced by their own. It is reordered with the nodes, which ends the layers' use.
lap_status lap_order_layers(lap_graph *graph, const lap_layers *layers, const char **refusals,
                            lap_arena *arena, lap_error *error);

#endif
