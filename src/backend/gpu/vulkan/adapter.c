// Finds the physical devices, and what each can do.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backend/gpu/vulkan/internal.h"
#include "base/arith.h"
#include "base/hash.h"

static bool has_subgroups(const VkPhysicalDeviceSubgroupProperties *subgroup) {
    const VkSubgroupFeatureFlags needed =
        VK_SUBGROUP_FEATURE_BASIC_BIT | VK_SUBGROUP_FEATURE_ARITHMETIC_BIT | VK_SUBGROUP_FEATURE_SHUFFLE_BIT;
    return subgroup->subgroupSize >= 4 && (subgroup->supportedStages & VK_SHADER_STAGE_COMPUTE_BIT) &&
           (subgroup->supportedOperations & needed) == needed;
}

// The largest heap that is the device's own.
static uint32_t find_heap(const VkPhysicalDeviceMemoryProperties *memory, uint64_t *bytes) {
    uint32_t heap = 0;
    *bytes = 0;
    for (uint32_t i = 0; i < memory->memoryHeapCount; i++) {
        if (!(memory->memoryHeaps[i].flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) ||
            memory->memoryHeaps[i].size <= *bytes)
            continue;
        *bytes = memory->memoryHeaps[i].size;
        heap = i;
    }
    return heap;
}

uint64_t lap_vk_free_bytes(const lap_gpu *gpu) {
    const lap_vk_device *device = (const lap_vk_device *)gpu;
    VkPhysicalDeviceMemoryBudgetPropertiesEXT budget = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
    VkPhysicalDeviceMemoryProperties2 all = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2,
                                             .pNext = &budget};
    if (device->tells_budget) device->vk.GetPhysicalDeviceMemoryProperties2(device->physical, &all);
    uint32_t heap = find_heap(&device->memory, &(uint64_t){0});
    VkDeviceSize granted = budget.heapBudget[heap];
    return granted ? granted - LAP_MIN(budget.heapUsage[heap], granted) : UINT64_MAX;
}

static void describe(const lap_vk_instance *vk, VkPhysicalDevice device, uint32_t version,
                     lap_gpu_description *out) {
    bool modern = LAP_MIN(version, vk->version) >= VK_API_VERSION_1_2;
    VkPhysicalDeviceDriverProperties driver = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES};
    VkPhysicalDeviceMaintenance3Properties sizes = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES,
        .pNext = modern ? &driver : NULL};
    VkPhysicalDeviceSubgroupProperties subgroup = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES, .pNext = &sizes};
    VkPhysicalDeviceProperties2 all = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
                                       .pNext = &subgroup};
    vk->GetPhysicalDeviceProperties2(device, &all);

    snprintf(out->name, sizeof out->name, "%s", all.properties.deviceName);
    if (modern)
        snprintf(out->driver, sizeof out->driver, "%s %s", driver.driverName, driver.driverInfo);
    else
        snprintf(out->driver, sizeof out->driver, "version %#x", all.properties.driverVersion);
    out->software = all.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU;

    const VkPhysicalDeviceLimits *limits = &all.properties.limits;
    out->limits = (lap_gpu_limits){
        .binding_bytes = lap_gpu_binding_bytes(limits->maxStorageBufferRange, sizes.maxMemoryAllocationSize),
        .allocation_bytes = sizes.maxMemoryAllocationSize,
        .shared_bytes = limits->maxComputeSharedMemorySize,
        .invocations = LAP_MIN(limits->maxComputeWorkGroupInvocations, limits->maxComputeWorkGroupSize[0]),
        .bindings = limits->maxPerStageDescriptorStorageBuffers,
        .subgroup_size = subgroup.subgroupSize,
        // lavapipe reports the width that it is asked for, and runs at most 16.
        .lanes = out->software ? LAP_MIN(subgroup.subgroupSize, 16) : 0,
        .subgroups = has_subgroups(&subgroup),
        .discrete = all.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU,
    };
    lap_vk_find_features(vk, device, modern, out);
    lap_gpu_limits_for_vendor(&out->limits, all.properties.vendorID);
    VkPhysicalDeviceMemoryProperties memory;
    vk->GetPhysicalDeviceMemoryProperties(device, &memory);
    find_heap(&memory, &out->limits.memory_bytes);
}

