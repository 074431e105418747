#version 450
// RMSNorm. A workgroup takes one row.
#define PARAMS lap_row_params
#include "common.glsl"

shared float partial_squares[THREADS];

// What RMS norm multiplies a row by, given each thread's part of its sum of squares.
float norm_factor(float squares) {
    partial_squares[THREAD] = squares;
    barrier();
    for (uint apart = THREADS / 2; apart > 0; apart /= 2) {
        if (THREAD < apart) partial_squares[THREAD] += partial_squares[THREAD + apart];
        barrier();
    }
    return inversesqrt(partial_squares[0] / p.size + p.epsilon);
}

OUTPUT(0, float, y);
INPUT(1, float, x);
INPUT(2, float, weight);

void main() {
    uint start = at(p.x, WORKGROUP);
    float squares = 0;
    for (uint i = THREAD; i < p.size; i += THREADS) squares += x[start + i] * x[start + i];
    float factor = norm_factor(squares);
    for (uint i = THREAD; i < p.size; i += THREADS)
        y[at(p.y, WORKGROUP) + i] = x[start + i] * factor * weight[p.other.offset + i];
}
