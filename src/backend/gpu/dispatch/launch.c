#include "backend/gpu/dispatch/builders.h"

#include <string.h>

#include "base/arith.h"
#include "base/hash.h"

typedef struct kernel {
    const char *name;
    lap_op op;
    lap_kernel_set set;
    lap_launch_builder *plan;
    const lap_tiling *tilings; // that are worth trying, up to a zeroed one; may be NULL
} kernel;

// For each operator, the fastest first and the floor last.
static const kernel kernels[] = {
    {"matmul_matrix", LAP_OP_LINEAR, LAP_SET_MATRIX, lap_launch_matmul_matrix, lap_matrix_tilings},
    {"matmul_half", LAP_OP_LINEAR, LAP_SET_SUBGROUP, lap_launch_matmul_half, lap_half_tilings},
    {"matmul", LAP_OP_LINEAR, LAP_SET_PORTABLE, lap_launch_matmul, NULL},
    {"matmul_light", LAP_OP_LINEAR, LAP_SET_PORTABLE, lap_launch_matmul_light, NULL},
    {"matvec_subgroup", LAP_OP_LINEAR, LAP_SET_SUBGROUP, lap_launch_matvec_subgroup, lap_matvec_tilings},
    {"matvec_fused", LAP_OP_LINEAR, LAP_SET_PORTABLE, lap_launch_matvec_fused, lap_matvec_tilings},
    {"matvec", LAP_OP_LINEAR, LAP_SET_REFERENCE, lap_launch_matvec, NULL},
    {"attention_matrix", LAP_OP_ATTENTION, LAP_SET_MATRIX, lap_launch_attention_matrix, lap_block_tilings},
    {"attention_tiled", LAP_OP_ATTENTION, LAP_SET_PORTABLE, lap_launch_attention_tiled, NULL},
    {"attention_teams", LAP_OP_ATTENTION, LAP_SET_PORTABLE, lap_launch_attention_teams, lap_team_tilings},
    {"attention", LAP_OP_ATTENTION, LAP_SET_REFERENCE, lap_launch_attention, NULL},
    {"embedding", LAP_OP_EMBEDDING, LAP_SET_REFERENCE, lap_launch_embedding, NULL},
    {"convolution_vector", LAP_OP_CONVOLUTION, LAP_SET_PORTABLE, lap_launch_convolution_vector, NULL},
    {"convolution", LAP_OP_CONVOLUTION, LAP_SET_REFERENCE, lap_launch_convolution, NULL},
    {"pool", LAP_OP_POOL, LAP_SET_REFERENCE, lap_launch_pool, NULL},
    {"matmul_batched", LAP_OP_MATMUL, LAP_SET_REFERENCE, lap_launch_matmul_batched, NULL},
    {"map", LAP_OP_MAP, LAP_SET_REFERENCE, lap_launch_map, NULL},
    {"reduce", LAP_OP_REDUCE, LAP_SET_REFERENCE, lap_launch_reduce, NULL},
    {"scan", LAP_OP_SCAN, LAP_SET_REFERENCE, lap_launch_scan, NULL},
    {"softmax", LAP_OP_SOFTMAX, LAP_SET_REFERENCE, lap_launch_softmax, NULL},
    {"argsort", LAP_OP_ARGSORT, LAP_SET_REFERENCE, lap_launch_argsort, NULL},
    {"gather", LAP_OP_GATHER, LAP_SET_REFERENCE, lap_launch_gather, NULL},
    {"scatter", LAP_OP_SCATTER, LAP_SET_REFERENCE, lap_launch_scatter, NULL},
    {"argmax", LAP_OP_ARGMAX, LAP_SET_REFERENCE, lap_launch_argmax, NULL},
    {"rms_norm", LAP_OP_RMS_NORM, LAP_SET_REFERENCE, lap_launch_rms_norm, NULL},
    {"gated", LAP_OP_GATED, LAP_SET_REFERENCE, lap_launch_gated, NULL},
    {"rope", LAP_OP_ROPE, LAP_SET_REFERENCE, lap_launch_rope, NULL},
    {"cache_write", LAP_OP_CACHE_WRITE, LAP_SET_REFERENCE, lap_launch_cache_write, NULL},
};

