// Shared by the files of the Vulkan device.
#ifndef LAP_BACKEND_GPU_VULKAN_INTERNAL_H
#define LAP_BACKEND_GPU_VULKAN_INTERNAL_H

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include "backend/gpu/device/api.h"
#include "os/async.h"

// clang-format off
#define LAP_VULKAN_FUNCTIONS(X) \
    X(DestroyInstance) X(EnumeratePhysicalDevices) X(EnumerateDeviceExtensionProperties) \
    X(GetPhysicalDeviceProperties) X(GetPhysicalDeviceProperties2) X(GetPhysicalDeviceFeatures2) \
    X(GetPhysicalDeviceMemoryProperties) X(GetPhysicalDeviceMemoryProperties2) \
    X(GetPhysicalDeviceQueueFamilyProperties) \
    X(CreateDevice) X(DestroyDevice) X(GetDeviceQueue) X(QueueSubmit) \
    X(CreateFence) X(DestroyFence) X(ResetFences) X(GetFenceStatus) X(WaitForFences) \
    X(CreateBuffer) X(DestroyBuffer) X(GetBufferMemoryRequirements) X(BindBufferMemory) \
    X(AllocateMemory) X(FreeMemory) X(MapMemory) \
    X(CreateShaderModule) X(DestroyShaderModule) X(CreateComputePipelines) X(DestroyPipeline) \
    X(CreatePipelineCache) X(DestroyPipelineCache) X(GetPipelineCacheData) X(MergePipelineCaches) \
    X(CreatePipelineLayout) X(DestroyPipelineLayout) X(CreateDescriptorSetLayout) X(DestroyDescriptorSetLayout) \
    X(CreateDescriptorPool) X(DestroyDescriptorPool) X(AllocateDescriptorSets) X(UpdateDescriptorSets) \
    X(CreateCommandPool) X(DestroyCommandPool) X(AllocateCommandBuffers) X(FreeCommandBuffers) \
    X(BeginCommandBuffer) X(EndCommandBuffer) X(CmdBindPipeline) X(CmdBindDescriptorSets) X(CmdPushConstants) \
    X(CmdDispatch) X(CmdCopyBuffer) X(CmdFillBuffer) X(CmdPipelineBarrier) \
    X(CreateQueryPool) X(DestroyQueryPool) X(CmdResetQueryPool) X(CmdWriteTimestamp) X(GetQueryPoolResults)
// clang-format on

typedef struct lap_vk_instance {
    void *library;
    VkInstance handle;
    uint32_t version; // that it was created for
    PFN_vkGetInstanceProcAddr GetInstanceProcAddr;
#define X(name) PFN_vk##name name;
    LAP_VULKAN_FUNCTIONS(X)
#undef X
} lap_vk_instance;

typedef struct lap_vk_clock {
    uint32_t bits; // 0 without timestamps
    double tick;   // in seconds
} lap_vk_clock;

typedef struct lap_vk_adapter {
    VkPhysicalDevice handle;
    lap_vk_clock clock;
    uint32_t queue_family;
    bool inspectable;  // it tells what it compiles shaders to
    bool hides_resets; // see device.c
    lap_gpu_description description;
} lap_vk_adapter;

#if defined(__ANDROID__) // whose drivers come only with the system
#define LAP_VK_ADVICE "use OpenCL or the CPU"
#elif defined(__APPLE__)
#define LAP_VK_ADVICE "install MoltenVK (Homebrew: molten-vk) or use the CPU"
#else
#define LAP_VK_ADVICE                                                                                      \
    "install your GPU's Vulkan driver (on Debian, mesa-vulkan-drivers), check access to /dev/dri, or use " \
    "the CPU"
#endif

// What a device is asked for beyond Vulkan 1.1. It points into itself.
typedef struct lap_vk_features {
    VkPhysicalDeviceShaderFloat16Int8Features half;
    VkPhysicalDeviceSubgroupSizeControlFeatures subgroups;
    VkPhysicalDeviceShaderIntegerDotProductFeatures dots;
    VkPhysicalDeviceVulkanMemoryModelFeatures memory_model;
    VkPhysicalDeviceCooperativeMatrixFeaturesNV matrix; // Khronos's has the same members
    VkPhysicalDevicePipelineExecutablePropertiesFeaturesKHR inspection;
    void *chain;
    const char *extensions[7];
    uint32_t extension_count;
} lap_vk_features;

