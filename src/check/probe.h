// Runs one fusion group alone on a back end. Compares its output with the reference's, checks the guard
// bytes, and checks that repeated runs give the same bits.
#ifndef LAP_CHECK_PROBE_H
#define LAP_CHECK_PROBE_H

#include "check/isolated.h"

typedef struct lap_probe {
    lap_backend *backend;
    lap_verdict_cache *verdicts; // has the path for crash markers
    lap_pool *pool;
    int repeats;
} lap_probe;

// The isolated group has its `before` and `expected`. The back end has admitted its constants, or will keep
// them.
lap_status lap_probe_run(const lap_probe *probe, lap_isolated_group *isolated, lap_finding *finding,
                         lap_error *error);

#endif
