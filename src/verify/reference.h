// Follows a stepped run with the reference kernels, and keeps only the tensors that are alive.
#ifndef LAP_VERIFY_REFERENCE_H
#define LAP_VERIFY_REFERENCE_H

#include "check/isolated.h"
#include "verify/stepped_run.h"

// With its first three fields set and the rest zeroed, it stands at the start.
typedef struct lap_reference {
    const lap_stepped_run *run;
    lap_pool *pool;
    bool is_perturbed;       // see lap_perturb
    size_t done;             // groups
    double tolerance;        // the largest among those steps
    bool has_write_conflict; // as in an isolated group
    void **written;          // by live range id
} lap_reference;

// Back to the start, which also frees it.
void lap_reference_rewind(lap_reference *reference);

// NULL if the tensor holds nothing yet.
void *lap_reference_contents(const lap_reference *reference, const lap_live_range *range);

// Computes the next group, and leaves its copy in `isolated`, which the caller frees after a failure too.
lap_status lap_reference_advance(lap_reference *reference, lap_isolated_group *isolated, lap_error *error);

// Goes on, or starts again, until so many groups are done.
lap_status lap_reference_seek(lap_reference *reference, size_t done, lap_error *error);

#endif
