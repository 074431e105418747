// A mapped program, and the back ends that its methods are imported for.
#ifndef LAP_MODULE_MODULE_H
#define LAP_MODULE_MODULE_H

#include "import/core/import.h"
#include "os/file.h"
#include "runtime/fit.h"

struct lap_module {
    LAP_LIST(lap_file) files;
    lap_pte pte;
    lap_type weights;       // as in lap_import_source
    lap_method_info *infos; // one for each method
};

// Reads lap_module_options' `weights`.
lap_status lap_module_set_weights(lap_module *module, const char *name, lap_error *error);

// Reads and checks a program that is already in memory, after any .ptd files.
lap_status lap_module_parse(lap_module *module, lap_region program, lap_error *error);

// NULL means "forward", or else the first. The failure lists the methods that there are.
lap_status lap_module_find(const lap_module *module, const char *name, const lap_pte_method **method,
                           lap_error *error);

// For lap_contest.
uint64_t lap_module_shape(const lap_module *module);

// A module's back ends, and the constants and state that they know.
typedef struct lap_engine {
    const lap_module *module;
    lap_choice *choice; // takes the warnings
    lap_runtime runtime;
    lap_runtime folder; // the CPU, for values that depend on constants alone; open only while importing
    int threads;
    lap_type cache_type; // for lap_ports_import, as in lap_import_request
    bool wide;           // likewise
    lap_store store;
} lap_engine;

// Closing takes a zeroed engine too, and one that failed to open.
lap_status lap_engine_open(const lap_module *module, lap_choice *choice, lap_engine *engine,
                           lap_error *error);
void lap_engine_close(lap_engine *engine); // free its programs first

// What "auto" measures of a program that is no language model.
lap_contest lap_module_contest(const lap_module *module);

// The time of one run, for a contest.
lap_status lap_time_method(const lap_module *module, const lap_pte_method *method, const lap_array *inputs,
                           size_t count, const lap_context_options *options, double *seconds,
                           lap_error *error);

// lap_import, for these back ends.
lap_status lap_engine_import(lap_engine *engine, const lap_import_request *request, lap_graph *graph,
                             lap_imported *imported, lap_error *error);

// Runs the checks on a program's inputs, or else those on its results. A guard's failure sets `overflowed`.
lap_status lap_run_checks(const lap_program *program, const lap_range_check *checks, bool of_inputs,
                          bool *overflowed, lap_error *error);

// Runs a program whose inputs are filled. The checks on inputs come first, so that a bad one changes no
// state.
lap_status lap_run_checked(lap_program *program, const lap_range_check *checks, lap_error *error);

#endif
