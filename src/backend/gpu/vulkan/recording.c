// Command buffers that are recorded once and replayed.
#include <stdlib.h>

#include "backend/gpu/vulkan/internal.h"

#define ALL_STAGES (VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT)

static VkBuffer handle_of(const lap_gpu_range *range) {
    return ((const lap_vk_buffer *)range->buffer)->handle;
}

// The stages of the commands from the first up to the next barrier.
static VkPipelineStageFlags stages_of(const lap_gpu_command *commands, size_t count) {
    VkPipelineStageFlags stages = 0;
    for (size_t i = 0; i < count && (i == 0 || !commands[i].barrier); i++)
        stages |= commands[i].action == LAP_GPU_DISPATCH ? VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT
                                                         : VK_PIPELINE_STAGE_TRANSFER_BIT;
    return stages;
}

static void add_barrier(const lap_vk_device *device, VkCommandBuffer buffer, VkPipelineStageFlags before,
                        VkPipelineStageFlags after) {
    VkMemoryBarrier barrier = {.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER};
    if (before & VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT) barrier.srcAccessMask |= VK_ACCESS_SHADER_WRITE_BIT;
    if (before & VK_PIPELINE_STAGE_TRANSFER_BIT) barrier.srcAccessMask |= VK_ACCESS_TRANSFER_WRITE_BIT;
    if (after & VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT)
        barrier.dstAccessMask |=
            VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_UNIFORM_READ_BIT;
    if (after & VK_PIPELINE_STAGE_TRANSFER_BIT)
        barrier.dstAccessMask |= VK_ACCESS_TRANSFER_READ_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
    if (after & VK_PIPELINE_STAGE_HOST_BIT) barrier.dstAccessMask |= VK_ACCESS_HOST_READ_BIT;
    device->vk.CmdPipelineBarrier(buffer, before, after, 0, 1, &barrier, 0, NULL, 0, NULL);
}

static void write_descriptors(const lap_vk_device *device, VkDescriptorSet set,
                              const lap_gpu_command *command) {
    VkDescriptorBufferInfo buffers[LAP_MAX_BINDINGS + 1];
    VkWriteDescriptorSet writes[LAP_MAX_BINDINGS + 1];
    uint32_t count = 0;
    for (uint32_t binding = 0; binding <= LAP_MAX_BINDINGS; binding++) {
        const lap_gpu_range *range = &command->ranges[binding];
        if (!range->buffer) continue;
        buffers[binding] = (VkDescriptorBufferInfo){handle_of(range), range->offset, range->bytes};
        writes[count++] = (VkWriteDescriptorSet){.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                                 .dstSet = set,
                                                 .dstBinding = binding,
                                                 .descriptorCount = 1,
                                                 .descriptorType = lap_vk_descriptor_type(binding),
                                                 .pBufferInfo = &buffers[binding]};
    }
    device->vk.UpdateDescriptorSets(device->handle, count, writes, 0, NULL);
}

static VkResult add_dispatch(const lap_vk_device *device, const lap_gpu_recording *recording,
                             const lap_gpu_command *command) {
    const lap_vk_instance *vk = &device->vk;
    const lap_gpu_program *program = command->program;
    VkDescriptorSetAllocateInfo info = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
                                        .descriptorPool = recording->descriptors,
                                        .descriptorSetCount = 1,
                                        .pSetLayouts = &program->set_layout};
    VkDescriptorSet set;
    VkResult result = vk->AllocateDescriptorSets(device->handle, &info, &set);
    if (result != VK_SUCCESS) return result;
    write_descriptors(device, set, command);

    VkCommandBuffer buffer = recording->commands;
    vk->CmdBindPipeline(buffer, VK_PIPELINE_BIND_POINT_COMPUTE, program->pipeline);
    vk->CmdBindDescriptorSets(buffer, VK_PIPELINE_BIND_POINT_COMPUTE, program->layout, 0, 1, &set, 0, NULL);
    vk->CmdPushConstants(buffer, program->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof command->push,
                         command->push);
    vk->CmdDispatch(buffer, command->workgroups[0], command->workgroups[1], command->workgroups[2]);
    return VK_SUCCESS;
}

static VkResult add_command(const lap_vk_device *device, const lap_gpu_recording *recording,
                            const lap_gpu_command *command) {
    const lap_gpu_range *target = &command->ranges[0], *source = &command->ranges[1];
    if (command->action == LAP_GPU_DISPATCH) return add_dispatch(device, recording, command);
    if (command->action == LAP_GPU_ZERO) {
        device->vk.CmdFillBuffer(recording->commands, handle_of(target), target->offset, target->bytes, 0);
    } else {
        VkBufferCopy region = {source->offset, target->offset, target->bytes};
        device->vk.CmdCopyBuffer(recording->commands, handle_of(source), handle_of(target), 1, &region);
    }
    return VK_SUCCESS;
}

static void add_stamp(const lap_vk_device *device, const lap_gpu_recording *recording, uint32_t index) {
    device->vk.CmdWriteTimestamp(recording->commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT,
                                 recording->queries, index);
}

