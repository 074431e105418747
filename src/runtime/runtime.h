// Compiles graphs for a device and runs them.
#ifndef LAP_RUNTIME_RUNTIME_H
#define LAP_RUNTIME_RUNTIME_H

#include "compile/compile.h"

// The back ends behind a device name. They hold the constants and the state of every program made with them.
typedef struct lap_runtime {
    lap_backend *device;
    lap_backend
        *fallback; // the CPU, for nodes that the device refuses; NULL if strict, or if it is the device
} lap_runtime;

// The fields mean what they do in lap_context_options.
typedef struct lap_runtime_options {
    const char *device, *kernels;
    int threads;
    bool strict;
} lap_runtime_options;

lap_status lap_runtime_open(const lap_runtime_options *options, lap_runtime *runtime, lap_error *error);
// Free its programs first.
void lap_runtime_close(lap_runtime *runtime);

typedef struct lap_program {
    lap_graph graph;
    lap_schedule schedule;
    lap_executable **executables; // one for each partition
    void **host; // by storage id: the inputs, the outputs and what crosses between partitions
    size_t dispatches;
} lap_program;

// Takes over the graph and leaves it empty, also on failure. Values from building it stay valid.
lap_status lap_program_create(const lap_runtime *runtime, lap_graph *graph, lap_program **program,
                              lap_error *error);
void lap_program_free(lap_program *program);

// The whole storage of an input, to fill before a run, or of an output, to read after it.
void *lap_program_memory(const lap_program *program, const lap_value *value);

lap_status lap_program_run(lap_program *program, lap_error *error);

#endif
