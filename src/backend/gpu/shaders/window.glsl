// Shared by convolution and pooling. A tap is one place of the window. Vectors of three are (depth, height, width).
#ifndef PARAMS
#define PARAMS lap_window_params
#endif
#include "common.glsl"
#include "numbers.glsl"

#define TRIPLE(name, first)                                     \
    layout(constant_id = LAP_WINDOW + first) const int name##_D = 1;     \
    layout(constant_id = LAP_WINDOW + first + 1) const int name##_H = 1; \
    layout(constant_id = LAP_WINDOW + first + 2) const int name##_W = 1; \
    const ivec3 name = ivec3(name##_D, name##_H, name##_W)
TRIPLE(SIZE, 0);
TRIPLE(STRIDE, 3);
TRIPLE(PADDING, 6);
TRIPLE(DILATION, 9);
const uint TAPS = SIZE_D * SIZE_H * SIZE_W;

OUTPUT(0, uint, y);
INPUT(1, float, x);

#define INPUT_SIZE uvec3(p.input_size[0], p.input_size[1], p.input_size[2])

// An output's image, and its place in it.
struct Pixel {
    uint image;
    ivec3 place;
};

Pixel find_pixel(uint index) {
    uint row = index / p.output_size[2], plane = row / p.output_size[1];
    return Pixel(plane / p.output_size[0], ivec3(plane % p.output_size[0], row % p.output_size[1], index % p.output_size[2]));
}

ivec3 find_tap(uint index) {
    return ivec3(index / uint(SIZE_H * SIZE_W), index / uint(SIZE_W) % uint(SIZE_H), index % uint(SIZE_W));
}

// The place in the input that a tap meets. False if there is none.
bool meet(Pixel pixel, ivec3 tap, bool transposed, out uvec3 place) {
    ivec3 shift = tap * DILATION - PADDING, reached = transposed ? pixel.place - shift : pixel.place * STRIDE + shift;
    uvec3 stride = uvec3(uint(STRIDE_D), uint(STRIDE_H), uint(STRIDE_W)); // spirv-opt misfolds uvec3(STRIDE)
    place = transposed ? uvec3(reached) / stride : uvec3(reached);
    bool whole = !transposed || all(greaterThanEqual(reached, ivec3(0))) && place * stride == uvec3(reached);
    return whole && all(lessThan(place, INPUT_SIZE));
}

uint at(lap_image_view view, uint image, uint channel, uvec3 place) {
    return view.offset + image * view.stride[0] + channel * view.stride[1] + place.x * view.stride[2] +
           place.y * view.stride[3] + place.z * view.stride[4];
}
