#include "check/isolated.h"

#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "check/positions.h"
#include "graph/loop_nest.h"

enum { GUARD_BYTES = 2 * LAP_ARENA_ALIGNMENT };

static lap_storage *adopt(lap_isolated_group *e, const lap_storage *origin) {
    size_t id = 0;
    while (id < e->storage_count && e->origins[id] != origin &&
           !(origin->kind == LAP_STATE && lap_storage_is_same(e->origins[id], origin)))
        id++;
    if (id == e->storage_count) {
        e->origins[e->storage_count++] = origin;
        e->storages[id] = origin->kind == LAP_CONSTANT ? *origin
                                                       : (lap_storage){.bytes = origin->bytes,
                                                                       .state_kind = origin->state_kind,
                                                                       .quant = origin->quant,
                                                                       .composite = origin->composite};
        e->storages[id].id = id;
    }
    return &e->storages[id];
}

void lap_isolated_copy(const lap_group *group, lap_isolated_group *e) {
    memset(e, 0, sizeof *e);
    for (int slot = 0; slot < LAP_MAX_GROUP_NODES; slot++) {
        if (!group->slots[slot]) continue;
        lap_node *node = &e->nodes[e->node_count++];
        *node = *group->slots[slot];
        for (int i = 0; i < node->input_count; i++)
            node->inputs[i].storage = adopt(e, node->inputs[i].storage);
        node->output.storage = adopt(e, node->output.storage);
        e->group.slots[slot] = node;
    }
    lap_group_output(&e->group)->storage->is_output = true;
}

static void place(lap_isolated_group *e, const lap_storage *storage) {
    if (storage->kind == LAP_CONSTANT || e->offsets[storage->id]) return;
    e->offsets[storage->id] = e->bytes;
    e->bytes += lap_round_up(storage->bytes, LAP_ARENA_ALIGNMENT) + GUARD_BYTES;
}

lap_status lap_isolated_lay_out(lap_isolated_group *e, lap_error *error) {
    lap_operands operands = lap_group_operands(&e->group);
    e->bytes = GUARD_BYTES;
    for (size_t i = 0; i < operands.count; i++) place(e, operands.values[i]->storage);
    e->device_bytes = e->bytes;
    for (size_t n = 0; n < e->node_count; n++) place(e, e->nodes[n].output.storage);
    e->before = lap_guards_new(e->bytes);
    return e->before ? LAP_OK : LAP_NO_MEMORY(error);
}

void lap_isolated_free(lap_isolated_group *e) {
    free(e->before);
    free(e->expected);
    e->before = e->expected = NULL;
}

// The start of a line of the output (operand 0) or of an input.
static uint32_t *line_of(const lap_node *node, void *const *memory, const lap_loop_nest *walk, int operand,
                         size_t line) {
    const lap_value *x = operand ? &node->inputs[operand - 1] : &node->output;
    return (uint32_t *)memory[x->storage->id] + x->offset + lap_nest_offset(walk, operand, line);
}

// Makes unknown the elements for which assignments compete. True if there are any.
static bool mark_contests(const lap_node *node, void *const *memory) {
    lap_loop_nest walk = lap_nest_node(node, 1);
    int last = node->output.shape.rank - 1;
    bool any = false;
    for (size_t line = 0; line < walk.count; line++) {
        uint32_t *y = line_of(node, memory, &walk, 0, line);
        const uint32_t *x = line_of(node, memory, &walk, 1, line),
                       *indices = line_of(node, memory, &walk, 2, line);
        for (int64_t i = 0; i < node->inputs[0].shape.size[last]; i++) {
            int64_t index = (int32_t)indices[i * node->inputs[1].stride[last]];
            index = LAP_MIN(LAP_MAX(index, 0), node->output.shape.size[last] - 1) * node->output.stride[last];
            if (y[index] == x[i * node->inputs[0].stride[last]]) continue;
            y[index] = LAP_UNKNOWN;
            any = true;
        }
    }
    return any;
}

static void shake_inputs(const lap_node *node, void *const *memory, double tolerance, uint64_t seed) {
    for (int i = 0; i < node->input_count; i++) {
        const lap_storage *storage = node->inputs[i].storage;
        if (storage->kind != LAP_CONSTANT && node->inputs[i].type == LAP_F32)
            lap_shake(memory[storage->id], storage->bytes / sizeof(float), tolerance,
                      seed << 2 | (uint64_t)i);
    }
}

lap_status lap_isolated_compute(lap_isolated_group *e, lap_pool *pool, double shake, char **image,
                                lap_error *error) {
    *image = malloc(e->bytes);
    if (!*image) return LAP_NO_MEMORY(error);
    memcpy(*image, e->before, e->bytes);
    void *memory[LAP_GROUP_STORAGES];
    for (const lap_storage *s = e->storages; s < e->storages + e->storage_count; s++)
        memory[s->id] = s->kind == LAP_CONSTANT ? (void *)s->constant.data : lap_isolated_at(e, *image, s);
    for (const lap_node *node = e->nodes; node < e->nodes + e->node_count; node++) {
        LAP_TRY(lap_check_positions(node, memory, error));
        if (shake) shake_inputs(node, memory, shake, e->origins[node->output.storage->id]->id);
        LAP_TRY((e->is_sampled ? lap_compute_samples : lap_compute_whole)(node, memory, pool, error));
        // Only the CPU has wide nodes, and there the last assignment wins.
        if (node->op == LAP_OP_SCATTER && !node->accumulate && !lap_node_is_wide(node))
            e->is_contested |= mark_contests(node, memory);
    }
    return LAP_OK;
}
