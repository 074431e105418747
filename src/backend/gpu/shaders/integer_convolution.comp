#version 450
// A statically quantized layer, on the packed dot product.
#include "packed_dot.glsl"
#define SUMS ivec4
#define ELEMENT_BYTES 1
#include "layer.glsl"

layout(constant_id = LAP_SHIFTED) const bool SHIFTED = false;

// Drivers fuse the addition.
int add_dot(int sum, uint weights, uint codes) {
    if (UNSIGNED) return sum + mixed_dot(weights, codes, 0);
    return sum + signed_dot(weights, codes, 0);
}

void add_tap(uint row) {
    uint padding = ZERO_BYTE(IN) * 0x01010101u ^ SIGNS, shifts = (p.chain.zeros >> 24) * 0x01010101u;
    int shifted[PIXELS]; // what the weights' shift adds to each sum
    [[unroll]] for (uint i = 0; i < PIXELS; i++) shifted[i] = 0;
    for (uint quad = MEMBER * QUADS; quad < INPUT_QUADS; quad += TEAM * QUADS) {
        uvec4 codes[PIXELS];
        [[unroll]] for (uint i = 0; i < PIXELS; i++) {
            uint start = starts[i] + 4 * quad * p.x.stride[1];
            uvec4 loaded = QUADS == 4 ? x_quads[start / 16] : uvec4(load_codes(IN, start, p.x.stride[1], GROUP_INPUTS - 4 * quad));
            codes[i] = inside[i] ? loaded : uvec4(padding);
        }
        [[unroll]] for (uint k = 0; k < 4; k++) {
            if (k >= QUADS) continue;
            uvec4 w = panel_row(row + quad + k);
            [[unroll]] for (uint i = 0; i < PIXELS; i++) {
                uint four = codes[i][k];
                sums[i] = ivec4(add_dot(sums[i].x, w.x, four), add_dot(sums[i].y, w.y, four), add_dot(sums[i].z, w.z, four),
                                add_dot(sums[i].w, w.w, four));
                if (SHIFTED) shifted[i] = add_dot(shifted[i], shifts, four);
            }
        }
    }
    [[unroll]] for (uint i = 0; i < PIXELS; i++) sums[i] -= shifted[i];
}

vec4 numbers_of(ivec4 total) {
    return vec4(total - ivec4(panel_row(1)) * (int(ZERO_BYTE(IN)) - (UNSIGNED ? 0 : 128))) * p.chain.scales[IN];
}
