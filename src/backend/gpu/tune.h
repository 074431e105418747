// What the autotuner asks of a GPU back end.
#ifndef LAP_BACKEND_GPU_TUNE_H
#define LAP_BACKEND_GPU_TUNE_H

#include "backend/gpu/dispatch/tunings.h"

typedef struct lap_candidate_kernel {
    lap_tuning tuning;
    lap_launches launches;
} lap_candidate_kernel;

typedef LAP_LIST(lap_candidate_kernel) lap_candidate_kernels;

// Fills an empty list with the different ways to run a fusion group, the usual one first, and compiles them.
// One that does not compile is left out.
lap_status lap_gpu_list_candidates(lap_backend *base, const lap_group *group, lap_candidate_kernels *list,
                                   lap_error *error);

// "threads=128 rows=16"
typedef struct lap_tiling_text {
    char text[128];
} lap_tiling_text;
lap_tiling_text lap_tiling_print(lap_tiling tiling);

// From the next run on, the groups that have this one's key run that way.
lap_status lap_gpu_adopt(lap_backend *base, const lap_group *group, lap_tuning tuning, lap_error *error);

// Groups without a tuning take that tiling of their kernel, where it suits them. It counts from 1.
void lap_gpu_prefer_tiling(lap_backend *base, uint32_t tiling);

// Stores what has been adopted, for later processes. False if there is no cache folder.
bool lap_gpu_keep_tunings(lap_backend *base);

#endif
