// Choosing kernels: a pure function from a fusion group and a device's limits to the launches that compute
// it.
#ifndef LAP_BACKEND_GPU_DISPATCH_KERNELS_H
#define LAP_BACKEND_GPU_DISPATCH_KERNELS_H

#include "backend/gpu/dispatch/launch.h"

// What a kernel may need. One that needs none is its operator's baseline kernel: it is simple, and runs
// within the least limits that Vulkan 1.1 guarantees.
typedef enum lap_gpu_feature {
    LAP_GPU_OPTIMIZED = 1 << 0, // more than the baseline's limits and simplicity; every device has this bit
    LAP_GPU_SUBGROUPS = 1 << 1, // subgroup arithmetic and shuffles
    LAP_GPU_F16 = 1 << 2,       // f16 arithmetic
    LAP_GPU_F16_DENORMALS = 1 << 3, // they are not flushed to zero
    LAP_GPU_MATRICES = 1 << 4,      // cooperative matrices
    LAP_GPU_DOTS = 1 << 5,          // an accelerated packed int8 dot product
    LAP_GPU_F16_MODELS = 1 << 6,    // f16 arithmetic for float models, which only the user adds to a set
} lap_gpu_feature;

// A kernel set is a mask of the features that kernels may use, where the device has them.
typedef enum lap_kernel_set {
    LAP_SET_REFERENCE = 0,
    LAP_SET_PORTABLE = LAP_GPU_OPTIMIZED,
    LAP_SET_SUBGROUP = LAP_SET_PORTABLE | LAP_GPU_SUBGROUPS | LAP_GPU_F16 | LAP_GPU_F16_DENORMALS,
    LAP_SET_MATRIX = LAP_SET_SUBGROUP | LAP_GPU_MATRICES,
    LAP_SET_INT8 = LAP_SET_MATRIX | LAP_GPU_DOTS,
} lap_kernel_set;

// The names of the sets that a device offers, up to a NULL, and the mask of the set at an index in that list.
const char *const *lap_gpu_kernel_sets(const lap_gpu_limits *limits);
lap_kernel_set lap_gpu_kernel_set(const lap_gpu_limits *limits, size_t index);

// The autotuner's choice for a group: a row of the table of kernels, and one of that kernel's tilings. Both
// count from 1, and 0 is the default.
typedef struct lap_tuning {
    uint32_t kernel, tiling;
} lap_tuning;

// The name of the fastest kernel that the set allows, that computes the group within the limits, and that is
// not on the blocklist; or NULL. A tuning is followed where it meets the same conditions. The verdict cache
// may be NULL.
const char *lap_choose_kernel(const lap_group *group, const lap_gpu_limits *limits, lap_kernel_set set,
                              const lap_verdict_cache *verdicts, lap_tuning tuning, lap_launches *launches);

// Goes through the tunings for a group's operator, from a zeroed one on. False after the last.
bool lap_next_tuning(const lap_group *group, lap_tuning *tuning);

// Hashes the tables that tunings index, so that stored tunings lapse when those change.
uint64_t lap_hash_tilings(uint64_t hash);

lap_variant lap_launches_variant(const lap_launches *launches);

// Whether the later group's first launch would only repeat the earlier one's, as when two GEMMs convert the
// same input.
bool lap_launches_share_scratch(const lap_launches *earlier, const lap_launches *later);

#endif
