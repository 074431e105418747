#include "compile/usage.h"

lap_usage *lap_find_usages(lap_graph *graph) {
    lap_usage *usages = LAP_NEW(&graph->arena, lap_usage, graph->storages.count);
    for (size_t n = 0; usages && n < graph->nodes.count; n++) {
        const lap_node *node = &graph->nodes.items[n];
        for (int i = 0; i < node->input_count; i++) {
            lap_usage *use = &usages[node->inputs[i].storage->id];
            use->reads++;
            use->reader = node;
        }
        lap_usage *use = &usages[node->output.storage->id];
        use->writes++;
        use->writer = node;
    }
    return usages;
}

const lap_node *lap_sole_writer(const lap_usage *usages, const lap_value *value) {
    const lap_usage *use = &usages[value->storage->id];
    return value->storage->kind == LAP_TEMPORARY && use->writes == 1 ? use->writer : NULL;
}

bool lap_reads_settled_values(const lap_usage *usages, const lap_node *node) {
    for (int i = 0; i < node->input_count; i++) {
        const lap_node *writer = usages[node->inputs[i].storage->id].writer;
        if (writer && writer > node) return false;
    }
    return true;
}
