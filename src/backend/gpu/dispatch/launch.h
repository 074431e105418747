// Choosing kernels: a pure function from a step and a device's limits to the dispatches that compute it.
#ifndef LAP_BACKEND_GPU_DISPATCH_LAUNCH_H
#define LAP_BACKEND_GPU_DISPATCH_LAUNCH_H

#include "backend/backend.h"
#include "backend/gpu/device/device.h"

// Each set adds faster kernels to the one before it. The first needs only what Vulkan 1.1 guarantees.
typedef enum lap_kernel_set {
    LAP_SET_REFERENCE,
    LAP_SET_PORTABLE,
    LAP_SET_SUBGROUP,
    LAP_SET_MATRIX,
} lap_kernel_set;

typedef struct lap_operand {
    const lap_storage *storage; // NULL for the step's scratch memory
    bool is_matrix;
} lap_operand;

typedef struct lap_launch {
    lap_specialization program;
    lap_operand operands[LAP_MAX_BINDINGS]; // the first is written
    const lap_value *position;              // or NULL
    size_t workgroups;
    size_t depth; // a workgroup's time grows with this, for one specialization
    size_t shared_bytes;
    union {
        struct lap_map_params map;
        struct lap_line_params line;
        struct lap_batched_params batched;
        struct lap_window_params window;
        struct lap_row_params row;
        struct lap_argmax_params argmax;
        struct lap_matrix_params matrix;
        struct lap_attention_params attention;
        uint8_t bytes[LAP_GPU_PUSH_BYTES - sizeof(uint32_t)]; // the first group's index goes before them
    } params;
} lap_launch;

// What a workgroup takes, for the kernels that leave that open. interface.h says more.
typedef struct lap_tiling {
    uint16_t threads, rows, tokens, step, ahead, buffers;
} lap_tiling;

// A way to run a step: a row of the table of kernels, and one of that kernel's tilings. Both count from 1,
// and 0 is the usual one.
typedef struct lap_tuning {
    uint32_t kernel, tiling;
} lap_tuning;

typedef struct lap_launches {
    const char *kernel;
    lap_tiling tiling;
    bool is_floor;
    lap_launch items[2];
    size_t count;
    size_t scratch_bytes; // passed from the first to the second
} lap_launches;

// The name of the fastest kernel of the set that computes the step within the limits and is not set aside, or
// NULL. A tuning is followed where it meets the same conditions. The verdict cache may be NULL.
const char *lap_choose_kernel(const lap_group *group, const lap_gpu_limits *limits, lap_kernel_set set,
                              const lap_verdict_cache *verdicts, lap_tuning tuning, lap_launches *launches);

// Goes through the tunings for a step's operator, from a zeroed one on. False after the last.
bool lap_next_tuning(const lap_group *group, lap_tuning *tuning);

// Of the tables that tunings count in.
uint64_t lap_hash_tilings(uint64_t hash);

lap_variant lap_launches_variant(const lap_launches *launches);

// Whether the later step's first launch would only repeat the earlier one's, as when two products round one
// input.
bool lap_launches_share_scratch(const lap_launches *earlier, const lap_launches *later);

#endif
