// What the kernels with integer arithmetic share. Each sees its node as a convolution or a pool, over an
// image of codes that is dense, with the channels innermost.
#ifndef LAP_BACKEND_CPU_OPS_INT8_LAYER_H
#define LAP_BACKEND_CPU_OPS_INT8_LAYER_H

#include "backend/cpu/ops/image.h"
#include "backend/cpu/ops/lookup.h"

enum {
    LAP_INT8_TILE_ROWS = 60, // a multiple of any microtile
    LAP_INT8_TILE_COLUMNS = 64,
};

// Whether the value has no gaps, and lies in the order [N, D, H, W, C].
bool lap_is_dense_image(const lap_value *x);

// The input, in place or as a copy in scratch memory.
typedef struct lap_code_image {
    const uint8_t *data; // at the frame's first position, which may be padding
    int64_t stride[LAP_IMAGE_AXES];
    lap_coding coding;
} lap_code_image;

// The bytes of a pixel: its channels, or a quad for a few planes, as a photo has.
int64_t lap_pixel_bytes(const lap_value *x);
size_t lap_code_image_bytes(const lap_value *x, const lap_cpu_frame *frame);
// Copies `x` to `memory`, with its zero point in the rest of the frame, unless it can be read in place.
lap_code_image lap_code_image_of(const lap_cpu_call *call, const lap_value *x, const lap_cpu_frame *frame,
                                 uint8_t *memory);

// How a product's sums become the group's output.
typedef struct lap_int8_ending {
    const lap_value *bias; // may be NULL
    int64_t bias_stride;
    float low, high;
    lap_coding coding; // of the requantization that the microkernel does, if any
    size_t epilogues;  // how many these stand for
} lap_int8_ending;

lap_int8_ending lap_int8_ending_of(const lap_cpu_call *call);

// Has `multiply` compute a tile, and takes that through the rest of the epilogues. The tile starts at element
// `at` of the output.
typedef struct lap_int8_product {
    void (*multiply)(const lap_int8_tile *tile);
    lap_int8_tile common;
    lap_lookup lookup;
    lap_chain chain;
    bool is_direct; // the microkernel writes the output itself, so a tile may have any size
} lap_int8_product;

lap_int8_product lap_int8_product_of(const lap_cpu_call *call, void (*multiply)(const lap_int8_tile *));
void lap_int8_multiply(const lap_int8_product *product, lap_int8_tile *tile, int64_t at);

#endif
