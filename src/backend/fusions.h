// The prologues and lists of epilogues that the CPU's and the GPU's kernels are written for. A kernel
// declares those that it computes as a mask, and is never chosen for a group that holds anything else.
#ifndef LAP_BACKEND_FUSIONS_H
#define LAP_BACKEND_FUSIONS_H

#include "backend/group.h"

// Each one after the first stands for a whole list of epilogues, so those do not combine in one group.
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
} lap_fusion;

// Whether a kernel with this mask of lap_fusion computes all that the group has besides its main node.
bool lap_fusions_cover(unsigned fusions, const lap_group *group);

#endif