static VkResult start_clock(const lap_vk_device *device, lap_gpu_recording *recording) {
    VkQueryPoolCreateInfo pool = {.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                  .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                  .queryCount = 1 + recording->stamps};
    VkResult result = device->vk.CreateQueryPool(device->handle, &pool, NULL, &recording->queries);
    if (result != VK_SUCCESS) return result;
    device->vk.CmdResetQueryPool(recording->commands, recording->queries, 0, pool.queryCount);
    add_stamp(device, recording, 0);
    return VK_SUCCESS;
}

static VkResult add_commands(const lap_vk_device *device, const lap_gpu_recording *recording,
                             const lap_gpu_command *commands, size_t count) {
    VkPipelineStageFlags running = ALL_STAGES; // at first, those of earlier recordings
    uint32_t stamps = 0;
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || commands[i].barrier) {
            VkPipelineStageFlags next = stages_of(&commands[i], count - i);
            add_barrier(device, recording->commands, running, next);
            running = next;
        }
        VkResult result = add_command(device, recording, &commands[i]);
        if (result != VK_SUCCESS) return result;
        if (commands[i].stamp) add_stamp(device, recording, ++stamps);
    }
    add_barrier(device, recording->commands, ALL_STAGES, VK_PIPELINE_STAGE_HOST_BIT);
    return device->vk.EndCommandBuffer(recording->commands);
}

static VkResult begin(const lap_vk_device *device, lap_gpu_recording *recording, uint32_t most_dispatches) {
    VkDescriptorPoolSize sizes[] = {{VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, most_dispatches * LAP_MAX_BINDINGS},
                                    {VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER, most_dispatches}};
    VkDescriptorPoolCreateInfo pool = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                       .maxSets = most_dispatches,
                                       .poolSizeCount = 2,
                                       .pPoolSizes = sizes};
    VkCommandBufferAllocateInfo buffer = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                          .commandPool = device->commands,
                                          .commandBufferCount = 1};
    VkCommandBufferBeginInfo start = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    VkResult result = device->vk.CreateDescriptorPool(device->handle, &pool, NULL, &recording->descriptors);
    if (result == VK_SUCCESS)
        result = device->vk.AllocateCommandBuffers(device->handle, &buffer, &recording->commands);
    return result == VK_SUCCESS ? device->vk.BeginCommandBuffer(recording->commands, &start) : result;
}

lap_status lap_vk_record(lap_gpu *gpu, const lap_gpu_command *commands, size_t count,
                         lap_gpu_recording **recorded, lap_error *error) {
    lap_vk_device *device = (lap_vk_device *)gpu;
    lap_gpu_recording *recording = calloc(1, sizeof *recording);
    if (!recording) return LAP_NO_MEMORY(error);
    for (size_t i = 0; i < count; i++) recording->stamps += commands[i].stamp;
    pthread_mutex_lock(&device->commands_lock);
    VkResult result = begin(device, recording, (uint32_t)count);
    if (result == VK_SUCCESS && recording->stamps) result = start_clock(device, recording);
    if (result == VK_SUCCESS) result = add_commands(device, recording, commands, count);
    pthread_mutex_unlock(&device->commands_lock);
    if (result == VK_SUCCESS)
        *recorded = recording;
    else
        lap_vk_free_recording(gpu, recording);
    return lap_vk_check(result, "record commands", error);
}

void lap_vk_free_recording(lap_gpu *gpu, lap_gpu_recording *recording) {
    lap_vk_device *device = (lap_vk_device *)gpu;
    if (recording && !device->is_busy) {
        pthread_mutex_lock(&device->commands_lock);
        if (recording->commands)
            device->vk.FreeCommandBuffers(device->handle, device->commands, 1, &recording->commands);
        pthread_mutex_unlock(&device->commands_lock);
        device->vk.DestroyDescriptorPool(device->handle, recording->descriptors, NULL);
        device->vk.DestroyQueryPool(device->handle, recording->queries, NULL);
    }
    free(recording);
}

lap_status lap_vk_read_stamps(lap_gpu *gpu, const lap_gpu_recording *recording, double *seconds,
                              lap_error *error) {
    const lap_vk_device *device = (const lap_vk_device *)gpu;
    uint32_t count = 1 + recording->stamps;
    uint64_t *ticks = calloc(count, sizeof *ticks),
             mask = UINT64_MAX >> (64 - LAP_MIN(device->clock.bits, 64));
    if (!ticks) return LAP_NO_MEMORY(error);
    VkResult result = device->vk.GetQueryPoolResults(device->handle, recording->queries, 0, count,
                                                     count * sizeof *ticks, ticks, sizeof *ticks,
                                                     VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT);
    for (uint32_t i = 1; i < count; i++)
        seconds[i - 1] = (double)((ticks[i] - ticks[0]) & mask) * device->clock.tick;
    free(ticks);
    return lap_vk_check(result, "read its timestamps", error);
}
