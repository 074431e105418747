#include "backend/gpu/dispatch/kernels.h"

#include <string.h>

#include "backend/fusions.h"
#include "backend/gpu/dispatch/builders.h"
#include "base/arith.h"
#include "base/hash.h"

typedef struct kernel {
    const char *name;
    lap_op op;
    lap_precision precision;
    unsigned needs;   // of lap_gpu_feature
    unsigned fusions; // of lap_fusion
    lap_launch_builder *build;
    const lap_tiling *tilings; // for the autotuner to try, up to a zeroed one; may be NULL
} kernel;

enum {
    NEEDS_MATRICES =
        LAP_GPU_OPTIMIZED | LAP_GPU_MATRICES | LAP_GPU_SUBGROUPS | LAP_GPU_F16 | LAP_GPU_F16_DENORMALS,
    NEEDS_DOTS = LAP_GPU_OPTIMIZED | LAP_GPU_DOTS,
    NEEDS_F16_MODELS = LAP_GPU_OPTIMIZED | LAP_GPU_F16_MODELS,
    LINEAR_FUSIONS = LAP_FUSE_NORM | LAP_FUSE_GATE | LAP_FUSE_RESIDUAL | LAP_FUSE_ROPE_AND_CACHE,
    GEMV_FUSIONS = LINEAR_FUSIONS | LAP_FUSE_POST_NORM,
};

// For each operator, the fastest first and the baseline last.
static const kernel kernels[] = {
    {"integer_linear", LAP_OP_LINEAR, .needs = NEEDS_DOTS, .fusions = LAP_FUSE_CHAIN,
     .build = lap_launch_integer_convolution},
    {"linear_half", LAP_OP_LINEAR, .precision = LAP_PRECISION_F16, .needs = NEEDS_F16_MODELS,
     .fusions = LAP_FUSE_CHAIN, .build = lap_launch_convolution_half},
    {"matmul_int8_light", LAP_OP_LINEAR, .precision = LAP_PRECISION_INT8, .needs = NEEDS_DOTS,
     .fusions = LINEAR_FUSIONS, .build = lap_launch_matmul_int8_light, .tilings = lap_light_int8_tilings},
    {"matvec_int8", LAP_OP_LINEAR, .precision = LAP_PRECISION_INT8, .needs = NEEDS_DOTS,
     .fusions = GEMV_FUSIONS, .build = lap_launch_matvec_int8, .tilings = lap_matvec_int8_tilings},
    {"matvec_batch", LAP_OP_LINEAR, .needs = LAP_GPU_OPTIMIZED, .fusions = LINEAR_FUSIONS,
     .build = lap_launch_matvec_batch, .tilings = lap_batch_tilings},
    {"matmul_matrix", LAP_OP_LINEAR, .precision = LAP_PRECISION_F16, .needs = NEEDS_MATRICES,
     .fusions = LINEAR_FUSIONS, .build = lap_launch_matmul_matrix, .tilings = lap_matrix_tilings},
    {"matmul_int8", LAP_OP_LINEAR, .precision = LAP_PRECISION_INT8, .needs = NEEDS_DOTS,
     .fusions = LINEAR_FUSIONS, .build = lap_launch_matmul_int8, .tilings = lap_matmul_int8_tilings},
    {"matmul_half", LAP_OP_LINEAR, .precision = LAP_PRECISION_F16, .needs = LAP_GPU_OPTIMIZED | LAP_GPU_F16,
     .fusions = LINEAR_FUSIONS, .build = lap_launch_matmul_half, .tilings = lap_half_tilings},
    {"matmul", LAP_OP_LINEAR, .needs = LAP_GPU_OPTIMIZED, .build = lap_launch_matmul},
    {"matmul_light", LAP_OP_LINEAR, .needs = LAP_GPU_OPTIMIZED, .build = lap_launch_matmul_light},
    {"matvec_subgroup", LAP_OP_LINEAR, .needs = LAP_GPU_OPTIMIZED | LAP_GPU_SUBGROUPS,
     .fusions = GEMV_FUSIONS, .build = lap_launch_matvec_subgroup, .tilings = lap_matvec_tilings},
    {"matvec_fused", LAP_OP_LINEAR, .needs = LAP_GPU_OPTIMIZED, .fusions = GEMV_FUSIONS,
     .build = lap_launch_matvec_fused, .tilings = lap_matvec_tilings},
    {"matvec", LAP_OP_LINEAR, .build = lap_launch_matvec},
    {"attention_matrix", LAP_OP_ATTENTION, .precision = LAP_PRECISION_F16, .needs = NEEDS_MATRICES,
     .build = lap_launch_attention_matrix, .tilings = lap_block_tilings},
    {"attention_tiled", LAP_OP_ATTENTION, .needs = LAP_GPU_OPTIMIZED, .build = lap_launch_attention_tiled},
    {"attention_teams", LAP_OP_ATTENTION, .needs = LAP_GPU_OPTIMIZED, .fusions = LAP_FUSE_QUERY_AND_KEYS,
     .build = lap_launch_attention_teams, .tilings = lap_team_tilings},
    {"attention", LAP_OP_ATTENTION, .build = lap_launch_attention},
    {"embedding", LAP_OP_EMBEDDING, .build = lap_launch_embedding},
    {"integer_convolution", LAP_OP_CONVOLUTION, .needs = NEEDS_DOTS, .fusions = LAP_FUSE_CHAIN,
     .build = lap_launch_integer_convolution},
    {"convolution_half", LAP_OP_CONVOLUTION, .precision = LAP_PRECISION_F16, .needs = NEEDS_F16_MODELS,
     .fusions = LAP_FUSE_CHAIN, .build = lap_launch_convolution_half},
    {"convolution_short", LAP_OP_CONVOLUTION, .needs = LAP_GPU_OPTIMIZED,
     .fusions = LAP_FUSE_HISTORY | LAP_FUSE_PRODUCT, .build = lap_launch_convolution_short},
    {"convolution_vector", LAP_OP_CONVOLUTION, .needs = LAP_GPU_OPTIMIZED, .fusions = LAP_FUSE_POINTWISE,
     .build = lap_launch_convolution_vector},
    {"convolution", LAP_OP_CONVOLUTION, .build = lap_launch_convolution},
    {"pool_chain", LAP_OP_POOL, .needs = LAP_GPU_OPTIMIZED, .fusions = LAP_FUSE_CHAIN,
     .build = lap_launch_pool_chain},
    {"pool", LAP_OP_POOL, .build = lap_launch_pool},
    {"matmul_batched", LAP_OP_MATMUL, .build = lap_launch_matmul_batched},
    {"map_chain", LAP_OP_MAP, .needs = LAP_GPU_OPTIMIZED, .fusions = LAP_FUSE_CHAIN,
     .build = lap_launch_map_chain},
    {"map", LAP_OP_MAP, .build = lap_launch_map},
    {"reduce_chain", LAP_OP_REDUCE, .needs = LAP_GPU_OPTIMIZED, .fusions = LAP_FUSE_CHAIN,
     .build = lap_launch_pool_chain},
    {"reduce", LAP_OP_REDUCE, .build = lap_launch_reduce},
    {"scan", LAP_OP_SCAN, .build = lap_launch_scan},
    {"softmax", LAP_OP_SOFTMAX, .build = lap_launch_softmax},
    {"argsort", LAP_OP_ARGSORT, .build = lap_launch_argsort},
    {"gather", LAP_OP_GATHER, .build = lap_launch_gather},
    {"scatter", LAP_OP_SCATTER, .build = lap_launch_scatter},
    {"argmax", LAP_OP_ARGMAX, .build = lap_launch_argmax},
    {"rms_norm_fused", LAP_OP_RMS_NORM, .needs = LAP_GPU_OPTIMIZED,
     .fusions = LAP_FUSE_RESIDUAL | LAP_FUSE_HEAD_ROPE_AND_CACHE, .build = lap_launch_rms_norm_fused},
    {"rms_norm", LAP_OP_RMS_NORM, .build = lap_launch_rms_norm},
    {"gated", LAP_OP_GATED, .build = lap_launch_gated},
    {"rope", LAP_OP_ROPE, .build = lap_launch_rope},
    {"cache_write", LAP_OP_CACHE_WRITE, .build = lap_launch_cache_write},
};

