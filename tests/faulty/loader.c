// Stands in for libvulkan.so.1, and passes calls on to the one that REAL_LOADER names, but for the faults
// that FAULT lists. An N counts calls, from 1.
//
//     pipeline      no pipeline can be created
//     subgroups     none can whose shader has subgroup operations
//     allocation=N  that allocation of device memory fails
//     object=N      that creation of any other object fails
//     most=BYTES    allocations fail beyond that total, whatever the heap says
//     lost=N        the device is lost at that submission
//     hang=N        that submission's fence never signals
//     reset=N       that submission does nothing, and its fence signals
//     stall=N       that submission takes a second
//     slow=MICROS   each workgroup takes that long
//     smallest      the device has the lowest limits that Vulkan allows
//     heap=BYTES    its heaps have that size
//     budget=BYTES  of which that much is free before the first allocation
//     uncached      it has no memory that the host caches
//     hardware      it is an integrated GPU
//     broadcom      it has that vendor
//     partial       it cannot promise full subgroups
//
// TRACE names a file that gets a line for each use of the device.
#include <dlfcn.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

__attribute__((visibility("default"))) PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance,
                                                                                const char *name);

enum {
    OP_CAPABILITY = 17,
    FIRST_SUBGROUP_CAPABILITY = 61,
    LAST_SUBGROUP_CAPABILITY = 68,
    MOST_HANDLES = 4096,
    MOST_REPLACED = 64,
};

// What is known of a handle: an allocation's bytes, or a command buffer's workgroups.
typedef struct entry {
    const void *handle;
    unsigned long long amount;
} entry;

static PFN_vkGetInstanceProcAddr find;
static entry entries[MOST_HANDLES];
static unsigned long long allocations, submissions, allocated;
static _Atomic unsigned long long objects;
static bool shader_has_subgroups, hung, stalled;
static VkDevice hung_device;

// The real loader's functions, which serve any instance. The one that they came from may be gone.
static struct {
    const char *name;
    PFN_vkVoidFunction function;
} replaced[MOST_REPLACED];

static PFN_vkVoidFunction real(const char *name) {
    for (size_t i = 0; i < MOST_REPLACED; i++)
        if (replaced[i].name && strcmp(replaced[i].name, name) == 0) return replaced[i].function;
    abort();
}

#define REAL(name) ((PFN_vk##name)real("vk" #name))
#define ALLOCATOR const VkAllocationCallbacks *allocator

static bool has(const char *fault) {
    const char *faults = getenv("FAULT");
    return faults && strstr(faults, fault);
}

// 0 if the fault is not listed.
static unsigned long long amount(const char *fault) {
    const char *faults = getenv("FAULT"), *at = faults ? strstr(faults, fault) : NULL;
    return at ? strtoull(at + strlen(fault), NULL, 10) : 0;
}

// A long line takes several writes, and another thread may have one too.
__attribute__((format(printf, 1, 2))) static void trace(const char *format, ...) {
    const char *path = getenv("TRACE");
    FILE *file = path ? fopen(path, "a") : NULL;
    if (!file) return;
    flock(fileno(file), LOCK_EX); // until it is closed
    va_list arguments;
    va_start(arguments, format);
    vfprintf(file, format, arguments);
    va_end(arguments);
    fclose(file);
}

static entry *entry_of(const void *handle) {
    for (int pass = 0; pass < 2; pass++)
        for (entry *e = entries; e < entries + MOST_HANDLES; e++) {
            if (e->handle != (pass ? NULL : handle)) continue;
            e->handle = handle;
            return e;
        }
    abort();
}

static void GetPhysicalDeviceProperties(VkPhysicalDevice device, VkPhysicalDeviceProperties *properties) {
    REAL(GetPhysicalDeviceProperties)(device, properties);
    if (has("broadcom")) properties->vendorID = 0x14e4;
}

static void GetPhysicalDeviceFeatures2(VkPhysicalDevice device, VkPhysicalDeviceFeatures2 *features) {
    REAL(GetPhysicalDeviceFeatures2)(device, features);
    for (VkBaseOutStructure *next = features->pNext; next && has("partial"); next = next->pNext)
        if (next->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES)
            ((VkPhysicalDeviceSubgroupSizeControlFeatures *)next)->computeFullSubgroups = VK_FALSE;
}

