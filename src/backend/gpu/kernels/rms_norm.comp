#version 450
// A workgroup takes one row.
#define PARAMS lap_row_params
#include "common.glsl"
#include "norm.glsl"

OUTPUT(0, float, y);
INPUT(1, float, x);
INPUT(2, float, weight);

void main() {
    uint start = at(p.x, GROUP);
    float squares = 0;
    for (uint i = THREAD; i < p.size; i += THREADS) squares += x[start + i] * x[start + i];
    float factor = norm_factor(squares);
    for (uint i = THREAD; i < p.size; i += THREADS)
        y[at(p.y, GROUP) + i] = x[start + i] * factor * weight[p.other.offset + i];
}
