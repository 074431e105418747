// Follows a stepped run with the reference kernels, and keeps only the tensors that are alive.
#ifndef LAP_VERIFY_REFERENCE_H
#define LAP_VERIFY_REFERENCE_H

#include "check/isolated.h"
#include "verify/stepped_run.h"

// Zeroed but for the first three, it stands at the start.
typedef struct lap_reference {
    const lap_stepped_run *stepped;
    lap_pool *pool;
    bool is_shaken;    // see lap_shake
    size_t done;       // steps
    double tolerance;  // the largest of theirs
    bool is_contested; // as in an isolated group
    void **written;    // by live range id
} lap_reference;

// Back to the start, which also frees it.
void lap_reference_rewind(lap_reference *reference);

// NULL if the tensor holds nothing yet.
void *lap_reference_contents(const lap_reference *reference, const lap_live_range *range);

// Does the next step, and leaves it in `isolated group`, which the caller frees after a failure too.
lap_status lap_reference_advance(lap_reference *reference, lap_isolated_group *isolated, lap_error *error);

// Goes on, or starts again, until so many steps are done.
lap_status lap_reference_seek(lap_reference *reference, size_t steps, lap_error *error);

#endif
