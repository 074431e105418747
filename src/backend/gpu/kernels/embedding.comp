#version 450
// A thread copies four columns of one token's row.
#define PARAMS lap_matrix_params
#include "common.glsl"
#include "matrix.glsl"

OUTPUT(0, float, y);
INPUT(1, uint, ids);

void main() {
    uint index = GROUP * THREADS + THREAD, token = index / (TILES * 2), slice = index % (TILES * 2);
    if (token >= p.tokens) return;
    uint row = ids[p.x.offset + token] - p.first_row; // wraps around for an id below this part of the matrix
    if (row >= p.rows) return;
    vec4 four = weights(fetch_tile(false, row / 4, slice / 2), slice % 2)[row % 4];
    [[unroll]] for (uint i = 0; i < 4; i++)
        if (slice * 4 + i < COLUMNS) y[at(p.y, token) + slice * 4 + i] = four[i];
}
