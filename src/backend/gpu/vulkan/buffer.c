#include <stdio.h>
#include <stdlib.h>

#include "backend/gpu/vulkan/internal.h"
#include "base/arith.h"

#define HOST_MEMORY (VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT)

// Tries each type that has the flags, in the driver's order, which puts the plainest first.
static VkResult allocate_with(const lap_vk_device *device, const VkMemoryRequirements *needs,
                              VkMemoryPropertyFlags flags, VkDeviceMemory *memory) {
    VkResult result = VK_ERROR_OUT_OF_DEVICE_MEMORY;
    for (uint32_t i = 0; i < device->memory.memoryTypeCount && result != VK_SUCCESS; i++) {
        const VkMemoryType *type = &device->memory.memoryTypes[i];
        if (!(needs->memoryTypeBits >> i & 1) || (type->propertyFlags & flags) != flags ||
            needs->size > device->memory.memoryHeaps[type->heapIndex].size)
            continue;
        VkMemoryAllocateInfo info = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                     .allocationSize = needs->size,
                                     .memoryTypeIndex = i};
        result = device->vk.AllocateMemory(device->handle, &info, NULL, memory);
    }
    if (result != VK_SUCCESS) *memory = VK_NULL_HANDLE;
    return result;
}

// Wishes give way to needs. The host reads cached memory much faster, but the Raspberry Pi has none.
static VkResult allocate(const lap_vk_device *device, lap_vk_buffer *buffer, bool for_host) {
    VkMemoryRequirements needs;
    device->vk.GetBufferMemoryRequirements(device->handle, buffer->handle, &needs);
    VkMemoryPropertyFlags needed = for_host ? HOST_MEMORY : 0;
    VkMemoryPropertyFlags wished =
        for_host ? VK_MEMORY_PROPERTY_HOST_CACHED_BIT : VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
    VkResult result = allocate_with(device, &needs, needed | wished, &buffer->memory);
    // A card would read the host's memory across the bus, which is slower than leaving layers to the CPU.
    if (result == VK_SUCCESS || (!for_host && device->base.description.limits.discrete)) return result;
    return allocate_with(device, &needs, needed, &buffer->memory);
}

static VkResult create(const lap_vk_device *device, lap_vk_buffer *buffer, bool for_host) {
    const lap_vk_instance *vk = &device->vk;
    if (buffer->base.bytes > device->base.description.limits.allocation_bytes)
        return VK_ERROR_OUT_OF_DEVICE_MEMORY;
    VkBufferCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
        .size = buffer->base.bytes,
        .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT |
                 VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT,
    };
    void *host = NULL;
    VkResult result = vk->CreateBuffer(device->handle, &info, NULL, &buffer->handle);
    if (result == VK_SUCCESS) result = allocate(device, buffer, for_host);
    if (result == VK_SUCCESS)
        result = vk->BindBufferMemory(device->handle, buffer->handle, buffer->memory, 0);
    if (result == VK_SUCCESS && for_host)
        result = vk->MapMemory(device->handle, buffer->memory, 0, VK_WHOLE_SIZE, 0, &host);
    buffer->base.host = host;
    return result;
}

lap_status lap_vk_create_buffer(lap_gpu *gpu, size_t bytes, bool for_host, lap_gpu_buffer **created,
                                lap_error *error) {
    lap_vk_buffer *buffer = calloc(1, sizeof *buffer);
    if (!buffer) return LAP_NO_MEMORY(error);
    buffer->base.bytes = bytes;
    VkResult result = create((const lap_vk_device *)gpu, buffer, for_host);
    if (result == VK_SUCCESS) {
        *created = &buffer->base;
        return LAP_OK;
    }
    lap_vk_free_buffer(gpu, &buffer->base);
    char do_what[48];
    snprintf(do_what, sizeof do_what, "allocate %zu MiB", lap_div_up(bytes, LAP_MIB));
    return lap_vk_check(result, do_what, error);
}

void lap_vk_free_buffer(lap_gpu *gpu, lap_gpu_buffer *base) {
    const lap_vk_device *device = (const lap_vk_device *)gpu;
    lap_vk_buffer *buffer = (lap_vk_buffer *)base;
    if (buffer && !device->is_busy) {
        device->vk.DestroyBuffer(device->handle, buffer->handle, NULL);
        device->vk.FreeMemory(device->handle, buffer->memory, NULL);
    }
    free(buffer);
}
