// Rebuilds a graph's list of nodes, one node at a time.
#ifndef LAP_COMPILE_REWRITE_H
#define LAP_COMPILE_REWRITE_H

#include "graph/build.h"
#include "graph/usage.h"

typedef struct lap_rewriter {
    lap_graph *graph;        // has the new nodes
    const lap_usage *usages; // of the old ones
    void *user;
} lap_rewriter;

// Either adds what takes the node's place and returns true, or keeps the node by returning false.
typedef bool lap_rule(const lap_rewriter *rewriter, const lap_node *node);

lap_status lap_rewrite(lap_graph *graph, lap_rule *rule, void *user, lap_error *error);

// Adds a node as it is. Always true, and a failure stays in the graph.
bool lap_emit(lap_graph *graph, lap_node node);

#endif
