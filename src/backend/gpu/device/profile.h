// The limits of a device that is not at hand.
#ifndef LAP_BACKEND_GPU_DEVICE_PROFILE_H
#define LAP_BACKEND_GPU_DEVICE_PROFILE_H

#include "backend/gpu/device/api.h"

typedef struct lap_profile {
    char name[256];
    lap_gpu_limits limits;  // its memory_bytes are 0 if a file does not state them
    uint64_t machine_bytes; // the RAM of its phone or board, likewise
} lap_profile;

// `name` is one of lap_profile_name's, or a file that `vulkaninfo --json` wrote.
lap_status lap_profile_load(const char *name, lap_profile *profile, lap_error *error);
lap_status lap_profile_read(const char *path, lap_profile *profile, lap_error *error);

// A GPU that can be planned for, and fails if it is given work.
lap_status lap_profile_open(const lap_profile *profile, const lap_gpu_api *api, lap_gpu **gpu,
                            lap_error *error);

#endif
