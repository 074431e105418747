// A GPU's one queue, which any thread may submit to. Threads take turns in the order that they ask, one
// submission each.
//
// Each submission proves that it ran. After the kernel has reset a GPU, some drivers (V3D's is one) signal
// the fence and report success. So each recording ends by clearing a word that the host has set.
#ifndef LAP_BACKEND_GPU_DEVICE_SUBMIT_H
#define LAP_BACKEND_GPU_DEVICE_SUBMIT_H

#include "backend/gpu/device/device.h"

// Call it on a GPU that an API has opened, before the other functions here.
void lap_gpu_queue_start(lap_gpu *gpu);
// Frees what the queue holds, and closes the device.
void lap_gpu_close(lap_gpu *gpu);

// From a submission to its end, without the wait for its turn.
typedef struct lap_gpu_timing {
    double start, seconds;
} lap_gpu_timing;

// The device's `record` and `run`, with the turns and the proof.
lap_status lap_gpu_record_commands(lap_gpu *gpu, const lap_gpu_command *commands, size_t count,
                                   lap_gpu_recording **recording, lap_error *error);
lap_status lap_gpu_run(lap_gpu *gpu, const lap_gpu_recording *recording, int timeout, lap_gpu_timing *timing,
                       lap_error *error);

// For work that is not worth keeping.
lap_status lap_gpu_run_once(lap_gpu *gpu, const lap_gpu_command *commands, size_t count, int timeout,
                            lap_error *error);

// Whether a submission has failed, after which none works.
bool lap_gpu_has_failed(const lap_gpu *gpu);

// For an API whose other methods must wait for the queue: between these, no submission is under way.
void lap_gpu_begin_turn(lap_gpu *gpu);
void lap_gpu_end_turn(lap_gpu *gpu);

#endif
