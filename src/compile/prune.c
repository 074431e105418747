#include <stdlib.h>

#include "compile/passes.h"
#include "graph/usage.h"

lap_status lap_prune(lap_graph *graph, lap_error *error) {
    bool *read = calloc(graph->storages.count + 1, sizeof *read); // later, before it is filled again
    if (!read) return LAP_NO_MEMORY(error);
    for (size_t i = 0; i < graph->storages.count; i++)
        read[i] = graph->storages.items[i]->is_output || graph->storages.items[i]->kind == LAP_STATE;

    lap_node *nodes = graph->nodes.items;
    size_t first = graph->nodes.count;
    for (size_t i = graph->nodes.count; i-- > 0;) {
        if (!read[nodes[i].output.storage->id]) continue;
        read[nodes[i].output.storage->id] = !lap_fills_storage(&nodes[i]);
        for (int k = 0; k < nodes[i].input_count; k++) read[nodes[i].inputs[k].storage->id] = true;
        nodes[--first] = nodes[i];
    }
    graph->nodes.count -= first;
    for (size_t i = 0; i < graph->nodes.count; i++) nodes[i] = nodes[first + i];
    free(read);
    return LAP_OK;
}
