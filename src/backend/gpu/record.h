// Turns a partition into a command list, which scheduler.h runs.
#ifndef LAP_BACKEND_GPU_RECORD_H
#define LAP_BACKEND_GPU_RECORD_H

#include "backend/gpu/dispatch/tunings.h"
#include "backend/gpu/persistent.h"
#include "backend/gpu/scheduler.h"

// One context's part of a GPU, which all its partitions use.
typedef struct lap_gpu_backend {
    lap_backend base;
    lap_gpu_handle *handle;
    lap_gpu *gpu; // the handle's, which other back ends may use too
    lap_kernel_set set;
    lap_tunings tunings;
    int threads;
    lap_persistent_tensors persistent;
    lap_scheduler scheduler;
    bool has_new_pipelines;    // that the pipeline cache's file lacks
    lap_gpu_buffer *arena;     // a partition's temporaries, and after them scratch memory
    lap_gpu_buffer *io_buffer; // a partition's imports, and after them its exports, as the host sees them
    size_t generation; // grows when either is replaced or a tuning changes, which outdates the command lists
} lap_gpu_backend;

// lap_choose_kernel, for this GPU.
const char *lap_gpu_choose(const lap_gpu_backend *backend, const lap_group *group, lap_launches *launches);

// Makes sure of the arena's or the I/O buffer's size.
lap_status lap_gpu_grow(lap_gpu_backend *backend, lap_gpu_buffer **buffer, size_t bytes, lap_error *error);

// The bytes that a storage takes in the I/O buffer.
size_t lap_io_bytes(const lap_storage *storage);

// Gives the index of a pipeline among the scheduler's, and compiles it if no back end on the GPU has.
lap_status lap_gpu_find_pipeline(lap_gpu_backend *backend, const lap_specialization *wanted, size_t *index,
                                 lap_error *error);

// Fills an empty command list. The partition's persistent tensors have been admitted. Grows the arena and the
// I/O buffer to fit.
lap_status lap_gpu_record(lap_gpu_backend *backend, const lap_partition *partition,
                          lap_command_list *command_list, lap_error *error);

// The back end's method of that name, in ceilings.c.
lap_status lap_gpu_measure(lap_backend *base, lap_ceilings *ceilings, lap_error *error);

#endif
