#include "runtime/runtime.h"

#include <stdlib.h>
#include <string.h>

#include "backend/cpu/cpu.h"
#include "backend/gpu/gpu.h"
#include "backend/gpu/vulkan/vulkan.h"

enum { MAX_INDEX_DIGITS = 6 };

// True for "vulkan" and "vulkan:N".
static bool is_vulkan(const char *name, int *index) {
    const char *prefix = "vulkan:";
    *index = LAP_VULKAN_BEST;
    if (strncmp(name, prefix, strlen(prefix)) != 0) return strcmp(name, "vulkan") == 0;
    const char *digits = name + strlen(prefix);
    size_t count = strspn(digits, "0123456789");
    if (count == 0 || count > MAX_INDEX_DIGITS || digits[count]) return false;
    *index = (int)strtol(digits, NULL, 10);
    return true;
}

// Leaves `*gpu` NULL if the name means the CPU.
static lap_status find_gpu(const char *name, lap_gpu **gpu, lap_error *error) {
    int index;
    *gpu = NULL;
    if (strcmp(name, "cpu") == 0) return LAP_OK;
    if (is_vulkan(name, &index)) return lap_vulkan_open(index, gpu, error);
    if (strcmp(name, "auto") != 0)
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT,
                        "there is no device '%s'; choose auto, cpu, vulkan or vulkan:N", name);
    (void)lap_vulkan_open(LAP_VULKAN_BEST_HARDWARE, gpu, NULL);
    return LAP_OK;
}

lap_status lap_runtime_open(const lap_runtime_options *options, lap_runtime *runtime, lap_error *error) {
    *runtime = (lap_runtime){0};
    lap_gpu *gpu;
    LAP_TRY(find_gpu(options->device ? options->device : "auto", &gpu, error));
    if (!gpu) return lap_cpu_open(options->kernels, options->threads, &runtime->device, error);
    LAP_TRY(lap_gpu_open(gpu, options->kernels, options->threads, &runtime->device, error));
    if (options->strict) return LAP_OK;

    bool reference = strcmp(runtime->device->kernels, LAP_REFERENCE_KERNELS) == 0;
    lap_status status =
        lap_cpu_open(reference ? LAP_REFERENCE_KERNELS : NULL, options->threads, &runtime->fallback, error);
    if (status != LAP_OK) lap_runtime_close(runtime);
    return status;
}

void lap_runtime_close(lap_runtime *runtime) {
    if (runtime->device) runtime->device->methods->close(runtime->device);
    if (runtime->fallback) runtime->fallback->methods->close(runtime->fallback);
    *runtime = (lap_runtime){0};
}
