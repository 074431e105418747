// Compiles graphs for a device and runs them.
#ifndef LAP_RUNTIME_RUNTIME_H
#define LAP_RUNTIME_RUNTIME_H

#include "compile/compile.h"
#include "lapilli/context.h"
#include "os/resource.h"

typedef struct lap_program lap_program;
typedef struct lap_runtime lap_runtime;

// Inspects a compiled program before any of it is prepared. The self-check hooks in here.
typedef lap_status lap_program_guard(const lap_program *program, const lap_runtime *runtime,
                                     lap_error *error);

// Takes the place of lap_program_run. Verifying and tuning hook in so, and thus serve every kind of model.
typedef lap_status lap_run_hook(void *user, lap_program *program, lap_error *error);

// Counts the runs of a runtime's programs, and may intercept them.
typedef struct lap_run_monitor {
    lap_tally tally;
    lap_run_hook *hook; // may be NULL
    void *hook_user;
} lap_run_monitor;

// The back ends behind a device name. They hold the constants and the state of every program made with them.
struct lap_runtime {
    lap_targets targets;
    lap_resource *shared; // below which its CPU and GPU share their weights with other runtimes; may be NULL
    bool is_profile_only; // the device is a profile, and the machine is not this one
    uint64_t machine_bytes; // the RAM that a profile states, or 0
    uint64_t planned_bytes; // on the device, once a graph has been fitted to it
    lap_error no_gpu;       // why "auto" found none
    int threads;
    lap_program_guard *guard; // this and the next may be NULL
    lap_run_monitor *monitor;
    lap_arena arena;
};

// The options are of this release's size.
lap_status lap_runtime_open(const lap_context_options *options, lap_runtime *runtime, lap_error *error);
// The same, but it shares its GPU and its weights with the other runtimes that were given `shared`, which
// must outlive it. Plug-ins and NPUs keep copies of their own.
lap_status lap_runtime_open_shared(lap_resource *shared, const lap_context_options *options,
                                   lap_runtime *runtime, lap_error *error);
// The same, but with limits the device is the profile alone.
lap_status lap_runtime_open_for_plan(lap_resource *shared, const lap_context_options *options,
                                     lap_runtime *runtime, lap_error *error);
// Free its programs first.
void lap_runtime_close(lap_runtime *runtime);

struct lap_program {
    lap_graph graph;
    lap_schedule schedule;
    lap_executable **executables; // one for each partition
    void **host; // by storage id: the inputs, the outputs and what crosses between partitions
    size_t dispatches;
    lap_run_monitor *monitor;
    lap_tally each_run, each_position; // what a run adds to its tally, at position 0 and for each further one
    const lap_value *position;         // the input that attention takes; NULL if there is none
};

// Takes over the graph and leaves it empty, also on failure. Values from building it stay valid.
lap_status lap_program_create(lap_runtime *runtime, lap_graph *graph, lap_program **program,
                              lap_error *error);
void lap_program_free(lap_program *program);

// The whole storage of an input, to fill before a run, or of an output, to read after it.
void *lap_program_memory(const lap_program *program, const lap_value *value);

lap_status lap_program_run(lap_program *program, lap_error *error);
// Runs the first `count` partitions, whatever the monitor's hook.
lap_status lap_program_run_partitions(lap_program *program, size_t count, lap_error *error);

#endif
