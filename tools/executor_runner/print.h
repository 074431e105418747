// Outputs as ExecuTorch's executor_runner prints them.
#ifndef LAP_RUNNER_PRINT_H
#define LAP_RUNNER_PRINT_H

#include "lapilli/module.h"

// The shape, and the first and last 100 elements.
void lap_print_summary(size_t index, const lap_array *output);
// A line for each element.
void lap_print_all(size_t index, const lap_array *output);

#endif
