// Shared by the files that implement graph/build.h.
#ifndef LAP_GRAPH_CHECK_H
#define LAP_GRAPH_CHECK_H

#include "graph/build.h"

// Records a broken rule, unless an earlier failure is recorded. True while the graph is sound.
bool lap_graph_require(lap_graph *graph, bool holds, const char *what, const char *rule);
bool lap_graph_allocated(lap_graph *graph, bool allocated);

bool lap_shape_is_possible(lap_type type, const lap_shape *shape);
// The same storage and offset, as a contiguous value of this shape.
lap_value lap_lay_out(lap_value value, lap_shape shape);

bool lap_node_require(lap_graph *graph, const lap_node *node, bool holds, const char *rule);
// Counts the node's inputs and appends it, unless its output is empty. Gives the output.
lap_value lap_add_node(lap_graph *graph, lap_node *node, lap_value output);

// Appends a node from an untrusted file, if it is one that the builder could have made. Its offsets and
// strides are from 0 to INT32_MAX, and its shapes are possible.
void lap_restore_node(lap_graph *graph, lap_node *node);

#endif
