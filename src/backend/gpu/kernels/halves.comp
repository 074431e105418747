#version 450
// Rounds activations to f16 for matmul_matrix.comp, after the norm if there is one, in rows of whole tiles.
// Every tile of weights reads them again, so halving them halves most of the product's traffic.
// A workgroup takes one token.
#define PARAMS lap_row_params
#include "common.glsl"
#include "norm.glsl"
#include "rows.glsl"

layout(constant_id = LAP_NORM) const bool NORM = false;

OUTPUT(0, uvec2, y);
ROW_READER(x, 1)
ROW_READER(weight, 2)

void main() {
    uint start = at(p.x, GROUP);
    float squares = 0;
    for (uint i = THREAD; NORM && i < TILES * 2; i += THREADS) {
        vec4 four = x(start, i * 4);
        squares += dot(four, four);
    }
    float factor = NORM ? norm_factor(squares) : 1.0;
    for (uint i = THREAD; i < TILES * 2; i += THREADS) {
        vec4 four = x(start, i * 4);
        if (NORM) four *= factor * weight(p.other.offset, i * 4);
        y[GROUP * TILES * 2 + i] = uvec2(to_halves(four.xy), to_halves(four.zw));
    }
}
