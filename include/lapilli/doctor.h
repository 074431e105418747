// What can be learnt of a device without a model.
#ifndef LAPILLI_DOCTOR_H
#define LAPILLI_DOCTOR_H

#include "lapilli/context.h"

// Something about the system, or about what stands between a program and its GPU. This struct never grows.
typedef struct lap_fact {
    const char *topic; // such as "system", "loader", "driver" or "access"
    const char *text;  // valid only during the call that is given it
    bool is_problem;   // then the text also says what to do
} lap_fact;

typedef void lap_fact_reader(void *user, const lap_fact *fact);
LAP_API void lap_system_read(lap_fact_reader *read, void *user);

// Opens the options' device, be it one that lap_devices_open does not list, such as a plug-in, and shows it
// to `read`. The description is valid only during that call.
typedef void lap_device_reader(void *user, const lap_device_info *device);
LAP_API lap_status lap_device_read(const lap_context_options *options, lap_device_reader *read, void *user,
                                   lap_error *error);

// The best that simple loops reach. Kernels on matrix units or integers may pass the second. Both are 0 for a
// device that cannot run those loops.
typedef struct lap_ceilings {
    size_t size;
    double bytes_per_second;      // read from the device's memory
    double operations_per_second; // in f32
} lap_ceilings;

// Takes about a second. "auto" stands for the best GPU that is no software, or else the CPU.
LAP_API lap_status lap_ceilings_measure(const lap_context_options *options, lap_ceilings *ceilings,
                                        lap_error *error);

// How one of the built-in kernel cases went. Its text is valid only during the call that is given it.
typedef struct lap_kernel_result {
    size_t index, count;
    const char *name;
    const char *const *kernels; // those that ran; ends with NULL
    bool passed;
    double error, tolerance; // of the relative L2 distance from the CPU reference
    size_t overwritten;      // elements that should have been left alone
    const char *failure;     // why it could not run, or NULL
    const char *declined; // why an NPU or a plug-in left it, or NULL; it has then neither passed nor failed
} lap_kernel_result;

typedef void lap_kernel_reader(void *user, const lap_kernel_result *result);

// Runs the cases that have `filter` in their name, or for NULL all, on the options' device and kernel set.
LAP_API lap_status lap_kernels_check(const lap_context_options *options, const char *filter,
                                     lap_kernel_reader *read, void *user, lap_error *error);

// What earlier runs have found of the options' device. A string is empty where there is nothing to say.
typedef struct lap_verdicts {
    size_t size;
    size_t passed;        // variants of kernels
    char set_aside[1024]; // such as "matmul (wrong), rope (crashed)"
    char path[1024];      // the file that holds them; without it, all are checked again
} lap_verdicts;

LAP_API lap_status lap_verdicts_read(const lap_context_options *options, lap_verdicts *verdicts,
                                     lap_error *error);

#endif
