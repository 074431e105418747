// The reference kernels of the primitives. They take any strides and types, and keep their sums in 64 bits.
#ifndef LAP_BACKEND_CPU_REFERENCE_PRIMITIVES_H
#define LAP_BACKEND_CPU_REFERENCE_PRIMITIVES_H

#include <math.h>

#include "backend/cpu/ops/share.h"

enum { LAP_REFERENCE_COST = 8 }; // of an element, for lap_cpu_share

void lap_reference_map(lap_cpu_call *call);
void lap_reference_lines(lap_cpu_call *call); // any primitive that works on lines
size_t lap_reference_argsort_scratch(const lap_group *group, int threads);
void lap_reference_matmul(lap_cpu_call *call);
void lap_reference_convolution(lap_cpu_call *call);
void lap_reference_pool(lap_cpu_call *call);

// Whether `x` replaces `best` as the maximum, or else as the minimum.
static inline bool lap_beats(lap_type type, lap_scalar x, lap_scalar best, bool maximum) {
    if (lap_type_is_integer(type)) return maximum ? x.i > best.i : x.i < best.i;
    return (maximum ? x.f > best.f : x.f < best.f) || (isnan(x.f) && !isnan(best.f));
}

// In these two, integers wrap around.
static inline lap_scalar lap_sum(lap_type type, lap_scalar a, lap_scalar b) {
    if (!lap_type_is_integer(type)) return (lap_scalar){.f = a.f + b.f};
    return (lap_scalar){.i = (int64_t)((uint64_t)a.i + (uint64_t)b.i)};
}

static inline lap_scalar lap_times(lap_type type, lap_scalar a, lap_scalar b) {
    if (!lap_type_is_integer(type)) return (lap_scalar){.f = a.f * b.f};
    return (lap_scalar){.i = (int64_t)((uint64_t)a.i * (uint64_t)b.i)};
}

// NaN stays.
static inline double lap_clamped(double x, double low, double high) {
    if (x < low) x = low;
    return x > high ? high : x;
}

#endif
