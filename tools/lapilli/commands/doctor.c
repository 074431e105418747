// lapilli doctor: a report on this machine and its devices, which says how to mend what is missing.
#include <string.h>

#include "base/arith.h"
#include "base/text.h"
#include "profile.h"

static const lap_option options[] = {
    {"--device", NULL, "ID",
     "one that `lapilli devices` lists, npu:PATH or plugin:PATH (default: all listed)",
     LAP_INTO(context.device)},
    {"--filter", NULL, "TEXT", "run only the kernel cases with TEXT in their name", LAP_INTO(verify.filter)},
    {0},
};

// It is printed as it grows, so that a driver that crashes leaves the start of it.
typedef struct report {
    lap_invocation *invocation;
    lap_printer *json;               // NULL for text
    lap_context_options place;       // the current device
    size_t passed, failed, declined; // cases on it
    size_t devices, problems;
} report;

static void say(report *r, const char *topic, const char *text) {
    lap_progress_clear();
    if (r->json)
        lap_print_text(r->json, topic, text);
    else if (*text)
        printf("%-8s %s\n", topic, lap_printable(text).text);
    fflush(stdout);
}

static void print_fact(void *user, const lap_fact *fact) {
    report *r = user;
    r->problems += fact->is_problem;
    if (!r->json) {
        say(r, fact->is_problem ? "PROBLEM" : fact->topic, fact->text);
        return;
    }
    lap_print_open(r->json, NULL, '{');
    lap_print_text(r->json, "topic", fact->topic);
    lap_print_text(r->json, "text", fact->text);
    lap_print_bool(r->json, "problem", fact->is_problem);
    lap_print_close(r->json, '}');
}

static void report_system(report *r, const lap_devices *devices) {
    if (r->json) lap_print_open(r->json, "system", '[');
    lap_system_read(print_fact, r);
    char threads[sizeof(lap_error)] = "";
    LAP_APPEND(threads, "by default %.500s", lap_threads_text(lap_devices_get(devices, 0)).text);
    print_fact(r, &(lap_fact){"threads", threads, false});
    if (lap_devices_note(devices)) print_fact(r, &(lap_fact){"vulkan", lap_devices_note(devices), true});
    const char *no_opencl = lap_devices_note_for(devices, "opencl");
    if (no_opencl) print_fact(r, &(lap_fact){"opencl", no_opencl, false});
    if (r->json) lap_print_close(r->json, ']');
}

static void read_result(void *user, const lap_kernel_result *result) {
    report *r = user;
    lap_progress("kernel cases", result->index, result->count, "");
    ++*(result->passed ? &r->passed : result->declined ? &r->declined : &r->failed);
    if (result->passed || result->declined) return;
    char text[2 * sizeof(lap_error)] = "";
    LAP_APPEND(text, "%s:", result->name);
    for (const char *const *kernel = result->kernels; *kernel; kernel++) LAP_APPEND(text, " %s", *kernel);
    if (result->failure)
        LAP_APPEND(text, " %s", result->failure);
    else
        LAP_APPEND(text, ", error %.1e of %.1e allowed, %zu elements overwritten", result->error,
                   result->tolerance, result->overwritten);
    say(r, r->json ? NULL : "WRONG", text);
}

static lap_status report_kernels(report *r, const lap_context_options *place, lap_error *error) {
    const char *filter = r->invocation->arguments.verify.filter;
    r->passed = r->failed = r->declined = 0;
    if (r->json) lap_print_open(r->json, "failures", '[');
    lap_status status = lap_kernels_check(place, filter, read_result, r, error);
    lap_progress_clear();
    r->invocation->found_mismatch |= r->failed > 0;
    if (r->json) {
        lap_print_close(r->json, ']');
        lap_print_count(r->json, "cases_passed", r->passed);
        lap_print_count(r->json, "cases_failed", r->failed);
        lap_print_count(r->json, "cases_declined", r->declined);
    } else if (status == LAP_OK) {
        printf("cases    %zu passed, %zu failed", r->passed, r->failed);
        if (r->declined) printf(", %zu declined", r->declined);
        putchar('\n');
    }
    return status;
}

