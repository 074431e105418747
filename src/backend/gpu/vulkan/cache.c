// The pipeline cache, in a file for each driver.
#include <stdlib.h>

#include "backend/gpu/vulkan/internal.h"
#include "os/disk_cache.h"

// With the file's contents, or else empty. VK_NULL_HANDLE if even that fails.
static VkPipelineCache load(const lap_vk_device *device, size_t *bytes) {
    lap_bytes stored;
    lap_disk_cache_read(device->cache.path, &stored);
    VkPipelineCacheCreateInfo empty = {.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO}, filled = empty;
    *bytes = filled.initialDataSize = stored.count;
    filled.pInitialData = stored.items;
    VkPipelineCache cache;
    VkResult result = device->vk.CreatePipelineCache(device->handle, &filled, NULL, &cache);
    if (result != VK_SUCCESS) result = device->vk.CreatePipelineCache(device->handle, &empty, NULL, &cache);
    free(stored.items);
    return result == VK_SUCCESS ? cache : VK_NULL_HANDLE;
}

static size_t size_of(const lap_vk_device *device) {
    size_t bytes = 0;
    return device->vk.GetPipelineCacheData(device->handle, device->cache.handle, &bytes, NULL) == VK_SUCCESS
               ? bytes
               : 0;
}

static void open_now(void *user) {
    lap_vk_device *device = user;
    size_t stored = 0;
    device->cache.handle = load(device, &stored);
    if (device->cache.handle && stored) device->cache.bytes = size_of(device);
}

// A driver may start its compiler here, which takes about as long as sending the weights.
void lap_vk_cache_open(lap_vk_device *device, const char *folder) {
    const uint64_t *key = &device->base.description.identity;
    device->cache.path = lap_disk_cache_path(&device->arena, folder, "pipelines", key, sizeof *key);
    if (device->cache.path) lap_async_start(&device->cache.opening, open_now, device);
}

VkPipelineCache lap_vk_cache_get(lap_vk_device *device) {
    lap_async_wait(&device->cache.opening);
    return device->cache.handle;
}

// Another process may have stored programs of its own since the file was read.
static void merge_and_write(lap_vk_device *device) {
    const lap_vk_instance *vk = &device->vk;
    if (size_of(device) == device->cache.bytes) return;
    size_t bytes;
    VkPipelineCache theirs = load(device, &bytes);
    if (theirs) (void)vk->MergePipelineCaches(device->handle, device->cache.handle, 1, &theirs);
    vk->DestroyPipelineCache(device->handle, theirs, NULL);

    bytes = device->cache.bytes = size_of(device);
    void *data = bytes ? malloc(bytes) : NULL;
    if (data && vk->GetPipelineCacheData(device->handle, device->cache.handle, &bytes, data) == VK_SUCCESS)
        lap_disk_cache_write(device->cache.path, data, bytes);
    free(data);
}

void lap_vk_keep_programs(lap_gpu *gpu) {
    lap_vk_device *device = (lap_vk_device *)gpu;
    if (!lap_vk_cache_get(device)) return;
    pthread_rwlock_wrlock(&device->cache.lock);
    merge_and_write(device);
    pthread_rwlock_unlock(&device->cache.lock);
}
