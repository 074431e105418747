// A Vulkan layer that swaps shaders for altered ones. tests/python/support/plantings.py makes those, and
// sets:
//
//     PLANTED  a folder. SHADER.spv replaces a shader, and SHADER-CONSTANTS.spv one variant of it. An
//              empty file fails to compile, and one of a single word takes the process down
//     PUSH     if set, only dispatches with these push constants get the altered shader
//     CHANCE   if set, only this many submissions in 100 do, as SEED draws them
//     WIDEN    if set, each output's binding is this many bytes longer, so that a stray write lands
//     LOG      a file that gets "SHADER CONSTANTS PUSH" for each timed dispatch, as it is submitted
//
// Those three are hashes. Every command buffer has a twin with the altered shaders, so that replays can
// differ.
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#define VK_NO_PROTOTYPES
#include <vulkan/vk_layer.h>

#include "base/arith.h"
#include "base/hash.h"
#include "base/random.h"

#define EXPORT __attribute__((visibility("default")))
#define ALLOCATOR const VkAllocationCallbacks *allocator
#define NEXT(name) ((PFN_vk##name)next_in_device(the_device, "vk" #name))

EXPORT PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance, const char *name);
EXPORT PFN_vkVoidFunction vkGetDeviceProcAddr(VkDevice device, const char *name);

enum { MOST_HANDLES = 8192, MOST_WORDS = 1 << 18 };

// What is known of a module, a pipeline, a buffer or a command buffer.
typedef struct entry {
    const void *handle;
    unsigned long long shader, constants, push, bytes;
    VkPipeline altered;
    VkCommandBuffer twin;
    const struct entry *bound;
    FILE *log; // once it has a timestamp
    char *log_text;
    size_t log_size;
} entry;

static PFN_vkGetInstanceProcAddr next_in_instance;
static PFN_vkGetDeviceProcAddr next_in_device;
static PFN_vkSetDeviceLoaderData adopt;
static VkInstance the_instance;
static VkDevice the_device;
static entry entries[MOST_HANDLES];
static uint64_t draws;

static entry *entry_of(const void *handle) {
    for (int pass = 0; pass < 2; pass++)
        for (entry *e = entries; e < entries + MOST_HANDLES; e++) {
            if (e->handle != (pass ? NULL : handle)) continue;
            e->handle = handle;
            return e;
        }
    abort();
}

static unsigned long long setting(const char *name, int base, unsigned long long otherwise) {
    const char *text = getenv(name);
    return text ? strtoull(text, NULL, base) : otherwise;
}

// The loader's own link in a chain of structures. Its instance and device forms start alike.
static void *find_link(const void *chain, VkStructureType type, VkLayerFunction function) {
    const VkLayerInstanceCreateInfo *link = chain;
    while (link->sType != type || link->function != function) link = link->pNext;
    return (void *)link;
}

static VkResult CreateInstance(const VkInstanceCreateInfo *info, ALLOCATOR, VkInstance *instance) {
    VkLayerInstanceCreateInfo *link =
        find_link(info->pNext, VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO, VK_LAYER_LINK_INFO);
    next_in_instance = link->u.pLayerInfo->pfnNextGetInstanceProcAddr;
    link->u.pLayerInfo = link->u.pLayerInfo->pNext;
    VkResult result =
        ((PFN_vkCreateInstance)next_in_instance(NULL, "vkCreateInstance"))(info, allocator, instance);
    the_instance = *instance;
    return result;
}

static VkResult CreateDevice(VkPhysicalDevice physical, const VkDeviceCreateInfo *info, ALLOCATOR,
                             VkDevice *device) {
    VkLayerDeviceCreateInfo *link =
        find_link(info->pNext, VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO, VK_LOADER_DATA_CALLBACK);
    adopt = link->u.pfnSetDeviceLoaderData;
    link = find_link(info->pNext, VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO, VK_LAYER_LINK_INFO);
    next_in_device = link->u.pLayerInfo->pfnNextGetDeviceProcAddr;
    link->u.pLayerInfo = link->u.pLayerInfo->pNext;
    VkResult result = ((PFN_vkCreateDevice)next_in_instance(the_instance, "vkCreateDevice"))(
        physical, info, allocator, device);
    the_device = *device;
    draws = setting("SEED", 10, 0);
    return result;
}

