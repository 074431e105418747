#include "runtime/runtime.h"

#include <stdlib.h>
#include <string.h>

#include "backend/accelerator.h"
#include "backend/cpu/cpu.h"
#include "backend/gpu/device/api.h"
#include "backend/gpu/device/profile.h"
#include "backend/gpu/gpu.h"
#include "backend/npu/npu.h"
#include "backend/plugin/plugin.h"
#include "base/arith.h"

// The first API's reason for having none is the one that is told.
static lap_status find_hardware(const lap_gpu_request *request, const lap_cancel *cancel,
                                lap_runtime *runtime, lap_gpu_handle **gpu, lap_error *error) {
    for (size_t i = 0; i < LAP_GPU_API_COUNT && !*gpu; i++) {
        lap_error failure;
        lap_status status = lap_gpu_acquire(runtime->shared, lap_gpu_apis[i], LAP_BEST_HARDWARE, request,
                                            cancel, gpu, &failure);
        if (status == LAP_ERROR_CANCELLED) return LAP_FAIL_AS(error, failure);
        if (status != LAP_OK && i == 0) runtime->no_gpu = failure;
    }
    return LAP_OK;
}

// Leaves `*gpu` NULL if the name means the CPU.
static lap_status find_gpu(const lap_context_options *options, const lap_profile *profile,
                           lap_runtime *runtime, lap_gpu_handle **gpu, lap_error *error) {
    const char *name = options->device ? options->device : "auto";
    int index;
    const lap_gpu_api *api = lap_gpu_api_of(name, &index);
    *gpu = NULL;
    if (strcmp(name, "cpu") == 0) return LAP_OK;
    if (!api && strcmp(name, "auto") != 0)
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "there is no device '%s'; choose " LAP_DEVICE_NAMES, name);
    if (runtime->is_profile_only) {
        lap_gpu *paper;
        LAP_TRY(lap_profile_open(profile, api ? api : &lap_vulkan, &paper, error));
        return lap_gpu_wrap(paper, gpu, error);
    }
    lap_gpu_request request = {options->limits ? &profile->limits : NULL, options->cache_folder,
                               options->inspect};
    lap_cancel cancel = {options->cancelled, options->user, NULL};
    return api ? lap_gpu_acquire(runtime->shared, api, index, &request, &cancel, gpu, error)
               : find_hardware(&request, &cancel, runtime, gpu, error);
}

static lap_status open_backends(const lap_context_options *options, lap_runtime *runtime, lap_error *error) {
    lap_targets *targets = &runtime->targets;
    lap_profile profile = {0};
    lap_gpu_handle *gpu;
    if (options->limits) LAP_TRY(lap_profile_load(options->limits, &profile, error));
    runtime->machine_bytes = profile.machine_bytes;
    LAP_TRY(find_gpu(options, &profile, runtime, &gpu, error));
    if (!gpu)
        return lap_cpu_open_shared(runtime->shared, options->kernels, options->threads, &targets->device,
                                   error);

    LAP_TRY(lap_gpu_open(gpu, options, &targets->device, error));
    if (options->strict) return LAP_OK;
    return lap_cpu_open_shared(runtime->shared, lap_common_kernel_set(options->kernels), options->threads,
                               &targets->fallback, error);
}

static const struct accelerator_kind {
    const char *name;
    lap_accelerator_opener *open;
} accelerator_kinds[] = {
    {"npu", lap_npu_open},
    {"plugin", lap_plugin_open},
};

static const struct accelerator_kind *kind_of(const char *device) {
    for (const struct accelerator_kind *kind = accelerator_kinds;
         device && kind < accelerator_kinds + LAP_COUNT(accelerator_kinds); kind++)
        if (strcspn(device, ":") == strlen(kind->name) &&
            strncmp(device, kind->name, strlen(kind->name)) == 0)
            return kind;
    return NULL;
}

bool lap_is_accelerator(const char *device) {
    return kind_of(device) != NULL;
}

static lap_status open_targets(const lap_context_options *options, lap_runtime *runtime, lap_error *error) {
    if (options->precision && !lap_wants_f16(options) && strcmp(options->precision, "f32") != 0)
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "there is no precision '%s'; choose f32 or f16",
                        options->precision);
    const struct accelerator_kind *kind = kind_of(options->device);
    runtime->targets.strict = options->strict;
    if (!kind) return open_backends(options, runtime, error);
    lap_accelerator_name name;
    LAP_TRY(lap_accelerator_parse(options->device, &runtime->arena, &name, error));
    LAP_TRY(kind->open(&name, options, &runtime->targets.accelerator, error));
    lap_context_options rest = *options;
    rest.device = name.rest;
    // The name of the accelerator's own kernel set means nothing to another device.
    if (rest.kernels && strcmp(rest.kernels, LAP_REFERENCE_KERNELS) != 0 &&
        strcmp(rest.kernels, runtime->targets.accelerator->kernels) == 0)
        rest.kernels = NULL;
    return open_backends(&rest, runtime, error);
}

static void connect(lap_backend *backend, const lap_context_options *options) {
    if (!backend) return;
    if (backend->is_cpu && lap_wants_f16(options)) lap_cpu_allow_f16(backend);
    backend->cancel = (lap_cancel){options->cancelled, options->user, NULL};
    backend->progress = options->progress;
    backend->observer = options->observer;
    backend->observer_user = options->observer_user;
}

static lap_status open_runtime(lap_resource *shared, const lap_context_options *options, bool is_profile_only,
                               lap_runtime *runtime, lap_error *error) {
    *runtime = (lap_runtime){.shared = is_profile_only ? NULL : shared,
                             .is_profile_only = is_profile_only,
                             .threads = options->threads};
    lap_status status = open_targets(options, runtime, error);
    connect(runtime->targets.accelerator, options);
    connect(runtime->targets.device, options);
    connect(runtime->targets.fallback, options);
    if (status != LAP_OK) lap_runtime_close(runtime);
    return status;
}

lap_status lap_runtime_open(const lap_context_options *options, lap_runtime *runtime, lap_error *error) {
    return open_runtime(NULL, options, false, runtime, error);
}

lap_status lap_runtime_open_shared(lap_resource *shared, const lap_context_options *options,
                                   lap_runtime *runtime, lap_error *error) {
    return open_runtime(shared, options, false, runtime, error);
}

lap_status lap_runtime_open_for_plan(lap_resource *shared, const lap_context_options *options,
                                     lap_runtime *runtime, lap_error *error) {
    return open_runtime(shared, options, options->limits && !options->inspect, runtime, error);
}

void lap_runtime_close(lap_runtime *runtime) {
    lap_targets *targets = &runtime->targets;
    if (targets->accelerator) targets->accelerator->methods->close(targets->accelerator);
    if (targets->device) targets->device->methods->close(targets->device);
    if (targets->fallback) targets->fallback->methods->close(targets->fallback);
    free(targets->state_placements.items);
    lap_arena_free(&runtime->arena);
    *runtime = (lap_runtime){0};
}
