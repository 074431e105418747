// The public compute API: a thin front for a GPU device.
#include "lapilli/compute.h"

#include <stdlib.h>

#include "backend/gpu/device/api.h"
#include "backend/gpu/device/spirv.h"
#include "backend/gpu/device/submit.h"
#include "backend/gpu/gpu.h"
#include "base/options.h"
#include "runtime/runtime.h"

struct lap_compute {
    lap_runtime runtime;
    lap_gpu *gpu;
};

struct lap_buffer {
    lap_gpu *gpu;
    lap_gpu_buffer *memory;
};

struct lap_kernel {
    lap_gpu *gpu;
    lap_gpu_program *program;
    uint32_t bindings;
};

#define WRONG(error, ...) LAP_FAIL(error, LAP_ERROR_ARGUMENT, __VA_ARGS__)

static lap_status start(lap_compute *compute, const lap_context_options *options, lap_error *error) {
    lap_context_options own;
    LAP_TRY(lap_options_read(options, &own, sizeof own, error));
    if (!own.device) own.device = "vulkan";
    own.strict = true;
    own.no_self_check = true; // none of our kernels will run
    LAP_TRY(lap_runtime_open(&own, &compute->runtime, error));
    compute->gpu = lap_gpu_of(compute->runtime.targets.device);
    int index;
    if (compute->gpu && lap_gpu_api_of(compute->gpu->description.id, &index) == &lap_vulkan) return LAP_OK;
    return LAP_FAIL(error, LAP_ERROR_DEVICE, "shaders need a GPU; choose vulkan or vulkan:N");
}

lap_status lap_compute_open(const lap_context_options *options, lap_compute **compute, lap_error *error) {
    *compute = NULL;
    lap_compute *made = calloc(1, sizeof *made);
    if (!made) return LAP_NO_MEMORY(error);
    lap_status status = start(made, options, error);
    if (status == LAP_OK)
        *compute = made;
    else
        lap_compute_close(made);
    return status;
}

void lap_compute_close(lap_compute *compute) {
    if (compute) lap_runtime_close(&compute->runtime);
    free(compute);
}

const lap_device_info *lap_compute_describe(const lap_compute *compute) {
    return &compute->runtime.targets.device->device;
}

lap_status lap_buffer_create(lap_compute *compute, size_t bytes, lap_buffer **buffer, lap_error *error) {
    lap_gpu *gpu = compute->gpu;
    *buffer = NULL;
    if (bytes == 0 || bytes > gpu->description.limits.binding_bytes)
        return WRONG(error, "a buffer on %s has from 1 to %zu bytes, not %zu", gpu->description.id,
                     (size_t)gpu->description.limits.binding_bytes, bytes);
    lap_gpu_buffer *memory;
    LAP_TRY(gpu->methods->create_buffer(gpu, bytes, true, &memory, error));
    memset(memory->host, 0, bytes);
    *buffer = malloc(sizeof **buffer);
    if (*buffer) **buffer = (lap_buffer){gpu, memory};
    if (!*buffer) gpu->methods->free_buffer(gpu, memory);
    return *buffer ? LAP_OK : LAP_NO_MEMORY(error);
}

void lap_buffer_free(lap_buffer *buffer) {
    if (buffer) buffer->gpu->methods->free_buffer(buffer->gpu, buffer->memory);
    free(buffer);
}

void *lap_buffer_data(const lap_buffer *buffer) {
    return buffer->memory->host;
}

lap_status lap_kernel_create(lap_compute *compute, const uint32_t *spirv, size_t bytes, lap_kernel **kernel,
                             lap_error *error) {
    lap_gpu *gpu = compute->gpu;
    const lap_gpu_limits *limits = &gpu->description.limits;
    uint32_t bindings = LAP_MIN(limits->bindings, LAP_MAX_BINDINGS);
    lap_spirv_needs needs;
    *kernel = NULL;
    LAP_TRY(lap_spirv_read(spirv, bytes, &needs, error));
    if (needs.bindings > bindings || needs.invocations > limits->invocations)
        return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED,
                        "the shader has %u bindings and workgroups of %llu, and %s allows %u and %u",
                        needs.bindings, (unsigned long long)needs.invocations, gpu->description.id, bindings,
                        limits->invocations);
    lap_specialization plain = {
        .shader = &(lap_shader){"given", spirv, bytes}, .plain = true, .bindings = needs.bindings};
    lap_gpu_program *program;
    LAP_TRY(gpu->methods->create_program(gpu, &plain, &program, error));
    gpu->methods->keep_programs(gpu);
    *kernel = malloc(sizeof **kernel);
    if (*kernel) **kernel = (lap_kernel){gpu, program, needs.bindings};
    if (!*kernel) gpu->methods->free_program(gpu, program);
    return *kernel ? LAP_OK : LAP_NO_MEMORY(error);
}

void lap_kernel_free(lap_kernel *kernel) {
    if (kernel) kernel->gpu->methods->free_program(kernel->gpu, kernel->program);
    free(kernel);
}

static lap_status describe(const lap_kernel *kernel, const lap_dispatch_options *options,
                           lap_gpu_command *command, lap_error *error) {
    if (options->buffer_count != kernel->bindings)
        return WRONG(error, "the kernel takes %u buffers, not %zu", kernel->bindings, options->buffer_count);
    for (size_t i = 0; i < options->buffer_count; i++) {
        const lap_buffer *buffer = options->buffers ? options->buffers[i] : NULL;
        if (!buffer || buffer->gpu != kernel->gpu)
            return WRONG(error, "buffer %zu is not from the kernel's lap_compute", i);
        command->ranges[i] = (lap_gpu_range){buffer->memory, 0, buffer->memory->bytes};
    }
    for (size_t axis = 0; axis < LAP_COUNT(command->workgroups); axis++) {
        command->workgroups[axis] = LAP_MAX(options->groups[axis], 1);
        if (command->workgroups[axis] > LAP_GPU_MAX_WORKGROUPS)
            return WRONG(error, "an axis has at most %d workgroups, not %u", LAP_GPU_MAX_WORKGROUPS,
                         command->workgroups[axis]);
    }
    if (options->push_bytes > sizeof command->push || (options->push_bytes && !options->push))
        return WRONG(error, "the push constants are NULL, or more than %zu bytes", sizeof command->push);
    if (options->push_bytes) memcpy(command->push, options->push, options->push_bytes);
    return LAP_OK;
}

lap_status lap_kernel_dispatch(const lap_kernel *kernel, const lap_dispatch_options *options,
                               lap_error *error) {
    lap_dispatch_options own;
    lap_gpu_command command = {.action = LAP_GPU_DISPATCH, .program = kernel->program};
    LAP_TRY(lap_options_read(options, &own, sizeof own, error));
    LAP_TRY(describe(kernel, &own, &command, error));
    return lap_gpu_run_once(kernel->gpu, &command, 1, LAP_GPU_LONG_WAIT, error);
}
