// Checks a prefix of a program, its first `done` fusion groups, by comparing every tensor that is live after
// them. The whole program is the last prefix.
#ifndef LAP_VERIFY_PREFIX_H
#define LAP_VERIFY_PREFIX_H

#include "verify/reference.h"

typedef struct lap_prefixes {
    lap_reference exact, perturbed; // of one stepped run
    int repeats;
} lap_prefixes;

lap_status lap_prefix_check(lap_prefixes *prefixes, size_t done, lap_finding *finding, lap_error *error);

// A group, by its index, that makes a right prefix wrong.
typedef struct lap_culprit {
    size_t group;
    lap_finding finding;
} lap_culprit;

// Bisection. Starts from a culprit that is known, or from the last group of a wrong program, and looks for an
// earlier one. Counts the prefixes that it tries.
lap_status lap_bisect(lap_prefixes *prefixes, lap_culprit *culprit, size_t *runs, lap_error *error);

#endif