static void GetPhysicalDeviceProperties2(VkPhysicalDevice device, VkPhysicalDeviceProperties2 *properties) {
    REAL(GetPhysicalDeviceProperties2)(device, properties);
    VkPhysicalDeviceLimits *limits = &properties->properties.limits;
    if (has("hardware")) properties->properties.deviceType = VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU;
    if (!has("smallest")) return;
    limits->maxImageDimension3D = 256;
    limits->maxUniformBufferRange = limits->maxComputeSharedMemorySize = 16384;
    limits->maxStorageBufferRange = 1 << 27;
    limits->maxPerStageDescriptorStorageBuffers = 4;
    limits->maxComputeWorkGroupInvocations = 128;
}

static void GetPhysicalDeviceMemoryProperties(VkPhysicalDevice device,
                                              VkPhysicalDeviceMemoryProperties *memory) {
    REAL(GetPhysicalDeviceMemoryProperties)(device, memory);
    for (uint32_t i = 0; has("heap=") && i < memory->memoryHeapCount; i++)
        memory->memoryHeaps[i].size = amount("heap=");
    for (uint32_t i = 0; has("uncached") && i < memory->memoryTypeCount; i++)
        memory->memoryTypes[i].propertyFlags &= ~(VkMemoryPropertyFlags)VK_MEMORY_PROPERTY_HOST_CACHED_BIT;
}

static VkResult EnumerateDeviceExtensionProperties(VkPhysicalDevice device, const char *layer,
                                                   uint32_t *count, VkExtensionProperties *extensions) {
    VkResult result = REAL(EnumerateDeviceExtensionProperties)(device, layer, count, extensions);
    if (has("budget=") && extensions)
        *extensions = (VkExtensionProperties){VK_EXT_MEMORY_BUDGET_EXTENSION_NAME, 1};
    return result;
}

static void GetPhysicalDeviceMemoryProperties2(VkPhysicalDevice device,
                                               VkPhysicalDeviceMemoryProperties2 *memory) {
    VkPhysicalDeviceMemoryBudgetPropertiesEXT *budget = memory->pNext;
    if (!has("budget=")) REAL(GetPhysicalDeviceMemoryProperties2)(device, memory);
    for (uint32_t i = 0; has("budget=") && i < VK_MAX_MEMORY_HEAPS; i++) {
        budget->heapUsage[i] = (1 << 20) + allocated;
        budget->heapBudget[i] = (1 << 20) + amount("budget=");
    }
}

static VkResult CreateDevice(VkPhysicalDevice physical, const VkDeviceCreateInfo *info, ALLOCATOR,
                             VkDevice *device) {
    for (uint32_t i = 0; i < info->enabledExtensionCount; i++)
        trace("extension %s\n", info->ppEnabledExtensionNames[i]);
    trace("opened\n");
    hung = false;
    return REAL(CreateDevice)(physical, info, allocator, device);
}

static void DestroyDevice(VkDevice device, ALLOCATOR) {
    trace("closed\n");
    REAL(DestroyDevice)(device, allocator);
}

static VkResult AllocateMemory(VkDevice device, const VkMemoryAllocateInfo *info, ALLOCATOR,
                               VkDeviceMemory *memory) {
    unsigned long long bytes = info->allocationSize;
    trace("allocation %llu %llu\n", bytes, allocated + bytes);
    if (++allocations == amount("allocation=") || (has("most=") && allocated + bytes > amount("most=")))
        return VK_ERROR_OUT_OF_DEVICE_MEMORY;
    VkResult result = REAL(AllocateMemory)(device, info, allocator, memory);
    if (result == VK_SUCCESS) allocated += entry_of(*memory)->amount = bytes;
    return result;
}

// A submission that has not ended may use any of its device's objects.
static void check_idle(VkDevice device) {
    if (device == hung_device) trace("misuse\n");
}

#define DESTRUCTION(name, Handle)                                 \
    static void name(VkDevice device, Handle handle, ALLOCATOR) { \
        check_idle(device);                                       \
        REAL(name)(device, handle, allocator);                    \
    }
