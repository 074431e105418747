// The record of a verification, and how a context, an executor or a case folder takes part in one.
#ifndef LAP_CHECK_VERIFICATION_H
#define LAP_CHECK_VERIFICATION_H

#include "base/pool.h"
#include "check/cases/write.h"
#include "check/compare.h"
#include "check/course.h"
#include "lapilli/verify.h"
#include "runtime/choice.h"

struct lap_verification {
    lap_verification_info info;
    LAP_LIST(lap_verify_pass) passes;
    LAP_LIST(lap_mismatch) mismatches;
    lap_arena arena;

    // While it lasts.
    lap_verify_options options;
    lap_choice *choice;
    lap_pool *pool;
    lap_ledger gpu_ledger, plugin_ledger; // of its own, so that the kernels under test stay in use
    lap_case_writer cases;
    size_t vocabulary; // if not 0, float outputs are logits
};

// Does whatever is to be verified. Every program that it runs is examined, as a part of the latest pass.
typedef lap_status lap_exercise(void *subject, lap_verification *verification, lap_error *error);

lap_status lap_verify(lap_choice *choice, const lap_verify_options *options, lap_exercise *exercise,
                      void *subject, lap_verification **result, lap_error *error);

lap_status lap_verification_begin(lap_verification *verification, const char *pass, lap_error *error);

// For examine.c.

lap_status lap_examine(void *verification, lap_program *program, lap_error *error);

static inline lap_verify_pass *lap_current_pass(const lap_verification *verification) {
    return &verification->passes.items[verification->passes.count - 1];
}

// `step` is NULL for the whole model. What bisecting has found goes first.
lap_status lap_verification_add(lap_verification *verification, const char *found_by, lap_finding finding,
                                const lap_course *course, const lap_step *step, lap_error *error);

#endif
