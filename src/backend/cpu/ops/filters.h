// The constant weights of convolutions, packed in the order that a tuned kernel reads them. A program has a
// graph for each shape of its inputs, and these share one copy, as do the executors of one module.
#ifndef LAP_BACKEND_CPU_OPS_FILTERS_H
#define LAP_BACKEND_CPU_OPS_FILTERS_H

#include "backend/cpu/ops/kernel.h"
#include "os/resource.h"

typedef struct lap_filters lap_filters;

// Gives the call its `filters`, a child of `shared`, if it is a tuned convolution with constant weights.
lap_status lap_filters_acquire(lap_resource *shared, lap_cpu_call *call, lap_error *error);
void lap_filters_release(const lap_cpu_call *call);

// Gives NULL if the call has no `filters` or there is no memory, and the kernel must then pack its weights in
// each run. If `is_new`, the caller fills the memory and calls lap_filters_publish, for which any other
// thread that asks waits.
float *lap_filters_memory(const lap_cpu_call *call, size_t floats, bool *is_new);
void lap_filters_publish(const lap_cpu_call *call);

#endif
