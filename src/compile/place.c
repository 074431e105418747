#include "compile/passes.h"

static const lap_storage *operand(const lap_node *node, int index) {
    return index < node->input_count ? node->inputs[index].storage : node->output.storage;
}

static const char *refusal(const lap_backend *device, const lap_node *node) {
    for (int i = 0; i <= node->input_count; i++) {
        const lap_storage *storage = operand(node, i);
        size_t bytes = i < node->input_count ? lap_backend_input_bytes(device, node, i) : storage->bytes;
        if (bytes > device->max_binding_bytes)
            return storage->kind == LAP_STATE
                       ? "its cache is above the binding limit, so try a shorter context"
                       : "one of its tensors is above the binding limit";
    }
    return device->methods->refuses(device, node);
}

// State lives on one back end, so the nodes that share any must leave the device together.
// True if something more has left.
static bool follow_state(const lap_graph *graph, lap_placement *placements, bool *left) {
    bool changed = false;
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const lap_node *node = &graph->nodes.items[n];
        for (int i = 0; i <= node->input_count; i++) {
            const lap_storage *storage = operand(node, i);
            if (storage->kind != LAP_STATE || left[storage->id] == (placements[n].refusal != NULL)) continue;
            if (!placements[n].refusal) placements[n].refusal = "it shares state with a node on the CPU";
            left[storage->id] = changed = true;
        }
    }
    return changed;
}

lap_status lap_place(lap_graph *graph, lap_backend *device, lap_backend *fallback, lap_schedule *schedule,
                     lap_error *error) {
    lap_placement *placements = LAP_NEW(&graph->arena, lap_placement, graph->nodes.count);
    bool *left = LAP_NEW(&graph->arena, bool, graph->storages.count);
    if (!placements || !left) return LAP_NO_MEMORY(error);
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const lap_node *node = &graph->nodes.items[n];
        placements[n].refusal = refusal(device, node);
        if (placements[n].refusal && !fallback)
            return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED, "%s cannot run %s in %s: %s", device->device.id,
                            lap_node_op_name(node), node->name, placements[n].refusal);
    }
    while (follow_state(graph, placements, left)) continue;
    for (size_t n = 0; n < graph->nodes.count; n++) {
        placements[n].backend = placements[n].refusal ? fallback : device;
        schedule->fallback_nodes += placements[n].refusal != NULL;
    }
    schedule->placements = placements;
    return LAP_OK;
}