static VkResult CreateShaderModule(VkDevice device, const VkShaderModuleCreateInfo *info, ALLOCATOR,
                                   VkShaderModule *module) {
    VkResult result = NEXT(CreateShaderModule)(device, info, allocator, module);
    if (result == VK_SUCCESS)
        entry_of(*module)->shader = lap_hash(LAP_HASH_START, info->pCode, info->codeSize);
    return result;
}

static FILE *open_planted(const entry *pipeline) {
    char path[4096];
    const char *folder = getenv("PLANTED");
    if (!folder) return NULL;
    snprintf(path, sizeof path, "%s/%llx-%llx.spv", folder, pipeline->shader, pipeline->constants);
    FILE *file = fopen(path, "rb");
    snprintf(path, sizeof path, "%s/%llx.spv", folder, pipeline->shader);
    return file ? file : fopen(path, "rb");
}

static VkResult create_altered(VkComputePipelineCreateInfo info, entry *pipeline) {
    static uint32_t words[MOST_WORDS];
    FILE *file = open_planted(pipeline);
    if (!file) return VK_SUCCESS;
    VkShaderModuleCreateInfo code = {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                     .codeSize = fread(words, 1, sizeof words, file),
                                     .pCode = words};
    fclose(file);
    if (code.codeSize == 0) return VK_ERROR_UNKNOWN;
    if (code.codeSize == sizeof *words) raise(SIGKILL);
    VkResult result = NEXT(CreateShaderModule)(the_device, &code, NULL, &info.stage.module);
    if (result == VK_SUCCESS)
        result = NEXT(CreateComputePipelines)(the_device, VK_NULL_HANDLE, 1, &info, NULL, &pipeline->altered);
    if (result != VK_SUCCESS) abort();
    NEXT(DestroyShaderModule)(the_device, info.stage.module, NULL);
    return result;
}

static VkResult CreateComputePipelines(VkDevice device, VkPipelineCache cache, uint32_t count,
                                       const VkComputePipelineCreateInfo *info, ALLOCATOR,
                                       VkPipeline *pipeline) {
    const VkSpecializationInfo *constants = info->stage.pSpecializationInfo;
    entry *module = entry_of(info->stage.module), made = {.shader = module->shader};
    *module = (entry){0}; // each serves one pipeline
    made.constants = constants ? lap_hash(LAP_HASH_START, constants->pData, constants->dataSize) : 0;
    *pipeline = VK_NULL_HANDLE;
    VkResult result = create_altered(*info, &made);
    if (result == VK_SUCCESS)
        result = NEXT(CreateComputePipelines)(device, cache, count, info, allocator, pipeline);
    made.handle = *pipeline;
    if (result == VK_SUCCESS) *entry_of(*pipeline) = made;
    return result;
}

static void DestroyPipeline(VkDevice device, VkPipeline pipeline, ALLOCATOR) {
    if (!pipeline) return;
    NEXT(DestroyPipeline)(device, entry_of(pipeline)->altered, NULL);
    NEXT(DestroyPipeline)(device, pipeline, allocator);
    *entry_of(pipeline) = (entry){0};
}

static VkResult CreateBuffer(VkDevice device, const VkBufferCreateInfo *info, ALLOCATOR, VkBuffer *buffer) {
    VkResult result = NEXT(CreateBuffer)(device, info, allocator, buffer);
    if (result == VK_SUCCESS) entry_of(*buffer)->bytes = info->size;
    return result;
}

