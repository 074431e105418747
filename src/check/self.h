// The self-check: each kernel variant is compared with the reference on synthetic inputs before a program
// first relies on it. The verdict cache remembers the results.
#ifndef LAP_CHECK_SELF_H
#define LAP_CHECK_SELF_H

#include "runtime/runtime.h"

// A lap_program_guard. If it puts any kernel on the blocklist, it fails with LAP_FAULT_KERNEL, and the graph
// must be compiled again.
lap_status lap_self_check(const lap_program *program, const lap_runtime *runtime, lap_error *error);

// Checks one fusion group of a prepared program, as its device would now run it. It records nothing.
lap_status lap_self_check_group(const lap_runtime *runtime, const lap_group *group, bool *right,
                                lap_error *error);

#endif
