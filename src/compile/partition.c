#include "compile/passes.h"

// The partitions that touch a temporary, numbered from 1.
typedef struct reach {
    size_t first, last;
    size_t imported_by, exported_by; // the latest so far
} reach;

static void cut(const lap_graph *graph, const lap_group *groups, size_t group_count, lap_schedule *schedule) {
    lap_partition *current = NULL;
    for (size_t i = 0; i < group_count; i++) {
        lap_backend *backend = schedule->placements[groups[i].main - graph->nodes.items].backend;
        if (!current || current->backend != backend) {
            current = &schedule->partitions[schedule->partition_count++];
            *current = (lap_partition){.backend = backend, .groups = &groups[i]};
        }
        current->group_count++;
    }
}

static void note_reach(const lap_partition *partition, size_t number, reach *reaches) {
    for (size_t i = 0; i < partition->group_count; i++) {
        lap_operands operands = lap_group_operands(&partition->groups[i]);
        for (size_t k = 0; k < operands.count; k++) {
            reach *r = &reaches[operands.values[k]->storage->id];
            if (!r->first) r->first = number;
            r->last = number;
        }
    }
}

// A temporary is imported even if the partition only writes it, since the write may cover just a part.
static void note_transfer(lap_partition *partition, size_t number, const lap_storage *storage, bool written,
                          reach *r) {
    if ((storage->is_input || r->first < number) && r->imported_by != number) {
        partition->imports[partition->import_count++] = storage;
        r->imported_by = number;
    }
    if (written && (storage->is_output || r->last > number) && r->exported_by != number) {
        partition->exports[partition->export_count++] = storage;
        r->exported_by = number;
    }
}

static bool list_transfers(lap_arena *arena, lap_partition *partition, size_t number, reach *reaches) {
    partition->imports =
        LAP_NEW(arena, const lap_storage *, partition->group_count *(LAP_MAX_GROUP_INPUTS + 1));
    partition->exports = LAP_NEW(arena, const lap_storage *, partition->group_count);
    if (!partition->imports || !partition->exports) return false;
    for (size_t i = 0; i < partition->group_count; i++) {
        lap_operands operands = lap_group_operands(&partition->groups[i]);
        for (size_t k = 0; k < operands.count; k++) {
            const lap_storage *storage = operands.values[k]->storage;
            if (storage->kind == LAP_TEMPORARY)
                note_transfer(partition, number, storage, k == operands.count - 1, &reaches[storage->id]);
        }
    }
    return true;
}

lap_status lap_partition_groups(lap_graph *graph, const lap_group *groups, size_t group_count,
                                lap_schedule *schedule, lap_error *error) {
    reach *reaches = LAP_NEW(&graph->arena, reach, graph->storages.count);
    schedule->partitions = LAP_NEW(&graph->arena, lap_partition, group_count);
    if (!reaches || !schedule->partitions) return LAP_NO_MEMORY(error);
    cut(graph, groups, group_count, schedule);
    for (size_t p = 0; p < schedule->partition_count; p++)
        note_reach(&schedule->partitions[p], p + 1, reaches);
    for (size_t p = 0; p < schedule->partition_count; p++)
        if (!list_transfers(&graph->arena, &schedule->partitions[p], p + 1, reaches))
            return LAP_NO_MEMORY(error);
    return LAP_OK;
}
