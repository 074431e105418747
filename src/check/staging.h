// Turns an excerpt into a quick test of its kernel: few tokens, made-up inputs, and the farthest position.
#ifndef LAP_CHECK_STAGING_H
#define LAP_CHECK_STAGING_H

#include "check/excerpt.h"

enum { LAP_FARTHEST = 8192 }; // positions; a longer cache would take much memory and run no other code

// The back end gives it the same variant as the step. Its `before` is filled.
lap_status lap_stage(const lap_backend *backend, const lap_step *step, lap_excerpt *excerpt,
                     lap_error *error);

#endif
