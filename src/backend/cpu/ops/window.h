// What the kernels of float depthwise convolutions share.
#ifndef LAP_BACKEND_CPU_OPS_WINDOW_H
#define LAP_BACKEND_CPU_OPS_WINDOW_H

#include "backend/cpu/ops/kernel.h"

// Whether the node is a depthwise convolution whose rows lap_depthwise_row describes.
bool lap_is_depthwise_3x3(const lap_node *node);

// The pixels from `first` to just before `end` of such a row, but for its addresses and the input's step.
lap_depthwise_row lap_depthwise_row_of(const lap_node *node, int64_t first, int64_t end);

// A lap_filter_packer, which gives [tap][channel].
bool lap_arrange_depthwise(const lap_cpu_call *call, const void *subject, void *memory);

#endif
