#include "backend/gpu/shared.h"

#include <unistd.h>

#include "backend/gpu/device/submit.h"
#include "base/hash.h"
#include "shaders.h"

// Everything that opening depends on. A handle's has the index, and a device's has the id in its place.
typedef struct gpu_key {
    pid_t process; // a forked child cannot use its parent's device
    const lap_gpu_api *api;
    int index;
    char id[sizeof((lap_gpu_description *)0)->id];
    uint64_t cache_folder; // a hash, or 0 for the default
    bool has_limits;
    lap_gpu_limits limits;
} gpu_key;

typedef struct opener {
    lap_resource *owner;
    const lap_gpu_request *request;
    const lap_cancel *cancel;
    gpu_key key;
} opener;

static void close_gpu(lap_resource *resource) {
    lap_gpu *gpu = ((lap_shared_gpu *)resource)->gpu;
    if (gpu) lap_gpu_close(gpu);
}

static void release_gpu(lap_resource *resource) {
    lap_resource_release((lap_resource *)((lap_gpu_handle *)resource)->shared);
}

static void free_pipeline(lap_resource *resource) {
    lap_gpu *gpu = lap_gpu_above(resource);
    gpu->methods->free_program(gpu, ((lap_shared_pipeline *)resource)->program);
}

static const lap_resource_kind gpu_kind = {sizeof(lap_shared_gpu), close_gpu},
                               handle_kind = {sizeof(lap_gpu_handle), release_gpu},
                               pipeline_kind = {sizeof(lap_shared_pipeline), free_pipeline};

static void take_over(lap_shared_gpu *shared, lap_gpu *gpu) {
    lap_gpu_queue_start(gpu);
    shared->gpu = gpu;
    shared->identity = gpu->description.identity;
    for (const lap_shader *const *shader = lap_shaders; *shader; shader++)
        shared->identity =
            lap_hash_words(shared->identity, (*shader)->words, (*shader)->bytes / sizeof(uint32_t));
}

// Takes over `*gpu` and clears it, unless the same device is open already and works.
static lap_status find_by_id(const opener *o, lap_gpu **gpu, lap_shared_gpu **result, lap_error *error) {
    gpu_key key;
    memcpy(&key, &o->key, sizeof key);
    key.index = 0;
    memcpy(key.id, (*gpu)->description.id, strlen((*gpu)->description.id));
    for (;;) {
        lap_shared_gpu *shared = lap_resource_acquire(o->owner, &gpu_kind, &key, sizeof key);
        if (!shared) return LAP_NO_MEMORY(error);
        lap_status status = lap_resource_lock_or_cancel(&shared->base, o->cancel, error);
        if (status != LAP_OK) return lap_resource_release(&shared->base), status;
        if (!shared->gpu) take_over(shared, *gpu);
        lap_resource_unlock(&shared->base);
        if (shared->gpu == *gpu || !lap_gpu_has_failed(shared->gpu)) {
            if (shared->gpu == *gpu) *gpu = NULL;
            *result = shared;
            return LAP_OK;
        }
        lap_resource_withdraw(&shared->base);
        lap_resource_release(&shared->base);
    }
}

static lap_status resolve(const opener *o, lap_gpu_handle *handle, lap_error *error) {
    lap_gpu *gpu;
    LAP_TRY(o->key.api->open(o->key.index, o->request, &gpu, error));
    lap_status status = find_by_id(o, &gpu, &handle->shared, error);
    if (gpu) gpu->methods->close(gpu);
    return status;
}

static lap_status find_by_index(const opener *o, lap_gpu_handle **result, lap_error *error) {
    for (;;) {
        lap_gpu_handle *handle = lap_resource_acquire(o->owner, &handle_kind, &o->key, sizeof o->key);
        if (!handle) return LAP_NO_MEMORY(error);
        lap_status status = lap_resource_lock_or_cancel(&handle->base, o->cancel, error);
        if (status == LAP_OK) {
            if (!handle->shared) status = resolve(o, handle, error);
            lap_resource_unlock(&handle->base);
        }
        if (status != LAP_OK) return lap_resource_release(&handle->base), status;
        if (!lap_gpu_has_failed(handle->shared->gpu)) {
            *result = handle;
            return LAP_OK;
        }
        lap_resource_withdraw(&handle->base);
        lap_resource_release(&handle->base);
    }
}

lap_status lap_gpu_acquire(lap_resource *owner, const lap_gpu_api *api, int index,
                           const lap_gpu_request *request, const lap_cancel *cancel, lap_gpu_handle **handle,
                           lap_error *error) {
    // An inspection reports on compiling, so it must not find pipelines that are compiled already.
    opener o = {.owner = request->inspect ? NULL : owner, .request = request, .cancel = cancel};
    memset(&o.key, 0, sizeof o.key); // its padding too
    o.key.process = getpid();
    o.key.api = api;
    o.key.index = index;
    if (request->cache_folder) o.key.cache_folder = lap_hash_text(LAP_HASH_START, request->cache_folder);
    o.key.has_limits = request->within != NULL;
    if (request->within) memcpy(&o.key.limits, request->within, sizeof o.key.limits);
    return find_by_index(&o, handle, error);
}

lap_status lap_gpu_wrap(lap_gpu *gpu, lap_gpu_handle **handle, lap_error *error) {
    lap_shared_gpu *shared = lap_resource_acquire(NULL, &gpu_kind, NULL, 0);
    *handle = shared ? lap_resource_acquire(NULL, &handle_kind, NULL, 0) : NULL;
    if (!*handle) {
        lap_resource_release((lap_resource *)shared);
        gpu->methods->close(gpu);
        return LAP_NO_MEMORY(error);
    }
    take_over(shared, gpu);
    (*handle)->shared = shared;
    return LAP_OK;
}

lap_status lap_pipeline_acquire(lap_shared_gpu *shared, const lap_specialization *wanted,
                                lap_shared_pipeline **pipeline, bool *is_new, lap_error *error) {
    uint64_t key[1 + LAP_CONSTANT_COUNT] = {(uintptr_t)wanted->shader};
    for (size_t i = 0; i < LAP_CONSTANT_COUNT; i++) key[1 + i] = wanted->constants[i];
    lap_shared_pipeline *found = lap_resource_acquire(&shared->base, &pipeline_kind, key, sizeof key);
    if (!found) return LAP_NO_MEMORY(error);
    lap_resource_lock(&found->base);
    *is_new = !found->program;
    lap_status status =
        *is_new ? shared->gpu->methods->create_program(shared->gpu, wanted, &found->program, error) : LAP_OK;
    lap_resource_unlock(&found->base);
    if (status == LAP_OK)
        *pipeline = found;
    else
        lap_resource_release(&found->base);
    return status;
}
