// A logical device and its queue.
#include <stdlib.h>

#include "backend/gpu/vulkan/internal.h"
#include "os/clock.h"

static VkResult wait_for(const lap_vk_device *device, double seconds) {
    return device->vk.WaitForFences(device->handle, 1, &device->fence, VK_TRUE, (uint64_t)(seconds * 1e9));
}

// On V3D each dispatch is a job of its own. The kernel kills one that stalls for half a second, and then runs
// the rest, so the submission still reaches its end. Work that should be short and takes that long cannot be
// trusted.
#define WATCHDOG_SECONDS 0.5

static VkResult await(lap_vk_device *device, int timeout) {
    double deadline = lap_seconds() + LAP_GPU_POLL_SECONDS;
    VkResult result = VK_NOT_READY;
    while (result == VK_NOT_READY && device->should_poll && lap_seconds() < deadline)
        result = device->vk.GetFenceStatus(device->handle, device->fence);
    if (result == VK_NOT_READY && device->hides_resets && timeout <= LAP_GPU_SHORT_WAIT)
        result = wait_for(device, WATCHDOG_SECONDS);
    bool is_suspect = result == VK_TIMEOUT;
    if (result == VK_NOT_READY || is_suspect) result = wait_for(device, timeout);
    device->should_poll = !device->base.description.software && lap_seconds() < deadline;
    device->is_busy = result != VK_SUCCESS && result != VK_ERROR_DEVICE_LOST;
    return result == VK_SUCCESS && is_suspect ? VK_ERROR_DEVICE_LOST : result;
}

static lap_status run(lap_gpu *gpu, const lap_gpu_recording *recording, int timeout, lap_error *error) {
    lap_vk_device *device = (lap_vk_device *)gpu;
    const lap_vk_instance *vk = &device->vk;
    VkSubmitInfo submit = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                           .commandBufferCount = 1,
                           .pCommandBuffers = &recording->commands};
    VkResult result = device->failure;
    if (result == VK_SUCCESS) result = vk->QueueSubmit(device->queue, 1, &submit, device->fence);
    if (result == VK_SUCCESS) result = await(device, timeout);
    if (result == VK_SUCCESS) result = vk->ResetFences(device->handle, 1, &device->fence);
    device->failure = result;
    return lap_vk_check(result, "run the model", error);
}

static void close_device(lap_gpu *gpu) {
    lap_vk_device *device = (lap_vk_device *)gpu;
    if (device->handle) device->vk.DestroyPipelineCache(device->handle, lap_vk_cache_get(device), NULL);
    if (device->handle && !device->is_busy) {
        device->vk.DestroyFence(device->handle, device->fence, NULL);
        device->vk.DestroyCommandPool(device->handle, device->commands, NULL);
        device->vk.DestroyDevice(device->handle, NULL);
    }
    lap_async_end(&device->cache.opening);
    if (!device->is_busy) lap_vk_instance_close(&device->vk);
    pthread_rwlock_destroy(&device->cache.lock);
    pthread_mutex_destroy(&device->commands_lock);
    lap_arena_free(&device->arena);
    free(device);
}

static const lap_gpu_methods methods = {
    lap_vk_create_buffer, lap_vk_free_buffer,    lap_vk_create_program,
    lap_vk_free_program,  lap_vk_keep_programs,  lap_vk_inspect,
    lap_vk_record,        lap_vk_free_recording, run,
    lap_vk_read_stamps,   close_device,          lap_vk_free_bytes,
};

static lap_status create_device(lap_vk_device *device, const lap_vk_adapter *adapter, lap_error *error) {
    const float priority = 1;
    VkDeviceQueueCreateInfo queue = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                     .queueFamilyIndex = adapter->queue_family,
                                     .queueCount = 1,
                                     .pQueuePriorities = &priority};
    lap_vk_features features;
    lap_vk_request_features(&device->vk, adapter->handle, &device->base.description.limits, device->inspect,
                            &features);
    VkDeviceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                               .pNext = features.chain,
                               .queueCreateInfoCount = 1,
                               .pQueueCreateInfos = &queue,
                               .enabledExtensionCount = features.extension_count,
                               .ppEnabledExtensionNames = features.extensions};
    VkDevice handle;
    LAP_TRY(lap_vk_check(device->vk.CreateDevice(adapter->handle, &info, NULL, &handle), "open the device",
                         error));
    device->handle = handle;
    return LAP_OK;
}

static lap_status start(lap_vk_device *device, int index, const lap_gpu_request *request, lap_error *error) {
    const lap_vk_instance *vk = &device->vk;
    lap_vk_adapter adapters[LAP_MAX_GPUS];
    lap_gpu_description descriptions[LAP_MAX_GPUS];
    size_t count;
    LAP_TRY(lap_vk_instance_open(&device->vk, error));
    LAP_TRY(lap_vk_find_adapters(vk, adapters, &count, error));
    for (size_t i = 0; i < count; i++) descriptions[i] = adapters[i].description;
    LAP_TRY(lap_gpu_pick(&lap_vulkan, descriptions, count, &index, error));
    const lap_vk_adapter *adapter = &adapters[index];
    device->base = (lap_gpu){.methods = &methods, .description = adapter->description};
    device->physical = adapter->handle;
    device->tells_budget = lap_vk_has_extension(vk, adapter->handle, VK_EXT_MEMORY_BUDGET_EXTENSION_NAME);
    device->hides_resets = adapter->hides_resets;
    if (request->within) lap_gpu_limits_narrow(&device->base.description.limits, request->within);
    device->clock = adapter->clock;
    device->inspect = adapter->inspectable ? request->inspect : LAP_INSPECT_NOTHING;
    LAP_TRY(create_device(device, adapter, error));
    if (!request->inspect) lap_vk_cache_open(device, request->cache_folder);
    vk->GetPhysicalDeviceMemoryProperties(adapter->handle, &device->memory);
    vk->GetDeviceQueue(device->handle, adapter->queue_family, 0, &device->queue);

    VkCommandPoolCreateInfo pool = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                    .queueFamilyIndex = adapter->queue_family};
    VkFenceCreateInfo fence = {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    VkResult result = vk->CreateCommandPool(device->handle, &pool, NULL, &device->commands);
    if (result == VK_SUCCESS) result = vk->CreateFence(device->handle, &fence, NULL, &device->fence);
    return lap_vk_check(result, "set up its queue", error);
}

static lap_status open_device(int index, const lap_gpu_request *request, lap_gpu **gpu, lap_error *error) {
    lap_vk_device *device = malloc(sizeof *device);
    if (!device) return LAP_NO_MEMORY(error);
    *device =
        (lap_vk_device){.commands_lock = PTHREAD_MUTEX_INITIALIZER, .cache.lock = PTHREAD_RWLOCK_INITIALIZER};
    lap_status status = start(device, index, request, error);
    if (status == LAP_OK)
        *gpu = &device->base;
    else
        close_device(&device->base);
    return status;
}

const lap_gpu_api lap_vulkan = {"vulkan", "Vulkan", false, lap_vk_list, open_device};
