// An open GPU, which all the contexts of one model use together. Its pipelines and the constants in its
// memory are resources below it (see os/resource.h).
#ifndef LAP_BACKEND_GPU_SHARED_H
#define LAP_BACKEND_GPU_SHARED_H

#include "backend/gpu/device/api.h"
#include "os/resource.h"

// Its lock is held while constants are uploaded.
typedef struct lap_shared_gpu {
    lap_resource base;
    lap_gpu *gpu;
    uint64_t identity; // of its driver and this build's shaders, for which a verdict holds
} lap_shared_gpu;

// One way to ask for a GPU, such as "vulkan" or "vulkan:0". Only opening a GPU tells which one that means,
// so the answer is shared too.
typedef struct lap_gpu_handle {
    lap_resource base;
    lap_shared_gpu *shared;
} lap_gpu_handle;

// Finds the GPU that is open below `owner` for an equal request, unless it has failed, or else opens it.
// `owner` may be NULL. Release the handle as any resource.
lap_status lap_gpu_acquire(lap_resource *owner, const lap_gpu_api *api, int index,
                           const lap_gpu_request *request, const lap_cancel *cancel, lap_gpu_handle **handle,
                           lap_error *error);
// Takes over a GPU that nobody else will use, also on failure.
lap_status lap_gpu_wrap(lap_gpu *gpu, lap_gpu_handle **handle, lap_error *error);

typedef struct lap_shared_pipeline {
    lap_resource base;
    lap_gpu_program *program;
} lap_shared_pipeline;

// Compiles the pipeline unless somebody holds it, and says which it was. Any thread may call it.
lap_status lap_pipeline_acquire(lap_shared_gpu *shared, const lap_specialization *wanted,
                                lap_shared_pipeline **pipeline, bool *is_new, lap_error *error);

// The GPU of a resource directly below a lap_shared_gpu.
static inline lap_gpu *lap_gpu_above(const lap_resource *child) {
    return ((const lap_shared_gpu *)child->parent)->gpu;
}

#endif
