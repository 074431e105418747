#include "check/synthetic.h"

#include <math.h>

#include "backend/work.h"
#include "base/arith.h"
#include "base/random.h"
#include "check/positions.h"
#include "tensor/cache.h"

enum { FEW_TOKENS = 131 }; // more than any kernel's tile, and no multiple of one
enum { SMALL_INTEGERS = 8 };

static bool has_tokens(const lap_node *node, int operand) {
    if (operand == node->input_count) return node->op != LAP_OP_CACHE_WRITE;
    return operand == 0 || node->op == LAP_OP_GATED || node->op == LAP_OP_MAP;
}

static size_t bytes_reached(const lap_value *x) {
    int64_t end = x->offset + 1;
    for (int axis = 0; axis < x->shape.rank; axis++) end += (x->shape.size[axis] - 1) * x->stride[axis];
    return lap_type_bytes(x->type, (size_t)end);
}

// Cuts the batch down. False if the group is not one over many tokens, which leaves the copy half changed.
static bool keep_few_tokens(lap_isolated_group *isolated) {
    const lap_node *main_node = isolated->group.main;
    lap_op op = main_node->op;
    int64_t tokens = main_node->output.shape.size[0];
    size_t bytes[LAP_GROUP_STORAGES] = {0};
    if ((op != LAP_OP_LINEAR && op != LAP_OP_GATED && op != LAP_OP_ATTENTION) || tokens <= FEW_TOKENS)
        return false;
    for (lap_node *node = isolated->nodes; node < isolated->nodes + isolated->node_count; node++)
        for (int i = 0; i <= node->input_count; i++) {
            lap_value *x = i < node->input_count ? &node->inputs[i] : &node->output;
            if (has_tokens(node, i) && x->shape.size[0] != tokens) return false;
            if (has_tokens(node, i)) x->shape.size[0] = FEW_TOKENS;
            size_t *needed = &bytes[x->storage->id];
            *needed = LAP_MAX(*needed, has_tokens(node, i) ? bytes_reached(x) : x->storage->bytes);
        }
    for (lap_storage *s = isolated->storages; s < isolated->storages + isolated->storage_count; s++)
        if (s->kind != LAP_CONSTANT) s->bytes = bytes[s->id];
    return true;
}

// Gives the node a cache of its own, with only the rows that it sees, a head's together.
static void shorten_cache(lap_isolated_group *isolated, lap_value *cache, int64_t tokens) {
    int64_t *size = cache->shape.size;
    size[0] = LAP_MIN(size[0], LAP_MAX(LAP_MAX_CHECKED_POSITIONS, tokens));
    size_t id = isolated->storage_count++;
    isolated->origins[id] = isolated->origins[cache->storage->id];
    isolated->storages[id] =
        (lap_storage){.id = id, .bytes = lap_type_bytes(cache->type, lap_shape_elements(&cache->shape))};
    *cache =
        (lap_value){&isolated->storages[id], cache->type, cache->shape, {size[2], size[0] * size[2], 1}, 0};
}

static void shorten_caches(lap_isolated_group *isolated) {
    lap_node *last = &isolated->nodes[isolated->node_count - 1];
    int64_t tokens = last->inputs[0].shape.size[0];
    const lap_value *positions = lap_position_input(last);
    // A ring's size is part of its kernel's variant, and constant positions may need any row.
    if (lap_ring_rows(last) || (positions && positions->storage->kind == LAP_CONSTANT)) return;
    if (last->op == LAP_OP_CACHE_WRITE) shorten_cache(isolated, &last->output, tokens);
    for (int i = 1; last->op == LAP_OP_ATTENTION && i <= 2; i++)
        shorten_cache(isolated, &last->inputs[i], tokens);
    // Attention's stored prologue is the write of its keys.
    if (last->op == LAP_OP_ATTENTION && isolated->group.stored)
        isolated->nodes[isolated->group.stored - isolated->nodes].output = last->inputs[1];
}

