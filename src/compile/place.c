#include "compile/passes.h"

static const char *refusal(const lap_backend *device, const lap_node *node) {
    for (int i = 0; i <= node->input_count; i++) {
        const lap_storage *storage = lap_node_operand(node, i)->storage;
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
            const lap_storage *storage = lap_node_operand(node, i)->storage;
            if (storage->kind != LAP_STATE || left[storage->id] == (placements[n].refusal != NULL)) continue;
            if (!placements[n].refusal) placements[n].refusal = "it shares state with a node on the CPU";
            left[storage->id] = changed = true;
        }
    }
    return changed;
}

static lap_home home_of(const lap_targets *targets, const lap_storage *storage) {
    bool known = storage->kind == LAP_STATE && storage->slot < targets->homes.count;
    return known ? targets->homes.items[storage->slot] : LAP_HOME_UNKNOWN;
}

static lap_status refuse(const lap_backend *device, const lap_node *node, const char *why, lap_error *error) {
    return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED, "%s cannot run %s in %s: %s", device->device.id,
                    lap_node_op_name(node), node->name, why);
}

// Later graphs must find the state where this one leaves it.
static lap_status settle_state(lap_targets *targets, const lap_node *node, const char *why,
                               lap_error *error) {
    for (int i = 0; i <= node->input_count; i++) {
        const lap_storage *storage = lap_node_operand(node, i)->storage;
        if (storage->kind != LAP_STATE) continue;
        if (why && home_of(targets, storage) == LAP_HOME_DEVICE)
            return refuse(targets->device, node, why, error);
        while (targets->homes.count <= storage->slot)
            if (!LAP_PUSH(&targets->homes, LAP_HOME_UNKNOWN)) return LAP_NO_MEMORY(error);
        targets->homes.items[storage->slot] = why ? LAP_HOME_FALLBACK : LAP_HOME_DEVICE;
    }
    return LAP_OK;
}

lap_status lap_place(lap_graph *graph, lap_targets *targets, lap_schedule *schedule, lap_error *error) {
    lap_placement *placements = LAP_NEW(&graph->arena, lap_placement, graph->nodes.count);
    bool *left = LAP_NEW(&graph->arena, bool, graph->storages.count), before_border = targets->cut;
    if (!placements || !left) return LAP_NO_MEMORY(error);
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const lap_node *node = &graph->nodes.items[n];
        before_border = before_border && !lap_reads_border(node, &targets->border);
        placements[n].refusal =
            before_border ? "the device's memory has no room for its layer" : refusal(targets->device, node);
        if (placements[n].refusal && !targets->fallback)
            return refuse(targets->device, node, placements[n].refusal, error);
    }
    for (size_t i = 0; i < graph->storages.count; i++)
        left[i] = home_of(targets, graph->storages.items[i]) == LAP_HOME_FALLBACK;
    while (follow_state(graph, placements, left)) continue;
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const char *why = placements[n].refusal;
        if (targets->fallback) LAP_TRY(settle_state(targets, &graph->nodes.items[n], why, error));
        placements[n].backend = why ? targets->fallback : targets->device;
        schedule->fallback_nodes += why != NULL;
    }
    schedule->placements = placements;
    return LAP_OK;
}
