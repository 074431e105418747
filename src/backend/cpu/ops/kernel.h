// What a CPU kernel is, and what it is given.
#ifndef LAP_BACKEND_CPU_OPS_KERNEL_H
#define LAP_BACKEND_CPU_OPS_KERNEL_H

#include "backend/backend.h"
#include "backend/cpu/microkernels/int8.h"
#include "backend/fusions.h"
#include "os/resource.h"
#include "tensor/cache.h"

// A fusion group, with all that running it takes.
typedef struct lap_cpu_call {
    const struct lap_cpu_kernel *kernel;
    const lap_group *group;
    const lap_node *node;                    // the group's main one
    const void *panels[LAP_MAX_GROUP_NODES]; // each node's packed matrix or NULL, in the group's order
    struct lap_filters *filters;             // constant weights that the kernel has packed itself
    lap_resource *shared;                    // below which they are kept
    const lap_cpu_isa *isa;                  // NULL for the reference kernels
    lap_pool *pool;
    void *const *memory; // by storage id
    void *scratch;
} lap_cpu_call;

typedef struct lap_cpu_kernel {
    const char *name;
    lap_status (*prepare)(lap_cpu_call *call,
                          lap_error *error); // has only the constants' memory; may be NULL
    void (*run)(lap_cpu_call *call);
    size_t (*scratch_bytes)(const lap_group *group, int threads); // NULL for none
    // Whether it suits the main node's types and layout. NULL if it suits any node of its operator.
    bool (*takes)(const lap_cpu_isa *isa, const lap_group *group);
    lap_precision precision;
    unsigned needs;   // of lap_cpu_feature, beyond what its microkernels need
    unsigned fusions; // of lap_fusion
    bool takes_codes; // see lap_kernel_info
} lap_cpu_kernel;

extern const lap_cpu_kernel lap_cpu_reference[LAP_OP_COUNT];

// The vectorized kernels. Other operators take too little time to need one.
extern const lap_cpu_kernel lap_cpu_map, lap_cpu_reduce, lap_cpu_softmax, lap_cpu_matmul, lap_cpu_depthwise,
    lap_cpu_expansion, lap_cpu_winograd, lap_cpu_convolution, lap_cpu_gather, lap_cpu_pool, lap_cpu_embedding,
    lap_cpu_rms_norm, lap_cpu_linear_sme, lap_cpu_linear_int8, lap_cpu_linear_int16, lap_cpu_linear_blocked,
    lap_cpu_linear_f32, lap_cpu_gated, lap_cpu_attention_f16, lap_cpu_attention;
// Those that multiply floats in f16. Their calls' `isa` has that GEMM.
extern const lap_cpu_kernel lap_cpu_convolution_f16, lap_cpu_expansion_f16, lap_cpu_linear_f16,
    lap_cpu_matmul_f16;
// Those for statically quantized layers, in int8/.
extern const lap_cpu_kernel lap_cpu_integer_convolution, lap_cpu_integer_depthwise, lap_cpu_integer_linear,
    lap_cpu_integer_pool;

// The back end's method of that name, in ceilings.c.
lap_status lap_cpu_measure(const lap_cpu_isa *isa, lap_pool *pool, lap_ceilings *ceilings, lap_error *error);

// The address of element (i, j, 0, ...) of a value that is no quantized matrix.
static inline void *lap_cpu_at(const lap_cpu_call *call, const lap_value *value, size_t i, size_t j) {
    int64_t element = value->offset + (int64_t)i * value->stride[0] + (int64_t)j * value->stride[1];
    if (value->type == LAP_Q8_CACHE) element /= LAP_CACHE_BLOCK;
    return (char *)call->memory[value->storage->id] + element * lap_types[value->type].block_bytes;
}

static inline size_t lap_cpu_size(const lap_value *value, int axis) {
    return (size_t)value->shape.size[axis];
}

// Whether the elements along an axis are adjacent.
static inline bool lap_cpu_is_dense(const lap_value *value, int axis) {
    return value->stride[axis] == 1 || value->shape.size[axis] == 1;
}

static inline bool lap_cpu_is_quantized(const lap_cpu_isa *isa, const lap_group *group) {
    (void)isa;
    const lap_node *node = group->main;
    return lap_type_is_quantized(node->inputs[lap_matrix_input(node)].type);
}

// Element `index` of an i32 vector of ids or positions.
static inline size_t lap_cpu_index(const lap_cpu_call *call, const lap_value *value, size_t index) {
    return (size_t)((const int32_t *)lap_cpu_at(call, value, 0, 0))[index];
}

#endif
