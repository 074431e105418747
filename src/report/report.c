// The outline of a report: the system, each device, and a table of them all.
#include "lapilli/report.h"

#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "base/list.h"
#include "base/options.h"
#include "lapilli/doctor.h"
#include "report/device.h"

typedef struct report {
    lap_page page;
    lap_context_options place; // the current device
    LAP_LIST(lap_device_findings) rows;
    lap_status status; // of a device that was examined in a reader
    lap_error *error;
} report;

// The last part of a variable's path may be a folder, which redacting would leave.
static void write_fact(void *user, const lap_fact *fact) {
    const bool is_path = strcmp(fact->topic, "setting") == 0 && strchr(fact->text, '/');
    lap_page_finding(user, fact->is_problem ? "PROBLEM" : fact->topic, "%.*s%s",
                     (int)strcspn(fact->text, is_path ? "=" : ""), fact->text, is_path ? " is set" : "");
}

static void write_system(report *r, const lap_devices *devices) {
    static const char *const apis[] = {"vulkan", "opencl"};
    lap_page_prose(&r->page, "# Lapilli report\n\n");
    lap_system_read(write_fact, &r->page);
    for (size_t i = 0; i < LAP_COUNT(apis); i++)
        if (lap_devices_note_for(devices, apis[i]))
            lap_page_finding(&r->page, apis[i], "%s", lap_devices_note_for(devices, apis[i]));
    if (r->page.options.module) lap_page_finding(&r->page, "model", "a program");
    if (!r->page.options.model) return;
    const lap_model_info *model = lap_model_describe(r->page.options.model);
    lap_page_finding(&r->page, "model", "%s, %s: %d layers, %.1f M parameters in %.1f MiB",
                     model->architecture, model->format, model->layers, (double)model->parameters * 1e-6,
                     (double)model->weight_bytes / LAP_MIB);
}

static void examine(void *user, const lap_device_info *device) {
    report *r = user;
    lap_device_findings row;
    r->status = lap_report_device(&r->page, &r->place, device, &row, r->error);
    if (r->status == LAP_OK && !LAP_PUSH(&r->rows, row)) r->status = LAP_NO_MEMORY(r->error);
}

static lap_status examine_all(report *r, const lap_devices *devices) {
    const lap_device_info *device;
    for (size_t i = 0; r->status == LAP_OK && (device = lap_devices_get(devices, i)); i++) {
        r->place.device = device->id;
        if (strcmp(device->kind, "software") != 0) {
            examine(r, device);
            continue;
        }
        lap_page_prose(&r->page, "\n## %s\n\n", device->id);
        lap_page_finding(&r->page, "name", "%s", device->name);
        lap_page_finding(&r->page, "skipped", "it computes on the CPU; name it as the device to examine it");
    }
    return r->status;
}

static lap_report_summary write_summary(report *r) {
    const lap_report_options *asked = &r->page.options;
    const bool has_model = asked->model || asked->module;
    lap_report_summary summary = {0};
    lap_page_prose(&r->page, "\n## Summary\n\n| Device | Kernel cases |%s\n|---|---|%s\n",
                   asked->model ? " The model | Tokens a second |"
                   : has_model  ? " The model | Milliseconds a run |"
                                : "",
                   has_model ? "---|---|" : "");
    for (size_t i = 0; i < r->rows.count; i++) {
        const lap_device_findings *row = &r->rows.items[i];
        lap_page_prose(&r->page, has_model ? "| %s | %s | %s | %s |\n" : "| %s | %s |%s%s\n", row->id,
                       row->cases, row->verdict, row->speed);
        summary.wrong += row->is_wrong;
        summary.failed += row->has_failed;
    }
    lap_page_prose(&r->page, "\n%s\n",
                   summary.wrong    ? "**A device does not agree with the CPU reference.**"
                   : summary.failed ? "**A device could not finish.**"
                                    : "Every device that was examined agrees with the CPU reference.");
    return summary;
}

static void ignore(void *user, const lap_device_info *device) {
    (void)user, (void)device;
}

lap_status lap_report_write(const lap_context_options *context, const lap_report_options *options,
                            lap_report_summary *summary, lap_error *error) {
    report r = {.error = error};
    *summary = (lap_report_summary){0};
    LAP_TRY(lap_options_read(context, &r.place, sizeof r.place, error));
    LAP_TRY(lap_options_read(options, &r.page.options, sizeof r.page.options, error));
    if (!r.page.options.write || (r.page.options.model && r.page.options.module))
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "a report needs `write`, and at most one model or module");
    const bool is_named = r.place.device && strcmp(r.place.device, "auto") != 0;
    if (is_named) LAP_TRY(lap_device_read(&r.place, ignore, NULL, error)); // fails before the page starts

    lap_devices *devices;
    LAP_TRY(lap_devices_open_within(r.place.limits, &devices, error));
    write_system(&r, devices);
    lap_status status = is_named ? lap_device_read(&r.place, examine, &r, error) : examine_all(&r, devices);
    lap_devices_close(devices);
    if (status == LAP_OK) status = r.status;
    if (status == LAP_OK) *summary = write_summary(&r);
    free(r.rows.items);
    return status == LAP_OK && r.page.is_out_of_memory ? LAP_NO_MEMORY(error) : status;
}
