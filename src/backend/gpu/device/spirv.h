// What a compute shader asks of a device. Drivers do not check that, and run it wrongly instead.
#ifndef LAP_BACKEND_GPU_DEVICE_SPIRV_H
#define LAP_BACKEND_GPU_DEVICE_SPIRV_H

#include "base/error.h"

typedef struct lap_spirv_needs {
    uint32_t bindings;    // one more than the highest
    uint64_t invocations; // 0 if they are specialization constants
} lap_spirv_needs;

lap_status lap_spirv_read(const uint32_t *words, size_t bytes, lap_spirv_needs *needs, lap_error *error);

#endif
