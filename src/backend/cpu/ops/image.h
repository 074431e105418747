// The operands of convolutions and pools, as their vectorized kernels read them.
#ifndef LAP_BACKEND_CPU_OPS_IMAGE_H
#define LAP_BACKEND_CPU_OPS_IMAGE_H

#include "backend/cpu/ops/kernel.h"

enum {
    LAP_BATCH,
    LAP_CHANNEL,
    LAP_DEPTH,
    LAP_HEIGHT,
    LAP_WIDTH,
    LAP_IMAGE_AXES,
    LAP_FIRST_SPATIAL = LAP_DEPTH
};

// `data` is at position 0 of each axis, which need not be the first in memory.
typedef struct lap_cpu_image {
    float *data;
    int64_t stride[LAP_IMAGE_AXES];
} lap_cpu_image;

// The shape of a zero-padded copy of an image: its size on each spatial axis, and the padding before the
// image.
typedef struct lap_cpu_frame {
    int64_t size[LAP_SPATIAL_AXES], before[LAP_SPATIAL_AXES];
    bool planar; // has a plane for each channel, and not the channels innermost
} lap_cpu_frame;

lap_cpu_image lap_image_of(const lap_cpu_call *call, const lap_value *x);

lap_cpu_frame lap_tight_frame(const lap_value *x);
// Covers a convolution's input, and every position that a tap meets.
lap_cpu_frame lap_frame_of(const lap_node *node);
bool lap_frame_is_padded(const lap_value *x, const lap_cpu_frame *frame);
// False if a copy in that frame would be nearly all padding.
bool lap_frame_is_modest(const lap_node *node);
size_t lap_framed_floats(const lap_value *x, const lap_cpu_frame *frame);
// Copies `x` to `memory`, with zeros in the rest of the frame.
lap_cpu_image lap_framed_image(const lap_cpu_call *call, const lap_value *x, const lap_cpu_frame *frame,
                               float *memory);

// The taps of an output that are inside the input on spatial axis i, and the position that the first meets.
typedef struct lap_overlap {
    int64_t first, count, position;
} lap_overlap;
lap_overlap lap_overlap_of(const lap_value *x, const lap_window *w, int i, int64_t output);

// Pixels with all their taps go together, and those at the edges one by one. Gives how many of a row go with
// `first`, which has `taps` along the row.
size_t lap_alike_pixels(const lap_value *x, const lap_window *w, int64_t taps, int64_t first, int64_t end);

// A transposed convolution is computed as several ordinary ones, its phases (the sub-pixel decomposition):
// one for each remainder of its stride along a spatial axis. Any other convolution has just one.
int64_t lap_phase_count(const lap_node *node, int i);

// The convolution's bias: in place if its elements are adjacent, and otherwise copied to `memory`.
const float *lap_dense_bias(const lap_cpu_call *call, float *memory);

// Applies a convolution's epilogues to some of its results, while they are still in the cache.
void lap_convolution_epilogues(const lap_cpu_call *call, lap_plane y, size_t pixels, size_t channels);

#endif
