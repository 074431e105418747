// A child process in which a delegate is asked about a model, or runs it. No delegate is ever loaded into our
// own, so one that crashes, hangs, exits or prints only gives an error.
#ifndef LAP_BACKEND_NPU_WORKER_H
#define LAP_BACKEND_NPU_WORKER_H

#include <sys/types.h>

#include "backend/accelerator.h"
#include "backend/npu/model.h"

typedef struct lap_npu_library {
    lap_accelerator_name name; // with the options that are the delegate's
    int threads;
    int timeout;         // seconds, for one answer
    bool shows_messages; // what it prints reaches our standard error
    const lap_cancel *cancel;
} lap_npu_library;

// A zeroed one may be stopped.
typedef struct lap_npu_worker {
    const lap_npu_library *library;
    char *memory; // shared with the child; see lap_npu_tensor.offset
    size_t bytes;
    const uint8_t *taken; // by operator
    pid_t child;          // 0 for none
    int socket;
    bool is_busy;
    char said[256]; // its last line
    bool line_ended;
} lap_npu_worker;

// Has the delegate say which operators it takes. With none, this only shows that it starts.
lap_status lap_npu_worker_ask(lap_npu_worker *worker, const lap_npu_library *library, lap_npu_model *model,
                              lap_error *error);
// Has it compile them all; with none, there is only the memory. The worker needs no more of the model.
lap_status lap_npu_worker_start(lap_npu_worker *worker, const lap_npu_library *library, lap_npu_model *model,
                                lap_error *error);
lap_status lap_npu_worker_run(lap_npu_worker *worker, lap_error *error);
// After a failure too.
void lap_npu_worker_stop(lap_npu_worker *worker);

#endif
