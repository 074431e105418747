#version 450
// GEMM for prefill, in f32, tiled through shared memory. A workgroup of 128 takes 64 rows by 64 tokens, 32 columns at a
// time, and each thread 4 rows by 8 tokens.
#define PARAMS lap_matrix_params
#include "common.glsl"
#include "matrix.glsl"

OUTPUT(0, float, y);
ROW_READER(x, 1)

// A slice is four columns. The second index of each array is XORed with the slice, a swizzle that avoids bank
// conflicts.
shared vec4 shared_weights[32][16]; // [column][quad]
shared vec4 shared_x[8][64];        // [slice][token]

void load_step(uint first_quad, uint first_token, uint step) {
    uint slice = THREAD % 8, line = THREAD / 8, t = step * 4 + slice / 2;
    bool inside = t < TILES;
    mat4 columns = mat4(0);
    if (inside) columns = transpose(weights(fetch_tile(false, min(first_quad + line, last_quad()), t), slice % 2));
    [[unroll]] for (uint i = 0; i < 4; i++) {
        uint token = line + 16 * i, start = at(p.x, min(first_token + token, p.tokens - 1));
        shared_weights[slice * 4 + i][line ^ slice] = columns[i];
        shared_x[slice][token ^ slice] = inside ? x(start, step * 32 + slice * 4) : vec4(0);
    }
}

void main() {
    uint token_groups = (p.tokens + 63) / 64;
    uint first_token = WORKGROUP % token_groups * 64, first_quad = WORKGROUP / token_groups * 16;
    uint quad = THREAD % 16, tokens = THREAD / 16 * 8;
    bool needed = first_token + tokens < p.tokens;

    vec4 sums[8];
    [[unroll]] for (uint i = 0; i < 8; i++) sums[i] = vec4(0);
    for (uint step = 0; step * 4 < TILES; step++) {
        load_step(first_quad, first_token, step);
        barrier();
        for (uint slice = 0; needed && slice < 8; slice++) {
            mat4 columns;
            [[unroll]] for (uint i = 0; i < 4; i++) columns[i] = shared_weights[slice * 4 + i][quad ^ slice];
            [[unroll]] for (uint i = 0; i < 8; i++) {
                vec4 four = shared_x[slice][(tokens + i) ^ slice];
                [[unroll]] for (uint k = 0; k < 4; k++) sums[i] += columns[k] * four[k];
            }
        }
        barrier();
    }

    [[unroll]] for (uint i = 0; i < 8; i++) {
        uint token = first_token + tokens + i, row = (first_quad + quad) * 4;
        [[unroll]] for (uint k = 0; k < 4; k++)
            if (token < p.tokens && row + k < p.rows) y[at(p.y, token) + row + k] = sums[i][k] * p.unscale;
    }
}