// Both signs, none near zero, and some beyond 1, so that every function has something in its domain.
static void fill_floats(lap_type type, char *memory, size_t bytes, uint64_t *seed) {
    size_t count = bytes / lap_types[type].block_bytes * lap_types[type].block_elements;
    for (size_t done = 0; done < count; done += LAP_SPAN) {
        float x[LAP_SPAN];
        size_t span = LAP_MIN(count - done, LAP_SPAN);
        for (size_t i = 0; i < span; i++) {
            float unit = (float)(int32_t)lap_random(seed) * 0x1p-31F;
            x[i] = unit * 1.2F + copysignf(0.05F, unit);
        }
        void *target = memory + lap_type_bytes(type, done);
        if (type == LAP_Q8_CACHE)
            lap_cache_encode(x, target, span);
        else
            lap_type_encode(type, x, target, span);
    }
}

// Codes within a quarter of a byte's range of the zero point, so that few results saturate.
static void fill_quantized(const lap_storage *storage, float *memory, uint64_t *seed) {
    const lap_quant_params *quant = &storage->quant;
    int32_t low = LAP_MAX(quant->low - quant->zero_point, INT8_MIN / 2),
            high = LAP_MIN(quant->high - quant->zero_point, INT8_MAX / 2);
    for (size_t i = 0; i < storage->bytes / sizeof *memory; i++)
        memory[i] = (float)(low + (int32_t)(lap_random(seed) % (uint64_t)(high - low + 1))) * quant->scale;
}

// Indices cover what they index, and other integers are small.
static void fill_integers(const lap_node *node, const lap_value *x, int32_t *memory, uint64_t *seed) {
    int64_t first = 0, count = SMALL_INTEGERS;
    if (node->op == LAP_OP_EMBEDDING) {
        first = node->first_row;
        count = node->inputs[0].shape.size[0];
    } else if (x == &node->inputs[1] && (node->op == LAP_OP_GATHER || node->op == LAP_OP_SCATTER)) {
        const lap_value *lines = node->op == LAP_OP_GATHER ? &node->inputs[0] : &node->output;
        count = lines->shape.size[lines->shape.rank - 1];
    }
    for (size_t i = 0; i < x->storage->bytes / sizeof *memory; i++)
        memory[i] = (int32_t)(first + (int64_t)(lap_random(seed) % (uint64_t)count));
}

static void fill_inputs(lap_isolated_group *isolated) {
    const lap_node *main_node = isolated->group.main;
    lap_operands operands = lap_group_operands(&isolated->group);
    uint64_t seed = 0;
    for (size_t i = 0; i < operands.input_count + (main_node->op == LAP_OP_SCATTER); i++) {
        const lap_value *x = operands.values[i];
        if (x->storage->kind == LAP_CONSTANT) continue;
        void *memory = lap_isolated_at(isolated, isolated->before, x->storage);
        if (x->type == LAP_I32)
            fill_integers(main_node, x, memory, &seed);
        else if (x->type == LAP_F32 && lap_quant_is_bytes(&x->storage->quant))
            fill_quantized(x->storage, memory, &seed);
        else
            fill_floats(x->type, memory, x->storage->bytes, &seed);
    }
    int64_t limit = LAP_MAX_CHECKED_POSITIONS;
    for (const lap_node *node = isolated->nodes; node < isolated->nodes + isolated->node_count; node++) {
        if (lap_position_input(node)) limit = LAP_MIN(limit, lap_position_limit(node));
    }
    for (const lap_node *node = isolated->nodes; node < isolated->nodes + isolated->node_count; node++) {
        const lap_value *position = lap_position_input(node);
        if (position && position->storage->kind != LAP_CONSTANT)
            lap_fill_positions(node, (int32_t)limit - 1,
                               lap_isolated_at(isolated, isolated->before, position->storage));
    }
}

lap_status lap_isolate_with_synthetic_inputs(const lap_backend *backend, const lap_group *group,
                                             lap_isolated_group *isolated, lap_error *error) {
    uint64_t variant = backend->methods->variant(backend, group).exact;
    lap_isolated_copy(group, isolated);
    if (!keep_few_tokens(isolated) || backend->methods->variant(backend, &isolated->group).exact != variant)
        lap_isolated_copy(group, isolated);
    shorten_caches(isolated);
    isolated->is_sampled = true;
    LAP_TRY(lap_isolated_lay_out(isolated, error));
    fill_inputs(isolated);
    return LAP_OK;
}
