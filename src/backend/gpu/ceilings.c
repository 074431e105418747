// Measures how fast a GPU can read and compute, through the scheduler, so that no watchdog minds.
#include <math.h>

#include "backend/gpu/device/submit.h"
#include "backend/gpu/dispatch/builders.h"
#include "backend/gpu/record.h"
#include "shaders.h"

// Well beyond the device's caches.
#define DISCRETE_BYTES (512 * LAP_MIB)
#define SHARED_BYTES (64 * LAP_MIB)
#define ENOUGH_SECONDS 0.02

enum {
    GROUP_BYTES = LAP_BASELINE_THREADS * LAP_CEILING_LOADS * 16,
    FEWEST_GROUPS = 16,
    MOST_GROUPS = 1 << 22,
    RUNS = 3
};

static lap_status time_command(lap_scheduler *scheduler, lap_scheduled_command command, double *seconds,
                               lap_error *error) {
    lap_command_list command_list = {0};
    lap_status status = LAP_PUSH(&command_list.commands, command) ? LAP_OK : LAP_NO_MEMORY(error);
    *seconds = INFINITY;
    for (int run = 0; status == LAP_OK && run < RUNS; run++) {
        double start = lap_seconds();
        status = lap_command_list_run(scheduler, &command_list, error);
        *seconds = fmin(*seconds, lap_seconds() - start);
    }
    lap_command_list_free(scheduler, &command_list);
    return status;
}

// Raises the workgroups until a submission's own cost no longer counts, and gives how many run in a second.
static lap_status find_rate(lap_gpu_backend *backend, lap_gpu_range data, uint32_t mode, double *rate,
                            lap_error *error) {
    lap_specialization wanted = {.shader = &lap_shader_ceiling,
                                 .bindings = 2,
                                 .constants = {[LAP_THREADS] = LAP_BASELINE_THREADS, [LAP_MODE] = mode}};
    struct lap_ceiling_params params = {(uint32_t)(data.bytes / GROUP_BYTES), 0.25F};
    lap_scheduled_command command = {
        .base = {.action = LAP_GPU_DISPATCH, .ranges = {{data.buffer, data.bytes, LAP_GPU_ALIGNMENT}, data}},
        .depth = 1};
    LAP_TRY(lap_gpu_find_pipeline(backend, &wanted, &command.pipeline, error));
    command.base.program = backend->scheduler.pipelines.items[command.pipeline].shared->program;
    memcpy(command.base.push + sizeof(uint32_t), &params, sizeof params);
    command.workgroups = mode == LAP_CEILING_READS ? params.period : FEWEST_GROUPS;
    for (double seconds = 0; seconds < ENOUGH_SECONDS && command.workgroups <= MOST_GROUPS;
         command.workgroups *= 4) {
        LAP_TRY(time_command(&backend->scheduler, command, &seconds, error));
        *rate = (double)command.workgroups / seconds;
    }
    return LAP_OK;
}

static lap_status measure(lap_gpu_backend *backend, lap_gpu_range data, lap_ceilings *ceilings,
                          lap_error *error) {
    double reads = 0, products = 0;
    LAP_TRY(lap_gpu_run_once(backend->gpu, &(lap_gpu_command){.action = LAP_GPU_ZERO, .ranges = {data}}, 1,
                             LAP_GPU_SHORT_WAIT, error));
    LAP_TRY(find_rate(backend, data, LAP_CEILING_READS, &reads, error));
    LAP_TRY(find_rate(backend, data, LAP_CEILING_PRODUCTS, &products, error));
    ceilings->bytes_per_second = reads * GROUP_BYTES;
    ceilings->operations_per_second =
        products * LAP_BASELINE_THREADS * LAP_CEILING_ROUNDS * LAP_CEILING_ROUND_OPERATIONS;
    return LAP_OK;
}

lap_status lap_gpu_measure(lap_backend *base, lap_ceilings *ceilings, lap_error *error) {
    lap_gpu_backend *backend = (lap_gpu_backend *)base;
    const lap_gpu_limits *limits = &backend->gpu->description.limits;
    uint64_t most = LAP_MIN(limits->binding_bytes, base->device.memory_bytes / 4);
    lap_gpu_range data = {.bytes = (size_t)LAP_MIN(limits->discrete ? DISCRETE_BYTES : SHARED_BYTES, most)};
    data.bytes = LAP_MAX(data.bytes / GROUP_BYTES, 1) * GROUP_BYTES;
    LAP_TRY(backend->gpu->methods->create_buffer(backend->gpu, data.bytes + LAP_GPU_ALIGNMENT, false,
                                                 &data.buffer, error));
    lap_status status = measure(backend, data, ceilings, error);
    backend->gpu->methods->free_buffer(backend->gpu, data.buffer);
    return status;
}
