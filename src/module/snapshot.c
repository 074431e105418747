#include "module/snapshot.h"

typedef struct lap_snapshot_item {
    const lap_storage *storage;
    lap_backend *backend;
    void *contents;
    struct lap_snapshot_item *next;
} lap_snapshot_item;

static bool has_late_guard(const lap_range_check *checks) {
    while (checks && !(checks->is_guard && !checks->index.storage->is_input)) checks = checks->next;
    return checks != NULL;
}

lap_status lap_snapshot_open(lap_program *program, const lap_range_check *checks, lap_snapshot *snapshot,
                             lap_error *error) {
    lap_graph *graph = &program->graph;
    *snapshot = (lap_snapshot){0};
    if (!has_late_guard(checks)) return LAP_OK;
    bool *listed = LAP_NEW(&graph->arena, bool, graph->storages.count);
    if (!listed) return LAP_NO_MEMORY(error);
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const lap_storage *storage = graph->nodes.items[n].output.storage;
        if (storage->kind != LAP_STATE || listed[storage->id]) continue;
        listed[storage->id] = true;
        snapshot->bytes += storage->bytes;
        if (!lap_snapshot_is_kept(snapshot)) break;
        lap_snapshot_item *saved = LAP_NEW(&graph->arena, lap_snapshot_item, 1);
        void *contents = lap_arena_alloc(&graph->arena, storage->bytes, 1);
        if (!saved || !contents) return LAP_NO_MEMORY(error);
        *saved =
            (lap_snapshot_item){storage, program->schedule.placements[n].backend, contents, snapshot->states};
        snapshot->states = saved;
    }
    return LAP_OK;
}

lap_status lap_snapshot_transfer(const lap_snapshot *snapshot, lap_direction direction, lap_error *error) {
    if (!lap_snapshot_is_kept(snapshot)) return LAP_OK;
    for (const lap_snapshot_item *s = snapshot->states; s; s = s->next)
        LAP_TRY(s->backend->methods->transfer(s->backend, (lap_extent){s->storage, 0, s->storage->bytes},
                                              s->contents, direction, error));
    return LAP_OK;
}
