#include "backend/gpu/persistent.h"

#include <stdlib.h>

#include "backend/gpu/dispatch/layout.h"
#include "base/arith.h"

// Several of these are easier for a driver to place than one huge buffer.
#define BUFFER_BYTES (256 * LAP_MIB)

const lap_persistent *lap_persistent_find(const lap_persistent_tensors *persistents, lap_operand operand) {
    for (size_t i = 0; i < persistents->all.count; i++) {
        const lap_persistent *persistent = &persistents->all.items[i];
        if (persistent->is_matrix == operand.is_matrix &&
            lap_storage_is_same(&persistent->storage, operand.storage))
            return persistent;
    }
    return NULL;
}

static bool enlist(lap_persistent_tensors *persistents, const lap_storage *storage, bool is_matrix) {
    if (storage->kind == LAP_TEMPORARY || lap_persistent_find(persistents, (lap_operand){storage, is_matrix}))
        return true;
    size_t bytes = is_matrix ? lap_layout_bytes(&storage->constant) : storage->bytes;
    lap_persistent persistent = {*storage,
                                 is_matrix,
                                 {.bytes = lap_round_up(bytes, LAP_GPU_ALIGNMENT)},
                                 is_matrix ? lap_layout_usual_shift(&storage->constant) : 0};
    return LAP_PUSH(&persistents->all, persistent);
}

static bool enlist_group(lap_persistent_tensors *persistents, const lap_group *group) {
    for (const lap_node *const *node = lap_group_nodes(group); *node; node++)
        for (int i = 0; i < (*node)->input_count; i++)
            if (!enlist(persistents, (*node)->inputs[i].storage, i == lap_matrix_input(*node))) return false;
    return enlist(persistents, lap_group_output(group)->storage, false);
}

// Gives one new buffer to as many persistent tensors as it should hold, and moves `*next` past them.
static lap_status house(lap_persistent_tensors *persistents, lap_gpu *gpu, size_t *next, lap_error *error) {
    lap_persistent *all = persistents->all.items;
    size_t most = (size_t)LAP_MIN(BUFFER_BYTES, gpu->description.limits.allocation_bytes), bytes = 0,
           end = *next;
    do {
        all[end].range.offset = bytes;
        bytes += all[end++].range.bytes;
    } while (end < persistents->all.count && bytes + all[end].range.bytes <= most);

    lap_gpu_buffer *buffer;
    if (!LAP_RESERVE(&persistents->buffers, 1)) return LAP_NO_MEMORY(error);
    LAP_TRY(gpu->methods->create_buffer(gpu, bytes, false, &buffer, error));
    persistents->buffers.items[persistents->buffers.count++] = buffer;
    while (*next < end) all[(*next)++].range.buffer = buffer;
    return LAP_OK;
}

// Some drivers grant more than they have, and fail only when the memory is touched.
static lap_status check_room(const lap_persistent_tensors *persistents, const lap_gpu_description *gpu,
                             lap_error *error) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < persistents->all.count; i++) bytes += persistents->all.items[i].range.bytes;
    if (bytes <= gpu->limits.memory_bytes || !gpu->limits.memory_bytes) return LAP_OK;
    return LAP_FAIL(
        error, LAP_ERROR_MEMORY,
        "the weights and the cache need %llu MiB, but %s has %llu MiB; use a shorter context, a smaller "
        "quantization or the CPU",
        lap_mib_up(bytes), gpu->id, lap_mib_down(gpu->limits.memory_bytes));
}

static lap_status admit(lap_persistent_tensors *persistents, const lap_uplink *uplink,
                        const lap_partition *partition, lap_error *error) {
    lap_gpu *gpu = uplink->gpu;
    size_t first = persistents->all.count;
    for (size_t i = 0; i < partition->group_count; i++)
        if (!enlist_group(persistents, &partition->groups[i])) return LAP_NO_MEMORY(error);
    if (first == persistents->all.count) return LAP_OK;
    LAP_TRY(check_room(persistents, &gpu->description, error));
    for (size_t next = first; next < persistents->all.count;) LAP_TRY(house(persistents, gpu, &next, error));
    return lap_upload(uplink, &persistents->all.items[first], persistents->all.count - first, error);
}

static void keep_buffers(lap_persistent_tensors *persistents, lap_gpu *gpu, size_t count) {
    while (persistents->buffers.count > count)
        gpu->methods->free_buffer(gpu, persistents->buffers.items[--persistents->buffers.count]);
}

lap_status lap_persistent_admit(lap_persistent_tensors *persistents, const lap_uplink *uplink,
                                const lap_partition *partition, lap_error *error) {
    size_t count = persistents->all.count, buffer_count = persistents->buffers.count;
    lap_status status = admit(persistents, uplink, partition, error);
    if (status != LAP_OK) {
        persistents->all.count = count;
        keep_buffers(persistents, uplink->gpu, buffer_count);
    }
    return status;
}

void lap_persistent_free(lap_persistent_tensors *persistents, lap_gpu *gpu) {
    keep_buffers(persistents, gpu, 0);
    free(persistents->buffers.items);
    free(persistents->all.items);
}
