// Causal grouped-query attention over a KV cache, and rotary position embedding (RoPE).
#ifndef LAP_MODEL_BLOCKS_ATTENTION_H
#define LAP_MODEL_BLOCKS_ATTENTION_H

#include "model/blocks/builder.h"

// Rotates x [tokens, heads, head size] by each token's position. Sliding layers use the config's local RoPE,
// if it has one.
lap_value lap_block_rope(const lap_builder *b, lap_value x);

// Appends `key` and `value` to the layer's caches and attends to those, within the window if the layer
// slides. All three are [tokens, heads, head size], and the result is [tokens, query heads * head size].
lap_value lap_block_attention(const lap_builder *b, lap_value query, lap_value key, lap_value value);

// The transformer's RoPE table, as a constant of the graph.
lap_value lap_block_rope_table(const lap_builder *b);

// The (cos, sin) of every position and frequency, for the caller to free. NULL if memory runs out.
float *lap_transformer_rope_table(const lap_transformer *transformer);

// The KV caches and the RoPE table together: the memory that grows with the context's length.
uint64_t lap_transformer_bytes_per_position(const lap_transformer *transformer);

#endif
