#include "backend/gpu/residents.h"

#include <stdlib.h>

#include "backend/gpu/layout.h"
#include "base/arith.h"

// Several of these are easier for a driver to place than one huge buffer.
#define BUFFER_BYTES (256 * LAP_MIB)

const lap_resident *lap_residents_find(const lap_residents *residents, lap_operand operand) {
    for (size_t i = 0; i < residents->all.count; i++) {
        const lap_resident *resident = &residents->all.items[i];
        if (resident->is_matrix == operand.is_matrix &&
            lap_storage_is_same(&resident->storage, operand.storage))
            return resident;
    }
    return NULL;
}

static bool enlist(lap_residents *residents, const lap_storage *storage, bool is_matrix) {
    if (storage->kind == LAP_TEMPORARY || lap_residents_find(residents, (lap_operand){storage, is_matrix}))
        return true;
    size_t bytes = is_matrix ? lap_layout_bytes(&storage->constant) : storage->bytes;
    lap_resident resident = {*storage,
                             is_matrix,
                             {.bytes = lap_round_up(bytes, LAP_GPU_ALIGNMENT)},
                             is_matrix ? lap_layout_usual_shift(&storage->constant) : 0};
    return LAP_PUSH(&residents->all, resident);
}

static bool enlist_step(lap_residents *residents, const lap_step *step) {
    for (int role = 0; role < LAP_ROLE_COUNT; role++) {
        const lap_node *node = step->node[role];
        for (int i = 0; node && i < node->input_count; i++)
            if (!enlist(residents, node->inputs[i].storage, i == lap_matrix_input(node))) return false;
    }
    return enlist(residents, lap_step_output(step)->storage, false);
}

// Gives one new buffer to as many residents as it should hold, and moves `*next` past them.
static lap_status house(lap_residents *residents, lap_gpu *gpu, size_t *next, lap_error *error) {
    lap_resident *all = residents->all.items;
    size_t most = (size_t)LAP_MIN(BUFFER_BYTES, gpu->description.limits.allocation_bytes), bytes = 0,
           end = *next;
    do {
        all[end].range.offset = bytes;
        bytes += all[end++].range.bytes;
    } while (end < residents->all.count && bytes + all[end].range.bytes <= most);

    lap_gpu_buffer *buffer;
    if (!LAP_RESERVE(&residents->buffers, 1)) return LAP_NO_MEMORY(error);
    LAP_TRY(gpu->methods->create_buffer(gpu, bytes, false, &buffer, error));
    residents->buffers.items[residents->buffers.count++] = buffer;
    while (*next < end) all[(*next)++].range.buffer = buffer;
    return LAP_OK;
}

// Some drivers grant more than they have, and fail only when the memory is touched.
static lap_status check_room(const lap_residents *residents, const lap_gpu_description *gpu,
                             lap_error *error) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < residents->all.count; i++) bytes += residents->all.items[i].range.bytes;
    if (bytes <= gpu->limits.memory_bytes || !gpu->limits.memory_bytes) return LAP_OK;
    return LAP_FAIL(
        error, LAP_ERROR_MEMORY,
        "the weights and the cache need %llu MiB, but %s has %llu MiB; use a shorter context, a smaller "
        "quantization or the CPU",
        lap_mib_up(bytes), gpu->id, lap_mib_down(gpu->limits.memory_bytes));
}

static lap_status admit(lap_residents *residents, const lap_uplink *uplink, const lap_partition *partition,
                        lap_error *error) {
    lap_gpu *gpu = uplink->gpu;
    size_t first = residents->all.count;
    for (size_t i = 0; i < partition->step_count; i++)
        if (!enlist_step(residents, &partition->steps[i])) return LAP_NO_MEMORY(error);
    if (first == residents->all.count) return LAP_OK;
    LAP_TRY(check_room(residents, &gpu->description, error));
    for (size_t next = first; next < residents->all.count;) LAP_TRY(house(residents, gpu, &next, error));
    return lap_upload(uplink, &residents->all.items[first], residents->all.count - first, error);
}

static void keep_buffers(lap_residents *residents, lap_gpu *gpu, size_t count) {
    while (residents->buffers.count > count)
        gpu->methods->free_buffer(gpu, residents->buffers.items[--residents->buffers.count]);
}

lap_status lap_residents_admit(lap_residents *residents, const lap_uplink *uplink,
                               const lap_partition *partition, lap_error *error) {
    size_t count = residents->all.count, buffer_count = residents->buffers.count;
    lap_status status = admit(residents, uplink, partition, error);
    if (status != LAP_OK) {
        residents->all.count = count;
        keep_buffers(residents, uplink->gpu, buffer_count);
    }
    return status;
}

void lap_residents_free(lap_residents *residents, lap_gpu *gpu) {
    keep_buffers(residents, gpu, 0);
    free(residents->buffers.items);
    free(residents->all.items);
}
