#include "session/policy.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/arith.h"
#include "base/options.h"
#include "os/clock.h"

static bool keep_text(lap_arena *arena, const char **text) {
    if (!*text) return true;
    *text = lap_arena_string(arena, *text);
    return *text != NULL;
}

lap_status lap_policy_open(const lap_context_options *options, lap_device_policy *policy, lap_error *error) {
    lap_context_options *own = &policy->options;
    *policy = (lap_device_policy){0};
    LAP_TRY(lap_options_read(options, own, sizeof *own, error));
    own->size = sizeof *own;
    if (own->threads < 0)
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "the number of threads must be at least 1, not %d",
                        own->threads);
    if (own->submit_ms < -1)
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT,
                        "a submission's time must be at least 1 ms, or -1 for no bound, not %d",
                        own->submit_ms);
    policy->automatic = !own->device || strcmp(own->device, "auto") == 0;
    const char **texts[] = {&own->device, &own->kernels,  &own->precision,
                            &own->limits, &own->kv_cache, &own->cache_folder};
    for (size_t i = 0; i < LAP_COUNT(texts); i++)
        if (!keep_text(&policy->arena, texts[i])) return LAP_NO_MEMORY(error);
    return LAP_OK;
}

void lap_policy_close(lap_device_policy *policy) {
    lap_verdicts_close(&policy->device.verdicts);
    lap_verdicts_close(&policy->accelerator.verdicts);
    lap_arena_free(&policy->arena);
}

static void log_note(const lap_device_policy *policy, const char *text) {
    if (policy->options.log) policy->options.log(policy->options.user, text);
}

void lap_policy_note(lap_device_policy *policy, const char *format, ...) {
    char text[2 * sizeof(lap_error)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    size_t count = 0;
    for (; policy->notes[count]; count++)
        if (strcmp(policy->notes[count], text) == 0) return;
    // The latest says how things stand, so it always has a place.
    policy->notes[count - (count == LAP_MAX_NOTES)] = lap_arena_string(&policy->arena, text);
    log_note(policy, text);
}

// However many of its kernels fail, and whenever, a back end has one warning.
static void warn_of_faults(lap_device_policy *policy, const lap_backend *backend, lap_known_kernels *known) {
    const char **note = policy->notes;
    while (*note && *note != known->note) note++;
    if (!*note && note == policy->notes + LAP_MAX_NOTES) note--;
    const char *text = lap_arena_format(
        &policy->arena, "warning: on %s these kernels are set aside for %s: %s", backend->device.id,
        known == &policy->device ? "plainer ones or the CPU" : "another device's",
        lap_verdicts_print(&known->verdicts).text);
    if (!text) return;
    if (!known->note || strcmp(known->note, text) != 0) log_note(policy, text);
    *note = known->note = text;
}

static void attach(lap_device_policy *policy, const lap_runtime *runtime, lap_backend *backend,
                   lap_known_kernels *known) {
    if (backend) backend->cancel.flag = &policy->cancelled;
    if (!backend || !backend->methods->variant) return;
    double start = lap_seconds();
    if (!policy->options.no_self_check && !runtime->is_profile_only && !known->verdicts.checks)
        lap_verdicts_open(&known->verdicts, policy->options.cache_folder, backend->identity);
    policy->monitor.tally.check_seconds += lap_seconds() - start;
    backend->verdicts = &known->verdicts;
    known->faults = known->verdicts.faults;
    if (known->faults) warn_of_faults(policy, backend, known);
}

void lap_policy_attach(lap_device_policy *policy, lap_runtime *runtime) {
    runtime->monitor = &policy->monitor;
    attach(policy, runtime, runtime->targets.accelerator, &policy->accelerator);
    attach(policy, runtime, runtime->targets.device, &policy->device);
    if (runtime->targets.fallback) runtime->targets.fallback->cancel.flag = &policy->cancelled;
    const lap_backend *device = runtime->targets.device;
    if (lap_wants_f16(&policy->options) && !device->multiplies_f16)
        lap_policy_note(policy,
                        "the precision f16 changes nothing on %s, whose %s kernels keep float models in f32",
                        device->device.id, device->kernels);
}

lap_status lap_policy_describe(lap_device_policy *policy, const lap_runtime *runtime, lap_context_info *info,
                               lap_error *error) {
    const lap_backend *backend = lap_primary(&runtime->targets);
    size_t count = 0;
    while (backend->device.kernel_sets[count]) count++;
    lap_device_info *device = LAP_NEW(&policy->arena, lap_device_info, 1);
    const char **sets = LAP_NEW(&policy->arena, const char *, count + 1);
    if (!device || !sets) return LAP_NO_MEMORY(error);
    *device = backend->device;
    device->kernel_sets = memcpy(sets, device->kernel_sets, count * sizeof *sets);
    if (!keep_text(&policy->arena, &device->id) || !keep_text(&policy->arena, &device->name) ||
        !keep_text(&policy->arena, &device->driver) || !keep_text(&policy->arena, &device->threads_reason))
        return LAP_NO_MEMORY(error);
    info->rest = runtime->targets.accelerator ? runtime->targets.device->device.id : NULL;
    if (!keep_text(&policy->arena, &info->rest)) return LAP_NO_MEMORY(error);
    info->kernels = backend->kernels;
    if (!keep_text(&policy->arena, &info->kernels)) return LAP_NO_MEMORY(error);
    info->device = device;
    info->notes = policy->notes;
    info->tally = &policy->monitor.tally;
    return LAP_OK;
}

static bool use_less_memory(lap_device_policy *policy, const lap_runtime *runtime, const lap_error *failure) {
    uint64_t heap = runtime->targets.device->device.memory_bytes,
             less = LAP_MIN(runtime->planned_bytes, heap) / 8 * 7;
    if (policy->options.strict || !less) return false;
    policy->options.gpu_memory = less;
    lap_policy_note(policy, "warning: %.*s; planning again with less of it", lap_error_cause_length(failure),
                    failure->message);
    return true;
}

// While verifying or tuning, the CPU must not take the place of the device that is being examined.
static bool use_cpu(lap_device_policy *policy, const lap_error *failure) {
    lap_context_options *options = &policy->options;
    if (!policy->automatic || options->strict || policy->monitor.hook) return false;
    options->device = "cpu";
    options->kernels = lap_common_kernel_set(options->kernels);
    lap_policy_note(policy, "warning: %.*s; going on with the CPU", lap_error_cause_length(failure),
                    failure->message);
    return true;
}

static lap_fault take_fault(lap_backend *backend) {
    lap_fault fault = backend ? backend->fault : LAP_FAULT_NONE;
    if (backend) backend->fault = LAP_FAULT_NONE;
    return fault;
}

// Only a kernel that is newly set aside is a reason to expect better of another try.
static bool has_learnt(lap_fault fault, const lap_known_kernels *known) {
    return fault == LAP_FAULT_KERNEL && known->verdicts.faults > known->faults;
}

bool lap_policy_recover(lap_device_policy *policy, const lap_runtime *runtime, const lap_error *failure) {
    if (has_learnt(take_fault(runtime->targets.accelerator), &policy->accelerator)) return true;
    lap_fault fault = take_fault(runtime->targets.device);
    if (!fault) return false;
    if (has_learnt(fault, &policy->device)) return true;
    if (fault == LAP_FAULT_MEMORY && use_less_memory(policy, runtime, failure)) return true;
    return use_cpu(policy, failure);
}
