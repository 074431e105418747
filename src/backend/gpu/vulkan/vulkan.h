// GPUs through Vulkan 1.1. The loader is opened at run time, so the program starts where there is none.
#ifndef LAP_BACKEND_GPU_VULKAN_VULKAN_H
#define LAP_BACKEND_GPU_VULKAN_VULKAN_H

#include "backend/gpu/device.h"

enum {
    LAP_VULKAN_MAX_DEVICES = 16,
    // In place of an index: a discrete GPU before an integrated one, and that before a software device.
    LAP_VULKAN_BEST = -1,
    LAP_VULKAN_BEST_HARDWARE = -2,
};

// Both fail with LAP_ERROR_DEVICE, and the reason, if there is no such device.
lap_status lap_vulkan_list(lap_gpu_description descriptions[LAP_VULKAN_MAX_DEVICES], size_t *count,
                           lap_error *error);
lap_status lap_vulkan_open(int index, const lap_gpu_request *request, lap_gpu **gpu, lap_error *error);

#endif
