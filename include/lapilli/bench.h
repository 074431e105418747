// Measures speed, as `lapilli bench` does.
#ifndef LAPILLI_BENCH_H
#define LAPILLI_BENCH_H

#include "lapilli/generate.h"
#include "lapilli/module.h"

typedef struct lap_bench_options {
    size_t size;
    int32_t repeats; // that are timed, after one that warms up; by default 5
    // Called before the warm-up and again after it with `done` at 0, and then after each repeat.
    void (*progress)(void *user, const char *phase, size_t done, size_t total);
    void *user;
    // The rest is for language models.
    int32_t prefill, decode; // tokens; by default 512 and 128, or as many as fit. -1 skips the phase
    int32_t depth;           // tokens in the context before each
    const lap_generate_options *sampling; // picks tokens as a generator would; by default, greedily
} lap_bench_options;

// All zero for a phase that was skipped. This struct never grows.
typedef struct lap_throughput {
    int32_t tokens;
    double tokens_per_second, deviation; // the mean of the repeats, and their standard deviation
    size_t dispatches;                   // in a step
} lap_throughput;

// Times the prefill of random tokens in one step, and decode. Each step ends with its next token on the host.
// The context is left empty.
LAP_API lap_status lap_context_bench(lap_context *context, const lap_bench_options *options,
                                     lap_throughput *prefill, lap_throughput *decode, lap_error *error);

// In seconds. This struct never grows.
typedef struct lap_latency {
    double mean, deviation, fastest;
    size_t dispatches; // in a run
} lap_latency;

// Times lap_executor_run. The warm-up compiles the method.
LAP_API lap_status lap_executor_bench(lap_executor *executor, const char *method, const lap_array *inputs,
                                      size_t input_count, const lap_bench_options *options,
                                      lap_latency *latency, lap_error *error);

#endif
