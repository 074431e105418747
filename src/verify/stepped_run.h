// One run of a program as verifying sees it: its steps in order, and the life of each tensor among them.
#ifndef LAP_VERIFY_STEPPED_RUN_H
#define LAP_VERIFY_STEPPED_RUN_H

#include "runtime/runtime.h"

// A temporary or a state.
typedef struct lap_live_range {
    const lap_storage *storage; // NULL for a constant, what no step touches, and a state's second storage
    lap_backend *home;          // of a state; otherwise where the first step that touches it runs
    lap_type type;
    size_t born, dies; // it holds something once `born` steps have run, and is needed until `dies` have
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
lap_status lap_stepped_open(lap_program *program, lap_stepped_run *stepped, lap_error *error);
void lap_stepped_close(lap_stepped_run *stepped);

static inline lap_live_range *lap_stepped_range_of(const lap_stepped_run *stepped,
                                                   const lap_storage *storage) {
    return &stepped->ranges[stepped->range_ids[storage->id]];
}

static inline bool lap_is_live(const lap_live_range *range, size_t steps_done) {
    return range->storage && range->born <= steps_done && steps_done < range->dies;
}

lap_backend *lap_stepped_backend(const lap_stepped_run *stepped, const lap_group *group);

// Puts these contents where the program keeps an input, an output or a state. Does nothing for others.
lap_status lap_stepped_store(const lap_stepped_run *stepped, const lap_live_range *range, void *contents,
                             lap_error *error);

// Runs the first `steps` from the start, with the kernels and the places in memory of the whole plan.
lap_status lap_stepped_run_prefix(const lap_stepped_run *stepped, size_t steps, lap_error *error);
// After that, copies a tensor that is alive.
lap_status lap_stepped_fetch(const lap_stepped_run *stepped, size_t steps, const lap_live_range *range,
                             void *contents, lap_error *error);

#endif
