// What the driver says of a pipeline, through VK_KHR_pipeline_executable_properties.
#include "backend/gpu/vulkan/internal.h"

#define FUNCTION(device, name) \
    ((PFN_vk##name)(device)->vk.GetInstanceProcAddr((device)->vk.handle, "vk" #name))

static double value_of(const VkPipelineExecutableStatisticKHR *statistic) {
    switch (statistic->format) {
    case VK_PIPELINE_EXECUTABLE_STATISTIC_FORMAT_BOOL32_KHR: return statistic->value.b32;
    case VK_PIPELINE_EXECUTABLE_STATISTIC_FORMAT_INT64_KHR: return (double)statistic->value.i64;
    case VK_PIPELINE_EXECUTABLE_STATISTIC_FORMAT_UINT64_KHR: return (double)statistic->value.u64;
    default: return statistic->value.f64;
    }
}

static VkResult read_statistics(const lap_vk_device *device, const VkPipelineExecutableInfoKHR *info,
                                lap_arena *arena, lap_kernel_report *report) {
    PFN_vkGetPipelineExecutableStatisticsKHR get = FUNCTION(device, GetPipelineExecutableStatisticsKHR);
    uint32_t count = 0;
    VkResult result = get(device->handle, info, &count, NULL);
    if (result != VK_SUCCESS || !count) return result;
    VkPipelineExecutableStatisticKHR *theirs = LAP_NEW(arena, VkPipelineExecutableStatisticKHR, count);
    lap_kernel_statistic *ours = LAP_NEW(arena, lap_kernel_statistic, count);
    if (!theirs || !ours) return VK_ERROR_OUT_OF_HOST_MEMORY;
    for (uint32_t i = 0; i < count; i++)
        theirs[i].sType = VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_STATISTIC_KHR;
    result = get(device->handle, info, &count, theirs);
    for (uint32_t i = 0; i < count; i++)
        ours[i] = (lap_kernel_statistic){theirs[i].name, value_of(&theirs[i])};
    report->statistics = ours;
    report->statistic_count = count;
    return result;
}

// Drivers list the forms of a shader in the order that they make them, so the last is the machine code.
static VkResult read_code(const lap_vk_device *device, const VkPipelineExecutableInfoKHR *info,
                          lap_arena *arena, lap_kernel_report *report) {
    PFN_vkGetPipelineExecutableInternalRepresentationsKHR get =
        FUNCTION(device, GetPipelineExecutableInternalRepresentationsKHR);
    uint32_t count = 0;
    VkResult result = get(device->handle, info, &count, NULL);
    if (result != VK_SUCCESS || !count) return result;
    VkPipelineExecutableInternalRepresentationKHR *forms =
        LAP_NEW(arena, VkPipelineExecutableInternalRepresentationKHR, count);
    if (!forms) return VK_ERROR_OUT_OF_HOST_MEMORY;
    for (uint32_t i = 0; i < count; i++)
        forms[i].sType = VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_INTERNAL_REPRESENTATION_KHR;
    result = get(device->handle, info, &count, forms);
    VkPipelineExecutableInternalRepresentationKHR *last = &forms[count - 1];
    if (result != VK_SUCCESS || !last->isText) return result;
    report->code = last->pData = lap_arena_alloc(arena, last->dataSize + 1, 1);
    return last->pData ? get(device->handle, info, &count, forms) : VK_ERROR_OUT_OF_HOST_MEMORY;
}

lap_status lap_vk_inspect(lap_gpu *gpu, const lap_gpu_program *program, lap_arena *arena,
                          lap_kernel_report *report, lap_error *error) {
    const lap_vk_device *device = (const lap_vk_device *)gpu;
    if (!device->inspect) return LAP_OK;
    VkPipelineInfoKHR pipeline = {.sType = VK_STRUCTURE_TYPE_PIPELINE_INFO_KHR,
                                  .pipeline = program->pipeline};
    VkPipelineExecutableInfoKHR info = {.sType = VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_INFO_KHR,
                                        .pipeline = program->pipeline};
    uint32_t count = 0;
    VkResult result =
        FUNCTION(device, GetPipelineExecutablePropertiesKHR)(device->handle, &pipeline, &count, NULL);
    if (result == VK_SUCCESS && count) result = read_statistics(device, &info, arena, report);
    if (result == VK_SUCCESS && count && device->inspect == LAP_INSPECT_CODE)
        result = read_code(device, &info, arena, report);
    return lap_vk_check(result, "describe a shader", error);
}
