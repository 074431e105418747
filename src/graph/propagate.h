// Propagates quantization parameters from the tensors that a lowering gave some to those that follow from
// them.
#ifndef LAP_GRAPH_PROPAGATE_H
#define LAP_GRAPH_PROPAGATE_H

#include "graph/graph.h"

// One forward pass over the nodes:
// - What only moves elements (a copy, a concatenation, padding with zeros, a gather, a max pool) gets the
//   parameters of its inputs.
// - A fake quantize has its range of codes narrowed by the clamps that lead to it.
// - A tensor that is overwritten with other numbers loses its parameters.
// It may run again after the nodes have been rewritten.
lap_status lap_propagate_quant_params(lap_graph *graph, lap_error *error);

// The axis of a view along which its storage's per-channel scales run, or -1 if no one axis has them all.
int lap_channel_axis(const lap_value *x);

#endif
