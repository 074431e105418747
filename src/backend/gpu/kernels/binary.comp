#version 450
// A thread computes one element.
#define PARAMS lap_binary_params
#include "common.glsl"

OUTPUT(0, float, y);
INPUT(1, float, a);
INPUT(2, float, b);

void main() {
    uint rest = GROUP * THREADS + THREAD;
    if (rest >= p.count) return;
    uvec3 index = uvec3(p.offset[0], p.offset[1], p.offset[2]);
    [[unroll]] for (uint axis = 0; axis < 6; axis++) { // innermost first
        if (p.size[axis] == 1) continue;
        index += rest % p.size[axis] * uvec3(p.stride[axis], p.stride[6 + axis], p.stride[12 + axis]);
        rest /= p.size[axis];
    }
    y[index.z] = MODE == LAP_DO_ADD ? a[index.x] + b[index.y] : a[index.x] * b[index.y];
}
