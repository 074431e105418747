#version 450
// A float layer that multiplies in f16, over weights that have been scaled to at most 1. A pair of f16 sums takes the
// even and the odd channels of a short run, and is then gathered in f32.
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#define ROUNDS_TO_EVEN
#define SUMS vec4
#define ELEMENT_BYTES 2
#include "layer.glsl"

const uint RUN_QUADS = 8;

f16vec2 add_products(f16vec2 sum, f16vec4 four, uint left, uint right) {
    return fma(four.zw, unpackFloat2x16(right), fma(four.xy, unpackFloat2x16(left), sum));
}

// Zeros past `count`: an infinity times a weight of the padding would be NaN.
f16vec4 inputs_at(uint start, uint count) {
    vec4 four = load_numbers(IN, start, p.x.stride[1], count);
    return f16vec4(HAS_FORM(IN, LAP_FORM_WIDE) ? four : mix(vec4(0), four, lessThan(uvec4(0, 1, 2, 3), uvec4(count))));
}

void add_tap(uint row) {
    for (uint run = MEMBER * QUADS; run < INPUT_QUADS; run += TEAM * RUN_QUADS) {
        f16mat4x2 pairs[PIXELS];
        [[unroll]] for (uint i = 0; i < PIXELS; i++) pairs[i] = f16mat4x2(0.0hf);
        for (uint first = run; first < min(run + TEAM * RUN_QUADS, INPUT_QUADS); first += TEAM * QUADS)
            [[unroll]] for (uint k = 0; k < QUADS; k++) {
                uint quad = first + k;
                uvec4 left = panel_row(row + 2 * quad), right = panel_row(row + 2 * quad + 1);
                [[unroll]] for (uint i = 0; i < PIXELS; i++) {
                    f16vec4 four = inputs_at(starts[i] + 4 * quad * p.x.stride[1], GROUP_INPUTS - 4 * quad);
                    [[unroll]] for (uint c = 0; c < 4; c++) pairs[i][c] = add_products(pairs[i][c], four, left[c], right[c]);
                }
            }
        [[unroll]] for (uint i = 0; i < PIXELS; i++)
            [[unroll]] for (uint c = 0; c < 4; c++) sums[i][c] += inside[i] ? float(pairs[i][c].x + pairs[i][c].y) : 0.0;
    }
}

vec4 numbers_of(vec4 total) {
    return total;
}
