#version 450
// A convolution as a product: pixels by (tap, input channel), times that by the output channels of one group.
#include "convolution.glsl"
#include "gemm.glsl"

uint channel_group;
uvec2 corner;
Pixel left_pixel;

uint tap_of(uint k) {
    return TAPS == 1 ? 0 : k / p.group_inputs;
}

float left_at(uint k) {
    uvec3 place;
    if (!meet(left_pixel, find_tap(tap_of(k)), MODE != 0, place)) return 0.0;
    return x[at(p.x, left_pixel.image, (channel_group - tap_of(k)) * p.group_inputs + k, place)];
}

float right_at(uint k) {
    uint channel = channel_group * p.group_outputs + min(corner.y + RIGHT_COLUMN, p.group_outputs - 1);
    return weights[at(p.weight, channel, k - tap_of(k) * p.group_inputs, uvec3(find_tap(tap_of(k))))];
}

void store(uint row, uint column, float sum) {
    uvec2 place = corner + uvec2(row, column);
    if (place.x < p.pixels && place.y < p.group_outputs) store_output(place.x, channel_group * p.group_outputs + place.y, sum);
}

void main() {
    if (GROUP >= groups) return;
    uvec2 tiles = (uvec2(p.pixels, p.group_outputs) + 63) / 64;
    corner = uvec2(GROUP / tiles.y % tiles.x, GROUP % tiles.y) * 64;
    channel_group = GROUP / tiles.y / tiles.x;
    left_pixel = find_pixel(min(corner.x + LEFT_ROW, p.pixels - 1));
    multiply_tile(TAPS * p.group_inputs);
}
