// The prologues and lists of epilogues that the CPU's and the GPU's kernels are written for. A kernel
// declares those that it computes as a mask, and is never chosen for a group that holds anything else.
#ifndef LAP_BACKEND_FUSIONS_H
#define LAP_BACKEND_FUSIONS_H

#include "backend/group.h"

// Each one stands for a whole list of prologues or of epilogues, so a group has at most one of either kind.
typedef enum lap_fusion {
    // A prologue: RMSNorm of main's input.
    LAP_FUSE_NORM = 1 << 0,
    // A second linear node on main's input, and the gated activation of the two: SwiGLU or GeGLU.
    LAP_FUSE_GATE = 1 << 1,
    // An addition to a result [tokens, n], with dense rows.
    LAP_FUSE_RESIDUAL = 1 << 2,
    // RoPE, a cache write, or both at the same positions, where main gives a row for each token.
    LAP_FUSE_ROPE_AND_CACHE = 1 << 3,
    // The same, where main gives a row for each head of each token.
    LAP_FUSE_HEAD_ROPE_AND_CACHE = 1 << 4,
    // An addition, an activation, or both, with every operand laid out like main's result. An activation is a
    // clamp, hardswish, SiLU, GELU, sigmoid or fake quantize.
    LAP_FUSE_POINTWISE = 1 << 5,
    // A product with main's result.
    LAP_FUSE_PRODUCT = 1 << 6,
    // Prologues: RMSNorm, the addition of a residual, and RMSNorm again, as between the blocks of a model
    // that
    // normalizes their results too. The sum may be stored.
    LAP_FUSE_POST_NORM = 1 << 7,
    // Attention's prologues, at its own positions: RoPE of the query, and perhaps the write of the keys,
    // which
    // is stored. The keys may pass the same RoPE first. Either may begin with RMSNorm of each head.
    LAP_FUSE_QUERY_AND_KEYS = 1 << 8,
    // Prologues that each write a part of main's input: a copy, and then a copy or a product, as when a
    // causal convolution puts its history before the new tokens. The whole may be stored.
    LAP_FUSE_HISTORY = 1 << 9,
    // Any maps of f32, each on the result before it, in the order of main's result. A second operand is laid
    // out
    // likewise, or is one number; that of the first may be a linear node's bias. This is how a quantized
    // layer
    // ends: in a requantization, and perhaps an activation or a residual and another.
    LAP_FUSE_CHAIN = 1 << 10,
    // Prologues: a 1x1 convolution that gives all of main's input, and perhaps an activation.
    LAP_FUSE_EXPANSION = 1 << 11,
} lap_fusion;

// The prologues that lead to attention's query or keys. Those that the group lacks are NULL.
typedef struct lap_head_steps {
    const lap_node *norm, *rope, *write;
    const lap_value *x; // what the first of them reads
} lap_head_steps;
lap_head_steps lap_head_steps_of(const lap_group *group, const lap_value *input);

// Whether a kernel with this mask of lap_fusion computes all that the group has besides its main node.
bool lap_fusions_cover(unsigned fusions, const lap_group *group);

#endif
