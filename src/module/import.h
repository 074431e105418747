// Imports a module's methods for a session, and runs the range checks that importing has asked for.
#ifndef LAP_MODULE_IMPORT_H
#define LAP_MODULE_IMPORT_H

#include "module/module.h"
#include "session/session.h"

// What all the imports of one session share.
typedef struct lap_import_scope {
    const lap_module *module;
    lap_session *session;
    // The constants that importing has made, and the slots of state. The session's back ends know both, so
    // free it after they have closed.
    lap_store store;
} lap_import_scope;

// lap_import. What it must compute on the way runs on the session's back ends, or on the CPU if it depends on
// constants alone.
lap_status lap_module_import(lap_import_scope *scope, const lap_import_request *request, lap_graph *graph,
                             lap_imported *imported, lap_error *error);

// Run the checks on a program's inputs before it runs, so that a bad one changes no state, and those on its
// results after. A failed int64 guard (import/core/wide.h) sets `overflowed`.
lap_status lap_check_inputs(const lap_program *program, const lap_range_check *checks, bool *overflowed,
                            lap_error *error);
lap_status lap_check_results(const lap_program *program, const lap_range_check *checks, bool *overflowed,
                             lap_error *error);

#endif
