// The self-check: a kernel proves itself on made-up inputs before a program first relies on it.
#ifndef LAP_CHECK_SELF_H
#define LAP_CHECK_SELF_H

#include "runtime/runtime.h"

// A lap_program_guard. If it sets any kernel aside, it fails with LAP_FAULT_KERNEL, and the graph must be
// compiled again.
lap_status lap_self_check(const lap_program *program, const lap_runtime *runtime, lap_error *error);

// Tries one step of a prepared program, as its device would now run it. It records nothing.
lap_status lap_self_check_group(const lap_runtime *runtime, const lap_group *group, bool *right,
                                lap_error *error);

#endif
