// One run of a program as verifying sees it: its steps in order, and the life of each tensor among them.
#ifndef LAP_CHECK_COURSE_H
#define LAP_CHECK_COURSE_H

#include "runtime/runtime.h"

// A temporary or a state.
typedef struct lap_track {
    const lap_storage *storage; // NULL for a constant, what no step touches, and a state's second storage
    lap_backend *home;          // of a state; otherwise where the first step that touches it runs
    lap_type type;
    size_t born, dies; // it holds something once `born` steps have run, and is needed until `dies` have
    bool from_floats;  // integers that rounding may change, such as an argmax
    void *start;       // what an input or a state holds before the run
} lap_track;

typedef struct lap_course {
    lap_program *program;
    const lap_step *steps;
    size_t step_count;
    lap_track *tracks; // by storage id
    size_t *track_ids; // likewise; differs from the id only where storages are one state
    size_t track_count;
} lap_course;

// The program's inputs are filled. Close the course after a failure too.
lap_status lap_course_open(lap_program *program, lap_course *course, lap_error *error);
void lap_course_close(lap_course *course);

static inline lap_track *lap_course_track(const lap_course *course, const lap_storage *storage) {
    return &course->tracks[course->track_ids[storage->id]];
}

static inline bool lap_track_is_alive(const lap_track *track, size_t steps_done) {
    return track->storage && track->born <= steps_done && steps_done < track->dies;
}

lap_backend *lap_course_backend(const lap_course *course, const lap_step *step);

// Puts these contents where the program keeps an input, an output or a state. Does nothing for others.
lap_status lap_course_store(const lap_course *course, const lap_track *track, void *contents,
                            lap_error *error);

// Runs the first `steps` from the start, with the kernels and the places in memory of the whole plan.
lap_status lap_course_run(const lap_course *course, size_t steps, lap_error *error);
// After that, copies a tensor that is alive.
lap_status lap_course_fetch(const lap_course *course, size_t steps, const lap_track *track, void *contents,
                            lap_error *error);

#endif
