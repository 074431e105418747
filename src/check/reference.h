// Follows a course with the reference kernels, and keeps only the tensors that are alive.
#ifndef LAP_CHECK_REFERENCE_H
#define LAP_CHECK_REFERENCE_H

#include "check/course.h"
#include "check/excerpt.h"

// Zeroed but for the first three, it stands at the start.
typedef struct lap_reference {
    const lap_course *course;
    lap_pool *pool;
    bool is_shaken;    // see lap_shake
    size_t done;       // steps
    double tolerance;  // the largest of theirs
    bool is_contested; // as in an excerpt
    void **written;    // by track id
} lap_reference;

// Back to the start, which also frees it.
void lap_reference_rewind(lap_reference *reference);

// NULL if the tensor holds nothing yet.
void *lap_reference_contents(const lap_reference *reference, const lap_track *track);

// Does the next step, and leaves it in `excerpt`, which the caller frees after a failure too.
lap_status lap_reference_step(lap_reference *reference, lap_excerpt *excerpt, lap_error *error);

// Goes on, or starts again, until so many steps are done.
lap_status lap_reference_seek(lap_reference *reference, size_t steps, lap_error *error);

#endif
