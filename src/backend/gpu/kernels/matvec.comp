#version 450
// The plainest linear layer. A workgroup's threads share the columns of one quad of rows, for one token.
#define PARAMS lap_matrix_params
#include "common.glsl"
#include "matrix.glsl"

const uint QUADS = 1;
#include "sums.glsl"

OUTPUT(0, float, y);
ROW_READER(x, 1)

void main() {
    uint token = GROUP % p.tokens, quad = GROUP / p.tokens, start = at(p.x, token);
    sums[0] = vec4(0);
    for (uint t = THREAD; t < TILES; t += THREADS)
        sums[0] += tile_dot(fetch_tile(false, quad, t), x(start, t * 8), x(start, t * 8 + 4));
    add_up(false);
    if (THREAD != 0) return;
    [[unroll]] for (uint i = 0; i < 4; i++)
        if (quad * 4 + i < p.rows) y[at(p.y, token) + quad * 4 + i] = total_of(0)[i];
}
