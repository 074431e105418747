#include "backend/gpu/device/submit.h"

#include <stdlib.h>

#define PENDING 0xffffffffU

static volatile uint32_t *flag_of(const lap_gpu *gpu) {
    return (volatile uint32_t *)(void *)gpu->completion.flag->host;
}

// A copy, since OpenCL cannot fill a buffer that the host has mapped.
static lap_status record(lap_gpu *gpu, const lap_gpu_command *commands, size_t count,
                         lap_gpu_recording **recording, lap_error *error) {
    lap_gpu_command *all = malloc((count + 1) * sizeof *all);
    if (!all) return LAP_NO_MEMORY(error);
    memcpy(all, commands, count * sizeof *all);
    all[count] = (lap_gpu_command){
        .action = LAP_GPU_COPY,
        .barrier = true,
        .ranges = {{gpu->completion.flag, 0, sizeof(uint32_t)}, {gpu->completion.zero, 0, sizeof(uint32_t)}}};
    lap_status status = gpu->methods->record(gpu, all, count + 1, recording, error);
    free(all);
    return status;
}

static lap_status set_up(lap_gpu *gpu, lap_error *error) {
    lap_gpu_completion *c = &gpu->completion;
    if (!c->zero) LAP_TRY(gpu->methods->create_buffer(gpu, LAP_GPU_ALIGNMENT, false, &c->zero, error));
    if (!c->flag) LAP_TRY(gpu->methods->create_buffer(gpu, LAP_GPU_ALIGNMENT, true, &c->flag, error));
    lap_gpu_command clear = {.action = LAP_GPU_ZERO, .ranges = {{c->zero, 0, sizeof(uint32_t)}}};
    lap_gpu_recording *recording;
    LAP_TRY(record(gpu, &clear, 1, &recording, error));
    lap_status status = lap_gpu_run(gpu, recording, LAP_GPU_SHORT_WAIT, error);
    gpu->methods->free_recording(gpu, recording);
    c->is_ready = status == LAP_OK;
    return status;
}

lap_status lap_gpu_record_commands(lap_gpu *gpu, const lap_gpu_command *commands, size_t count,
                                   lap_gpu_recording **recording, lap_error *error) {
    if (!gpu->completion.is_ready) LAP_TRY(set_up(gpu, error));
    return record(gpu, commands, count, recording, error);
}

// A reset may have cost the weights or the cache, so nothing that follows one is trusted.
lap_status lap_gpu_run(lap_gpu *gpu, const lap_gpu_recording *recording, int timeout, lap_error *error) {
    lap_gpu_completion *c = &gpu->completion;
    if (!c->has_failed) {
        *flag_of(gpu) = PENDING;
        LAP_TRY(gpu->methods->run(gpu, recording, timeout, error));
        bool ended = *flag_of(gpu) != PENDING;
        if (ended) c->may_be_mock = false;
        c->has_failed = !ended && !c->may_be_mock;
    }
    if (!c->has_failed) return LAP_OK;
    return LAP_FAIL(error, LAP_ERROR_DEVICE,
                    "%s reported work as done that did not run to its end: " LAP_GPU_RESET,
                    gpu->description.id);
}

lap_status lap_gpu_run_once(lap_gpu *gpu, const lap_gpu_command *commands, size_t count, int timeout,
                            lap_error *error) {
    lap_gpu_recording *recording;
    LAP_TRY(lap_gpu_record_commands(gpu, commands, count, &recording, error));
    lap_status status = lap_gpu_run(gpu, recording, timeout, error);
    gpu->methods->free_recording(gpu, recording);
    return status;
}

void lap_gpu_close(lap_gpu *gpu) {
    if (gpu->completion.zero) gpu->methods->free_buffer(gpu, gpu->completion.zero);
    if (gpu->completion.flag) gpu->methods->free_buffer(gpu, gpu->completion.flag);
    gpu->methods->close(gpu);
}
