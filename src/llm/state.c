#include "llm/state.h"

#include <stdlib.h>
#include <string.h>

#include "base/arith.h"

#define COPIED_BYTES (4 * LAP_MIB)

// False unless a cache write puts each token in the row of its position, in one of the two dense orders.
static bool describe_cache(const lap_node *node, const lap_value *position, int32_t length,
                           lap_state_part *part) {
    const lap_value *cache = &node->output;
    if (node->op != LAP_OP_CACHE_WRITE) return false;
    const int64_t heads = cache->shape.size[1], size = cache->shape.size[2];
    const bool by_row = cache->stride[0] == heads * size && (heads == 1 || cache->stride[1] == size);
    part->heads = (size_t)heads;
    part->size = (size_t)size;
    part->offset = (size_t)cache->offset;
    part->head_stride = by_row ? 0 : (size_t)cache->stride[1];
    return (by_row || cache->stride[0] == size) && cache->shape.size[0] >= length &&
           node->inputs[1].storage == position->storage;
}

static const lap_state_part *find_part(const lap_state_parts *parts, const lap_storage *storage) {
    for (size_t i = 0; i < parts->list.count; i++)
        if (lap_storage_is_same(&parts->list.items[i].storage, storage)) return &parts->list.items[i];
    return NULL;
}

lap_status lap_state_list(const lap_program *program, const lap_value *position, int32_t length,
                          lap_state_parts *parts, lap_error *error) {
    parts->list.count = 0;
    parts->is_portable = true;
    for (size_t n = 0; n < program->graph.nodes.count; n++) {
        const lap_node *node = &program->graph.nodes.items[n];
        const lap_storage *storage = node->output.storage;
        if (storage->kind != LAP_STATE) continue;
        const bool is_cache = storage->state_kind == LAP_FULL_CACHE, is_new = !find_part(parts, storage);
        lap_state_part part = {program->schedule.placements[n].backend, *storage, node->output.type,
                               .heads = 1, .size = storage->bytes / sizeof(float)};
        // Integers may be indices, which must not come from a file.
        parts->is_portable &= is_cache ? is_new && describe_cache(node, position, length, &part)
                                       : storage->state_kind == LAP_RECURRENT && part.type == LAP_F32;
        if (is_new && !LAP_PUSH(&parts->list, part)) return LAP_NO_MEMORY(error);
    }
    parts->is_portable &= parts->list.count > 0;
    return LAP_OK;
}

lap_state_record lap_state_record_of(const lap_state_part *part, int32_t position) {
    const bool is_cache = lap_part_is_cache(part);
    return (lap_state_record){is_cache ? LAP_RECORD_ROWS : LAP_RECORD_SNAPSHOT,
                              part->type,
                              (uint32_t)part->storage.slot,
                              .position = is_cache ? 0 : (uint32_t)position,
                              .rows = is_cache ? (uint32_t)position : 1,
                              .heads = (uint32_t)part->heads,
                              .size = (uint32_t)part->size};
}

size_t lap_state_rows_at_once(const lap_state_part *part) {
    return lap_div_up(COPIED_BYTES, lap_type_bytes(part->type, part->heads * part->size));
}

static lap_status transfer(const lap_state_part *part, size_t first, size_t elements, void *host,
                           lap_direction direction, lap_error *error) {
    const lap_extent extent = {&part->storage, lap_type_bytes(part->type, part->offset + first),
                               lap_type_bytes(part->type, elements)};
    return part->backend->methods->transfer(part->backend, extent, host, direction, error);
}

lap_status lap_state_copy_rows(const lap_state_part *part, size_t first, size_t count, void *rows,
                               lap_direction direction, lap_error *error) {
    const size_t row = part->heads * part->size, bytes = lap_type_bytes(part->type, part->size);
    if (!part->head_stride) return transfer(part, first * row, count * row, rows, direction, error);
    char *head = calloc(count, bytes);
    lap_status status = head ? LAP_OK : LAP_NO_MEMORY(error);
    for (size_t h = 0; status == LAP_OK && h < part->heads; h++) {
        char *column = (char *)rows + h * bytes;
        for (size_t i = 0; direction == LAP_TO_DEVICE && i < count; i++)
            memcpy(head + i * bytes, column + i * part->heads * bytes, bytes);
        status = transfer(part, h * part->head_stride + first * part->size, count * part->size, head,
                          direction, error);
        for (size_t i = 0; direction == LAP_TO_HOST && i < count; i++)
            memcpy(column + i * part->heads * bytes, head + i * bytes, bytes);
    }
    free(head);
    return status;
}

