// The record of a verification, and how a context, an executor or a case folder takes part in one.
#ifndef LAP_VERIFY_VERIFICATION_H
#define LAP_VERIFY_VERIFICATION_H

#include "check/compare.h"
#include "lapilli/verify.h"
#include "os/pool.h"
#include "session/policy.h"
#include "verify/repro/write.h"
#include "verify/stepped_run.h"

struct lap_verification {
    lap_verification_info info;
    LAP_LIST(lap_verify_pass) passes;
    LAP_LIST(lap_mismatch) mismatches;
    lap_arena arena;

    // While it lasts.
    lap_verify_options options;
    lap_device_policy *policy;
    lap_pool *pool;
    lap_verdict_cache gpu_verdicts, plugin_verdicts; // of its own, so that the kernels under test stay in use
    lap_case_writer cases;
    size_t vocabulary; // if not 0, float outputs are logits
};

// Runs whatever is to be verified. Every program that it runs is examined, as a part of the latest pass.
typedef lap_status lap_verify_workload(void *subject, lap_verification *verification, lap_error *error);

lap_status lap_verify(lap_device_policy *policy, const lap_verify_options *options,
                      lap_verify_workload *workload, void *subject, lap_verification **result,
                      lap_error *error);

lap_status lap_verification_begin(lap_verification *verification, const char *pass, lap_error *error);

// For examine.c.

lap_status lap_examine(void *verification, lap_program *program, lap_error *error);

static inline lap_verify_pass *lap_current_pass(const lap_verification *verification) {
    return &verification->passes.items[verification->passes.count - 1];
}

// Records a mismatch. `group` is NULL for the whole model. What bisecting has found goes first.
lap_status lap_verification_add(lap_verification *verification, const char *found_by, lap_finding finding,
                                const lap_stepped_run *run, const lap_group *group, lap_error *error);

#endif
