// The layout in GPU memory of a layer's weights as int8 or as f16. The graph holds them as f32.
//
// A quad is four filters of one group, padded with zeros, and a panel interleaves LAP_PANEL_QUADS quads, so
// that neighbouring threads read neighbouring memory. Each row of a panel has a word for each filter:
//
//   scale     as an f32. For f16 it is the power of two that brings the filter to at most 1, so that a GPU
//             which flushes denormals loses only what is under 2^-13 of the largest weight.
//   total     the sum of its codes less their zero point, by which the input's zero point is taken off.
//   weights   for each tap, the input channels, padded to a multiple of four. Codes with a zero point are
//             shifted to fit int8.
//
// A quad of depthwise filters is a group of its own, with zeros off the diagonal.
#ifndef LAP_BACKEND_GPU_DISPATCH_FILTERS_H
#define LAP_BACKEND_GPU_DISPATCH_FILTERS_H

#include "graph/graph.h"

// Which elements of a constant the filters are. It has no padding, so it can be compared and hashed.
typedef struct lap_filter_layout {
    int64_t groups; // 0 for a tensor that is not held as filters
    int64_t is_matrix, is_depthwise, is_f16;
    int64_t shift; // from a code less its zero point to its byte
    int64_t offset, size[2 + LAP_SPATIAL_AXES], stride[2 + LAP_SPATIAL_AXES];
} lap_filter_layout;

// Of a convolution or a linear node: codes if its weights are quantized, and otherwise f16.
lap_filter_layout lap_filters_of(const lap_node *node);

size_t lap_filters_quads(const lap_filter_layout *filters);
size_t lap_filters_panel_bytes(const lap_filter_layout *filters);
size_t lap_filters_bytes(const lap_filter_layout *filters);

void lap_filters_pack_panel(const lap_filter_layout *filters, const lap_storage *weights, size_t panel,
                            uint8_t *target);

#endif