static bool writes_other_state(const lap_node *node) {
    return node->output.storage->kind == LAP_STATE && node->output.storage->state_kind != LAP_FULL_CACHE;
}

bool lap_state_rewinds(const lap_program *program) {
    for (size_t n = 0; n < program->graph.nodes.count; n++)
        if (writes_other_state(&program->graph.nodes.items[n])) return false;
    return true;
}

static lap_status reset(lap_backend *backend, const lap_storage *state, lap_error *error) {
    void *first = calloc(1, state->bytes);
    if (!first) return LAP_NO_MEMORY(error);
    lap_state_first_contents(state, first);
    lap_status status = backend->methods->transfer(backend, (lap_extent){state, 0, state->bytes}, first,
                                                   LAP_TO_DEVICE, error);
    free(first);
    return status;
}

typedef LAP_LIST(const lap_storage *) state_list;

static bool add_once(state_list *states, const lap_storage *state) {
    for (size_t i = 0; i < states->count; i++)
        if (lap_storage_is_same(states->items[i], state)) return true;
    return LAP_PUSH(states, state);
}

// Only a GPU clears states together, and a program has one at most.
lap_status lap_state_reset(const lap_program *program, lap_error *error) {
    state_list zeroed = {0};
    lap_backend *gpu = NULL;
    lap_status status = LAP_OK;
    for (size_t n = 0; status == LAP_OK && n < program->graph.nodes.count; n++) {
        const lap_node *node = &program->graph.nodes.items[n];
        const lap_storage *state = node->output.storage;
        lap_backend *backend = program->schedule.placements[n].backend;
        if (!writes_other_state(node)) continue;
        if (!backend->methods->clear || state->constant.data)
            status = reset(backend, state, error);
        else if (add_once(&zeroed, state))
            gpu = backend;
        else
            status = LAP_NO_MEMORY(error);
    }
    if (status == LAP_OK && gpu) status = gpu->methods->clear(gpu, zeroed.items, zeroed.count, error);
    free(zeroed.items);
    return status;
}

static char *row_of(char *memory, const lap_value *cache, int64_t position, int64_t head) {
    return memory + lap_type_bytes(cache->type, (size_t)(cache->offset + position * cache->stride[0] +
                                                         head * cache->stride[1]));
}

static lap_status repeat(lap_backend *backend, const lap_value *cache, int32_t held, int32_t wanted,
                         lap_error *error) {
    lap_extent whole = {cache->storage, 0, cache->storage->bytes};
    char *memory = malloc(whole.bytes);
    if (!memory) return LAP_NO_MEMORY(error);
    lap_status status = backend->methods->transfer(backend, whole, memory, LAP_TO_HOST, error);
    for (int64_t position = held; position < wanted && position < cache->shape.size[0]; position++)
        for (int64_t head = 0; head < cache->shape.size[1]; head++)
            memmove(row_of(memory, cache, position, head), row_of(memory, cache, position - held, head),
                    lap_type_bytes(cache->type, (size_t)cache->shape.size[2]));
    if (status == LAP_OK) status = backend->methods->transfer(backend, whole, memory, LAP_TO_DEVICE, error);
    free(memory);
    return status;
}

lap_status lap_state_repeat(const lap_program *program, int32_t held, int32_t wanted, lap_error *error) {
    for (size_t n = 0; n < program->graph.nodes.count; n++) {
        const lap_node *node = &program->graph.nodes.items[n];
        if (node->output.storage->state_kind == LAP_FULL_CACHE)
            LAP_TRY(repeat(program->schedule.placements[n].backend, &node->output, held, wanted, error));
    }
    return LAP_OK;
}
