// Checks a device against the CPU reference, on one model at its real shapes.
//
// Kernels that the self-check has set aside are not run, and so not checked. To check those that the device
// would use without it, create the context, executor or cases with `no_self_check`.
#ifndef LAPILLI_VERIFY_H
#define LAPILLI_VERIFY_H

#include "lapilli/module.h"

typedef struct lap_verify_options {
    size_t size;
    // Checks only the nodes with this text in their name, operator or kernel, and not the whole model.
    const char *filter;
    int32_t repeats; // runs of everything, which must agree bit for bit; by default 3
    bool bisect;     // finds the first dispatch that makes the model wrong
    bool prefixes;   // also stops the model after every dispatch, and checks all that is alive
    bool no_record;  // a wrong kernel is not set aside for later runs
    // A folder for lap_cases_open. It gets the case that `bisect` ends at, or else all that was checked.
    const char *save;
    void (*progress)(void *user, const char *pass, size_t done, size_t total);
    void *user;
} lap_verify_options;

// One use of the model, such as "prefill" or "long decode".
typedef struct lap_verify_pass {
    const char *name;
    bool ok;
    size_t nodes_checked, nodes_wrong;
    // Of the whole model's outputs and state, for the one that is nearest to failing. An error is the L2 norm
    // of the differences over that of the reference. Both are 0 with a filter, or if a kernel overwrites.
    double error, tolerance;
    size_t rows;          // of logits; the next two need some
    double top1;          // the share of them in which both pick the same token
    double kl_divergence; // the mean over them, in nats
    // The largest difference of a quantized element, in steps: for any operator alone, and in an NPU's
    // outputs.
    double operator_steps, model_steps;
} lap_verify_pass;

// This struct never grows.
typedef struct lap_mismatch_node {
    size_t index; // in running order
    const char *op, *name;
    const char *shapes; // "f32[67, 576], q4_0[1536, 576] -> f32[67, 1536]"
} lap_mismatch_node;

typedef struct lap_mismatch {
    const char *pass;
    const char *found_by; // "operator", "prefix", "bisect" or "model"; only the last names no dispatch
    const char *flaw;     // "wrong", "unstable" or "overwrites"
    double error, worst;  // the second is the largest difference over the largest element
    double tolerance;     // of `error`
    size_t overwritten;   // elements that should have been left alone

    const char *device, *kernel;
    const char *variant;   // the shaders and their specialization constants
    const char *name;      // of the main node
    const char *operators; // "rms_norm+linear"
    size_t dispatch;       // its place in the plan, counted from 0
    int64_t layer;         // counted from 0; -1 before the first
    const lap_mismatch_node *nodes;
    size_t node_count;
    double steps; // the largest difference of a quantized element; 0 if there is none
} lap_mismatch;

typedef struct lap_verification lap_verification;

typedef struct lap_verification_info {
    bool ok;
    size_t nodes_checked, prefixes_checked;
    size_t bisect_runs, bisect_steps; // prefixes tried, and dispatches in the plan
    size_t cases_saved;
} lap_verification_info;

// In these three a mismatch is a result and no failure.

// Takes seeded tokens through prefill, decode and the far end of the context, and leaves that empty.
LAP_API lap_status lap_context_verify(lap_context *context, const lap_verify_options *options,
                                      lap_verification **verification, lap_error *error);
// Does one lap_executor_run.
LAP_API lap_status lap_executor_verify(lap_executor *executor, const char *method, const lap_array *inputs,
                                       size_t input_count, const lap_verify_options *options,
                                       lap_verification **verification, lap_error *error);

// A folder that `save` wrote, and a device to replay it on.
typedef struct lap_cases lap_cases;

LAP_API bool lap_is_case_folder(const char *path);
LAP_API lap_status lap_cases_open(const char *folder, const lap_context_options *options, lap_cases **cases,
                                  lap_error *error);
LAP_API void lap_cases_close(lap_cases *cases);
// Where the last case ran.
LAP_API const lap_context_info *lap_cases_describe(const lap_cases *cases);
// Each case is a pass. Nothing is recorded, since the folder may come from anyone.
LAP_API lap_status lap_cases_verify(lap_cases *cases, const lap_verify_options *options,
                                    lap_verification **verification, lap_error *error);

LAP_API void lap_verification_free(lap_verification *verification);
LAP_API const lap_verification_info *lap_verification_describe(const lap_verification *verification);

// Both are NULL past the last. The first mismatch is the earliest, or what `bisect` found. After it, each
// variant of a kernel is listed once.
LAP_API const lap_verify_pass *lap_verification_pass(const lap_verification *verification, size_t index);
LAP_API const lap_mismatch *lap_verification_mismatch(const lap_verification *verification, size_t index);

#endif
