// The blocks that families build their layers from. Each takes its weights, by their GGUF names, from the
// layer that is being built. Values are [tokens, features] unless it says otherwise.
#ifndef LAP_MODEL_BLOCKS_LAYERS_H
#define LAP_MODEL_BLOCKS_LAYERS_H

#include "model/blocks/builder.h"

// A weight of the current layer, or else of the model. If there is none, the graph fails.
const lap_tensor *lap_block_weight(const lap_builder *b, const char *name);

// Names the nodes that follow "layer.N.part".
void lap_block_scope(const lap_builder *b, const char *part);

// The tokens' rows of token_embd.
lap_value lap_block_embedding(const lap_builder *b);

// Passes x through every layer.
typedef lap_value lap_layer_builder(const lap_builder *b, lap_value x);
lap_value lap_block_layers(lap_builder *b, lap_value x, lap_layer_builder *layer);

// RMSNorm.
lap_value lap_block_norm(const lap_builder *b, lap_value x, const char *name);

// A matrix product, plus the matrix's bias if the model has one.
lap_value lap_block_linear(const lap_builder *b, lap_value x, const char *name);

// The product with `count` rows of a matrix that stacks several projections, and has no bias.
lap_value lap_block_linear_rows(const lap_builder *b, lap_value x, const char *name, int64_t first,
                                int64_t count);

// The output projection of attention, or of whatever else mixes tokens. After the last layer's, no token
// looks at another, so there it keeps only the rows that the batch wants results for.
lap_value lap_block_output(const lap_builder *b, lap_value x, const char *name);

// x + h, for the rows that lap_block_output has kept.
lap_value lap_block_residual(const lap_builder *b, lap_value x, lap_value h);

// A gated feed-forward network: ffn_down(activation(ffn_gate(x)) * ffn_up(x)).
lap_value lap_block_feed_forward(const lap_builder *b, lap_value x, lap_gate_activation activation);

// Each is [tokens, heads, head size].
typedef struct lap_qkv {
    lap_value query, key, value;
} lap_qkv;

// Splits a projection into heads of the config's size.
lap_value lap_block_heads(const lap_builder *b, lap_value x);

// The projections attn_q, attn_k and attn_v.
lap_qkv lap_block_qkv(const lap_builder *b, lap_value x);

// QK-norm: RMSNorm on each query and key head, with attn_q_norm and attn_k_norm.
lap_qkv lap_block_qk_norm(const lap_builder *b, lap_qkv qkv);

// RoPE on the query and the key.
lap_qkv lap_block_qk_rope(const lap_builder *b, lap_qkv qkv);

// Attention with the layer's KV cache, and then the projection attn_output.
lap_value lap_block_attend(const lap_builder *b, lap_qkv qkv);

#endif
