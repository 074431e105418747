// The autotuner. Times a program with each candidate kernel and tiling for each of its fusion groups, and
// keeps the fastest that passes the self-check.
#ifndef LAP_CHECK_AUTOTUNER_H
#define LAP_CHECK_AUTOTUNER_H

#include "lapilli/tune.h"
#include "runtime/runtime.h"

typedef struct lap_autotuner {
    const char *pass; // the programs that run while this is set are tuned
    lap_tune_options options;
    const lap_runtime *runtime;
    LAP_LIST(uint64_t) done; // the tuning keys of the groups so far
} lap_autotuner;

// Runs whatever is to be tuned, and names its passes.
typedef lap_status lap_tuning_workload(void *subject, lap_autotuner *autotuner, lap_error *error);

lap_status lap_tune(const lap_runtime *runtime, const lap_tune_options *options,
                    lap_tuning_workload *workload, void *subject, lap_error *error);

#endif