static unsigned features_of(const lap_gpu_limits *limits) {
    return LAP_GPU_OPTIMIZED | (limits->subgroups ? LAP_GPU_SUBGROUPS : 0) |
           (limits->halves ? LAP_GPU_F16 | LAP_GPU_F16_MODELS : 0) |
           (limits->denormals ? LAP_GPU_F16_DENORMALS : 0) | (limits->matrix_side ? LAP_GPU_MATRICES : 0) |
           (limits->signed_dots || limits->mixed_dots ? LAP_GPU_DOTS : 0);
}

// A device offers a set if it has the feature that the set is named after.
const char *const *lap_gpu_kernel_sets(const lap_gpu_limits *limits) {
    static const char *const names[][2][6] = {
        {{LAP_REFERENCE_KERNELS, "portable"}, {LAP_REFERENCE_KERNELS, "portable", "int8"}},
        {{LAP_REFERENCE_KERNELS, "portable", "subgroup"},
         {LAP_REFERENCE_KERNELS, "portable", "subgroup", "int8"}},
        {{LAP_REFERENCE_KERNELS, "portable", "subgroup", "matrix"},
         {LAP_REFERENCE_KERNELS, "portable", "subgroup", "matrix", "int8"}},
    };
    return names[limits->subgroups ? 1 + (limits->matrix_side != 0) : 0]
                [(features_of(limits) & LAP_GPU_DOTS) != 0];
}

