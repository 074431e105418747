#version 450
// GEMV, the baseline for linear layers. A workgroup's threads share the columns of one quad of rows, for one token.
#define PARAMS lap_matrix_params
#include "common.glsl"
#include "matrix.glsl"

const uint QUADS = 1;
#include "sums.glsl"

OUTPUT(0, float, y);
ROW_READER(x, 1)

void main() {
    uint token = WORKGROUP % p.tokens, quad = WORKGROUP / p.tokens, start = at(p.x, token);
    sums[0] = vec4(0);
    for (uint t = THREAD; t < TILES; t += THREADS) {
        Tile tile = fetch_tile(false, quad, t);
        Dots dots = NO_DOTS;
        add_dots(dots, tile, x(start, t * 8), x(start, t * 8 + 4));
        sums[0] += scaled(dots, tile);
    }
    add_up(false);
    if (THREAD != 0) return;
    [[unroll]] for (uint i = 0; i < 4; i++)
        if (quad * 4 + i < p.rows) y[at(p.y, token) + quad * 4 + i] = total_of(0)[i] * p.unscale;
}
