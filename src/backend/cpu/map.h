// Copies for the kernels that arrange their operands in scratch memory.
#ifndef LAP_BACKEND_CPU_MAP_H
#define LAP_BACKEND_CPU_MAP_H

#include "backend/cpu/kernel.h"
#include "graph/walk.h"

// The walk's first two operands are `y` and `x`.
void lap_cpu_copy(const lap_cpu_call *call, const lap_walk *walk, float *y, const float *x);

#endif
