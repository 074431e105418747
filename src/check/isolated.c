#include "check/isolated.h"

#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "check/positions.h"
#include "graph/loop_nest.h"

enum { GUARD_BYTES = 2 * LAP_ARENA_ALIGNMENT };

static lap_storage *copy_storage(lap_isolated_group *isolated, const lap_storage *origin) {
    size_t id = 0;
    while (id < isolated->storage_count && isolated->origins[id] != origin &&
           !(origin->kind == LAP_STATE && lap_storage_is_same(isolated->origins[id], origin)))
        id++;
    if (id == isolated->storage_count) {
        isolated->origins[isolated->storage_count++] = origin;
        isolated->storages[id] = origin->kind == LAP_CONSTANT
                                     ? *origin
                                     : (lap_storage){.bytes = origin->bytes,
                                                     .state_kind = origin->state_kind,
                                                     .quant = origin->quant,
                                                     .composite = origin->composite,
                                                     .codes = origin->codes};
        isolated->storages[id].id = id;
    }
    return &isolated->storages[id];
}

void lap_isolated_copy(const lap_group *group, lap_isolated_group *isolated) {
    memset(isolated, 0, sizeof *isolated);
    for (int slot = 0; slot < LAP_MAX_GROUP_NODES; slot++) {
        if (!group->slots[slot]) continue;
        lap_node *node = &isolated->nodes[isolated->node_count++];
        *node = *group->slots[slot];
        for (int i = 0; i < node->input_count; i++)
            node->inputs[i].storage = copy_storage(isolated, node->inputs[i].storage);
        node->output.storage = copy_storage(isolated, node->output.storage);
        isolated->group.slots[slot] = node;
        if (group->slots[slot] != group->stored) continue;
        isolated->group.stored = node;
        node->output.storage->is_output = true;
    }
    lap_group_output(&isolated->group)->storage->is_output = true;
}

static void place(lap_isolated_group *isolated, const lap_storage *storage) {
    if (storage->kind == LAP_CONSTANT || isolated->offsets[storage->id]) return;
    isolated->offsets[storage->id] = isolated->bytes;
    isolated->bytes += lap_round_up(storage->bytes, LAP_ARENA_ALIGNMENT) + GUARD_BYTES;
}

lap_status lap_isolated_lay_out(lap_isolated_group *isolated, lap_error *error) {
    lap_operands operands = lap_group_operands(&isolated->group);
    isolated->bytes = GUARD_BYTES;
    for (size_t i = 0; i < operands.count; i++) place(isolated, operands.values[i]->storage);
    isolated->device_bytes = isolated->bytes;
    for (size_t n = 0; n < isolated->node_count; n++) place(isolated, isolated->nodes[n].output.storage);
    isolated->before = lap_guards_new(isolated->bytes);
    return isolated->before ? LAP_OK : LAP_NO_MEMORY(error);
}

void lap_isolated_free(lap_isolated_group *isolated) {
    free(isolated->before);
    free(isolated->expected);
    isolated->before = isolated->expected = NULL;
}

// The start of a line of the output (operand 0) or of an input.
static uint32_t *line_of(const lap_node *node, void *const *memory, const lap_loop_nest *nest, int operand,
                         size_t line) {
    const lap_value *x = operand ? &node->inputs[operand - 1] : &node->output;
    return (uint32_t *)memory[x->storage->id] + x->offset + lap_nest_offset(nest, operand, line);
}

// Marks as unknown the elements to which a scatter assigns different values, since any may win. True if there
// are any.
static bool mark_write_conflicts(const lap_node *node, void *const *memory) {
    lap_loop_nest nest = lap_nest_node(node, 1);
    int last = node->output.shape.rank - 1;
    bool any = false;
    for (size_t line = 0; line < nest.count; line++) {
        uint32_t *y = line_of(node, memory, &nest, 0, line);
        const uint32_t *x = line_of(node, memory, &nest, 1, line),
                       *indices = line_of(node, memory, &nest, 2, line);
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

lap_status lap_isolated_compute(lap_isolated_group *isolated, lap_pool *pool,
                                const lap_perturbation *perturbation, char **buffer, lap_error *error) {
    *buffer = malloc(isolated->bytes);
    if (!*buffer) return LAP_NO_MEMORY(error);
    memcpy(*buffer, isolated->before, isolated->bytes);
    void *memory[LAP_GROUP_STORAGES];
    for (const lap_storage *s = isolated->storages; s < isolated->storages + isolated->storage_count; s++)
        memory[s->id] =
            s->kind == LAP_CONSTANT ? (void *)s->constant.data : lap_isolated_at(isolated, *buffer, s);
    for (const lap_node *node = isolated->nodes; node < isolated->nodes + isolated->node_count; node++) {
        LAP_TRY(lap_check_positions(node, memory, error));
        if (perturbation)
            lap_perturb(node, memory, *perturbation, isolated->origins[node->output.storage->id]->id);
        LAP_TRY((isolated->is_sampled ? lap_compute_samples : lap_compute_whole)(node, memory, pool, error));
        // Only the CPU has wide nodes, and there the last assignment wins.
        if (node->op == LAP_OP_SCATTER && !node->accumulate && !lap_node_is_wide(node))
            isolated->has_write_conflict |= mark_write_conflicts(node, memory);
    }
    return LAP_OK;
}
