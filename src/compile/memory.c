// The memory planner, greedy by size. Places temporaries in the arena, largest first, each in the lowest gap
// that is free for its whole live range.
#include <stdlib.h>

#include "base/arith.h"
#include "compile/passes.h"

typedef struct slot {
    size_t id, bytes;
    size_t born, dies; // the first and the last stage that need it
    size_t written;    // the last stage that writes it
    size_t offset;
    struct slot *above; // the placed slots form a list by offset
} slot;

static void keep_alive(slot *slots, const lap_storage *storage, size_t stage) {
    slot *s = &slots[storage->id];
    if (storage->kind == LAP_TEMPORARY && !s->bytes)
        *s = (slot){storage->id, lap_round_up(lap_held_bytes(storage), LAP_ARENA_ALIGNMENT), .born = stage};
    s->dies = stage;
}

static bool depends_on_stage(const slot *slots, const lap_operands *operands, size_t stage) {
    for (size_t k = 0; k < operands->count; k++) {
        const slot *s = &slots[operands->values[k]->storage->id];
        if ((k < operands->input_count ? s->written : s->dies) == stage) return true;
    }
    return false;
}

// A stage is one group on the CPU. A GPU runs neighbours side by side if they are independent, so there they
// are one stage: reusing memory among them would cost a barrier.
static void find_lifetimes(const lap_partition *partition, slot *slots) {
    size_t stage = 0;
    for (size_t i = 0; i < partition->import_count; i++) keep_alive(slots, partition->imports[i], 1);
    for (size_t i = 0; i < partition->group_count; i++) {
        lap_operands operands = lap_group_operands(&partition->groups[i]);
        stage += i == 0 || partition->backend->is_cpu || depends_on_stage(slots, &operands, stage);
        for (size_t k = 0; k < operands.count; k++) {
            keep_alive(slots, operands.values[k]->storage, stage);
            if (k >= operands.input_count) slots[operands.values[k]->storage->id].written = stage;
        }
    }
    for (size_t i = 0; i < partition->export_count; i++) keep_alive(slots, partition->exports[i], stage + 1);
}

static int by_falling_size(const void *left, const void *right) {
    const slot *a = left, *b = right;
    if (a->bytes != b->bytes) return a->bytes < b->bytes ? 1 : -1;
    return (a->id > b->id) - (a->id < b->id);
}

static void place(slot **lowest, slot *s) {
    for (const slot *other = *lowest; other && other->offset < s->offset + s->bytes; other = other->above)
        if (other->born <= s->dies && s->born <= other->dies)
            s->offset = LAP_MAX(s->offset, other->offset + other->bytes);
    slot **link = lowest;
    while (*link && (*link)->offset < s->offset) link = &(*link)->above;
    s->above = *link;
    *link = s;
}

lap_status lap_plan_memory(lap_graph *graph, lap_partition *partition, lap_error *error) {
    size_t count = graph->storages.count;
    size_t *offsets = LAP_NEW(&graph->arena, size_t, count);
    slot *slots = offsets ? calloc(count, sizeof *slots) : NULL, *lowest = NULL;
    if (!slots) return LAP_NO_MEMORY(error);
    find_lifetimes(partition, slots);
    qsort(slots, count, sizeof *slots, by_falling_size);
    for (slot *s = slots; s < slots + count && s->bytes; s++) {
        place(&lowest, s);
        offsets[s->id] = s->offset;
        partition->arena_bytes = LAP_MAX(partition->arena_bytes, s->offset + s->bytes);
    }
    partition->offsets = offsets;
    free(slots);
    return LAP_OK;
}
