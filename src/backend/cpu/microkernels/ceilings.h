// Loops that only read, or only multiply and add, to measure peak bandwidth and peak arithmetic.
#include "backend/cpu/microkernels/vector.h"

static float stream(const float *x, size_t n) {
    floats sums[4] = {0};
    for (size_t i = 0; i < n; i += 4 * LANES)
        UNROLLED for (size_t k = 0; k < 4; k++) sums[k] += load_floats(x + i + k * LANES);
    return sum_lanes(sums)[0] + sum_lanes(sums)[1] + sum_lanes(sums)[2] + sum_lanes(sums)[3];
}

static float spin(float factor, size_t n) {
    floats sums[LAP_SPIN_VECTORS], all = {0};
    UNROLLED for (size_t k = 0; k < LAP_SPIN_VECTORS; k++) sums[k] = splat((float)(k + 1));
    for (size_t i = 0; i < n; i++)
        UNROLLED for (size_t k = 0; k < LAP_SPIN_VECTORS; k++) sums[k] = sums[k] * factor + factor;
    UNROLLED for (size_t k = 0; k < LAP_SPIN_VECTORS; k++) all += sums[k];
    return sum_lanes((floats[]){all, all, all, all})[0];
}
