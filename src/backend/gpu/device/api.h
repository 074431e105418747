// The ways to reach a GPU. Each opens its loader at run time, so the program starts where there is none.
#ifndef LAP_BACKEND_GPU_DEVICE_API_H
#define LAP_BACKEND_GPU_DEVICE_API_H

#include "backend/gpu/device/device.h"

enum {
    LAP_MAX_GPUS = 16, // of one API
    // In place of an index: a discrete GPU before an integrated one, and that before a software device.
    LAP_BEST_GPU = -1,
    LAP_BEST_HARDWARE = -2,
};

// Both methods fail with LAP_ERROR_DEVICE, and the reason, if there is no such device.
typedef struct lap_gpu_api {
    const char *id, *name; // "vulkan" and "Vulkan"
    bool is_plain;         // its kernels use no subgroups, f16 arithmetic or matrices
    lap_status (*list)(lap_gpu_description descriptions[LAP_MAX_GPUS], size_t *count, lap_error *error);
    lap_status (*open)(int index, const lap_gpu_request *request, lap_gpu **gpu, lap_error *error);
} lap_gpu_api;

extern const lap_gpu_api lap_vulkan, lap_opencl;

// In the order that "auto" tries them.
enum { LAP_GPU_API_COUNT = 2 };
extern const lap_gpu_api *const lap_gpu_apis[LAP_GPU_API_COUNT];

// Reads "API" or "API:N". NULL for any other name.
const lap_gpu_api *lap_gpu_api_of(const char *name, int *index);

// For an API: turns the index that it was asked for into that of one of its devices, which are not none.
lap_status lap_gpu_pick(const lap_gpu_api *api, const lap_gpu_description *descriptions, size_t count,
                        int *index, lap_error *error);

#endif
