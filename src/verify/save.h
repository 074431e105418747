// Saves what a verification has run as cases, which reproduce it without the model.
#ifndef LAP_VERIFY_SAVE_H
#define LAP_VERIFY_SAVE_H

#include "check/probe.h"
#include "verify/prefix.h"
#include "verify/verification.h"

lap_status lap_save_isolated(lap_verification *verification, const lap_backend *backend,
                             const lap_isolated_group *isolated, lap_finding finding, lap_error *error);
lap_status lap_save_stepped(lap_verification *verification, const lap_stepped_run *run, lap_finding finding,
                            lap_error *error);

// Test case reduction. Saves the smallest of these that still fails: some rows of the group, the group, the
// whole run.
lap_status lap_save_culprit(lap_verification *verification, const lap_probe *probe, lap_reference *reference,
                            lap_culprit culprit, lap_error *error);

#endif
