#include "backend/gpu/persistent.h"

#include <stdlib.h>

#include "backend/constant_key.h"
#include "backend/gpu/dispatch/layout.h"
#include "base/arith.h"
#include "base/hash.h"

// Several of these are easier for a driver to place than one huge buffer.
#define BUFFER_BYTES (256 * LAP_MIB)

// It is freed with the last of the tensors in it.
typedef struct shared_buffer {
    lap_resource base;
    lap_gpu_buffer *buffer;
} shared_buffer;

// Where a tensor is on the GPU. It never changes once it has a buffer, which it gets after its upload.
typedef struct allocation {
    lap_resource base;
    shared_buffer *buffer;
    size_t offset;
    int shift;
} allocation;

typedef struct lap_held_tensor {
    lap_gpu_tensor tensor;
    allocation *allocation;
} lap_held_tensor;

// The tensors of one kind that are uploaded together.
typedef struct batch {
    LAP_LIST(lap_gpu_tensor) tensors;
    LAP_LIST(allocation *) allocations; // one for each of them
    LAP_LIST(shared_buffer *) buffers;  // in their order
} batch;

static void free_buffer(lap_resource *resource) {
    lap_gpu *gpu = lap_gpu_above(resource);
    lap_gpu_buffer *buffer = ((shared_buffer *)resource)->buffer;
    if (buffer) gpu->methods->free_buffer(gpu, buffer);
}

static void release_buffer(lap_resource *resource) {
    lap_resource_release((lap_resource *)((allocation *)resource)->buffer);
}

static const lap_resource_kind buffer_kind = {sizeof(shared_buffer), free_buffer},
                               allocation_kind = {sizeof(allocation), release_buffer};

static lap_filter_layout filters_in(lap_operand operand) {
    return operand.filters_of ? lap_filters_of(operand.filters_of) : (lap_filter_layout){0};
}

static lap_constant_key key_of(lap_operand constant) {
    lap_filter_layout filters = filters_in(constant);
    size_t layout =
        filters.groups ? (size_t)lap_hash(LAP_HASH_START, &filters, sizeof filters) : constant.is_matrix;
    return lap_constant_key_of(&constant.storage->constant, layout);
}

const lap_gpu_tensor *lap_persistent_find(const lap_persistent_tensors *tensors, lap_operand operand) {
    lap_filter_layout filters = filters_in(operand);
    for (size_t i = 0; i < tensors->held.count; i++) {
        const lap_gpu_tensor *tensor = &tensors->held.items[i].tensor;
        if (tensor->is_matrix == operand.is_matrix &&
            lap_storage_is_same(&tensor->storage, operand.storage) &&
            memcmp(&tensor->filters, &filters, sizeof filters) == 0)
            return tensor;
    }
    return NULL;
}

bool lap_persistent_exists(const lap_persistent_tensors *tensors, lap_operand constant) {
    lap_constant_key key = key_of(constant);
    return lap_resource_exists(&tensors->shared->base, &allocation_kind, &key, sizeof key);
}

static bool hold(lap_persistent_tensors *tensors, lap_operand operand) {
    const lap_storage *storage = operand.storage;
    if (storage->kind == LAP_TEMPORARY || lap_persistent_find(tensors, operand)) return true;
    if (!LAP_RESERVE(&tensors->held, 1)) return false;
    lap_constant_key key = key_of(operand);
    lap_held_tensor held = {{*storage, operand.is_matrix, .filters = filters_in(operand)},
                            lap_resource_acquire(&tensors->shared->base, &allocation_kind,
                                                 storage->kind == LAP_CONSTANT ? &key : NULL, sizeof key)};
    held.tensor.range.bytes = lap_round_up(lap_gpu_tensor_bytes(&held.tensor), LAP_GPU_ALIGNMENT);
    if (held.allocation) tensors->held.items[tensors->held.count++] = held;
    return held.allocation != NULL;
}

static bool hold_group(lap_persistent_tensors *tensors, const lap_backend *backend, const lap_group *group) {
    for (const lap_node *const *node = lap_group_nodes(group); *node; node++)
        for (int i = 0; i < (*node)->input_count; i++)
            if (!hold(tensors, tensors->operand_of(backend, group, *node, i))) return false;
    return hold(tensors, (lap_operand){.storage = lap_group_output(group)->storage});
}

// Gives one new buffer to as many of the batch's tensors as it should hold, and moves `*next` past them.
static lap_status add_buffer(lap_shared_gpu *shared, batch *b, size_t *next, lap_error *error) {
    lap_gpu *gpu = shared->gpu;
    lap_gpu_tensor *all = b->tensors.items;
    size_t most = (size_t)LAP_MIN(BUFFER_BYTES, gpu->description.limits.allocation_bytes), bytes = 0,
           end = *next;
    do {
        all[end].range.offset = bytes;
        bytes += all[end++].range.bytes;
    } while (end < b->tensors.count && bytes + all[end].range.bytes <= most);

    shared_buffer *added =
        LAP_RESERVE(&b->buffers, 1) ? lap_resource_acquire(&shared->base, &buffer_kind, NULL, 0) : NULL;
    if (!added) return LAP_NO_MEMORY(error);
    b->buffers.items[b->buffers.count++] = added;
    LAP_TRY(gpu->methods->create_buffer(gpu, bytes, false, &added->buffer, error));
    while (*next < end) all[(*next)++].range.buffer = added->buffer;
    return LAP_OK;
}

