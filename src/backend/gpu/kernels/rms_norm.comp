#version 450
// A workgroup takes one row.
#define PARAMS lap_row_params
#include "common.glsl"

OUTPUT(0, float, y);
INPUT(1, float, x);
INPUT(2, float, weight);

shared float partial[THREADS];

void main() {
    if (GROUP >= groups) return;
    uint start = at(p.x, GROUP);
    float squares = 0;
    for (uint i = THREAD; i < p.size; i += THREADS) squares += x[start + i] * x[start + i];
    partial[THREAD] = squares;
    barrier();
    for (uint apart = THREADS / 2; apart > 0; apart /= 2) {
        if (THREAD < apart) partial[THREAD] += partial[THREAD + apart];
        barrier();
    }
    float factor = inversesqrt(partial[0] / p.size + p.epsilon);
    for (uint i = THREAD; i < p.size; i += THREADS)
        y[at(p.y, GROUP) + i] = x[start + i] * factor * weight[p.other.offset + i];
}