const char *lap_gpu_kernel_name(size_t index) {
    return index < LAP_COUNT(kernels) ? kernels[index].name : NULL;
}

const char *lap_gpu_optional_kernels(void) {
#ifdef LAP_KHRONOS_MATRICES
    return "matmul_matrix_khr attention_matrix_khr";
#else
    return "";
#endif
}

static bool within_limits(const lap_launches *launches, const lap_gpu_limits *limits) {
    for (size_t i = 0; i < launches->count; i++) {
        const lap_launch *launch = &launches->items[i];
        if (launch->program.bindings > limits->bindings || launch->shared_bytes > limits->shared_bytes ||
            launch->program.constants[LAP_THREADS] > limits->invocations || launch->workgroups > INT32_MAX)
            return false;
        if (launch->program.full_subgroups && launch->program.constants[LAP_THREADS] % limits->subgroup_size)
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

static size_t count_tilings(const kernel *k) {
    size_t count = 0;
    while (k->tilings && k->tilings[count].threads) count++;
    return count;
}

static bool suits(lap_tuning tuning, const lap_group *group, const lap_gpu_limits *limits, lap_kernel_set set,
                  const lap_verdict_cache *verdicts, lap_launches *launches) {
    if (tuning.kernel == 0 || tuning.kernel > LAP_COUNT(kernels)) return false;
    const kernel *k = &kernels[tuning.kernel - 1];
    if (k->op != group->main->op || k->set > set || tuning.tiling > count_tilings(k)) return false;
    memset(launches, 0, sizeof *launches);
    launches->kernel = k->name;
    launches->is_floor = k->set == LAP_SET_REFERENCE;
    if (tuning.tiling) launches->tiling = k->tilings[tuning.tiling - 1];
    return k->plan(group, limits, launches) && within_limits(launches, limits) &&
           (!lap_verdicts_have_faults(verdicts) ||
            !lap_verdicts_blocks(verdicts, lap_launches_variant(launches)));
}

const char *lap_choose_kernel(const lap_group *group, const lap_gpu_limits *limits, lap_kernel_set set,
                              const lap_verdict_cache *verdicts, lap_tuning tuning, lap_launches *launches) {
    if (suits(tuning, group, limits, set, verdicts, launches)) return launches->kernel;
    uint32_t tiling = tuning.kernel ? 0 : tuning.tiling;
    for (uint32_t row = 1; row <= LAP_COUNT(kernels); row++)
        if ((tiling && suits((lap_tuning){row, tiling}, group, limits, set, verdicts, launches)) ||
            suits((lap_tuning){row, 0}, group, limits, set, verdicts, launches))
            return launches->kernel;
    return NULL;
}

// A floor kernel is no rival to the others, and on a large step it would take very long.
bool lap_next_tuning(const lap_group *group, lap_tuning *tuning) {
    if (tuning->kernel && tuning->tiling++ < count_tilings(&kernels[tuning->kernel - 1])) return true;
    for (tuning->tiling = 0; tuning->kernel < LAP_COUNT(kernels);) {
        const kernel *k = &kernels[tuning->kernel++];
        if (k->op == group->main->op && k->set != LAP_SET_REFERENCE) return true;
    }
    return false;
}

uint64_t lap_hash_tilings(uint64_t hash) {
    for (const kernel *k = kernels; k < kernels + LAP_COUNT(kernels); k++)
        hash = lap_hash(lap_hash_text(hash, k->name), k->tilings, count_tilings(k) * sizeof *k->tilings);
    return hash;
}

bool lap_launches_share_scratch(const lap_launches *earlier, const lap_launches *later) {
    const lap_launch *a = &earlier->items[0], *b = &later->items[0];
    if (earlier->count < 2 || later->count < 2 || a->position || a->workgroups != b->workgroups ||
        !lap_specialization_equal(&a->program, &b->program))
        return false;
    for (uint32_t i = 1; i < a->program.bindings; i++) {
        const lap_storage *read = a->operands[i].storage;
        if (read != b->operands[i].storage || read == earlier->items[1].operands[0].storage) return false;
    }
    return memcmp(a->params.bytes, b->params.bytes, sizeof a->params.bytes) == 0;
}
