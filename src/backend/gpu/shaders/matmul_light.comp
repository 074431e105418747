#version 450
// GEMM for prefill, in f32, for a GPU with few registers. A workgroup of 128 takes 64 rows by 32 tokens, 32 columns at
// a time, and each thread 4 rows by 4 tokens. The inner loop takes only two columns, since V3D's compiler starts all of
// an iteration's loads at once.
#define PARAMS lap_matrix_params
#include "common.glsl"
#include "matrix.glsl"

OUTPUT(0, float, y);
ROW_READER(x, 1)

shared vec4 shared_weights[32][16]; // [column][quad]
shared float shared_x[32][32];      // [column][token]

void load_step(uint first_quad, uint first_token, uint step) {
    uint slice = THREAD % 8, line = THREAD / 8, t = step * 4 + slice / 2;
    Tile tile = fetch_tile(false, min(first_quad + line, last_quad()), min(t, TILES - 1));
    mat4 columns = transpose(weights(tile, slice % 2));
    [[unroll]] for (uint i = 0; i < 4; i++) shared_weights[slice * 4 + i][line] = t < TILES ? columns[i] : vec4(0);
    [[unroll]] for (uint k = 0; k < 2; k++) {
        uint token = line + 16 * k, start = at(p.x, min(first_token + token, p.tokens - 1));
        vec4 four = t < TILES ? x(start, step * 32 + slice * 4) : vec4(0);
        [[unroll]] for (uint i = 0; i < 4; i++) shared_x[slice * 4 + i][token] = four[i];
    }
}

void store(uint token, uint row, vec4 sums) {
    [[unroll]] for (uint k = 0; k < 4; k++)
        if (token < p.tokens && row + k < p.rows) y[at(p.y, token) + row + k] = sums[k] * p.unscale;
}

void main() {
    uint token_groups = (p.tokens + 31) / 32;
    uint first_token = WORKGROUP % token_groups * 32, first_quad = WORKGROUP / token_groups * 16;
    uint quad = THREAD % 16, tokens = THREAD / 16 * 4;

    mat4 sums = mat4(0); // [token][row]
    [[dont_unroll]] for (uint step = 0; step * 4 < TILES; step++) {
        load_step(first_quad, first_token, step);
        barrier();
        [[dont_unroll]] for (uint column = 0; column < 32; column += 2)
            [[unroll]] for (uint k = 0; k < 2; k++) {
                vec4 four = shared_weights[column + k][quad];
                [[unroll]] for (uint i = 0; i < 4; i++) sums[i] += four * shared_x[column + k][tokens + i];
            }
        barrier();
    }
    [[unroll]] for (uint i = 0; i < 4; i++) store(first_token + tokens + i, (first_quad + quad) * 4, sums[i]);
}
