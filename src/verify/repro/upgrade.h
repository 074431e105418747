// Cases that earlier releases saved have the scale and the range of some activations at most. Their weights
// are bare floats, and their composites have no labels. An NPU needs both to run a layer, so they are
// inferred here, once, as such a case is read.
#ifndef LAP_VERIFY_REPRO_UPGRADE_H
#define LAP_VERIFY_REPRO_UPGRADE_H

#include "graph/graph.h"

// Does nothing to a graph that is not quantized.
lap_status lap_upgrade_case(lap_graph *graph, lap_error *error);

#endif