DESTRUCTION(DestroyBuffer, VkBuffer)
DESTRUCTION(DestroyCommandPool, VkCommandPool)
DESTRUCTION(DestroyDescriptorPool, VkDescriptorPool)
DESTRUCTION(DestroyFence, VkFence)
DESTRUCTION(DestroyPipeline, VkPipeline)

static void FreeMemory(VkDevice device, VkDeviceMemory memory, ALLOCATOR) {
    check_idle(device);
    if (memory) allocated -= entry_of(memory)->amount;
    if (memory) *entry_of(memory) = (entry){0};
    trace("remaining %llu\n", allocated);
    REAL(FreeMemory)(device, memory, allocator);
}

static bool object_fails(void) {
    trace("object\n");
    return ++objects == amount("object=");
}

#define CREATION(name, Info, Handle)                                                                       \
    static VkResult name(VkDevice device, const Info *info, ALLOCATOR, __typeof__(Handle) *handle) {       \
        return object_fails() ? VK_ERROR_OUT_OF_HOST_MEMORY : REAL(name)(device, info, allocator, handle); \
    }
CREATION(CreateBuffer, VkBufferCreateInfo, VkBuffer)
CREATION(CreateCommandPool, VkCommandPoolCreateInfo, VkCommandPool)
CREATION(CreateDescriptorPool, VkDescriptorPoolCreateInfo, VkDescriptorPool)
CREATION(CreateFence, VkFenceCreateInfo, VkFence)
CREATION(CreatePipelineLayout, VkPipelineLayoutCreateInfo, VkPipelineLayout)

static VkResult CreatePipelineCache(VkDevice device, const VkPipelineCacheCreateInfo *info, ALLOCATOR,
                                    VkPipelineCache *cache) {
    trace("cache %zu\n", info->initialDataSize);
    return object_fails() ? VK_ERROR_OUT_OF_HOST_MEMORY
                          : REAL(CreatePipelineCache)(device, info, allocator, cache);
}

static VkResult CreateDescriptorSetLayout(VkDevice device, const VkDescriptorSetLayoutCreateInfo *info,
                                          ALLOCATOR, VkDescriptorSetLayout *layout) {
    unsigned count = 0;
    for (uint32_t i = 0; i < info->bindingCount; i++)
        count += info->pBindings[i].descriptorType == VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
    trace("bindings %u\n", count);
    return object_fails() ? VK_ERROR_OUT_OF_HOST_MEMORY
                          : REAL(CreateDescriptorSetLayout)(device, info, allocator, layout);
}

static void trace_words(const char *name, const uint32_t *words, size_t bytes) {
    char *text = calloc(bytes + 1, 2);
    if (!text) abort();
    for (size_t i = 0; i < bytes / 4; i++) snprintf(text + 8 * i, 9, "%08x", words[i]);
    trace("%s %s\n", name, text);
    free(text);
}

static VkResult CreateShaderModule(VkDevice device, const VkShaderModuleCreateInfo *info, ALLOCATOR,
                                   VkShaderModule *module) {
    shader_has_subgroups = false;
    for (const uint32_t *at = info->pCode + 5; (*at & 0xffff) == OP_CAPABILITY; at += 2)
        shader_has_subgroups |= at[1] >= FIRST_SUBGROUP_CAPABILITY && at[1] <= LAST_SUBGROUP_CAPABILITY;
    trace_words("shader", info->pCode, info->codeSize);
    return object_fails() ? VK_ERROR_OUT_OF_HOST_MEMORY
                          : REAL(CreateShaderModule)(device, info, allocator, module);
}

static VkResult CreateComputePipelines(VkDevice device, VkPipelineCache cache, uint32_t count,
                                       const VkComputePipelineCreateInfo *infos, ALLOCATOR,
                                       VkPipeline *pipelines) {
    const VkSpecializationInfo *constants = infos->stage.pSpecializationInfo;
    if (constants) trace_words("constants", constants->pData, constants->dataSize);
    if (shader_has_subgroups)
        trace("subgroups %d\n",
              !!(infos->stage.flags & VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT));
    *pipelines = VK_NULL_HANDLE;
    if (has("pipeline") || (has("subgroups") && shader_has_subgroups)) return VK_ERROR_INITIALIZATION_FAILED;
    return REAL(CreateComputePipelines)(device, cache, count, infos, allocator, pipelines);
}

