// Turns what a verification has run into cases.
#ifndef LAP_VERIFY_SAVE_H
#define LAP_VERIFY_SAVE_H

#include "check/probe.h"
#include "verify/prefix.h"
#include "verify/verification.h"

lap_status lap_save_isolated(lap_verification *verification, const lap_backend *backend,
                             const lap_isolated_group *isolated, lap_finding finding, lap_error *error);
lap_status lap_save_stepped(lap_verification *verification, const lap_stepped_run *stepped,
                            lap_finding finding, lap_error *error);

// The smallest that still fails of these: some rows of the step, the step, the whole run.
lap_status lap_save_culprit(lap_verification *verification, const lap_probe *probe, lap_reference *reference,
                            lap_culprit culprit, lap_error *error);

#endif
