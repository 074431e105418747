#include <stdlib.h>

#include "base/arith.h"
#include "compile/compile.h"

typedef LAP_LIST(const lap_storage *) storage_list;

static bool contains(const storage_list *seen, const lap_storage *storage) {
    for (size_t i = 0; i < seen->count; i++)
        if (lap_storage_is_same(seen->items[i], storage)) return true;
    return false;
}

static bool count_storage(const lap_storage *storage, size_t bytes, storage_list *seen,
                          lap_footprint *footprint) {
    footprint->largest_binding = LAP_MAX(footprint->largest_binding, bytes);
    if (storage->kind == LAP_TEMPORARY || contains(seen, storage)) return true;
    *(storage->kind == LAP_STATE ? &footprint->state : &footprint->constants) += bytes;
    return LAP_PUSH(seen, storage);
}

static bool count_node(const lap_node *node, const lap_backend *backend, storage_list *seen,
                       lap_footprint *footprint) {
    for (int i = 0; i < node->input_count; i++) {
        const lap_storage *storage = node->inputs[i].storage;
        size_t bytes = lap_backend_input_bytes(backend, node, i);
        uint64_t before = footprint->constants;
        if (!count_storage(storage, bytes, seen, footprint)) return false;
        if (footprint->constants > before && backend->methods->is_loaded &&
            backend->methods->is_loaded(backend, node, i))
            footprint->loaded += bytes;
    }
    return count_storage(node->output.storage, node->output.storage->bytes, seen, footprint);
}

static size_t arena_bytes(const lap_partition *partition) {
    const lap_backend *backend = partition->backend;
    size_t scratch = 0;
    for (size_t i = 0; backend->methods->scratch_bytes && i < partition->group_count; i++) {
        size_t bytes = backend->methods->scratch_bytes(backend, &partition->groups[i]);
        scratch = LAP_MAX(scratch, bytes);
    }
    return partition->arena_bytes + scratch;
}

lap_status lap_measure(const lap_graph *graph, const lap_schedule *schedule, const lap_backend *backend,
                       size_t first, lap_footprint *footprint, lap_error *error) {
    *footprint = (lap_footprint){0};
    for (size_t p = 0; p < schedule->partition_count; p++) {
        size_t bytes = schedule->partitions[p].backend == backend ? arena_bytes(&schedule->partitions[p]) : 0;
        footprint->arena = LAP_MAX(footprint->arena, bytes);
    }

    storage_list seen = {0};
    bool ok = true;
    uint64_t without_tables = 0;
    for (int embeddings = 0; embeddings < 2; embeddings++) {
        without_tables = footprint->constants;
        for (size_t n = first; ok && n < graph->nodes.count; n++) {
            const lap_node *node = &graph->nodes.items[n];
            if (schedule->placements[n].backend == backend && (node->op == LAP_OP_EMBEDDING) == embeddings)
                ok = count_node(node, backend, &seen, footprint);
        }
    }
    footprint->tables = footprint->constants - without_tables;
    free(seen.items);
    return ok ? LAP_OK : LAP_NO_MEMORY(error);
}
