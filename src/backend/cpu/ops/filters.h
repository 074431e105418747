// The constant weights of convolutions and of quantized layers, packed in the order that a tuned kernel reads
// them. A program has a graph for each shape of its inputs, and these share one copy, as do the executors of
// one module.
#ifndef LAP_BACKEND_CPU_OPS_FILTERS_H
#define LAP_BACKEND_CPU_OPS_FILTERS_H

#include "backend/cpu/ops/kernel.h"

typedef struct lap_filters lap_filters;

// What the packed form depends on, besides the kernel, the weights and the convolution's settings.
enum { LAP_FILTER_VARIANT = 9 };

// Fills zeroed memory. False if it runs out of some of its own.
typedef bool lap_filter_packer(const lap_cpu_call *call, const void *subject, void *memory);

// Gives the call its `filters`. The first call to ask packs them, and gives up their pages of the file.
lap_status lap_filters_pack(lap_cpu_call *call, const uint64_t variant[LAP_FILTER_VARIANT], size_t bytes,
                            lap_filter_packer *pack, const void *subject, lap_error *error);
void lap_filters_release(const lap_cpu_call *call);

// NULL if the call has none.
void *lap_filters_data(const lap_cpu_call *call);

#endif