// The first write is the output's.
static void UpdateDescriptorSets(VkDevice device, uint32_t count, const VkWriteDescriptorSet *writes,
                                 uint32_t copy_count, const VkCopyDescriptorSet *copies) {
    VkWriteDescriptorSet first = *writes;
    VkDescriptorBufferInfo wider = *first.pBufferInfo;
    wider.range =
        LAP_MIN(wider.range + setting("WIDEN", 10, 0), entry_of(wider.buffer)->bytes - wider.offset);
    first.pBufferInfo = &wider;
    NEXT(UpdateDescriptorSets)(device, count, writes, copy_count, copies);
    NEXT(UpdateDescriptorSets)(device, 1, &first, 0, NULL);
}

static VkResult AllocateCommandBuffers(VkDevice device, const VkCommandBufferAllocateInfo *info,
                                       VkCommandBuffer *buffer) {
    VkCommandBuffer twin;
    if (NEXT(AllocateCommandBuffers)(device, info, &twin) != VK_SUCCESS || adopt(device, twin) != VK_SUCCESS)
        abort();
    VkResult result = NEXT(AllocateCommandBuffers)(device, info, buffer);
    if (result == VK_SUCCESS) *entry_of(*buffer) = (entry){.handle = *buffer, .twin = twin};
    return result;
}

static void FreeCommandBuffers(VkDevice device, VkCommandPool pool, uint32_t count,
                               const VkCommandBuffer *buffer) {
    entry *e = entry_of(*buffer);
    NEXT(FreeCommandBuffers)(device, pool, 1, &e->twin);
    NEXT(FreeCommandBuffers)(device, pool, count, buffer);
    if (e->log) fclose(e->log);
    free(e->log_text);
    *e = (entry){0};
}

#define IN_BOTH(name, ...) (NEXT(name)(entry_of(buffer)->twin, __VA_ARGS__), NEXT(name)(buffer, __VA_ARGS__))

static VkResult BeginCommandBuffer(VkCommandBuffer buffer, const VkCommandBufferBeginInfo *info) {
    return IN_BOTH(BeginCommandBuffer, info);
}

static VkResult EndCommandBuffer(VkCommandBuffer buffer) {
    NEXT(EndCommandBuffer)(entry_of(buffer)->twin);
    return NEXT(EndCommandBuffer)(buffer);
}

static void CmdPipelineBarrier(VkCommandBuffer buffer, VkPipelineStageFlags before,
                               VkPipelineStageFlags after, VkDependencyFlags flags, uint32_t count,
                               const VkMemoryBarrier *barriers, uint32_t buffer_count,
                               const VkBufferMemoryBarrier *buffers, uint32_t image_count,
                               const VkImageMemoryBarrier *images) {
    IN_BOTH(CmdPipelineBarrier, before, after, flags, count, barriers, buffer_count, buffers, image_count,
            images);
}

static void CmdBindDescriptorSets(VkCommandBuffer buffer, VkPipelineBindPoint point, VkPipelineLayout layout,
                                  uint32_t first, uint32_t count, const VkDescriptorSet *sets,
                                  uint32_t offset_count, const uint32_t *offsets) {
    IN_BOTH(CmdBindDescriptorSets, point, layout, first, count, sets, offset_count, offsets);
}

static void CmdFillBuffer(VkCommandBuffer buffer, VkBuffer target, VkDeviceSize offset, VkDeviceSize size,
                          uint32_t word) {
    IN_BOTH(CmdFillBuffer, target, offset, size, word);
}

static void CmdCopyBuffer(VkCommandBuffer buffer, VkBuffer source, VkBuffer target, uint32_t count,
                          const VkBufferCopy *regions) {
    IN_BOTH(CmdCopyBuffer, source, target, count, regions);
}

static void CmdResetQueryPool(VkCommandBuffer buffer, VkQueryPool pool, uint32_t first, uint32_t count) {
    entry *e = entry_of(buffer);
    e->log = open_memstream(&e->log_text, &e->log_size);
    IN_BOTH(CmdResetQueryPool, pool, first, count);
}

