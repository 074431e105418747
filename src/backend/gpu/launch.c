#include "backend/gpu/planners.h"

#include <string.h>

#include "base/arith.h"
#include "base/hash.h"

typedef struct kernel {
    const char *name;
    lap_op op;
    lap_kernel_set set;
    lap_planner *plan;
} kernel;

// For each operator, the fastest first and the floor last.
static const kernel kernels[] = {
    {"matmul_matrix", LAP_OP_LINEAR, LAP_SET_MATRIX, lap_launch_matmul_matrix},
    {"matmul", LAP_OP_LINEAR, LAP_SET_PORTABLE, lap_launch_matmul},
    {"matmul_light", LAP_OP_LINEAR, LAP_SET_PORTABLE, lap_launch_matmul_light},
    {"matvec_subgroup", LAP_OP_LINEAR, LAP_SET_SUBGROUP, lap_launch_matvec_subgroup},
    {"matvec_fused", LAP_OP_LINEAR, LAP_SET_PORTABLE, lap_launch_matvec_fused},
    {"matvec", LAP_OP_LINEAR, LAP_SET_REFERENCE, lap_launch_matvec},
    {"attention_tiled", LAP_OP_ATTENTION, LAP_SET_PORTABLE, lap_launch_attention_tiled},
    {"attention_subgroup", LAP_OP_ATTENTION, LAP_SET_SUBGROUP, lap_launch_attention_subgroup},
    {"attention", LAP_OP_ATTENTION, LAP_SET_REFERENCE, lap_launch_attention},
    {"embedding", LAP_OP_EMBEDDING, LAP_SET_REFERENCE, lap_launch_embedding},
    {"convolution_vector", LAP_OP_CONVOLUTION, LAP_SET_PORTABLE, lap_launch_convolution_vector},
    {"convolution", LAP_OP_CONVOLUTION, LAP_SET_REFERENCE, lap_launch_convolution},
    {"pool", LAP_OP_POOL, LAP_SET_REFERENCE, lap_launch_pool},
    {"matmul_batched", LAP_OP_MATMUL, LAP_SET_REFERENCE, lap_launch_matmul_batched},
    {"map", LAP_OP_MAP, LAP_SET_REFERENCE, lap_launch_map},
    {"reduce", LAP_OP_REDUCE, LAP_SET_REFERENCE, lap_launch_reduce},
    {"scan", LAP_OP_SCAN, LAP_SET_REFERENCE, lap_launch_scan},
    {"softmax", LAP_OP_SOFTMAX, LAP_SET_REFERENCE, lap_launch_softmax},
    {"argsort", LAP_OP_ARGSORT, LAP_SET_REFERENCE, lap_launch_argsort},
    {"gather", LAP_OP_GATHER, LAP_SET_REFERENCE, lap_launch_gather},
    {"scatter", LAP_OP_SCATTER, LAP_SET_REFERENCE, lap_launch_scatter},
    {"argmax", LAP_OP_ARGMAX, LAP_SET_REFERENCE, lap_launch_argmax},
    {"rms_norm", LAP_OP_RMS_NORM, LAP_SET_REFERENCE, lap_launch_rms_norm},
    {"gated", LAP_OP_GATED, LAP_SET_REFERENCE, lap_launch_gated},
    {"rope", LAP_OP_ROPE, LAP_SET_REFERENCE, lap_launch_rope},
    {"cache_write", LAP_OP_CACHE_WRITE, LAP_SET_REFERENCE, lap_launch_cache_write},
};

const char *lap_gpu_kernel_name(size_t index) {
    return index < LAP_COUNT(kernels) ? kernels[index].name : NULL;
}

static bool within_limits(const lap_launches *launches, const lap_gpu_limits *limits) {
    for (size_t i = 0; i < launches->count; i++) {
        const lap_launch *launch = &launches->items[i];
        if (launch->program.bindings > limits->bindings || launch->shared_bytes > limits->shared_bytes ||
            launch->program.constants[LAP_THREADS] > limits->invocations || launch->groups > INT32_MAX)
            return false;
    }
    return launches->scratch_bytes <= limits->binding_bytes;
}

// A faster kernel is set aside whole. A floor kernel has only the CPU behind it, and one such as "map" does
// dozens of jobs, so it is set aside only for the job that it failed at.
lap_variant lap_launches_variant(const lap_launches *launches) {
    lap_variant variant = {.kernel = launches->kernel, .exact = lap_kernel_key(launches->kernel)};
    variant.family = variant.exact;
    for (size_t i = 0; i < launches->count; i++) {
        const lap_specialization *program = &launches->items[i].program;
        variant.exact = lap_hash(variant.exact, program->constants, sizeof program->constants);
        if (i == 0 && launches->is_floor) variant.family = variant.exact;
    }
    return variant;
}

const char *lap_choose_kernel(const lap_step *step, const lap_gpu_limits *limits, lap_kernel_set set,
                              const lap_ledger *ledger, lap_launches *launches) {
    for (const kernel *k = kernels; k < kernels + LAP_COUNT(kernels); k++) {
        if (k->op != step->node[LAP_ROLE_MAIN]->op || k->set > set) continue;
        memset(launches, 0, sizeof *launches);
        launches->kernel = k->name;
        launches->is_floor = k->set == LAP_SET_REFERENCE;
        if (!k->plan(step, limits, launches) || !within_limits(launches, limits)) continue;
        if (!lap_ledger_has_faults(ledger) || !lap_ledger_bars(ledger, lap_launches_variant(launches)))
            return k->name;
    }
    return NULL;
}

bool lap_launches_share_scratch(const lap_launches *earlier, const lap_launches *later) {
    const lap_launch *a = &earlier->items[0], *b = &later->items[0];
    if (earlier->count < 2 || later->count < 2 || a->position || a->groups != b->groups ||
        !lap_specialization_equal(&a->program, &b->program))
        return false;
    for (uint32_t i = 1; i < a->program.bindings; i++) {
        const lap_storage *read = a->operands[i].storage;
        if (read != b->operands[i].storage || read == earlier->items[1].operands[0].storage) return false;
    }
    return memcmp(a->params.bytes, b->params.bytes, sizeof a->params.bytes) == 0;
}
