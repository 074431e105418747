// Stands in for libvulkan.so.1, and passes calls on to the one that REAL_LOADER names, but for a FAULT:
//
//     pipeline   no pipeline can be created
//     lost       the device is lost at the first submission
//     smallest   the device has the lowest limits that Vulkan allows
//     heap=N     its heaps have N bytes
#include <dlfcn.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

__attribute__((visibility("default"))) PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance,
                                                                                const char *name);

static PFN_vkGetPhysicalDeviceProperties2 real_properties;
static PFN_vkGetPhysicalDeviceMemoryProperties real_memory;

static const char *setting(const char *name) {
    const char *value = getenv(name);
    if (!value) abort();
    return value;
}

static VkResult no_pipelines(VkDevice device, VkPipelineCache cache, uint32_t count,
                             const VkComputePipelineCreateInfo *infos, const VkAllocationCallbacks *allocator,
                             VkPipeline *pipelines) {
    (void)device, (void)cache, (void)infos, (void)allocator;
    for (uint32_t i = 0; i < count; i++) pipelines[i] = VK_NULL_HANDLE;
    return VK_ERROR_INITIALIZATION_FAILED;
}

static VkResult lose_device(VkQueue queue, uint32_t count, const VkSubmitInfo *infos, VkFence fence) {
    (void)queue, (void)count, (void)infos, (void)fence;
    return VK_ERROR_DEVICE_LOST;
}

static void lowest_limits(VkPhysicalDevice device, VkPhysicalDeviceProperties2 *properties) {
    real_properties(device, properties);
    VkPhysicalDeviceLimits *limits = &properties->properties.limits;
    limits->maxImageDimension3D = 256;
    limits->maxUniformBufferRange = limits->maxComputeSharedMemorySize = 16384;
    limits->maxStorageBufferRange = 1 << 27;
    limits->maxPerStageDescriptorStorageBuffers = 4;
    limits->maxComputeWorkGroupInvocations = 128;
}

static void small_heaps(VkPhysicalDevice device, VkPhysicalDeviceMemoryProperties *memory) {
    real_memory(device, memory);
    for (uint32_t i = 0; i < memory->memoryHeapCount; i++)
        memory->memoryHeaps[i].size = strtoull(setting("FAULT") + strlen("heap="), NULL, 10);
}

static bool strikes(const char *fault, const char *function, const char *name) {
    return strncmp(setting("FAULT"), fault, strlen(fault)) == 0 && strcmp(name, function) == 0;
}

PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance, const char *name) {
    static PFN_vkGetInstanceProcAddr find;
    if (!find) {
        void *library = dlopen(setting("REAL_LOADER"), RTLD_NOW | RTLD_LOCAL);
        void *entry = library ? dlsym(library, "vkGetInstanceProcAddr") : NULL;
        if (!entry) abort();
        memcpy(&find, &entry, sizeof entry);
    }
    PFN_vkVoidFunction real = find(instance, name);
    if (strikes("pipeline", "vkCreateComputePipelines", name)) return (PFN_vkVoidFunction)no_pipelines;
    if (strikes("lost", "vkQueueSubmit", name)) return (PFN_vkVoidFunction)lose_device;
    if (strikes("smallest", "vkGetPhysicalDeviceProperties2", name)) {
        real_properties = (PFN_vkGetPhysicalDeviceProperties2)real;
        return (PFN_vkVoidFunction)lowest_limits;
    }
    if (strikes("heap=", "vkGetPhysicalDeviceMemoryProperties", name)) {
        real_memory = (PFN_vkGetPhysicalDeviceMemoryProperties)real;
        return (PFN_vkVoidFunction)small_heaps;
    }
    return real;
}
