// Matmul, and float linear layers with many tokens, as blocked GEMMs.
#include "backend/cpu/ops/gemm.h"

// With fewer, packing the weights costs more than it gains.
enum { MANY_TOKENS = 24 };

static void matmul(lap_cpu_call *call) {
    const lap_value *a = &call->node->inputs[0], *b = &call->node->inputs[1], *y = &call->node->output;
    int across = y->shape.rank - 1, down = across - 1;
    lap_gemm p = lap_gemm_start();
    p.y = lap_cpu_at(call, y, 0, 0);
    p.a = lap_cpu_at(call, a, 0, 0);
    p.b = lap_cpu_at(call, b, 0, 0);
    p.columns = lap_cpu_size(y, across);
    p.b_across = b->stride[across];
    LAP_NEST_ADD(&p.terms, a->shape.size[across], 0, a->stride[across], b->stride[down]);
    // A batch of GEMMs that share `b` is one GEMM with more rows.
    for (int axis = down; axis >= 0; axis--) {
        int64_t b_stride = axis == down ? 0 : b->stride[axis];
        LAP_NEST_ADD(b_stride ? &p.batches : &p.rows, y->shape.size[axis], y->stride[axis], a->stride[axis],
                     b_stride);
    }
    lap_gemm_run(call, &p);
}

static bool takes_matmul(const lap_cpu_isa *isa, const lap_group *group) {
    (void)isa;
    const lap_value *y = lap_group_output(group);
    return lap_cpu_is_dense(y, y->shape.rank - 1);
}

static void linear(lap_cpu_call *call) {
    const lap_value *x = &call->node->inputs[0], *matrix = &call->node->inputs[1];
    const lap_value *y = lap_group_output(call->group), *residual = lap_group_residual(call->group);
    lap_gemm p = lap_gemm_start();
    p.y = lap_cpu_at(call, y, 0, 0);
    p.a = lap_cpu_at(call, x, 0, 0);
    p.b = lap_cpu_at(call, matrix, 0, 0);
    p.addend = residual ? lap_cpu_at(call, residual, 0, 0) : NULL;
    p.columns = lap_cpu_size(y, 1);
    p.b_type = matrix->type;
    p.b_across = x->shape.size[1];
    LAP_NEST_ADD(&p.terms, x->shape.size[1], 0, 1, 1);
    LAP_NEST_ADD(&p.rows, y->shape.size[0], y->stride[0], x->stride[0], 0,
                 residual ? residual->stride[0] : 0);
    lap_gemm_run(call, &p);
}

static bool takes_linear(const lap_cpu_isa *isa, const lap_group *group) {
    (void)isa;
    const lap_node *node = group->main;
    return !lap_type_is_quantized(node->inputs[1].type) && node->output.shape.size[0] >= MANY_TOKENS;
}

const lap_cpu_kernel lap_cpu_matmul = {
    .name = "simd_matmul", .run = matmul, .scratch_bytes = lap_gemm_scratch, .takes = takes_matmul};
const lap_cpu_kernel lap_cpu_linear_blocked = {.name = "simd_linear_blocked",
                                               .run = linear,
                                               .scratch_bytes = lap_gemm_scratch,
                                               .takes = takes_linear,
                                               .fusions = LAP_FUSE_RESIDUAL};
const lap_cpu_kernel lap_cpu_matmul_f16 = {.name = "simd_matmul_f16",
                                           .run = matmul,
                                           .scratch_bytes = lap_gemm_scratch,
                                           .takes = takes_matmul,
                                           .precision = LAP_PRECISION_F16,
                                           .needs = LAP_CPU_F16_PRODUCTS};
const lap_cpu_kernel lap_cpu_linear_f16 = {.name = "simd_linear_f16",
                                           .run = linear,
                                           .scratch_bytes = lap_gemm_scratch,
                                           .takes = takes_linear,
                                           .fusions = LAP_FUSE_RESIDUAL,
                                           .precision = LAP_PRECISION_F16,
                                           .needs = LAP_CPU_F16_PRODUCTS};
