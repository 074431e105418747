// Submissions that prove that they ran. After the kernel has reset a GPU, some drivers (V3D's is one) signal
// the fence and report success. So each recording ends by clearing a word that the host has set.
#ifndef LAP_BACKEND_GPU_DEVICE_SUBMIT_H
#define LAP_BACKEND_GPU_DEVICE_SUBMIT_H

#include "backend/gpu/device/device.h"

// The device's methods of these names, with that check.
lap_status lap_gpu_record_commands(lap_gpu *gpu, const lap_gpu_command *commands, size_t count,
                                   lap_gpu_recording **recording, lap_error *error);
lap_status lap_gpu_run(lap_gpu *gpu, const lap_gpu_recording *recording, int timeout, lap_error *error);

// For work that is not worth keeping.
lap_status lap_gpu_run_once(lap_gpu *gpu, const lap_gpu_command *commands, size_t count, int timeout,
                            lap_error *error);

// Frees the check's buffers, and closes the device.
void lap_gpu_close(lap_gpu *gpu);

#endif
