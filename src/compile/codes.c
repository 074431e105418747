// Decides which quantized temporaries are held as 8-bit codes: those that only kernels which take codes
// touch, within one partition. No node changes, so a group means the same with or without this pass.
#include "compile/passes.h"

static void require(lap_storage *storage, lap_codes codes) {
    if (storage->codes != codes) storage->codes = LAP_NO_CODES;
}

static bool is_candidate(const lap_value *x) {
    const lap_storage *storage = x->storage;
    return storage->kind == LAP_TEMPORARY && !storage->is_input && !storage->is_output &&
           lap_quant_is_bytes(&storage->quant);
}

// The first visit proposes a kernel's kind of codes for its operands, and the second lets every kernel
// object.
static void visit(const lap_partition *partition, bool proposes) {
    const lap_backend *backend = partition->backend;
    for (size_t i = 0; i < partition->group_count; i++) {
        const lap_group *group = &partition->groups[i];
        lap_operands operands = lap_group_operands(group);
        for (size_t k = 0; k < operands.count; k++) {
            const lap_value *x = operands.values[k];
            if (!is_candidate(x)) continue;
            lap_codes codes =
                x->type == LAP_F32 ? backend->methods->kernel(backend, group).codes : LAP_NO_CODES;
            if (proposes)
                x->storage->codes = codes;
            else
                require(x->storage, codes);
        }
    }
}

void lap_choose_codes(lap_graph *graph, const lap_schedule *schedule) {
    const lap_partition *first = schedule->partitions, *end = first + schedule->partition_count;
    for (const lap_partition *p = first; p < end; p++) visit(p, true);
    for (const lap_partition *p = first; p < end; p++) {
        visit(p, false);
        for (size_t i = 0; i < p->export_count; i++)
            graph->storages.items[p->exports[i]->id]->codes = LAP_NO_CODES;
    }
}