static lap_status examine_device(report *r, const lap_context_options *place, lap_error *error) {
    lap_verdicts verdicts = {.size = sizeof verdicts};
    lap_ceilings ceilings = {.size = sizeof ceilings};
    LAP_TRY(lap_verdicts_read(place, &verdicts, error));
    say(r, "verdicts", verdicts.path);
    say(r, r->json ? "set_aside" : "avoided", verdicts.set_aside);
    if (*verdicts.set_aside && !r->json)
        say(r, "", "to have those checked again, delete the file of verdicts");
    LAP_TRY(report_kernels(r, place, error));
    LAP_TRY(lap_ceilings_measure(place, &ceilings, error));
    lap_ceilings_print(&ceilings, r->json);
    return LAP_OK;
}

static void begin_device(void *user, const lap_device_info *device) {
    report *r = user;
    const char *kernels = r->place.kernels;
    for (const char *const *set = device->kernel_sets; !r->place.kernels && *set; set++) kernels = *set;
    if (r->json)
        lap_print_open(r->json, NULL, '{');
    else
        putchar('\n');
    const char *lines[][2] = {{"id", device->id},
                              {"name", device->name},
                              {"kind", device->kind},
                              {"driver", device->driver},
                              {"kernels", kernels}};
    for (size_t i = 0; i < LAP_COUNT(lines); i++) say(r, lines[i][0], lines[i][1]);
    if (!r->json) lap_print_limits(device, "");
}

// One device's failure is a part of the report.
static void end_device(report *r) {
    lap_error failure;
    if (examine_device(r, &r->place, &failure) != LAP_OK) {
        say(r, r->json ? "error" : "PROBLEM", failure.message);
        r->problems++;
    }
    if (r->json) lap_print_close(r->json, '}');
    r->devices++;
}

// "vulkan" asks for each "vulkan:N".
static bool is_asked_for(const char *asked, const char *id) {
    if (!asked || strcmp(asked, "auto") == 0) return true;
    size_t length = strlen(asked);
    return strncmp(asked, id, length) == 0 && (!id[length] || id[length] == ':');
}

static lap_status report_devices(report *r, const lap_devices *devices, lap_error *error) {
    const char *asked = r->place.device;
    if (lap_is_accelerator(asked)) {
        LAP_TRY(lap_device_read(&r->place, begin_device, r, error));
        end_device(r);
        return LAP_OK;
    }
    const lap_device_info *device;
    for (size_t i = 0; (device = lap_devices_get(devices, i)); i++) {
        if (!is_asked_for(asked, device->id)) continue;
        r->place.device = device->id;
        begin_device(r, device);
        end_device(r);
    }
    if (r->devices) return LAP_OK;
    return LAP_FAIL(error, LAP_ERROR_DEVICE, "there is no device '%s'; `lapilli devices` lists them", asked);
}

static lap_status doctor(lap_invocation *invocation, lap_error *error) {
    const lap_arguments *arguments = &invocation->arguments;
    lap_printer json = {0};
    report r = {
        .invocation = invocation, .json = arguments->json ? &json : NULL, .place = arguments->context};
    lap_devices *devices;
    LAP_TRY(lap_devices_open_within(arguments->context.limits, &devices, error));
    if (r.json) lap_print_open(&json, NULL, '{');
    report_system(&r, devices);
    if (r.json) lap_print_open(&json, "devices", '[');
    lap_status status = report_devices(&r, devices, error);
    lap_devices_close(devices);
    if (r.json) {
        lap_print_close(&json, ']');
        lap_print_bool(&json, "ok", r.devices && !r.problems && !invocation->found_mismatch);
        lap_print_close(&json, '}');
    }
    return status;
}

const lap_command lap_command_doctor = {
    .name = "doctor",
    .usage = "[OPTIONS]",
    .summary = "Check the loader, the drivers and every kernel",
    .options = {options, lap_checking_options},
    .run = doctor,
};
