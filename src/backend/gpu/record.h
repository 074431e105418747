// Turns a partition into a list of GPU commands.
#ifndef LAP_BACKEND_GPU_RECORD_H
#define LAP_BACKEND_GPU_RECORD_H

#include "backend/gpu/residents.h"

typedef struct lap_compiled {
    lap_specialization specialization;
    lap_gpu_program *program;
} lap_compiled;

// What all the partitions on one GPU share.
typedef struct lap_gpu_backend {
    lap_backend base;
    lap_gpu *gpu;
    lap_kernel_set set;
    int threads;
    lap_residents residents;
    LAP_LIST(lap_compiled) programs;
    lap_gpu_buffer *arena;   // a partition's temporaries, and after them scratch memory
    lap_gpu_buffer *mailbox; // a partition's imports, and after them its exports, as the host sees them
    size_t generation;       // grows when either is replaced, which outdates the recordings
} lap_gpu_backend;

// The room that a storage takes in the mailbox.
size_t lap_mailbox_bytes(const lap_storage *storage);

// The partition's residents have been admitted. Grows the arena and the mailbox to fit.
lap_status lap_gpu_record(lap_gpu_backend *backend, const lap_partition *partition,
                          lap_gpu_recording **recording, size_t *dispatches, lap_error *error);

#endif
