#version 450
// A product of activations, with any strides.
#define PARAMS lap_batched_params
#include "common.glsl"
#include "gemm.glsl"
#include "walk.glsl"

OUTPUT(0, float, y);
INPUT(1, float, a);
INPUT(2, float, b);

uvec3 matrices;
uvec2 corner;

float left_at(uint k) {
    return a[matrices.y + min(corner.x + LEFT_ROW, p.m - 1) * p.a_stride[0] + k * p.a_stride[1]];
}

float right_at(uint k) {
    return b[matrices.z + k * p.b_stride[0] + min(corner.y + RIGHT_COLUMN, p.n - 1) * p.b_stride[1]];
}

void store(uint row, uint column, float sum) {
    uvec2 place = corner + uvec2(row, column);
    if (place.x < p.m && place.y < p.n) y[matrices.x + place.x * p.n + place.y] = sum;
}

void main() {
    if (GROUP >= groups) return;
    uvec2 tiles = (uvec2(p.m, p.n) + 63) / 64;
    corner = uvec2(GROUP / tiles.y % tiles.x, GROUP % tiles.y) * 64;
    matrices = walk_to(GROUP / tiles.y / tiles.x);
    multiply_tile(p.k);
}
