// The constant weights of convolutions, in the order that a tuned kernel reads them. A program has a graph
// for each shape of its inputs, and these share one copy.
#ifndef LAP_BACKEND_CPU_OPS_FILTERS_H
#define LAP_BACKEND_CPU_OPS_FILTERS_H

#include "backend/cpu/ops/kernel.h"

typedef struct lap_filters lap_filters;

// Gives the call its `filters` from a list that starts as NULL, if it is a convolution with constant weights.
lap_status lap_filters_join(lap_filters **list, lap_cpu_call *call, lap_error *error);
void lap_filters_leave(lap_filters **list, const lap_cpu_call *call);

// Gives NULL if the call has no `filters` or there is no room, and the kernel must then order its weights in
// each run. If `is_new`, the caller fills the memory.
float *lap_filters_memory(const lap_cpu_call *call, size_t floats, bool *is_new);

#endif
