// Batch norm folding: merges a scale and a shift for each channel into the convolution before them.
#ifndef LAP_IMPORT_ATEN_CONVOLUTION_H
#define LAP_IMPORT_ATEN_CONVOLUTION_H

#include "import/core/lowering.h"

// Whether the graph's last node is a convolution with a constant weight and bias, and `x` its whole result
// as [N, C, ...]. If so, copies the node.
bool lap_find_convolution(lap_call *call, lap_value x, lap_node *node);

// The node's result times `scale` plus `shift`, two vectors of channels, as one new convolution.
lap_value lap_convolve_scaled(lap_call *call, const lap_node *node, lap_value scale, lap_value shift);

#endif