typedef struct lap_vk_cache {
    VkPipelineCache handle;
    const char *path;
    size_t bytes; // when it was last read or written
    lap_async opening;
    pthread_rwlock_t lock; // compiling shares it, and merging another cache in needs it alone
} lap_vk_cache;

typedef struct lap_vk_device {
    lap_gpu base;
    lap_vk_instance vk;
    VkPhysicalDevice physical;
    VkPhysicalDeviceMemoryProperties memory;
    bool tells_budget; // it has VK_EXT_memory_budget
    VkDevice handle;
    VkQueue queue;
    lap_vk_clock clock;
    VkCommandPool commands;
    pthread_mutex_t commands_lock; // Vulkan lets one thread at a time record into a pool, or free from it
    VkFence fence;
    VkResult failure;    // of a run; nothing runs after it
    atomic_bool is_busy; // a submission has not been seen to end, so nothing that it uses may be destroyed
    bool hides_resets;
    bool should_poll; // the last run was over within the time that polling is worth
    lap_inspection inspect;
    lap_vk_cache cache;
    lap_arena arena;
} lap_vk_device;

typedef struct lap_vk_buffer {
    lap_gpu_buffer base;
    VkBuffer handle;
    VkDeviceMemory memory;
} lap_vk_buffer;

struct lap_gpu_program {
    VkDescriptorSetLayout set_layout;
    VkPipelineLayout layout;
    VkPipeline pipeline;
};

struct lap_gpu_recording {
    VkCommandBuffer commands;
    VkDescriptorPool descriptors;
    VkQueryPool queries; // the start, and then the stamps
    uint32_t stamps;
};

// Close it after a failure too.
lap_status lap_vk_instance_open(lap_vk_instance *vk, lap_error *error);
void lap_vk_instance_close(lap_vk_instance *vk);

// Fails rather than find none.
lap_status lap_vk_find_adapters(const lap_vk_instance *vk, lap_vk_adapter adapters[LAP_MAX_GPUS],
                                size_t *count, lap_error *error);

lap_status lap_vk_list(lap_gpu_description descriptions[LAP_MAX_GPUS], size_t *count, lap_error *error);

bool lap_vk_has_extension(const lap_vk_instance *vk, VkPhysicalDevice device, const char *name);
// Fills in f16 arithmetic, its denormals and cooperative matrices, and takes subgroups away unless they can
// be full. `modern` is Vulkan 1.2 or later.
void lap_vk_find_features(const lap_vk_instance *vk, VkPhysicalDevice device, bool modern,
                          lap_gpu_description *description);
// Those that the limits count on.
void lap_vk_request_features(const lap_vk_instance *vk, VkPhysicalDevice device, const lap_gpu_limits *limits,
                             bool inspect, lap_vk_features *features);

// Starts to give the device its pipeline cache, with what earlier processes left in the folder.
void lap_vk_cache_open(lap_vk_device *device, const char *folder);
// Waits for that. VK_NULL_HANDLE if the device must do without one.
VkPipelineCache lap_vk_cache_get(lap_vk_device *device);

// Makes a failed result an error that reads "Vulkan cannot DO_WHAT: ...".
lap_status lap_vk_check(VkResult result, const char *do_what, lap_error *error);

// The methods of lap_gpu_methods.
lap_status lap_vk_create_buffer(lap_gpu *gpu, size_t bytes, bool for_host, lap_gpu_buffer **created,
                                lap_error *error);
void lap_vk_free_buffer(lap_gpu *gpu, lap_gpu_buffer *base);
lap_status lap_vk_create_program(lap_gpu *gpu, const lap_specialization *specialization,
                                 lap_gpu_program **created, lap_error *error);
void lap_vk_free_program(lap_gpu *gpu, lap_gpu_program *program);
void lap_vk_keep_programs(lap_gpu *gpu);
uint64_t lap_vk_free_bytes(const lap_gpu *gpu);
lap_status lap_vk_inspect(lap_gpu *gpu, const lap_gpu_program *program, lap_arena *arena,
                          lap_kernel_report *report, lap_error *error);
lap_status lap_vk_record(lap_gpu *gpu, const lap_gpu_command *commands, size_t count,
                         lap_gpu_recording **recorded, lap_error *error);
void lap_vk_free_recording(lap_gpu *gpu, lap_gpu_recording *recording);
lap_status lap_vk_read_stamps(lap_gpu *gpu, const lap_gpu_recording *recording, double *seconds,
                              lap_error *error);

static inline VkDescriptorType lap_vk_descriptor_type(uint32_t binding) {
    return binding == LAP_MAX_BINDINGS ? VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER
                                       : VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
}

#endif
