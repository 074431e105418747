// Runs an isolated group on a back end, and judges what it does to the whole image.
#ifndef LAP_CHECK_PROBE_H
#define LAP_CHECK_PROBE_H

#include "check/isolated.h"

typedef struct lap_probe {
    lap_backend *backend;
    lap_verdict_cache *verdicts; // learns of a crash
    lap_pool *pool;
    int repeats;
} lap_probe;

// The isolated group has both its images. The back end has admitted its constants, or will keep them.
lap_status lap_probe_run(const lap_probe *probe, lap_isolated_group *isolated, lap_finding *finding,
                         lap_error *error);

#endif
