// The options that a context, an executor or a plan works with, as measurements and failures amend them, and
// what the user should be told of that.
#ifndef LAP_RUNTIME_CHOICE_H
#define LAP_RUNTIME_CHOICE_H

#include "runtime/runtime.h"

enum { LAP_MAX_NOTES = 16 };

// Gives the time of one run of a model with these options.
typedef lap_status lap_timer(const void *model, const lap_context_options *options, double *seconds,
                             lap_error *error);

// For a timer: the shortest of a few runs.
lap_status lap_time_runs(lap_status (*run)(void *user, lap_error *error), void *user, double *seconds,
                         lap_error *error);

// What "auto" measures.
typedef struct lap_contest {
    const void *model;
    uint64_t shape; // a hash; models that have one run alike
    lap_timer *time;
} lap_contest;

// What is known of one back end's kernels. It outlives the back end, which is opened again after a failure.
typedef struct lap_known_kernels {
    lap_verdict_cache verdicts;
    size_t faults;    // in the verdict cache, when the back end was last opened
    const char *note; // the one of the choice's that says which kernels are set aside
} lap_known_kernels;

typedef struct lap_choice {
    lap_context_options options; // its text is in the arena
    bool automatic, own_kernels; // the user left these to us
    bool for_plan;
    lap_contest contest;
    const char *notes[LAP_MAX_NOTES + 1];
    lap_known_kernels device, accelerator;
    lap_watch watch;
    lap_arena arena;
} lap_choice;

// Checks the options, and copies them. Close it after a failure too.
lap_status lap_choice_open(const lap_context_options *options, lap_choice *choice, lap_error *error);
void lap_choice_close(lap_choice *choice);

// Adds a sentence, unless it is there already.
void lap_choice_note(lap_choice *choice, const char *format, ...) __attribute__((format(printf, 2, 3)));

// Opens the device. The first time, that settles "auto".
lap_status lap_choice_start(lap_choice *choice, lap_runtime *runtime, lap_error *error);

// Gives the open back ends their verdict caches and the watch, and warns of the kernels that are set aside.
void lap_choice_attach(lap_choice *choice, lap_runtime *runtime);

// Points `info` at the notes, the tally, and at a copy of the device's description that outlives a recovery.
lap_status lap_choice_describe(lap_choice *choice, const lap_runtime *runtime, lap_context_info *info,
                               lap_error *error);

// After a failure on the runtime's device, amends the options to something that may work. False if nothing
// would, or if the options allow nothing else. Each call gives up something, so a loop over it ends.
bool lap_choice_recover(lap_choice *choice, const lap_runtime *runtime, const lap_error *failure);

#endif
