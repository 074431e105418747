// The checks and measurements that need no model.
#include "lapilli/doctor.h"

#include <stdio.h>
#include <string.h>

#include "base/options.h"
#include "verify/conformance/check.h"

static lap_status open_device(const lap_context_options *given, lap_context_options *options,
                              lap_runtime *runtime, lap_error *error) {
    LAP_TRY(lap_options_read(given, options, sizeof *options, error));
    options->strict = true;
    return lap_runtime_open(options, runtime, error);
}

lap_status lap_device_read(const lap_context_options *given, lap_device_reader *read, void *user,
                           lap_error *error) {
    lap_context_options options;
    lap_runtime runtime;
    if (!read) return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "the reader is NULL");
    LAP_TRY(open_device(given, &options, &runtime, error));
    read(user, &lap_primary(&runtime.targets)->device);
    lap_runtime_close(&runtime);
    return LAP_OK;
}

lap_status lap_ceilings_measure(const lap_context_options *given, lap_ceilings *ceilings, lap_error *error) {
    lap_context_options options;
    lap_runtime runtime;
    lap_ceilings found = {0};
    LAP_TRY(open_device(given, &options, &runtime, error));
    lap_backend *device = lap_primary(&runtime.targets);
    lap_status status = device->methods->measure ? device->methods->measure(device, &found, error) : LAP_OK;
    lap_runtime_close(&runtime);
    return status == LAP_OK ? lap_result_write(&found, sizeof found, ceilings, error) : status;
}

lap_status lap_verdicts_read(const lap_context_options *given, lap_verdicts *verdicts, lap_error *error) {
    lap_context_options options;
    lap_runtime runtime;
    lap_verdict_cache cache = {0};
    LAP_TRY(open_device(given, &options, &runtime, error));
    const lap_backend *device = lap_primary(&runtime.targets);
    if (device->methods->variant) lap_verdicts_open(&cache, options.cache_folder, device->identity);
    lap_verdicts found = {.passed = cache.entries.count - cache.faults};
    snprintf(found.set_aside, sizeof found.set_aside, "%s", lap_verdicts_print(&cache).text);
    snprintf(found.path, sizeof found.path, "%s", cache.path ? cache.path : "");
    lap_verdicts_close(&cache);
    lap_runtime_close(&runtime);
    return lap_result_write(&found, sizeof found, verdicts, error);
}

static lap_status read_case(lap_checker *checker, size_t index, const char *name, lap_kernel_reader *read,
                            void *user, lap_error *error) {
    lap_case_result verdict;
    lap_error failure;
    lap_status status = lap_check_case(checker, index, &verdict, &failure);
    if (status == LAP_ERROR_CANCELLED) return LAP_FAIL_AS(error, failure);
    const char *kernels[LAP_MAX_CASE_KERNELS + 1] = {0};
    memcpy(kernels, verdict.kernels, verdict.kernel_count * sizeof *kernels);
    read(user, &(lap_kernel_result){index, lap_case_count(), name, kernels, verdict.passed, verdict.error,
                                    verdict.tolerance, verdict.overwritten,
                                    status == LAP_OK ? NULL : failure.message,
                                    verdict.declined ? verdict.reason : NULL});
    return LAP_OK;
}

lap_status lap_kernels_check(const lap_context_options *given, const char *filter, lap_kernel_reader *read,
                             void *user, lap_error *error) {
    lap_context_options options;
    lap_checker checker;
    if (!read) return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "the reader is NULL");
    LAP_TRY(lap_options_read(given, &options, sizeof options, error));
    LAP_TRY(lap_checker_open(&options, &checker, error));
    lap_status status = LAP_OK;
    for (size_t i = 0; status == LAP_OK && i < lap_case_count(); i++) {
        lap_case_name name = lap_case_print(i);
        if (!filter || strstr(name.text, filter))
            status = read_case(&checker, i, name.text, read, user, error);
    }
    lap_checker_close(&checker);
    return status;
}
