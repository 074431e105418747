// The back end for any GPU that implements device.h.
#ifndef LAP_BACKEND_GPU_GPU_H
#define LAP_BACKEND_GPU_GPU_H

#include "backend/backend.h"
#include "backend/gpu/shared.h"

// Takes over the handle, also on failure. Uses the options' kernels, threads, gpu_memory, submit_ms,
// no_self_check and cache_folder.
lap_status lap_gpu_open(lap_gpu_handle *handle, const lap_context_options *options, lap_backend **result,
                        lap_error *error);

// NULL if the back end is no GPU.
lap_gpu *lap_gpu_of(const lap_backend *backend);

// What the driver says is free of a GPU's memory now. UINT64_MAX if it does not, or the back end is no GPU.
uint64_t lap_gpu_available_bytes(const lap_backend *backend);

typedef LAP_LIST(lap_kernel_report) lap_kernel_reports;

// Compiles the partition's pipelines that are new, and reports on them; with `once`, only one for each
// shader.
lap_status lap_gpu_inspect(const lap_partition *partition, bool once, lap_arena *arena,
                           lap_kernel_reports *reports, lap_error *error);

// The result points into the description.
lap_device_info lap_gpu_describe(const lap_gpu_description *description);

// The shaders of a fusion group and their specialization constants other than 0: "rope(0=128 9=3)".
typedef struct lap_variant_text {
    char text[512];
} lap_variant_text;
lap_variant_text lap_gpu_print_variant(const lap_backend *backend, const lap_group *group);

#endif
