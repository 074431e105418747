// The constants and state that live on a GPU, packed into a few large buffers.
#ifndef LAP_BACKEND_GPU_RESIDENTS_H
#define LAP_BACKEND_GPU_RESIDENTS_H

#include "backend/gpu/launch.h"

typedef struct lap_resident {
    lap_storage storage;
    bool is_matrix; // and so in the layout of layout.h
    lap_gpu_range range;
    int shift; // of a matrix's prescaling
} lap_resident;

// A zeroed one is empty.
typedef struct lap_residents {
    LAP_LIST(lap_resident) all;
    LAP_LIST(lap_gpu_buffer *) buffers;
} lap_residents;

// How constants reach a GPU.
typedef struct lap_uplink {
    lap_gpu *gpu;
    int threads; // repack the weights
    const lap_cancel *cancel;
} lap_uplink;

// Brings in what the partition needs and the GPU lacks. On failure nothing has changed.
lap_status lap_residents_admit(lap_residents *residents, const lap_uplink *uplink,
                               const lap_partition *partition, lap_error *error);
void lap_residents_free(lap_residents *residents, lap_gpu *gpu);

// NULL if the operand has not been admitted.
const lap_resident *lap_residents_find(const lap_residents *residents, lap_operand operand);

// Fills the ranges of new residents: with their data, or else with zeros. Lowers the shift of a matrix that
// needs it.
lap_status lap_upload(const lap_uplink *uplink, lap_resident *items, size_t count, lap_error *error);

#endif
