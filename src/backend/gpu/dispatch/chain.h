// Describes a chain of maps and its operands to shaders/chain.glsl and quads.glsl.
#ifndef LAP_BACKEND_GPU_DISPATCH_CHAIN_H
#define LAP_BACKEND_GPU_DISPATCH_CHAIN_H

#include "backend/gpu/dispatch/launch.h"

typedef struct lap_gpu_chain {
    lap_launch *launch;
    struct lap_chain_params *params;
    const lap_value *other;  // the tensor that a step reads, or NULL
    uint32_t steps, numbers; // so far; the steps are counted anew after the activation
} lap_gpu_chain;

// Adds a clamp to [low, high] and then `maps`, which end with NULL. The first of them works on `x`. False if
// the shaders cannot compute them.
bool lap_gpu_chain_add(lap_gpu_chain *chain, const lap_value *x, float low, float high,
                       const lap_node *const *maps);

// Describes the operands at bindings 0 to 2, of which the first two are bound already, and binds the third.
// One is wide if its quads lie together at multiples of four elements. Says whether the kernel takes codes.
void lap_gpu_chain_bind(lap_gpu_chain *chain, const bool wide[3], const lap_gpu_limits *limits,
                        lap_kernel_info *kernel);

#endif
