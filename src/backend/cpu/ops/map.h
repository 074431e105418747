// Copies for the kernels that arrange their operands in scratch memory.
#ifndef LAP_BACKEND_CPU_OPS_MAP_H
#define LAP_BACKEND_CPU_OPS_MAP_H

#include "backend/cpu/ops/kernel.h"
#include "graph/loop_nest.h"

// The loop nest's first two operands are `y` and `x`.
void lap_cpu_copy(const lap_cpu_call *call, const lap_loop_nest *nest, float *y, const float *x);

#endif