static void CmdWriteTimestamp(VkCommandBuffer buffer, VkPipelineStageFlagBits stage, VkQueryPool pool,
                              uint32_t query) {
    IN_BOTH(CmdWriteTimestamp, stage, pool, query);
}

static void CmdBindPipeline(VkCommandBuffer buffer, VkPipelineBindPoint point, VkPipeline pipeline) {
    entry_of(buffer)->bound = entry_of(pipeline);
    IN_BOTH(CmdBindPipeline, point, pipeline);
}

// The first word only says where a cut dispatch goes on.
static void CmdPushConstants(VkCommandBuffer buffer, VkPipelineLayout layout, VkShaderStageFlags stages,
                             uint32_t offset, uint32_t size, const void *values) {
    entry_of(buffer)->push = lap_hash(LAP_HASH_START, (const uint32_t *)values + 1, size - sizeof(uint32_t));
    IN_BOTH(CmdPushConstants, layout, stages, offset, size, values);
}

static void CmdDispatch(VkCommandBuffer buffer, uint32_t x, uint32_t y, uint32_t z) {
    const entry *e = entry_of(buffer);
    if (e->log) fprintf(e->log, "%llx %llx %llx\n", e->bound->shader, e->bound->constants, e->push);
    if (e->bound->altered && setting("PUSH", 16, e->push) == e->push)
        NEXT(CmdBindPipeline)(e->twin, VK_PIPELINE_BIND_POINT_COMPUTE, e->bound->altered);
    IN_BOTH(CmdDispatch, x, y, z);
}

static VkResult QueueSubmit(VkQueue queue, uint32_t count, const VkSubmitInfo *infos, VkFence fence) {
    entry *e = entry_of(*infos->pCommandBuffers);
    const char *path = getenv("LOG");
    FILE *log = e->log && path && fflush(e->log) == 0 ? fopen(path, "a") : NULL;
    if (log) fputs(e->log_text, log);
    if (log) fclose(log);
    VkSubmitInfo info = *infos;
    if (lap_random(&draws) % 100 < setting("CHANCE", 10, 100)) info.pCommandBuffers = &e->twin;
    return NEXT(QueueSubmit)(queue, count, &info, fence);
}

static PFN_vkVoidFunction find_ours(const char *name) {
    // clang-format off
#define X(function) {"vk" #function, (PFN_vkVoidFunction)(function)}
    static const struct { const char *name; PFN_vkVoidFunction function; } ours[] = {
        {"vkGetDeviceProcAddr", (PFN_vkVoidFunction)vkGetDeviceProcAddr}, X(CreateInstance), X(CreateDevice),
        X(CreateShaderModule), X(CreateComputePipelines), X(DestroyPipeline), X(CreateBuffer), X(UpdateDescriptorSets),
        X(AllocateCommandBuffers), X(FreeCommandBuffers), X(BeginCommandBuffer), X(EndCommandBuffer),
        X(CmdPipelineBarrier), X(CmdBindDescriptorSets), X(CmdFillBuffer), X(CmdCopyBuffer), X(CmdResetQueryPool),
        X(CmdWriteTimestamp), X(CmdBindPipeline), X(CmdPushConstants), X(CmdDispatch), X(QueueSubmit),
    };
    // clang-format on
    for (size_t i = 0; i < LAP_COUNT(ours); i++)
        if (strcmp(name, ours[i].name) == 0) return ours[i].function;
    return NULL;
}

PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance, const char *name) {
    PFN_vkVoidFunction ours = find_ours(name);
    return ours || !next_in_instance ? ours : next_in_instance(instance, name);
}

PFN_vkVoidFunction vkGetDeviceProcAddr(VkDevice device, const char *name) {
    PFN_vkVoidFunction ours = find_ours(name);
    return ours ? ours : next_in_device(device, name);
}
