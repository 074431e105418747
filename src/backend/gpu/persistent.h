// The constants and state that live on a GPU, packed into a few large buffers.
#ifndef LAP_BACKEND_GPU_PERSISTENT_H
#define LAP_BACKEND_GPU_PERSISTENT_H

#include "backend/gpu/dispatch/launch.h"

typedef struct lap_persistent {
    lap_storage storage;
    bool is_matrix; // and so in the layout of layout.h
    lap_gpu_range range;
    int shift; // of a matrix's prescaling
} lap_persistent;

// A zeroed one is empty.
typedef struct lap_persistent_tensors {
    LAP_LIST(lap_persistent) all;
    LAP_LIST(lap_gpu_buffer *) buffers;
} lap_persistent_tensors;

// How constants reach a GPU.
typedef struct lap_uplink {
    lap_gpu *gpu;
    int threads; // repack the weights
    const lap_cancel *cancel;
} lap_uplink;

// Brings in what the partition needs and the GPU lacks. On failure nothing has changed.
lap_status lap_persistent_admit(lap_persistent_tensors *persistents, const lap_uplink *uplink,
                                const lap_partition *partition, lap_error *error);
void lap_persistent_free(lap_persistent_tensors *persistents, lap_gpu *gpu);

// NULL if the operand has not been admitted.
const lap_persistent *lap_persistent_find(const lap_persistent_tensors *persistents, lap_operand operand);

// Fills the ranges of new persistent tensors: with their data, or else with zeros. Lowers the shift of a
// matrix that needs it.
lap_status lap_upload(const lap_uplink *uplink, lap_persistent *items, size_t count, lap_error *error);

#endif
