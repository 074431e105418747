// Finds the fastest kernels and tile sizes for a model on this GPU, and keeps them in the cache folder. Every
// later context and executor with the same driver, limits and kernel set uses them.
#ifndef LAPILLI_TUNE_H
#define LAPILLI_TUNE_H

#include "lapilli/context.h"
#include "lapilli/module.h"

// One way to run the dispatches of one shape. Times are those of the whole pass, so that caches are as full
// as in use.
typedef struct lap_tune_trial {
    const char *pass;      // "decode", "prefill", "long decode" or a method's name
    const char *operators; // "rms_norm+linear"
    const char *operands;  // "f32[1, 576], q4_0[1536, 576] -> f32[1, 1536]"
    const char *kernel;
    const char *tiling; // "threads=128 rows=16"; "" if the kernel has only one
    double seconds, usual_seconds;
    bool adopted; // it repeats an earlier trial, and says that this is the way from now on
} lap_tune_trial;

typedef struct lap_tune_options {
    size_t size;
    // The trial's text is valid only during the call, which runs on the calling thread.
    void (*report)(void *user, const lap_tune_trial *trial);
    void *user;
} lap_tune_options;

// Both fail on the CPU, which has nothing to tune, and without a cache folder.

// Tunes decode, a full batch of prefill and decode in a long context, and leaves the context empty.
LAP_API lap_status lap_context_tune(lap_context *context, const lap_tune_options *options, lap_error *error);
// Runs the method many times.
LAP_API lap_status lap_executor_tune(lap_executor *executor, const char *method, const lap_array *inputs,
                                     size_t input_count, const lap_tune_options *options, lap_error *error);

#endif
