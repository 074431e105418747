// What the launch builders of convolutions and pools share.
#ifndef LAP_BACKEND_GPU_DISPATCH_WINDOW_H
#define LAP_BACKEND_GPU_DISPATCH_WINDOW_H

#include "backend/gpu/dispatch/builders.h"

// Of the output, over all its images.
size_t lap_pixels_of(const lap_node *node);

// Binds `output` and the node's image, and sets the window and LAP_WINDOW_FIELDS but for the groups.
void lap_bind_window(lap_launch *launch, const lap_node *node, const lap_value *output,
                     const lap_window *window);

// Whether neighbours along `axis` lie together, and its lines start at multiples of `elements`.
bool lap_has_runs(const lap_value *value, int axis, int64_t elements);

// How the threads share out so many quads of channels at each pixel.
typedef struct lap_sharing {
    size_t pixels; // for a thread
    size_t team;   // threads that split a sum
    size_t threads;
} lap_sharing;
lap_sharing lap_share_pixels(const lap_node *node, size_t quads, lap_sharing most,
                             const lap_gpu_limits *limits);

#endif
