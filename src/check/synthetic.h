// Turns a fusion group into a quick test of its kernel: few tokens, synthetic inputs, and the last position
// that its cache allows.
#ifndef LAP_CHECK_SYNTHETIC_H
#define LAP_CHECK_SYNTHETIC_H

#include "check/isolated.h"

enum { LAP_MAX_CHECKED_POSITIONS = 8192 }; // a longer cache would take much memory and run no other code

// The isolated copy gets the same kernel variant as the group. Its `before` is filled.
lap_status lap_isolate_with_synthetic_inputs(const lap_backend *backend, const lap_group *group,
                                             lap_isolated_group *isolated, lap_error *error);

#endif
