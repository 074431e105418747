// Compiles graphs for a device and runs them.
#ifndef LAP_RUNTIME_RUNTIME_H
#define LAP_RUNTIME_RUNTIME_H

#include "compile/compile.h"
#include "lapilli/context.h"

// The back ends behind a device name. They hold the constants and the state of every program made with them.
typedef struct lap_runtime {
    lap_targets targets;
    bool on_paper;          // the device is a profile, and the machine is not this one
    uint64_t machine_bytes; // the RAM that a profile states, or 0
    uint64_t planned_bytes; // on the device, once a graph has been fitted to it
    lap_error no_gpu;       // why "auto" found none
} lap_runtime;

// The options are of this release's size.
lap_status lap_runtime_open(const lap_context_options *options, lap_runtime *runtime, lap_error *error);
// The same, but with limits the device is the profile alone.
lap_status lap_runtime_open_for_plan(const lap_context_options *options, lap_runtime *runtime,
                                     lap_error *error);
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
lap_status lap_program_create(lap_runtime *runtime, lap_graph *graph, lap_program **program,
                              lap_error *error);
void lap_program_free(lap_program *program);

// The whole storage of an input, to fill before a run, or of an output, to read after it.
void *lap_program_memory(const lap_program *program, const lap_value *value);

lap_status lap_program_run(lap_program *program, lap_error *error);

#endif
