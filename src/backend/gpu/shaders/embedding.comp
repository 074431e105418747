#version 450
// A thread copies four columns of one token's row.
#define PARAMS lap_matrix_params
#include "common.glsl"
#include "matrix.glsl"

OUTPUT(0, float, y);
INPUT(1, uint, ids);

void main() {
    uint index = WORKGROUP * THREADS + THREAD, token = index / (TILES * 2), slice = index % (TILES * 2);
    if (token >= p.tokens) return;
    uint row = ids[p.x.offset + token] - p.first_row; // wraps around for an id below this part of the matrix
    if (row >= p.rows) return;
    // Selected, not indexed: V3D keeps what is indexed in memory.
    mat4 rows = weights(fetch_tile(false, row / 4, slice / 2), slice % 2);
    bvec4 odd = bvec4((row & 1) != 0);
    vec4 four = mix(mix(rows[0], rows[1], odd), mix(rows[2], rows[3], odd), bvec4((row & 2) != 0));
    [[unroll]] for (uint i = 0; i < 4; i++)
        if (slice * 4 + i < COLUMNS) y[at(p.y, token) + slice * 4 + i] = four[i] * p.unscale;
}
