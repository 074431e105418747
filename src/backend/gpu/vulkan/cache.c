// The pipeline cache, in a file for each driver.
#include <stdlib.h>

#include "backend/gpu/vulkan/internal.h"
#include "base/stash.h"

// With the file's contents, or else empty. VK_NULL_HANDLE if even that fails.
static VkPipelineCache load(const lap_vk_device *device, size_t *bytes) {
    lap_bytes stored;
    lap_stash_read(device->cache_path, &stored);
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
    return device->vk.GetPipelineCacheData(device->handle, device->cache, &bytes, NULL) == VK_SUCCESS ? bytes
                                                                                                      : 0;
}

void lap_vk_cache_open(lap_vk_device *device, const char *folder) {
    const uint64_t *key = &device->base.description.identity;
    device->cache_path = lap_stash_path(&device->arena, folder, "pipelines", key, sizeof *key);
    size_t stored = 0;
    if (device->cache_path) device->cache = load(device, &stored);
    if (device->cache && stored) device->cache_bytes = size_of(device);
}

// Another process may have stored programs of its own since the file was read.
void lap_vk_keep_programs(lap_gpu *gpu) {
    lap_vk_device *device = (lap_vk_device *)gpu;
    const lap_vk_instance *vk = &device->vk;
    if (!device->cache || size_of(device) == device->cache_bytes) return;
    size_t bytes;
    VkPipelineCache theirs = load(device, &bytes);
    if (theirs) (void)vk->MergePipelineCaches(device->handle, device->cache, 1, &theirs);
    vk->DestroyPipelineCache(device->handle, theirs, NULL);

    bytes = device->cache_bytes = size_of(device);
    void *data = bytes ? malloc(bytes) : NULL;
    if (data && vk->GetPipelineCacheData(device->handle, device->cache, &bytes, data) == VK_SUCCESS)
        lap_stash_write(device->cache_path, data, bytes);
    free(data);
}
