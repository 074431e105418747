// What the files of the NPU back end share.
#ifndef LAP_BACKEND_NPU_INTERNAL_H
#define LAP_BACKEND_NPU_INTERNAL_H

#include "backend/npu/translate.h"
#include "backend/npu/worker.h"

typedef struct lap_npu {
    lap_backend base;
    lap_npu_library library;
    lap_dialect dialect;
    bool is_settled;  // on int8 or uint8, by an option or by the first graph that it took any of
    uint32_t without; // a bit for each operator that the user keeps from it
    bool checks;
    char *arena;
    size_t arena_bytes;
} lap_npu;

// Layers that the delegate runs in one go. A partition has several if the host must lay a tensor out anew.
typedef struct lap_segment {
    const lap_group *groups;
    size_t group_count;
    lap_npu_worker worker;
    bool has_operators;
    lap_npu_tensor *tensors; // whose constants are gone
    lap_port *inputs, *outputs;
    int tensor_count, input_count, output_count;
} lap_segment;

typedef struct lap_npu_executable {
    lap_executable base;
    lap_arena arena;
    size_t segment_count;
    lap_segment segments[];
} lap_npu_executable;

// In claim.c.
lap_status lap_npu_claim(lap_backend *backend, lap_graph *graph, const char **refusals, lap_error *error);

// In segments.c. The executable has room for a segment for each layer.
lap_status lap_segments_open(lap_npu *npu, lap_npu_executable *executable, lap_error *error);
void lap_segments_close(lap_npu_executable *executable);
// A temporary is in `host` if that has it, and otherwise at its place in `arena`. `host` may be NULL.
lap_status lap_segment_run(lap_segment *segment, const lap_partition *partition, void *const *host,
                           char *arena, lap_error *error);

// In self_check.c.
lap_status lap_npu_self_check(lap_npu *npu, lap_npu_executable *executable, lap_error *error);

#endif