// Others see an allocation only once the whole upload has worked, so a cancelled one leaves nothing behind.
static lap_status upload_batch(lap_shared_gpu *shared, const lap_upload_options *options, batch *b,
                               lap_error *error) {
    if (!b->tensors.count) return LAP_OK;
    for (size_t next = 0; next < b->tensors.count;) LAP_TRY(add_buffer(shared, b, &next, error));
    LAP_TRY(lap_upload(shared->gpu, options, b->tensors.items, b->tensors.count, error));
    shared_buffer **buffer = b->buffers.items;
    for (size_t i = 0; i < b->tensors.count; i++) {
        const lap_gpu_tensor *tensor = &b->tensors.items[i];
        allocation *a = b->allocations.items[i];
        if ((*buffer)->buffer != tensor->range.buffer) buffer++;
        lap_resource_retain(&(*buffer)->base);
        a->buffer = *buffer;
        a->offset = tensor->range.offset;
        a->shift = tensor->shift;
    }
    return LAP_OK;
}

// Of the tensors from `first` on that are of this kind, uploads those that are not on the GPU.
static lap_status upload_missing(const lap_persistent_tensors *tensors, const lap_upload_options *options,
                                 size_t first, lap_storage_kind kind, lap_error *error) {
    batch b = {0};
    bool ok = true;
    for (size_t i = first; ok && i < tensors->held.count; i++) {
        lap_held_tensor held = tensors->held.items[i];
        if (held.tensor.storage.kind != kind || held.allocation->buffer) continue;
        if (held.tensor.is_matrix) held.tensor.shift = lap_layout_usual_shift(&held.tensor.storage.constant);
        ok = LAP_PUSH(&b.tensors, held.tensor) && LAP_PUSH(&b.allocations, held.allocation);
    }
    lap_status status = ok ? upload_batch(tensors->shared, options, &b, error) : LAP_NO_MEMORY(error);
    for (size_t i = 0; i < b.buffers.count; i++) lap_resource_release(&b.buffers.items[i]->base);
    free((void *)b.buffers.items);
    free((void *)b.allocations.items);
    free(b.tensors.items);
    return status;
}

// Some drivers grant more than they have, and fail only when the memory is touched.
static lap_status check_budget(const lap_persistent_tensors *tensors, uint64_t budget, lap_error *error) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < tensors->held.count; i++) bytes += tensors->held.items[i].tensor.range.bytes;
    if (bytes <= budget || !budget) return LAP_OK;
    return LAP_FAIL(error, LAP_ERROR_MEMORY,
                    "the weights and the cache need %llu MiB, but %s has %llu MiB" LAP_ADVICE
                    "; use a shorter context, a smaller quantization or the CPU",
                    lap_mib_up(bytes), tensors->shared->gpu->description.id, lap_mib_down(budget));
}

// A back end that holds all it needs takes no lock, so one that uploads stalls one that decodes for no longer
// than a submission. State gets buffers of its own, which go with its back end.
static lap_status admit(lap_persistent_tensors *tensors, const lap_upload_options *options,
                        const lap_partition *partition, lap_error *error) {
    size_t first = tensors->held.count;
    for (size_t i = 0; i < partition->group_count; i++)
        if (!hold_group(tensors, options->backend, &partition->groups[i])) return LAP_NO_MEMORY(error);
    if (first == tensors->held.count) return LAP_OK;
    LAP_TRY(check_budget(tensors, options->memory_bytes, error));

    LAP_TRY(lap_resource_lock_or_cancel(&tensors->shared->base, &options->backend->cancel, error));
    lap_status status = upload_missing(tensors, options, first, LAP_CONSTANT, error);
    lap_resource_unlock(&tensors->shared->base);
    LAP_TRY(status);
    LAP_TRY(upload_missing(tensors, options, first, LAP_STATE, error));

    for (size_t i = first; i < tensors->held.count; i++) {
        lap_gpu_tensor *tensor = &tensors->held.items[i].tensor;
        const allocation *a = tensors->held.items[i].allocation;
        tensor->range.buffer = a->buffer->buffer;
        tensor->range.offset = a->offset;
        tensor->shift = a->shift;
    }
    return LAP_OK;
}

static void keep_first(lap_persistent_tensors *tensors, size_t count) {
    while (tensors->held.count > count)
        lap_resource_release(&tensors->held.items[--tensors->held.count].allocation->base);
}

lap_status lap_persistent_admit(lap_persistent_tensors *tensors, const lap_upload_options *options,
                                const lap_partition *partition, lap_error *error) {
    size_t count = tensors->held.count;
    lap_status status = admit(tensors, options, partition, error);
    if (status != LAP_OK) keep_first(tensors, count);
    return status;
}

void lap_persistent_free(lap_persistent_tensors *tensors) {
    keep_first(tensors, 0);
    free(tensors->held.items);
}
