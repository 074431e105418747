#version 450
// Batched GEMM of two activations, with any strides. A workgroup of 128 computes a 64 by 64 tile, 16 terms at a time. A
// thread fetches from one row of `a` and one column of `b`, and accumulates 8 rows by 4 columns.
#define PARAMS lap_batched_params
#include "common.glsl"
#include "loop_nest.glsl"

OUTPUT(0, float, y);
INPUT(1, float, a);
INPUT(2, float, b);

shared vec4 shared_a[4][64]; // [k / 4][row]
shared vec4 shared_b[4][64]; // [k / 4][column]

// Fills the shared tiles with the terms from `first` on, given where this thread's row and column start.
void fetch(uint row, uint column, uint first) {
    for (uint i = 0; i < 2; i++) {
        uint a_slice = THREAD % 2 * 2 + i, b_slice = THREAD / 64 * 2 + i;
        vec4 left = vec4(0), right = vec4(0);
        [[unroll]] for (uint k = 0; k < 4; k++) {
            uint a_term = first + a_slice * 4 + k, b_term = first + b_slice * 4 + k;
            if (a_term < p.k) left[k] = a[row + a_term * p.a_stride[1]];
            if (b_term < p.k) right[k] = b[column + b_term * p.b_stride[0]];
        }
        shared_a[a_slice][THREAD / 2] = left;
        shared_b[b_slice][THREAD % 64] = right;
    }
}

void main() {
    uvec2 tiles = (uvec2(p.m, p.n) + 63) / 64;
    uvec2 corner = uvec2(WORKGROUP / tiles.y % tiles.x, WORKGROUP % tiles.y) * 64, own = uvec2(THREAD / 16 * 8, THREAD % 16);
    uvec3 matrices = nest_at(WORKGROUP / tiles.y / tiles.x);
    uint row = matrices.y + min(corner.x + THREAD / 2, p.m - 1) * p.a_stride[0];
    uint column = matrices.z + min(corner.y + THREAD % 64, p.n - 1) * p.b_stride[1];

    vec4 sums[8];
    [[unroll]] for (uint i = 0; i < 8; i++) sums[i] = vec4(0);
    for (uint first = 0; first < p.k; first += 16) {
        fetch(row, column, first);
        barrier();
        for (uint slice = 0; slice < 4; slice++) {
            mat4 right;
            [[unroll]] for (uint j = 0; j < 4; j++) right[j] = shared_b[slice][own.y + 16 * j];
            [[unroll]] for (uint i = 0; i < 8; i++) sums[i] += shared_a[slice][own.x + i] * right;
        }
        barrier();
    }
    [[unroll]] for (uint i = 0; i < 32; i++) {
        uvec2 place = corner + own + uvec2(i / 4, 16 * (i % 4));
        if (place.x < p.m && place.y < p.n) y[matrices.x + place.x * p.n + place.y] = sums[i / 4][i % 4];
    }
}
