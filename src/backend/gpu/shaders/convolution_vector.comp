#version 450
// Direct convolution with a residual and an activation as its epilogue. A thread computes four channels of PIXELS
// neighbouring pixels, straight from memory: a phone's cache is as fast as its shared memory. Where there are too few
// outputs to fill the GPU, a team of TEAM threads splits the input channels (split-K).
#include "convolution.glsl"
#include "activation.glsl"

layout(constant_id = LAP_TOKENS) const uint PIXELS = 1;
layout(constant_id = LAP_TEAM) const uint TEAM = 1;
layout(constant_id = LAP_ALIGNED) const uint ALIGNED = 0;
layout(constant_id = LAP_DEPTHWISE) const bool DEPTHWISE = false;
layout(constant_id = LAP_RESIDUAL) const bool RESIDUAL = false;

const bool WIDE_INPUTS = (ALIGNED & LAP_WIDE_INPUTS) != 0, WIDE_OUTPUTS = (ALIGNED & LAP_WIDE_OUTPUTS) != 0;
const uint ITEMS = THREADS / TEAM;

OUTPUT(0, vec4, y4);
INPUT(1, vec4, x4);
INPUT(2, vec4, weights4);
INPUT(4, float, residual);

shared vec4 posted[TEAM > 1 ? THREADS : 1];

// These two read `count` channels, and give zeros for the rest of four.
vec4 inputs_at(uint start, uint count) {
    if (WIDE_INPUTS) return x4[start / 4];
    vec4 four = vec4(0);
    [[unroll]] for (uint i = 0; i < 4; i++)
        if (i < count) four[i] = x[start + i * p.x.stride[1]];
    return four;
}

vec4 weights_at(uint start, uint count) {
    if (WIDE_OUTPUTS) return weights4[start / 4];
    vec4 four = vec4(0);
    [[unroll]] for (uint i = 0; i < 4; i++)
        if (i < count) four[i] = weights[start + i * p.weight.stride[0]];
    return four;
}

void store_quad(uint pixel, uint channel, uint count, vec4 sums) {
    uint start = pixel * p.channels + channel;
    [[unroll]] for (uint i = 0; i < 4; i++) {
        if (!WIDE_OUTPUTS && i >= count) continue;
        sums[i] = activate(finish(channel + i, sums[i]) + (RESIDUAL ? residual[start + i] : 0.0), p.alpha, p.beta);
        if (!WIDE_OUTPUTS) y[p.y_offset + start + i] = BITS_OF(sums[i]);
    }
    if (WIDE_OUTPUTS) y4[(p.y_offset + start) / 4] = sums;
}

// A reduction over the team, whose first thread gets the sum.
vec4 team_total(vec4 own) {
    if (TEAM == 1) return own;
    posted[THREAD] = own;
    barrier();
    for (uint member = 1; THREAD < ITEMS && member < TEAM; member++) own += posted[THREAD + member * ITEMS];
    barrier();
    return own;
}

void main() {
    uint width = DEPTHWISE ? p.channels : p.group_outputs, quads = (width + 3) / 4, all_quads = p.channels / width * quads;
    uint item = WORKGROUP * ITEMS + THREAD % ITEMS, member = THREAD / ITEMS, quad = item % all_quads;
    uint channel_group = quad / quads, own = quad % quads * 4, channel = channel_group * width + own, count = width - own;
    uint first = item / all_quads * PIXELS;

    Pixel pixels[PIXELS];
    vec4 sums[PIXELS];
    [[unroll]] for (uint i = 0; i < PIXELS; i++) {
        pixels[i] = find_pixel(min(first + i, p.pixels - 1));
        sums[i] = vec4(0);
    }
    for (uint t = 0; t < TAPS; t++) {
        uint weight = at(p.weight, channel, 0, uvec3(find_tap(t))), starts[PIXELS];
        bool inside[PIXELS];
        [[unroll]] for (uint i = 0; i < PIXELS; i++) {
            uvec3 place;
            inside[i] = meet(pixels[i], find_tap(t), MODE != 0, place);
            starts[i] = at(p.x, pixels[i].image, DEPTHWISE ? channel : channel_group * p.group_inputs, inside[i] ? place : uvec3(0));
        }
        if (DEPTHWISE) {
            vec4 four = weights_at(weight, count);
            [[unroll]] for (uint i = 0; i < PIXELS; i++) sums[i] += inside[i] ? inputs_at(starts[i], count) * four : vec4(0);
            continue;
        }
        for (uint c = member * 4; c < p.group_inputs; c += TEAM * 4) {
            mat4 block;
            [[unroll]] for (uint k = 0; k < 4; k++)
                block[k] = WIDE_INPUTS || c + k < p.group_inputs ? weights_at(weight + (c + k) * p.weight.stride[1], count) : vec4(0);
            [[unroll]] for (uint i = 0; i < PIXELS; i++) {
                vec4 four = mix(vec4(0), inputs_at(starts[i] + c * p.x.stride[1], p.group_inputs - c), bvec4(inside[i]));
                [[unroll]] for (uint k = 0; k < 4; k++) sums[i] += block[k] * four[k];
            }
        }
    }
    [[unroll]] for (uint i = 0; i < PIXELS; i++) {
        vec4 total = team_total(sums[i]);
        if (member == 0 && first + i < p.pixels) store_quad(first + i, channel, count, total);
    }
}
