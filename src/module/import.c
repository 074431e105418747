#include "module/import.h"

#include <string.h>

typedef struct evaluator {
    lap_runtime *runtime;
    lap_runtime cpu; // for constant folding; opened when it is first needed
} evaluator;

// A lap_subgraph_runner.
static lap_status evaluate(void *user, lap_subgraph *run, lap_error *error) {
    evaluator *e = user;
    if (run->known && !e->cpu.targets.device)
        LAP_TRY(lap_runtime_open(&(lap_context_options){.device = "cpu", .threads = e->runtime->threads},
                                 &e->cpu, error));
    lap_program *program;
    LAP_TRY(lap_program_create(run->known ? &e->cpu : e->runtime, &run->graph, &program, error));
    for (size_t i = 0; i < run->feed_count; i++) {
        const lap_feed *feed = &run->feeds[i];
        memcpy(lap_program_memory(program, &feed->input), feed->data, feed->input.storage->bytes);
    }
    lap_status status = lap_program_run(program, error);
    for (size_t i = 0; status == LAP_OK && i < run->fetch_count; i++) {
        const lap_fetch *fetch = &run->fetches[i];
        memcpy(fetch->data, lap_program_memory(program, &fetch->output), fetch->output.storage->bytes);
    }
    lap_program_free(program);
    return status;
}

lap_status lap_module_import(lap_import_scope *scope, const lap_import_request *request, lap_graph *graph,
                             lap_imported *imported, lap_error *error) {
    evaluator e = {.runtime = &scope->session->runtime};
    lap_import_source source = {&scope->module->file, scope->module->weights, &scope->store, evaluate, &e};
    scope->store.constants.shared = scope->module->shared;
    lap_status status = lap_import(&source, request, graph, imported, error);
    lap_runtime_close(&e.cpu);
    return status;
}

static lap_status run_some(const lap_program *program, const lap_range_check *checks, bool of_inputs,
                           bool guards, lap_error *error) {
    for (; checks; checks = checks->next)
        if (checks->index.storage->is_input == of_inputs && checks->is_guard == guards)
            LAP_TRY(lap_range_check_run(checks, lap_program_memory(program, &checks->index), error));
    return LAP_OK;
}

// A result that has wrapped around may fail other checks too, so guards come first.
static lap_status run_checks(const lap_program *program, const lap_range_check *checks, bool of_inputs,
                             bool *overflowed, lap_error *error) {
    lap_status status = run_some(program, checks, of_inputs, true, error);
    *overflowed = status != LAP_OK;
    return *overflowed ? status : run_some(program, checks, of_inputs, false, error);
}

lap_status lap_check_inputs(const lap_program *program, const lap_range_check *checks, bool *overflowed,
                            lap_error *error) {
    return run_checks(program, checks, true, overflowed, error);
}

lap_status lap_check_results(const lap_program *program, const lap_range_check *checks, bool *overflowed,
                             lap_error *error) {
    return run_checks(program, checks, false, overflowed, error);
}
