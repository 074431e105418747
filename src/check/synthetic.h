// Turns an isolated group into a quick test of its kernel: few tokens, made-up inputs, and the farthest
// position.
#ifndef LAP_CHECK_SYNTHETIC_H
#define LAP_CHECK_SYNTHETIC_H

#include "check/isolated.h"

enum { LAP_FARTHEST = 8192 }; // positions; a longer cache would take much memory and run no other code

// The back end gives it the same variant as the step. Its `before` is filled.
lap_status lap_isolate_with_synthetic_inputs(const lap_backend *backend, const lap_group *group,
                                             lap_isolated_group *isolated, lap_error *error);

#endif
