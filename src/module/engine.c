#include <string.h>

#include "check/self.h"
#include "module/module.h"

lap_status lap_engine_open(const lap_module *module, lap_choice *choice, lap_engine *engine,
                           lap_error *error) {
    *engine = (lap_engine){.module = module, .choice = choice, .threads = choice->options.threads};
    LAP_TRY(lap_choice_start(choice, &engine->runtime, error));
    engine->runtime.guard = lap_self_check;
    return LAP_OK;
}

void lap_engine_close(lap_engine *engine) {
    lap_runtime_close(&engine->runtime);
    lap_store_free(&engine->store);
    *engine = (lap_engine){0};
}

static lap_status run_trial(void *user, lap_subgraph *run, lap_error *error) {
    lap_engine *engine = user;
    if (run->known && !engine->folder.targets.device)
        LAP_TRY(lap_runtime_open(&(lap_context_options){.device = "cpu", .threads = engine->threads},
                                 &engine->folder, error));
    lap_program *program;
    LAP_TRY(
        lap_program_create(run->known ? &engine->folder : &engine->runtime, &run->graph, &program, error));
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

lap_status lap_engine_import(lap_engine *engine, const lap_import_request *request, lap_graph *graph,
                             lap_imported *imported, lap_error *error) {
    lap_import_source source = {&engine->module->pte, engine->module->weights, &engine->store, run_trial,
                                engine};
    lap_status status = lap_import(&source, request, graph, imported, error);
    lap_runtime_close(&engine->folder);
    if (status == LAP_OK && imported->warning)
        lap_choice_note(engine->choice, "warning: %s", imported->warning);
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
lap_status lap_run_checks(const lap_program *program, const lap_range_check *checks, bool of_inputs,
                          bool *overflowed, lap_error *error) {
    lap_status status = run_some(program, checks, of_inputs, true, error);
    *overflowed = status != LAP_OK;
    return *overflowed ? status : run_some(program, checks, of_inputs, false, error);
}

lap_status lap_run_checked(lap_program *program, const lap_range_check *checks, lap_error *error) {
    bool overflowed;
    LAP_TRY(lap_run_checks(program, checks, true, &overflowed, error));
    LAP_TRY(lap_program_run(program, error));
    return lap_run_checks(program, checks, false, &overflowed, error);
}
