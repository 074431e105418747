// Launches: the shader dispatches that compute one fusion group, described before any device is touched.
#ifndef LAP_BACKEND_GPU_DISPATCH_LAUNCH_H
#define LAP_BACKEND_GPU_DISPATCH_LAUNCH_H

#include "backend/backend.h"
#include "backend/gpu/device/device.h"

typedef struct lap_operand {
    const lap_storage *storage; // NULL for the group's scratch memory
    bool is_matrix;
    const lap_node *filters_of; // if it is that node's weights, in the layout of filters.h
} lap_operand;

typedef struct lap_launch {
    lap_specialization program;
    lap_operand operands[LAP_MAX_BINDINGS]; // the first is written, and the program's second output
    const lap_storage *uniform;             // that has the positions, or NULL
    size_t uniform_offset, uniform_bytes;
    size_t workgroups;
    size_t depth; // a workgroup's time grows with this, for one specialization
    size_t shared_bytes;
    union {
        struct lap_map_params map;
        struct lap_line_params line;
        struct lap_batched_params batched;
        struct lap_window_params window;
        struct lap_layer_params layer;
        struct lap_chain_map_params chain_map;
        struct lap_series_params series;
        struct lap_row_params row;
        struct lap_argmax_params argmax;
        struct lap_matrix_params matrix;
        struct lap_attention_params attention;
        uint8_t bytes[LAP_GPU_PUSH_BYTES - sizeof(uint32_t)]; // the first workgroup's index goes before them
    } params;
} lap_launch;

// A workgroup's size and tile, for the kernels that can be autotuned. shaders/interface.h explains each
// field.
typedef struct lap_tiling {
    uint16_t threads, rows, tokens, step, ahead, buffers;
} lap_tiling;

typedef struct lap_launches {
    lap_kernel_info kernel;
    lap_tiling tiling;
    lap_launch items[3];
    size_t count;
    size_t scratch_bytes; // passed from one launch to the next
} lap_launches;

#endif
