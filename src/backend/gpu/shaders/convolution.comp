#version 450
// Direct convolution, the baseline. A thread computes one output, and its neighbours the next channels, which suits a
// depthwise convolution.
#include "convolution.glsl"

void main() {
    uint index = WORKGROUP * THREADS + THREAD, channel = index % p.channels;
    if (index / p.channels >= p.pixels) return;
    Pixel pixel = find_pixel(index / p.channels);
    float sum = 0;
    for (uint t = 0; t < TAPS; t++) {
        uvec3 place;
        if (!meet(pixel, find_tap(t), MODE != 0, place)) continue;
        uint from = at(p.x, pixel.image, channel / p.group_outputs * p.group_inputs, place);
        uint weight = at(p.weight, channel, 0, uvec3(find_tap(t)));
        for (uint c = 0; c < p.group_inputs; c++) sum += x[from + c * p.x.stride[1]] * weights[weight + c * p.weight.stride[1]];
    }
    y[p.y_offset + index] = BITS_OF(finish(channel, sum));
}
