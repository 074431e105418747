#include "backend/gpu/device/submit.h"

#include <stdlib.h>

#include "os/clock.h"

#define PENDING 0xffffffffU

void lap_gpu_queue_start(lap_gpu *gpu) {
    gpu->queue = (lap_gpu_queue)LAP_GPU_QUEUE_INITIALIZER;
}

void lap_gpu_close(lap_gpu *gpu) {
    lap_gpu_queue *queue = &gpu->queue;
    if (queue->zero) gpu->methods->free_buffer(gpu, queue->zero);
    if (queue->flag) gpu->methods->free_buffer(gpu, queue->flag);
    pthread_mutex_destroy(&queue->set_up_lock);
    pthread_mutex_destroy(&queue->ticket_lock);
    pthread_cond_destroy(&queue->turn_ended);
    gpu->methods->close(gpu);
}

// A ticket lock. With a plain mutex, a thread that decodes would take it again before a waiting one woke.
void lap_gpu_begin_turn(lap_gpu *gpu) {
    lap_gpu_queue *queue = &gpu->queue;
    pthread_mutex_lock(&queue->ticket_lock);
    size_t ticket = queue->tickets++;
    while (queue->served != ticket) pthread_cond_wait(&queue->turn_ended, &queue->ticket_lock);
    pthread_mutex_unlock(&queue->ticket_lock);
}

void lap_gpu_end_turn(lap_gpu *gpu) {
    lap_gpu_queue *queue = &gpu->queue;
    pthread_mutex_lock(&queue->ticket_lock);
    queue->served++;
    pthread_cond_broadcast(&queue->turn_ended);
    pthread_mutex_unlock(&queue->ticket_lock);
}

// The flag is cleared by a copy, since OpenCL cannot fill a buffer that the host has mapped.
static lap_status record(lap_gpu *gpu, const lap_gpu_command *commands, size_t count,
                         lap_gpu_recording **recording, lap_error *error) {
    lap_gpu_command *all = malloc((count + 1) * sizeof *all);
    if (!all) return LAP_NO_MEMORY(error);
    memcpy(all, commands, count * sizeof *all);
    all[count] = (lap_gpu_command){
        .action = LAP_GPU_COPY,
        .barrier = true,
        .ranges = {{gpu->queue.flag, 0, sizeof(uint32_t)}, {gpu->queue.zero, 0, sizeof(uint32_t)}}};
    lap_status status = gpu->methods->record(gpu, all, count + 1, recording, error);
    free(all);
    return status;
}

static lap_status run_and_free(lap_gpu *gpu, lap_gpu_recording *recording, int timeout, lap_error *error) {
    lap_status status = lap_gpu_run(gpu, recording, timeout, &(lap_gpu_timing){0}, error);
    gpu->methods->free_recording(gpu, recording);
    return status;
}

static lap_status set_up(lap_gpu *gpu, lap_error *error) {
    lap_gpu_queue *queue = &gpu->queue;
    if (!queue->zero)
        LAP_TRY(gpu->methods->create_buffer(gpu, LAP_GPU_ALIGNMENT, false, &queue->zero, error));
    if (!queue->flag) LAP_TRY(gpu->methods->create_buffer(gpu, LAP_GPU_ALIGNMENT, true, &queue->flag, error));
    lap_gpu_command clear = {.action = LAP_GPU_ZERO, .ranges = {{queue->zero, 0, sizeof(uint32_t)}}};
    lap_gpu_recording *recording;
    LAP_TRY(record(gpu, &clear, 1, &recording, error));
    LAP_TRY(run_and_free(gpu, recording, LAP_GPU_SHORT_WAIT, error));
    queue->is_set_up = true;
    return LAP_OK;
}

lap_status lap_gpu_record_commands(lap_gpu *gpu, const lap_gpu_command *commands, size_t count,
                                   lap_gpu_recording **recording, lap_error *error) {
    pthread_mutex_lock(&gpu->queue.set_up_lock);
    lap_status status = gpu->queue.is_set_up ? LAP_OK : set_up(gpu, error);
    pthread_mutex_unlock(&gpu->queue.set_up_lock);
    return status == LAP_OK ? record(gpu, commands, count, recording, error) : status;
}

// A reset may have cost the weights or the cache, so nothing that follows one is trusted.
static lap_status run_with_proof(lap_gpu *gpu, const lap_gpu_recording *recording, int timeout,
                                 lap_error *error) {
    lap_gpu_queue *queue = &gpu->queue;
    if (!queue->was_reset) {
        volatile uint32_t *flag = (volatile uint32_t *)(void *)queue->flag->host;
        *flag = PENDING;
        LAP_TRY(gpu->methods->run(gpu, recording, timeout, error));
        bool ended = *flag != PENDING;
        queue->has_computed |= ended;
        queue->was_reset = !ended && (queue->has_computed || queue->must_compute);
    }
    if (!queue->was_reset) return LAP_OK;
    return LAP_FAIL(error, LAP_ERROR_DEVICE,
                    "%s reported work as done that did not run to its end: " LAP_GPU_RESET,
                    gpu->description.id);
}

lap_status lap_gpu_run(lap_gpu *gpu, const lap_gpu_recording *recording, int timeout, lap_gpu_timing *timing,
                       lap_error *error) {
    lap_gpu_begin_turn(gpu);
    timing->start = lap_seconds();
    lap_status status = run_with_proof(gpu, recording, timeout, error);
    timing->seconds = lap_seconds() - timing->start;
    if (status != LAP_OK) gpu->queue.has_failed = true;
    lap_gpu_end_turn(gpu);
    return status;
}

lap_status lap_gpu_run_once(lap_gpu *gpu, const lap_gpu_command *commands, size_t count, int timeout,
                            lap_error *error) {
    lap_gpu_recording *recording;
    LAP_TRY(lap_gpu_record_commands(gpu, commands, count, &recording, error));
    return run_and_free(gpu, recording, timeout, error);
}

bool lap_gpu_has_failed(const lap_gpu *gpu) {
    return gpu->queue.has_failed;
}
