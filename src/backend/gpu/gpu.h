// The back end for any GPU that implements device.h.
#ifndef LAP_BACKEND_GPU_GPU_H
#define LAP_BACKEND_GPU_GPU_H

#include "backend/backend.h"
#include "backend/gpu/device/device.h"

// Takes over the GPU, also on failure. Uses the options' kernels, threads, submit_ms and cache_folder.
lap_status lap_gpu_open(lap_gpu *gpu, const lap_context_options *options, lap_backend **result,
                        lap_error *error);

// NULL if the back end is no GPU.
lap_gpu *lap_gpu_of(const lap_backend *backend);

typedef LAP_LIST(lap_kernel_report) lap_kernel_reports;

// Compiles the partition's programs that are new, and reports on them; with `once`, only one for each shader.
lap_status lap_gpu_inspect(const lap_partition *partition, bool once, lap_arena *arena,
                           lap_kernel_reports *reports, lap_error *error);

// The result points into the description.
lap_device_info lap_gpu_describe(const lap_gpu_description *description);

// The shaders of a step and their specialization constants other than 0: "rope(0=128 9=3)".
typedef struct lap_variant_text {
    char text[512];
} lap_variant_text;
lap_variant_text lap_gpu_print_variant(const lap_backend *backend, const lap_group *group);

#endif
