// One run of a program that can be stopped after any fusion group, as in a debugger, with the live range of
// each tensor. Throughout, `done` is the number of groups that have run.
#ifndef LAP_VERIFY_STEPPED_RUN_H
#define LAP_VERIFY_STEPPED_RUN_H

#include "runtime/runtime.h"

// The live range of a temporary or a state.
typedef struct lap_live_range {
    const lap_storage *storage; // NULL for a constant, what no group touches, and a state's second storage
    lap_backend *backend;       // of a state; otherwise where the first group that touches it runs
    lap_type type;
    size_t born, dies; // it holds something once `born` groups have run, and is needed until `dies` have
    bool from_floats;  // integers that rounding may change, such as an argmax
    void *start;       // what an input or a state holds before the run
} lap_live_range;

typedef struct lap_stepped_run {
    lap_program *program;
    const lap_group *groups;
    size_t group_count;
    lap_live_range *ranges; // by storage id
    size_t *range_ids;      // likewise; differs from the id only where storages are one state
    size_t range_count;
} lap_stepped_run;

// The program's inputs are filled. Close the stepped run after a failure too.
lap_status lap_stepped_open(lap_program *program, lap_stepped_run *run, lap_error *error);
void lap_stepped_close(lap_stepped_run *run);

static inline lap_live_range *lap_stepped_range_of(const lap_stepped_run *run, const lap_storage *storage) {
    return &run->ranges[run->range_ids[storage->id]];
}

static inline bool lap_is_live(const lap_live_range *range, size_t done) {
    return range->storage && range->born <= done && done < range->dies;
}

lap_backend *lap_stepped_backend(const lap_stepped_run *run, const lap_group *group);

// Puts these contents where the program keeps an input, an output or a state. Does nothing for others.
lap_status lap_stepped_store(const lap_stepped_run *run, const lap_live_range *range, void *contents,
                             lap_error *error);

// Runs the first `done` groups from the start, with the kernels and the places in memory of the whole
// program.
lap_status lap_stepped_run_prefix(const lap_stepped_run *run, size_t done, lap_error *error);
// After that, copies a tensor that is alive.
lap_status lap_stepped_fetch(const lap_stepped_run *run, size_t done, const lap_live_range *range,
                             void *contents, lap_error *error);

#endif
