// Persistent tensors: the constants and the state that live on a GPU, packed into a few large buffers. The
// back ends on one lap_shared_gpu share the constants, and each has state of its own.
#ifndef LAP_BACKEND_GPU_PERSISTENT_H
#define LAP_BACKEND_GPU_PERSISTENT_H

#include "backend/gpu/dispatch/launch.h"
#include "backend/gpu/shared.h"
#include "backend/gpu/upload.h"

// Those that one back end holds. It starts with nothing in `held`.
typedef struct lap_persistent_tensors {
    lap_shared_gpu *shared;
    // How the group's kernel wants an input of one of its nodes.
    lap_operand (*operand_of)(const lap_backend *backend, const lap_group *group, const lap_node *node,
                              int input);
    LAP_LIST(struct lap_held_tensor) held;
} lap_persistent_tensors;

// Takes hold of what the partition needs, and uploads what the GPU lacks. On failure nothing has changed.
lap_status lap_persistent_admit(lap_persistent_tensors *tensors, const lap_upload_options *options,
                                const lap_partition *partition, lap_error *error);
void lap_persistent_free(lap_persistent_tensors *tensors);

// NULL if the operand has not been admitted.
const lap_gpu_tensor *lap_persistent_find(const lap_persistent_tensors *tensors, lap_operand operand);

// Whether some back end holds the constant, so that this one would need no memory for it.
bool lap_persistent_exists(const lap_persistent_tensors *tensors, lap_operand constant);

#endif
