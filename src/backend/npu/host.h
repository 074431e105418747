// Stands in for TensorFlow Lite's interpreter, for one delegate and one model. It runs in a worker's process,
// whose end frees its memory.
#ifndef LAP_BACKEND_NPU_HOST_H
#define LAP_BACKEND_NPU_HOST_H

#include "backend/accelerator.h"
#include "backend/npu/model.h"

typedef struct lap_npu_host lap_npu_host;

// Loads the library, and marks in `taken` the operators that its delegate wants. With `memory`, which holds
// the inputs and outputs, it must take them all, and compiles them. `error` gets every later failure too.
lap_npu_host *lap_npu_host_open(const lap_accelerator_name *name, int threads, const lap_npu_model *model,
                                char *memory, uint8_t *taken, lap_error *error);
void lap_npu_host_run(lap_npu_host *host);
void lap_npu_host_close(lap_npu_host *host);

#endif
