#version 450
// Maxima or sums of a quantized image's windows, and a chain of maps. MODE is the lap_reduction. A team of threads
// splits the taps of four channels.
#define PARAMS lap_layer_params
#include "window.glsl"
#include "chain.glsl"

layout(constant_id = LAP_TEAM) const uint TEAM = 1;

const uint ITEMS = THREADS / TEAM;

shared vec4 posted[TEAM > 1 ? THREADS : 1];

vec4 combine(vec4 a, vec4 b) {
    return MODE == SUM ? a + b : max(a, b);
}

void main() {
    uint item = WORKGROUP * ITEMS + THREAD % ITEMS, member = THREAD / ITEMS, quads = (p.channels + 3) / 4;
    uint channel = item % quads * 4, count = p.channels - channel, index = item / quads;
    Pixel pixel = find_pixel(min(index, p.pixels - 1));
    vec4 nothing = vec4(MODE == SUM ? 0.0 : -INFINITY), result = nothing;
    for (uint first = 0; first < TAPS; first += TEAM) {
        uvec3 place;
        bool inside = meet(pixel, find_tap(first + member), false, place) && first + member < TAPS;
        vec4 four = load_numbers(IN, at(p.x, pixel.image, channel, inside ? place : uvec3(0)), p.x.stride[1], count);
        result = combine(result, inside ? four : nothing);
    }
    if (TEAM > 1) {
        posted[THREAD] = result;
        barrier();
    }
    if (member > 0 || index >= p.pixels) return;
    for (uint i = 1; i < TEAM; i++) result = combine(result, posted[THREAD + i * ITEMS]);
    uint start = index * p.channels + channel;
    store_numbers(p.y_offset + start, count, run_chain(result, other_at(start, 1, count)));
}