static bool find_compute_queue(const lap_vk_instance *vk, VkPhysicalDevice device, lap_vk_adapter *adapter) {
    VkQueueFamilyProperties families[16];
    uint32_t count = LAP_COUNT(families);
    vk->GetPhysicalDeviceQueueFamilyProperties(device, &count, families);
    for (uint32_t i = 0; i < count; i++) {
        adapter->queue_family = i;
        adapter->clock.bits = families[i].timestampValidBits;
        if (families[i].queueFlags & VK_QUEUE_COMPUTE_BIT) return true;
    }
    return false;
}

// Some drivers' cache UUID stays the same from one release to the next, and others' version does.
static uint64_t identify(const VkPhysicalDeviceProperties *properties, const lap_gpu_description *described) {
    uint32_t numbers[] = {properties->vendorID, properties->deviceID, properties->driverVersion,
                          described->limits.subgroup_size, sizeof(void *)};
    uint64_t hash = lap_hash(LAP_HASH_START, numbers, sizeof numbers);
    return lap_hash_text(lap_hash(hash, properties->pipelineCacheUUID, VK_UUID_SIZE), described->driver);
}

lap_status lap_vk_find_adapters(const lap_vk_instance *vk, lap_vk_adapter adapters[LAP_MAX_GPUS],
                                size_t *count, lap_error *error) {
    VkPhysicalDevice devices[LAP_MAX_GPUS];
    uint32_t device_count = LAP_COUNT(devices);
    if (vk->EnumeratePhysicalDevices(vk->handle, &device_count, devices) < 0) device_count = 0;
    *count = 0;
    for (uint32_t i = 0; i < device_count; i++) {
        VkPhysicalDeviceProperties properties;
        vk->GetPhysicalDeviceProperties(devices[i], &properties);
        lap_vk_adapter *adapter = &adapters[*count];
        if (properties.apiVersion < VK_API_VERSION_1_1 || !find_compute_queue(vk, devices[i], adapter))
            continue;
        adapter->handle = devices[i];
        adapter->inspectable =
            lap_vk_has_extension(vk, devices[i], VK_KHR_PIPELINE_EXECUTABLE_PROPERTIES_EXTENSION_NAME);
        adapter->hides_resets = properties.vendorID == LAP_VENDOR_BROADCOM;
        describe(vk, devices[i], properties.apiVersion, &adapter->description);
        adapter->description.identity = identify(&properties, &adapter->description);
        adapter->clock.tick = properties.limits.timestampPeriod * 1e-9;
        adapter->description.limits.timestamps = adapter->clock.bits && adapter->clock.tick > 0;
        snprintf(adapter->description.id, sizeof adapter->description.id, "vulkan:%u", (unsigned)(*count)++);
    }
    if (*count) return LAP_OK;
    if (device_count)
        return LAP_FAIL(error, LAP_ERROR_DEVICE,
                        "no Vulkan device has version 1.1; update the driver or use the CPU");
    return LAP_FAIL(error, LAP_ERROR_DEVICE, "no Vulkan driver found a device; " LAP_VK_ADVICE);
}

lap_status lap_vk_list(lap_gpu_description descriptions[LAP_MAX_GPUS], size_t *count, lap_error *error) {
    lap_vk_instance vk;
    lap_vk_adapter adapters[LAP_MAX_GPUS];
    *count = 0;
    lap_status status = lap_vk_instance_open(&vk, error);
    if (status == LAP_OK) status = lap_vk_find_adapters(&vk, adapters, count, error);
    for (size_t i = 0; i < *count; i++) descriptions[i] = adapters[i].description;
    lap_vk_instance_close(&vk);
    return status;
}
