#include "runtime/choice.h"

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

lap_status lap_choice_open(const lap_context_options *options, lap_choice *choice, lap_error *error) {
    lap_context_options *own = &choice->options;
    *choice = (lap_choice){0};
    LAP_TRY(lap_options_read(options, own, sizeof *own, error));
    own->size = sizeof *own;
    if (own->threads < 0)
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "the number of threads must be at least 1, not %d",
                        own->threads);
    if (own->submit_ms < -1)
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT,
                        "a submission's time must be at least 1 ms, or -1 for no bound, not %d",
                        own->submit_ms);
    choice->automatic = !own->device || strcmp(own->device, "auto") == 0;
    choice->own_kernels = !own->kernels;
    const char **texts[] = {&own->device, &own->kernels, &own->limits, &own->kv_cache, &own->cache_folder};
    for (size_t i = 0; i < LAP_COUNT(texts); i++)
        if (!keep_text(&choice->arena, texts[i])) return LAP_NO_MEMORY(error);
    return LAP_OK;
}

void lap_choice_close(lap_choice *choice) {
    lap_verdicts_close(&choice->device.verdicts);
    lap_verdicts_close(&choice->accelerator.verdicts);
    lap_arena_free(&choice->arena);
}

void lap_choice_note(lap_choice *choice, const char *format, ...) {
    char text[2 * sizeof(lap_error)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    size_t count = 0;
    for (; choice->notes[count]; count++)
        if (strcmp(choice->notes[count], text) == 0) return;
    // The latest says how things stand, so it always has a place.
    choice->notes[count - (count == LAP_MAX_NOTES)] = lap_arena_string(&choice->arena, text);
}

// However many of its kernels fail, and whenever, a back end has one warning.
static void warn_of_faults(lap_choice *choice, const lap_backend *backend, lap_known_kernels *known) {
    const char **note = choice->notes;
    while (*note && *note != known->note) note++;
    if (!*note && note == choice->notes + LAP_MAX_NOTES) note--;
    const char *text = lap_arena_format(
        &choice->arena, "warning: on %s these kernels are set aside for %s: %s", backend->device.id,
        known == &choice->device ? "plainer ones or the CPU" : "another device's",
        lap_verdicts_print(&known->verdicts).text);
    if (text) *note = known->note = text;
}

static void attach(lap_choice *choice, const lap_runtime *runtime, lap_backend *backend,
                   lap_known_kernels *known) {
    if (!backend || !backend->methods->variant) return;
    double start = lap_seconds();
    if (!choice->options.no_self_check && !runtime->on_paper && !known->verdicts.checks)
        lap_verdicts_open(&known->verdicts, choice->options.cache_folder, backend->identity);
    choice->watch.tally.check_seconds += lap_seconds() - start;
    backend->verdicts = &known->verdicts;
    known->faults = known->verdicts.faults;
    if (known->faults) warn_of_faults(choice, backend, known);
}

void lap_choice_attach(lap_choice *choice, lap_runtime *runtime) {
    runtime->watch = &choice->watch;
    attach(choice, runtime, runtime->targets.accelerator, &choice->accelerator);
    attach(choice, runtime, runtime->targets.device, &choice->device);
}

lap_status lap_choice_describe(lap_choice *choice, const lap_runtime *runtime, lap_context_info *info,
                               lap_error *error) {
    const lap_backend *backend = lap_lead(&runtime->targets);
    size_t count = 0;
    while (backend->device.kernel_sets[count]) count++;
    lap_device_info *device = LAP_NEW(&choice->arena, lap_device_info, 1);
    const char **sets = LAP_NEW(&choice->arena, const char *, count + 1);
    if (!device || !sets) return LAP_NO_MEMORY(error);
    *device = backend->device;
    device->kernel_sets = memcpy(sets, device->kernel_sets, count * sizeof *sets);
    if (!keep_text(&choice->arena, &device->id) || !keep_text(&choice->arena, &device->name) ||
        !keep_text(&choice->arena, &device->driver))
        return LAP_NO_MEMORY(error);
    info->rest = runtime->targets.accelerator ? runtime->targets.device->device.id : NULL;
    if (!keep_text(&choice->arena, &info->rest)) return LAP_NO_MEMORY(error);
    info->device = device;
    info->kernels = backend->kernels;
    info->notes = choice->notes;
    info->tally = &choice->watch.tally;
    return LAP_OK;
}

// A failure's sentence, without the advice that ends it.
static int cause_length(const lap_error *failure) {
    const char *advice = strstr(failure->message, ", so ");
    return (int)(advice ? (size_t)(advice - failure->message) : strcspn(failure->message, ";"));
}

static bool use_less_memory(lap_choice *choice, const lap_runtime *runtime, const lap_error *failure) {
    uint64_t heap = runtime->targets.device->device.memory_bytes,
             less = LAP_MIN(runtime->planned_bytes, heap) / 8 * 7;
    if (choice->options.strict || !less) return false;
    choice->options.gpu_memory = less;
    lap_choice_note(choice, "warning: %.*s; planning again with less of it", cause_length(failure),
                    failure->message);
    return true;
}

static bool use_cpu(lap_choice *choice, const lap_error *failure) {
    lap_context_options *options = &choice->options;
    if (!choice->automatic || options->strict) return false;
    options->device = "cpu";
    if (choice->own_kernels || strcmp(options->kernels, LAP_REFERENCE_KERNELS) != 0) options->kernels = NULL;
    lap_choice_note(choice, "warning: %.*s; going on with the CPU", cause_length(failure), failure->message);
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

bool lap_choice_recover(lap_choice *choice, const lap_runtime *runtime, const lap_error *failure) {
    if (has_learnt(take_fault(runtime->targets.accelerator), &choice->accelerator)) return true;
    lap_fault fault = take_fault(runtime->targets.device);
    if (!fault) return false;
    if (has_learnt(fault, &choice->device)) return true;
    if (fault == LAP_FAULT_MEMORY && use_less_memory(choice, runtime, failure)) return true;
    return use_cpu(choice, failure);
}
