// One page of Markdown on whether this machine's devices are right and how fast they are, for a bug report.
#ifndef LAPILLI_REPORT_H
#define LAPILLI_REPORT_H

#include "lapilli/module.h"

typedef struct lap_report_options {
    size_t size;
    // Gets the page in whole lines, as they are made, so that a driver that crashes leaves the start of it.
    void (*write)(void *user, const char *text);
    void (*progress)(void *user, const char *activity, size_t done, size_t total);
    void *user;
    const char *filter; // runs only the kernel cases with this text in their name
    // A language model or a program to verify and time on each device. Both may be NULL.
    const lap_model *model;
    const lap_module *module;
    const char *method; // this and the inputs are as for lap_executor_run
    const lap_array *inputs;
    size_t input_count;
} lap_report_options;

// This struct never grows.
typedef struct lap_report_summary {
    size_t wrong;  // devices that disagree with the CPU reference
    size_t failed; // devices that could not finish
} lap_report_summary;

// Examines the device that `context` names; by default, the CPU and every GPU that is no software. What goes
// wrong on a device is a part of the page, and no failure. The page has no folder, user name, host name or
// serial number in it, and describes a model without its name.
LAP_API lap_status lap_report_write(const lap_context_options *context, const lap_report_options *options,
                                    lap_report_summary *summary, lap_error *error);

#endif
