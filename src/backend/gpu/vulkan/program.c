// Compute pipelines.
#include <stdio.h>
#include <stdlib.h>

#include "backend/gpu/vulkan/internal.h"

static VkResult create_layouts(const lap_vk_device *device, uint32_t storage_count,
                               lap_gpu_program *program) {
    VkDescriptorSetLayoutBinding bindings[LAP_MAX_BINDINGS + 1];
    for (uint32_t i = 0; i <= storage_count; i++) {
        uint32_t binding = i < storage_count ? i : LAP_MAX_BINDINGS;
        bindings[i] = (VkDescriptorSetLayoutBinding){binding, lap_vk_descriptor_type(binding), 1,
                                                     VK_SHADER_STAGE_COMPUTE_BIT, NULL};
    }
    VkDescriptorSetLayoutCreateInfo set = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                                           .bindingCount = storage_count + 1,
                                           .pBindings = bindings};
    VkResult result = device->vk.CreateDescriptorSetLayout(device->handle, &set, NULL, &program->set_layout);
    if (result != VK_SUCCESS) return result;

    VkPushConstantRange push = {VK_SHADER_STAGE_COMPUTE_BIT, 0, LAP_GPU_PUSH_BYTES};
    VkPipelineLayoutCreateInfo layout = {.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                         .setLayoutCount = 1,
                                         .pSetLayouts = &program->set_layout,
                                         .pushConstantRangeCount = 1,
                                         .pPushConstantRanges = &push};
    return device->vk.CreatePipelineLayout(device->handle, &layout, NULL, &program->layout);
}

static VkResult create_pipeline(lap_vk_device *device, const lap_specialization *specialization,
                                lap_gpu_program *program) {
    VkShaderModuleCreateInfo code = {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                     .codeSize = specialization->shader->bytes,
                                     .pCode = specialization->shader->words};
    VkShaderModule module;
    VkResult result = device->vk.CreateShaderModule(device->handle, &code, NULL, &module);
    if (result != VK_SUCCESS) return result;

    VkSpecializationMapEntry entries[LAP_CONSTANT_COUNT];
    for (uint32_t i = 0; i < LAP_CONSTANT_COUNT; i++)
        entries[i] = (VkSpecializationMapEntry){i, i * (uint32_t)sizeof(uint32_t), sizeof(uint32_t)};
    VkSpecializationInfo constants = {LAP_CONSTANT_COUNT, entries, sizeof specialization->constants,
                                      specialization->constants};
    VkComputePipelineCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                  .module = module,
                  .pName = "main",
                  .pSpecializationInfo = specialization->plain ? NULL : &constants},
        .layout = program->layout,
    };
    if (specialization->full_subgroups)
        info.stage.flags |= VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
    if (device->inspect) info.flags |= VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR;
    if (device->inspect == LAP_INSPECT_CODE)
        info.flags |= VK_PIPELINE_CREATE_CAPTURE_INTERNAL_REPRESENTATIONS_BIT_KHR;
    pthread_rwlock_rdlock(&device->cache.lock);
    result = device->vk.CreateComputePipelines(device->handle, lap_vk_cache_get(device), 1, &info, NULL,
                                               &program->pipeline);
    pthread_rwlock_unlock(&device->cache.lock);
    device->vk.DestroyShaderModule(device->handle, module, NULL);
    return result;
}

lap_status lap_vk_create_program(lap_gpu *gpu, const lap_specialization *specialization,
                                 lap_gpu_program **created, lap_error *error) {
    lap_vk_device *device = (lap_vk_device *)gpu;
    lap_gpu_program *program = calloc(1, sizeof *program);
    if (!program) return LAP_NO_MEMORY(error);
    VkResult result = create_layouts(device, specialization->bindings, program);
    if (result == VK_SUCCESS) result = create_pipeline(device, specialization, program);
    if (result == VK_SUCCESS) {
        *created = program;
        return LAP_OK;
    }
    lap_vk_free_program(gpu, program);
    char do_what[64];
    snprintf(do_what, sizeof do_what, "compile the %s shader", specialization->shader->name);
    return lap_vk_check(result, do_what, error);
}

void lap_vk_free_program(lap_gpu *gpu, lap_gpu_program *program) {
    const lap_vk_device *device = (const lap_vk_device *)gpu;
    if (program && !device->is_busy) {
        device->vk.DestroyPipeline(device->handle, program->pipeline, NULL);
        device->vk.DestroyPipelineLayout(device->handle, program->layout, NULL);
        device->vk.DestroyDescriptorSetLayout(device->handle, program->set_layout, NULL);
    }
    free(program);
}
