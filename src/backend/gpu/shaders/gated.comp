#version 450
// A thread computes one element.
#define PARAMS lap_row_params
#include "common.glsl"

OUTPUT(0, float, y);
INPUT(1, float, gate);
INPUT(2, float, up);

void main() {
    uint index = WORKGROUP * THREADS + THREAD, row = index / p.size, i = index % p.size;
    if (row < p.rows) y[at(p.y, row) + i] = activate_gate(vec4(gate[at(p.x, row) + i])).x * up[at(p.other, row) + i];
}
