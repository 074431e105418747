// Turns what a verification has run into cases.
#ifndef LAP_CHECK_SAVE_H
#define LAP_CHECK_SAVE_H

#include "check/prefix.h"
#include "check/probe.h"
#include "check/verification.h"

lap_status lap_save_excerpt(lap_verification *verification, const lap_backend *backend,
                            const lap_excerpt *excerpt, lap_finding finding, lap_error *error);
lap_status lap_save_course(lap_verification *verification, const lap_course *course, lap_finding finding,
                           lap_error *error);

// The smallest that still fails of these: some rows of the step, the step, the whole run.
lap_status lap_save_culprit(lap_verification *verification, const lap_probe *probe, lap_reference *reference,
                            lap_culprit culprit, lap_error *error);

#endif
