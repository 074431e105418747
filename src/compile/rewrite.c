#include "compile/rewrite.h"

#include <stdlib.h>

bool lap_emit(lap_graph *graph, lap_node node) {
    if (!LAP_PUSH(&graph->nodes, node)) (void)LAP_NO_MEMORY(&graph->error);
    return true;
}

lap_status lap_rewrite(lap_graph *graph, lap_rule *rule, void *user, lap_error *error) {
    lap_usage *usages = lap_find_usages(graph);
    if (!usages) return LAP_NO_MEMORY(error);
    lap_node *old = graph->nodes.items;
    size_t count = graph->nodes.count;
    graph->nodes.items = NULL;
    graph->nodes.count = graph->nodes.capacity = 0;
    lap_rewriter rewriter = {graph, usages, user};
    for (size_t i = 0; i < count && graph->error.status == LAP_OK; i++) {
        graph->scope = old[i].name;
        if (!rule(&rewriter, &old[i])) lap_emit(graph, old[i]);
    }
    free(old);
    free(usages);
    if (graph->error.status == LAP_OK) return LAP_OK;
    return LAP_FAIL_AS(error, graph->error);
}
