#version 450
// A thread computes one output. MODE is the lap_reduction.
#include "window.glsl"

void main() {
    uint index = WORKGROUP * THREADS + THREAD;
    if (index / p.channels >= p.pixels) return;
    Pixel pixel = find_pixel(index / p.channels);
    float result = MODE == SUM ? 0.0 : -INFINITY;
    int best = -1;
    for (uint t = 0; t < TAPS; t++) {
        uvec3 place;
        if (!meet(pixel, find_tap(t), false, place)) continue;
        float value = x[at(p.x, pixel.image, index % p.channels, place)];
        if (MODE == SUM) {
            result += value;
        } else if (best < 0 || order_of(BITS_OF(value)) > order_of(BITS_OF(result))) {
            result = value;
            best = int((place.x * p.input_size[1] + place.y) * p.input_size[2] + place.z);
        }
    }
    y[p.y_offset + index] = MODE == ARGMAX ? max(best, 0) : BITS_OF(result);
}
