// The back end for any GPU that implements device.h.
#ifndef LAP_BACKEND_GPU_GPU_H
#define LAP_BACKEND_GPU_GPU_H

#include "backend/backend.h"
#include "backend/gpu/device.h"

// Takes over the GPU, also on failure. `kernels` may be NULL; `threads` repack the weights.
lap_status lap_gpu_open(lap_gpu *gpu, const char *kernels, int threads, lap_backend **result,
                        lap_error *error);

// The result points into the description.
lap_device_info lap_gpu_describe(const lap_gpu_description *description);

#endif
