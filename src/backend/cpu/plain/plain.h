// The reference kernels of the primitives. They take any strides, and keep their sums in double precision.
#ifndef LAP_BACKEND_CPU_PLAIN_PLAIN_H
#define LAP_BACKEND_CPU_PLAIN_PLAIN_H

#include <math.h>

#include "backend/cpu/share.h"

enum { LAP_PLAIN_COST = 8 }; // of an element, for lap_cpu_share

void lap_plain_map(lap_cpu_call *call);
void lap_plain_lines(lap_cpu_call *call); // any primitive that works on lines
size_t lap_plain_argsort_scratch(const lap_step *step, int threads);
void lap_plain_matmul(lap_cpu_call *call);
void lap_plain_convolution(lap_cpu_call *call);
void lap_plain_pool(lap_cpu_call *call);

// A double holds either type exactly.
static inline double lap_number(lap_type type, lap_element x) {
    return type == LAP_I32 ? (double)x.i : (double)x.f;
}

// Whether `x` replaces `best` as the maximum.
static inline bool lap_beats(double x, double best) {
    return x > best || (isnan(x) && !isnan(best));
}

// NaN stays.
static inline float lap_clamped(float x, float low, float high) {
    if (x < low) x = low;
    return x > high ? high : x;
}

#endif