lap_kernel_set lap_gpu_kernel_set(const lap_gpu_limits *limits, size_t index) {
    static const lap_kernel_set sets[] = {LAP_SET_REFERENCE, LAP_SET_PORTABLE, LAP_SET_SUBGROUP,
                                          LAP_SET_MATRIX};
    bool is_last = !lap_gpu_kernel_sets(limits)[index + 1];
    return is_last && features_of(limits) & LAP_GPU_DOTS ? LAP_SET_INT8 : sets[index];
}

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
        if (launch->uniform_bytes > LAP_TOKEN_TABLES_BYTES) return false;
        if (launch->program.full_subgroups && launch->program.constants[LAP_THREADS] % limits->subgroup_size)
            return false;
    }
    return launches->scratch_bytes <= limits->binding_bytes;
}

// An optimized kernel that fails is blocklisted whole. A baseline kernel has only the CPU behind it, and one
// such as "map" does dozens of jobs, so only the specialization that failed is blocklisted.
lap_variant lap_launches_variant(const lap_launches *launches) {
    lap_variant variant = {.kernel = launches->kernel.name, .exact = lap_kernel_key(launches->kernel.name)};
    variant.family = variant.exact;
    for (size_t i = 0; i < launches->count; i++) {
        const lap_specialization *program = &launches->items[i].program;
        variant.exact = lap_hash(variant.exact, program->constants, sizeof program->constants);
        if (i == 0 && !launches->kernel.needs) variant.family = variant.exact;
    }
    return variant;
}

static size_t count_tilings(const kernel *k) {
    size_t count = 0;
    while (k->tilings && k->tilings[count].threads) count++;
    return count;
}

// Once the compiler has chosen codes for an operand, only a kernel that takes those will do.
static bool takes_operands(const lap_launches *launches) {
    for (const lap_launch *launch = launches->items; launch < launches->items + launches->count; launch++)
        for (uint32_t i = 0; i < launch->program.bindings; i++) {
            const lap_storage *storage = launch->operands[i].storage;
            if (storage && storage->codes && storage->codes != launches->kernel.codes) return false;
        }
    return true;
}

static bool suits(lap_tuning tuning, const lap_group *group, const lap_gpu_limits *limits, lap_kernel_set set,
                  const lap_verdict_cache *verdicts, lap_launches *launches) {
    if (tuning.kernel == 0 || tuning.kernel > LAP_COUNT(kernels)) return false;
    const kernel *k = &kernels[tuning.kernel - 1];
    if (k->op != group->main->op || k->needs & ~(set & features_of(limits)) ||
        tuning.tiling > count_tilings(k) || !lap_fusions_cover(k->fusions, group) ||
        !lap_precision_suits(k->precision, group))
        return false;
    memset(launches, 0, sizeof *launches);
    launches->kernel = (lap_kernel_info){k->name, k->precision, k->needs, LAP_NO_CODES};
    if (tuning.tiling) launches->tiling = k->tilings[tuning.tiling - 1];
    return k->build(group, limits, launches) && within_limits(launches, limits) && takes_operands(launches) &&
           (!lap_verdicts_have_faults(verdicts) ||
            !lap_verdicts_blocks(verdicts, lap_launches_variant(launches)));
}

const char *lap_choose_kernel(const lap_group *group, const lap_gpu_limits *limits, lap_kernel_set set,
                              const lap_verdict_cache *verdicts, lap_tuning tuning, lap_launches *launches) {
    if (suits(tuning, group, limits, set, verdicts, launches)) return launches->kernel.name;
    uint32_t tiling = tuning.kernel ? 0 : tuning.tiling;
    for (uint32_t row = 1; row <= LAP_COUNT(kernels); row++)
        if ((tiling && suits((lap_tuning){row, tiling}, group, limits, set, verdicts, launches)) ||
            suits((lap_tuning){row, 0}, group, limits, set, verdicts, launches))
            return launches->kernel.name;
    return NULL;
}

// A baseline kernel is no rival to the others, and on a large group it would take very long.
bool lap_next_tuning(const lap_group *group, lap_tuning *tuning) {
    if (tuning->kernel && tuning->tiling++ < count_tilings(&kernels[tuning->kernel - 1])) return true;
    for (tuning->tiling = 0; tuning->kernel < LAP_COUNT(kernels);) {
        const kernel *k = &kernels[tuning->kernel++];
        if (k->op == group->main->op && k->needs) return true;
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
    if (earlier->count < 2 || later->count < 2 || a->uniform || a->workgroups != b->workgroups ||
        !lap_specialization_equal(&a->program, &b->program))
        return false;
    for (uint32_t i = 1; i < a->program.bindings; i++) {
        const lap_storage *read = a->operands[i].storage;
        if (read != b->operands[i].storage || read == earlier->items[earlier->count - 1].operands[0].storage)
            return false;
    }
    return memcmp(a->params.bytes, b->params.bytes, sizeof a->params.bytes) == 0;
}
