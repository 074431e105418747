#include "compile/passes.h"

static bool is_needed(const lap_node *node, const bool *read) {
    const lap_storage *target = node->output.storage;
    return target->is_output || target->kind == LAP_STATE || read[target->id];
}

lap_status lap_prune(lap_graph *graph, lap_error *error) {
    bool *read = LAP_NEW(&graph->arena, bool, graph->storages.count);
    if (!read) return LAP_NO_MEMORY(error);
    lap_node *nodes = graph->nodes.items;
    for (size_t i = graph->nodes.count; i-- > 0;)
        if (is_needed(&nodes[i], read))
            for (int k = 0; k < nodes[i].input_count; k++) read[nodes[i].inputs[k].storage->id] = true;

    size_t kept = 0;
    for (size_t i = 0; i < graph->nodes.count; i++)
        if (is_needed(&nodes[i], read)) nodes[kept++] = nodes[i];
    graph->nodes.count = kept;
    return LAP_OK;
}
