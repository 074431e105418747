// Shared by the files that implement graph/build.h.
#ifndef LAP_GRAPH_CHECK_H
#define LAP_GRAPH_CHECK_H

#include "graph/build.h"

// Records a broken rule, unless an earlier failure is recorded. True while the graph is sound.
bool lap_graph_require(lap_graph *graph, bool holds, const char *what, const char *rule);
bool lap_graph_allocated(lap_graph *graph, bool allocated);

lap_value lap_temporary(lap_graph *graph, lap_type type, lap_shape shape);

#endif
