// A short causal depthwise convolution over the tokens.
#ifndef LAP_MODEL_BLOCKS_CONVOLUTION_H
#define LAP_MODEL_BLOCKS_CONVOLUTION_H

#include "model/blocks/builder.h"

// Filters each channel of x [tokens, channels] with its row of `taps` [channels, count]. The layer's state
// keeps the last count - 1 tokens' inputs for the next batch.
lap_value lap_block_convolution(const lap_builder *b, lap_value x, const lap_tensor *taps);

#endif
