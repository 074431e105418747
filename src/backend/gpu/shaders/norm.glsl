// What the RMSNorm kernels share. A workgroup takes one row.
#define PARAMS lap_row_params
#include "common.glsl"

INPUT(1, float, x);
INPUT(2, float, weight);

shared float partial_squares[THREADS];

// What RMSNorm multiplies the workgroup's row by. The sum of squares is a tree reduction in shared memory.
float norm_factor() {
    uint start = at(p.x, WORKGROUP);
    float squares = 0;
    for (uint i = THREAD; i < p.size; i += THREADS) squares += x[start + i] * x[start + i];
    partial_squares[THREAD] = squares;
    barrier();
    for (uint apart = THREADS / 2; apart > 0; apart /= 2) {
        if (THREAD < apart) partial_squares[THREAD] += partial_squares[THREAD + apart];
        barrier();
    }
    return inversesqrt(partial_squares[0] / p.size + p.epsilon);
}

float normed(uint column, float factor) {
    return x[at(p.x, WORKGROUP) + column] * factor * weight[p.weight_offset + column];
}
