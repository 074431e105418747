// Who reads and who writes each storage.
#ifndef LAP_COMPILE_USAGE_H
#define LAP_COMPILE_USAGE_H

#include "graph/graph.h"

typedef struct lap_usage {
    size_t reads, writes;
    const lap_node *reader, *writer; // the last of each
} lap_usage;

// By storage id, in the graph's arena. NULL if memory runs out.
lap_usage *lap_find_usages(lap_graph *graph);

// The node that alone writes the value's storage, or NULL.
const lap_node *lap_sole_writer(const lap_usage *usages, const lap_value *value);

// Whether nothing that the node reads is written after it, so that it could as well run later.
bool lap_reads_settled_values(const lap_usage *usages, const lap_node *node);

#endif
