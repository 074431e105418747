#version 450
// A statically quantized convolution or linear layer on the packed dot product, and a chain of maps. A thread computes
// four channels of PIXELS neighbouring pixels, WORDS words of input channels at a time. Where there are too few outputs
// to fill the GPU, a team of threads splits the input channels. dispatch/filters.h has the weights' layout.
#define PARAMS lap_layer_params
#include "packed_dot.glsl"
#include "window.glsl"
#include "chain.glsl"

layout(constant_id = LAP_TOKENS) const uint PIXELS = 1;
layout(constant_id = LAP_TEAM) const uint TEAM = 1;
layout(constant_id = LAP_WORDS) const uint WORDS = 1;
layout(constant_id = LAP_BIAS_STRIDE) const uint BIAS_STRIDE = 0;
layout(constant_id = LAP_HAS_BIAS) const bool HAS_BIAS = false;
layout(constant_id = LAP_SHIFTED) const bool SHIFTED = false;
layout(constant_id = LAP_DEPTHWISE) const bool DEPTHWISE = false;

const uint ITEMS = THREADS / TEAM;

INPUT(3, uvec4, filters);
INPUT(4, float, bias);

shared ivec4 posted[TEAM > 1 ? PIXELS * THREADS : 1];

// Drivers fuse the addition.
int add_dot(int sum, uint weights, uint codes) {
    if (UNSIGNED) return sum + mixed_dot(weights, codes, 0);
    return sum + signed_dot(weights, codes, 0);
}

uvec4 load_words(uint start, uint count) {
    return WORDS == 4 ? x_quads[start / 16] : uvec4(load_codes(IN, start, p.x.stride[1], count));
}

void main() {
    uint group_inputs = DEPTHWISE ? 4 : p.group_inputs, words = (group_inputs + 3) / 4;
    uint item = WORKGROUP * ITEMS + THREAD % ITEMS, member = THREAD / ITEMS;
    uint width = DEPTHWISE ? p.channels : p.group_outputs, quads = (width + 3) / 4, all_quads = p.channels / width * quads;
    uint quad = item % all_quads, first = item / all_quads * PIXELS;
    uint channel_group = quad / quads, own = quad % quads * 4, channel = channel_group * width + own, count = width - own;
    uint panel = quad / LAP_PANEL_QUADS * (LAP_FILTER_HEADERS + TAPS * words) * LAP_PANEL_QUADS + quad % LAP_PANEL_QUADS;
    uint padding = ZERO_BYTE(IN) * 0x01010101u ^ SIGNS, shifts = (p.chain.zeros >> 24) * 0x01010101u;

    Pixel pixels[PIXELS];
    ivec4 sums[PIXELS];
    int shifted[PIXELS]; // what the weights' shift has added to each sum
    [[unroll]] for (uint i = 0; i < PIXELS; i++) {
        pixels[i] = find_pixel(min(first + i, p.pixels - 1));
        sums[i] = ivec4(0);
        shifted[i] = 0;
    }
    for (uint t = 0; t < TAPS; t++) {
        uint starts[PIXELS];
        bool inside[PIXELS];
        [[unroll]] for (uint i = 0; i < PIXELS; i++) {
            uvec3 place;
            inside[i] = meet(pixels[i], find_tap(t), false, place);
            starts[i] = at(p.x, pixels[i].image, DEPTHWISE ? channel : channel_group * group_inputs, inside[i] ? place : uvec3(0));
        }
        for (uint word = DEPTHWISE ? 0 : member * WORDS; word < words; word += TEAM * WORDS) {
            uvec4 codes[PIXELS];
            [[unroll]] for (uint i = 0; i < PIXELS; i++) {
                uvec4 loaded = load_words(starts[i] + 4 * word * p.x.stride[1], group_inputs - 4 * word);
                codes[i] = inside[i] ? loaded : uvec4(padding);
            }
            [[unroll]] for (uint k = 0; k < 4; k++) {
                if (k >= WORDS) continue;
                uvec4 w = filters[panel + (LAP_FILTER_HEADERS + t * words + word + k) * LAP_PANEL_QUADS];
                [[unroll]] for (uint i = 0; i < PIXELS; i++) {
                    uint four = codes[i][k];
                    sums[i] = ivec4(add_dot(sums[i].x, w.x, four), add_dot(sums[i].y, w.y, four),
                                    add_dot(sums[i].z, w.z, four), add_dot(sums[i].w, w.w, four));
                    if (SHIFTED) shifted[i] = add_dot(shifted[i], shifts, four);
                }
            }
        }
    }

    vec4 scales = F(filters[panel]) * p.chain.scales[IN], biases = vec4(0);
    ivec4 excess = ivec4(filters[panel + LAP_PANEL_QUADS]) * (int(ZERO_BYTE(IN)) - (UNSIGNED ? 0 : 128));
    uvec4 places = places_of(p.bias_offset + channel * BIAS_STRIDE, BIAS_STRIDE, count);
    if (HAS_BIAS) biases = vec4(bias[places.x], bias[places.y], bias[places.z], bias[places.w]);
    if (TEAM > 1) {
        [[unroll]] for (uint i = 0; i < PIXELS; i++) posted[i * THREADS + THREAD] = sums[i] - shifted[i];
        barrier();
    }
    // The members of a team finish different pixels.
    [[unroll]] for (uint turn = 0; turn < PIXELS; turn += TEAM) {
        uint i = TEAM > 1 ? turn + member : turn, start = (first + i) * p.channels + channel;
        if (i >= PIXELS || first + i >= p.pixels) continue;
        ivec4 total = TEAM > 1 ? ivec4(0) : sums[turn] - shifted[turn];
        for (uint k = 0; TEAM > 1 && k < TEAM; k++) total += posted[i * THREADS + k * ITEMS + THREAD % ITEMS];
        store_numbers(p.y_offset + start, count, run_chain(vec4(total - excess) * scales + biases, other_at(start, 1, count)));
    }
}
