// The methods of a module as a graph source. An executor is its session, and a bundle has one too.
#ifndef LAP_MODULE_EXECUTOR_H
#define LAP_MODULE_EXECUTOR_H

#include "module/ports.h"

// `sample_call` is what "auto" times or a plan covers; NULL stands for the default method on zeros.
lap_graph_source lap_method_source(const lap_module *module, const lap_method_call *sample_call);

// One call of a method, which may take several runs.
typedef struct lap_method_request {
    lap_method_call call;
    lap_arena arena; // for copies of the inputs
    // Of the last run.
    bool overflowed;
    const struct lap_snapshot *snapshot; // of its program, if that began to run
} lap_method_request;

struct lap_executor {
    lap_session session;
    lap_import_scope imports;
    lap_type cache_type; // as in lap_import_request
    lap_method_request sample;
    bool has_state;  // that a run has left, and that cannot be computed again
    bool stays_wide; // since its state has been widened to int64
};

// lap_executor_run, on arrays that have been checked. The module need not list the method. The first call
// opens the device, if nothing else has.
lap_status lap_executor_call(lap_executor *executor, lap_method_call call, const lap_array **outputs,
                             size_t *output_count, lap_error *error);

// Frees the method's programs.
void lap_executor_forget(lap_executor *executor, const lap_method *method);

#endif
