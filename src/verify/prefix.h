// Judges the first steps of a plan by every tensor that is alive after them. The whole plan is the last
// prefix.
#ifndef LAP_VERIFY_PREFIX_H
#define LAP_VERIFY_PREFIX_H

#include "verify/reference.h"

typedef struct lap_prefixes {
    lap_reference plain, shaken; // of one stepped run
    int repeats;
} lap_prefixes;

lap_status lap_prefix_check(lap_prefixes *prefixes, size_t steps, lap_finding *finding, lap_error *error);

// A step that makes a right prefix wrong.
typedef struct lap_culprit {
    size_t step;
    lap_finding finding;
} lap_culprit;

// Starts from a culprit that is known, or from the last step of a wrong plan, and looks for an earlier one.
// Counts the prefixes that it tries.
lap_status lap_bisect(lap_prefixes *prefixes, lap_culprit *culprit, size_t *runs, lap_error *error);

#endif
