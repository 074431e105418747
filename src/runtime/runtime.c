#include "runtime/runtime.h"

#include "backend/cpu/cpu.h"

lap_status lap_runtime_open(const lap_runtime_options *options, lap_runtime *runtime, lap_error *error) {
    *runtime = (lap_runtime){0};
    if (options->device && options->device[0] == 'v')
        return LAP_FAIL(error, LAP_ERROR_DEVICE, "this build has no Vulkan back end");
    return lap_cpu_open(options->kernels, options->threads, &runtime->device, error);
}

void lap_runtime_close(lap_runtime *runtime) {
    if (runtime->device) runtime->device->methods->close(runtime->device);
    if (runtime->fallback) runtime->fallback->methods->close(runtime->fallback);
    *runtime = (lap_runtime){0};
}
