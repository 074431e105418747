#include "base/arith.h"
#include "compile/passes.h"

#define TOO_WIDE "it needs float64, or int64 beyond 32 bits, which only the CPU computes"

static const char *refusal(const lap_backend *device, const lap_node *node) {
    if (lap_node_is_wide(node) && !device->is_cpu) return TOO_WIDE;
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

// One back end's turn to take the nodes that are left.
typedef struct offer {
    lap_graph *graph;
    lap_targets *targets;
    lap_placement *placements;
    lap_backend *backend;
    lap_target target;
    bool is_last;
    const char **refusals; // by node
} offer;

static lap_status ask(const offer *o, lap_error *error) {
    if (o->backend->methods->claim) {
        LAP_TRY(o->backend->methods->claim(o->backend, o->graph, o->refusals, error));
        for (size_t n = 0; n < o->graph->nodes.count; n++)
            if (lap_node_is_wide(&o->graph->nodes.items[n])) o->refusals[n] = TOO_WIDE;
        return LAP_OK;
    }
    bool before_boundary = o->target == LAP_TARGET_DEVICE && o->targets->offloads_part;
    for (size_t n = 0; o->target != LAP_TARGET_FALLBACK && n < o->graph->nodes.count; n++) {
        const lap_node *node = &o->graph->nodes.items[n];
        before_boundary = before_boundary && !lap_reads_weights(node, &o->targets->offload_boundary);
        if (o->placements[n].backend) continue;
        o->refusals[n] =
            before_boundary ? "the device's memory has no room for its layer" : refusal(o->backend, node);
    }
    return LAP_OK;
}

// State lives on one back end, so the nodes that share any must leave the device together.
// True if something more has left.
static bool follow_state(const offer *o, bool *left) {
    bool changed = false;
    for (size_t n = 0; n < o->graph->nodes.count; n++) {
        const lap_node *node = &o->graph->nodes.items[n];
        for (int i = 0; i <= node->input_count; i++) {
            const lap_storage *storage = lap_node_operand(node, i)->storage;
            if (storage->kind != LAP_STATE || left[storage->id] == (o->refusals[n] != NULL)) continue;
            if (!o->refusals[n])
                o->refusals[n] = o->target == LAP_TARGET_DEVICE ? "it shares state with a node on the CPU"
                                                                : "it shares state with a node elsewhere";
            left[storage->id] = changed = true;
        }
    }
    return changed;
}

static lap_target placement_of(const lap_targets *targets, const lap_storage *storage) {
    bool known = storage->kind == LAP_STATE && storage->slot < targets->state_placements.count;
    return known ? targets->state_placements.items[storage->slot] : LAP_TARGET_UNKNOWN;
}

static lap_status refuse(const offer *o, size_t n, lap_error *error) {
    const lap_node *node = &o->graph->nodes.items[n];
    return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED, "%s cannot run %s in %s: %s", o->backend->device.id,
                    lap_node_op_name(node), node->name, o->refusals[n]);
}

// Later graphs must find the state where this one leaves it.
static lap_status settle_state(const offer *o, size_t n, lap_error *error) {
    const lap_node *node = &o->graph->nodes.items[n];
    for (int i = 0; i <= node->input_count; i++) {
        const lap_storage *storage = lap_node_operand(node, i)->storage;
        if (o->refusals[n] && placement_of(o->targets, storage) == o->target) return refuse(o, n, error);
        if (o->refusals[n] || storage->kind != LAP_STATE) continue;
        while (o->targets->state_placements.count <= storage->slot)
            if (!LAP_PUSH(&o->targets->state_placements, LAP_TARGET_UNKNOWN)) return LAP_NO_MEMORY(error);
        o->targets->state_placements.items[storage->slot] = o->target;
    }
    return LAP_OK;
}

// A node that two back ends have refused has both their reasons.
static bool note_refusal(const offer *o, size_t n) {
    const char **noted = &o->placements[n].refusal;
    *noted = !*noted ? o->refusals[n]
                     : lap_arena_format(&o->graph->arena, "%s; on %s, %s", *noted, o->backend->device.id,
                                        o->refusals[n]);
    return *noted != NULL;
}

static lap_status make_offer(offer o, lap_error *error) {
    lap_graph *graph = o.graph;
    bool *left = LAP_NEW(&graph->arena, bool, graph->storages.count);
    o.refusals = LAP_NEW(&graph->arena, const char *, graph->nodes.count);
    if (!o.refusals || !left) return LAP_NO_MEMORY(error);
    LAP_TRY(ask(&o, error));
    for (size_t n = 0; o.is_last && n < graph->nodes.count; n++)
        if (o.refusals[n]) return refuse(&o, n, error);
    for (size_t i = 0; i < graph->storages.count; i++)
        left[i] = placement_of(o.targets, graph->storages.items[i]) > o.target;
    while (follow_state(&o, left)) continue;
    for (size_t n = 0; n < graph->nodes.count; n++) {
        if (o.placements[n].backend) continue;
        if (o.targets->accelerator || o.targets->fallback) LAP_TRY(settle_state(&o, n, error));
        if (!o.refusals[n])
            o.placements[n].backend = o.backend;
        else if (!note_refusal(&o, n))
            return LAP_NO_MEMORY(error);
    }
    return LAP_OK;
}

lap_status lap_place(lap_graph *graph, lap_targets *targets, lap_schedule *schedule, lap_error *error) {
    lap_placement *placements = LAP_NEW(&graph->arena, lap_placement, graph->nodes.count);
    if (!placements) return LAP_NO_MEMORY(error);
    const offer offers[] = {
        {graph, targets, placements, targets->accelerator, LAP_TARGET_ACCELERATOR, targets->strict, NULL},
        {graph, targets, placements, targets->device, LAP_TARGET_DEVICE, !targets->fallback, NULL},
        {graph, targets, placements, targets->fallback, LAP_TARGET_FALLBACK, true, NULL},
    };
    for (const offer *o = offers; o < offers + LAP_COUNT(offers); o++)
        if (o->backend) LAP_TRY(make_offer(*o, error));
    for (size_t n = 0; n < graph->nodes.count; n++) schedule->fallback_nodes += placements[n].refusal != NULL;
    schedule->placements = placements;
    return LAP_OK;
}