static void UpdateDescriptorSets(VkDevice device, uint32_t count, const VkWriteDescriptorSet *writes,
                                 uint32_t copy_count, const VkCopyDescriptorSet *copies) {
    for (const VkWriteDescriptorSet *write = writes; write < writes + count; write++)
        trace("range %llu %llu\n", (unsigned long long)write->pBufferInfo->range,
              (unsigned long long)write->pBufferInfo->offset);
    REAL(UpdateDescriptorSets)(device, count, writes, copy_count, copies);
}

static void CmdDispatch(VkCommandBuffer buffer, uint32_t x, uint32_t y, uint32_t z) {
    trace("groups %u %u %u\n", x, y, z);
    entry_of(buffer)->amount += (unsigned long long)x * y * z;
    REAL(CmdDispatch)(buffer, x, y, z);
}

static void FreeCommandBuffers(VkDevice device, VkCommandPool pool, uint32_t count,
                               const VkCommandBuffer *buffers) {
    check_idle(device);
    *entry_of(*buffers) = (entry){0};
    REAL(FreeCommandBuffers)(device, pool, count, buffers);
}

static VkResult QueueSubmit(VkQueue queue, uint32_t count, const VkSubmitInfo *infos, VkFence fence) {
    unsigned long long groups = entry_of(*infos->pCommandBuffers)->amount;
    trace("submission %llu\n", groups);
    if (++submissions == amount("lost=")) return VK_ERROR_DEVICE_LOST;
    hung = submissions == amount("hang=");
    stalled = submissions == amount("stall=");
    if (submissions == amount("reset=")) count = 0;
    usleep((useconds_t)(groups * amount("slow=")));
    return hung ? VK_SUCCESS : REAL(QueueSubmit)(queue, count, infos, fence);
}

static VkResult GetFenceStatus(VkDevice device, VkFence fence) {
    return stalled ? VK_NOT_READY : REAL(GetFenceStatus)(device, fence);
}

// The time passes at once.
static VkResult WaitForFences(VkDevice device, uint32_t count, const VkFence *fences, VkBool32 all,
                              uint64_t timeout) {
    if (stalled && timeout < 1000000000) return VK_TIMEOUT;
    if (!hung) return REAL(WaitForFences)(device, count, fences, all, timeout);
    hung_device = device;
    trace("waited %llu\n", (unsigned long long)timeout / 1000000000);
    return VK_TIMEOUT;
}

PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance, const char *name) {
    if (!find) {
        const char *path = getenv("REAL_LOADER");
        void *library = path ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : NULL;
        void *address = library ? dlsym(library, "vkGetInstanceProcAddr") : NULL;
        if (!address) abort();
        memcpy(&find, &address, sizeof address);
    }
    // clang-format off
#define X(function) {"vk" #function, (PFN_vkVoidFunction)(function)}
    static const struct { const char *name; PFN_vkVoidFunction function; } ours[] = {
        X(GetPhysicalDeviceProperties2), X(GetPhysicalDeviceMemoryProperties), X(GetPhysicalDeviceMemoryProperties2),
        X(EnumerateDeviceExtensionProperties), X(CreateDevice), X(AllocateMemory), X(FreeMemory), X(CreateBuffer),
        X(CreateCommandPool), X(CreateDescriptorPool), X(CreateFence), X(CreatePipelineLayout), X(CreatePipelineCache),
        X(CreateDescriptorSetLayout), X(CreateShaderModule), X(CreateComputePipelines), X(UpdateDescriptorSets),
        X(CmdDispatch), X(FreeCommandBuffers), X(QueueSubmit), X(WaitForFences), X(GetFenceStatus),
        X(GetPhysicalDeviceProperties), X(GetPhysicalDeviceFeatures2), X(DestroyBuffer), X(DestroyCommandPool),
        X(DestroyDescriptorPool), X(DestroyFence), X(DestroyPipeline), X(DestroyDevice),
    };
    // clang-format on
    for (size_t i = 0; i < sizeof ours / sizeof *ours; i++) {
        if (strcmp(name, ours[i].name) != 0) continue;
        replaced[i].function = find(instance, name);
        replaced[i].name = ours[i].name;
        return ours[i].function;
    }
    return find(instance, name);
}
