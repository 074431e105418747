// Verifies the cases of a folder, each on back ends of its own.
#include <stdlib.h>
#include <string.h>

#include "runtime/fit.h"
#include "verify/repro/format.h"
#include "verify/repro/read.h"
#include "verify/verification.h"

struct lap_cases {
    lap_choice choice; // its arena holds the next two
    const char *folder;
    const lap_json *list;
    lap_context_info info;
};

bool lap_is_case_folder(const char *path) {
    lap_arena arena = {0};
    const char *index = path ? lap_path_join(&arena, path, LAP_CASES_INDEX) : NULL;
    bool found = index && lap_path_is_file(index);
    lap_arena_free(&arena);
    return found;
}

static lap_status start(lap_cases *cases, lap_runtime *runtime, lap_error *error) {
    LAP_TRY(lap_choice_start(&cases->choice, runtime, error));
    return lap_choice_describe(&cases->choice, runtime, &cases->info, error);
}

static lap_status open_cases(lap_cases *cases, const char *folder, const lap_context_options *options,
                             lap_error *error) {
    if (!folder) return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "the folder is NULL");
    LAP_TRY(lap_choice_open(options, &cases->choice, error));
    cases->folder = lap_arena_string(&cases->choice.arena, folder);
    if (!cases->folder) return LAP_NO_MEMORY(error);
    LAP_TRY(lap_cases_read_index(&cases->choice.arena, folder, &cases->list, error));
    lap_runtime runtime = {0};
    lap_status status = start(cases, &runtime, error);
    lap_runtime_close(&runtime);
    return status;
}

lap_status lap_cases_open(const char *folder, const lap_context_options *options, lap_cases **cases,
                          lap_error *error) {
    *cases = calloc(1, sizeof **cases);
    lap_status status = *cases ? open_cases(*cases, folder, options, error) : LAP_NO_MEMORY(error);
    if (status == LAP_OK) return LAP_OK;
    lap_cases_close(*cases);
    *cases = NULL;
    return status;
}

void lap_cases_close(lap_cases *cases) {
    if (cases) lap_choice_close(&cases->choice);
    free(cases);
}

const lap_context_info *lap_cases_describe(const lap_cases *cases) {
    return &cases->info;
}

static lap_status fill(const lap_read_case *c, lap_program *program, lap_error *error) {
    lap_stepped_run stepped;
    lap_status status = lap_stepped_open(program, &stepped, error);
    for (size_t id = 0; status == LAP_OK && id < c->files.count; id++) {
        const lap_live_range *range = &stepped.ranges[id];
        if (!range->start || !c->files.items[id].data) continue;
        memcpy(range->start, c->files.items[id].data, c->files.items[id].size);
        status = lap_stepped_store(&stepped, range, range->start, error);
    }
    lap_stepped_close(&stepped);
    return status;
}

static lap_status run(lap_cases *cases, lap_runtime *runtime, lap_read_case *c, lap_error *error) {
    lap_fit fit;
    lap_program *program;
    LAP_TRY(start(cases, runtime, error));
    LAP_TRY(lap_fit_graph(runtime, &c->graph, &fit, error));
    LAP_TRY(lap_fit_accept(&cases->choice, runtime, &fit, (lap_slack){0}, error));
    LAP_TRY(lap_program_create(runtime, &c->graph, &program, error));
    cases->info.nodes = program->graph.nodes.count;
    cases->info.fallback_nodes = program->schedule.fallback_nodes;
    cases->info.dispatches = program->dispatches;
    lap_status status = cases->info.nodes
                            ? fill(c, program, error)
                            : LAP_FAIL(error, LAP_ERROR_FORMAT, "its nodes write no output and no state");
    if (status == LAP_OK) status = lap_program_run(program, error);
    lap_program_free(program);
    return status;
}

static lap_status replay(lap_cases *cases, const lap_json *entry, lap_error *error) {
    lap_error failure;
    lap_status status;
    for (bool again = true; again;) {
        lap_read_case c = {0};
        lap_runtime runtime = {0};
        status = lap_case_read(cases->folder, entry, &c, &failure);
        if (status == LAP_OK) status = run(cases, &runtime, &c, &failure);
        again = status != LAP_OK && lap_choice_recover(&cases->choice, &runtime, &failure);
        lap_runtime_close(&runtime);
        lap_read_case_free(&c);
    }
    return status == LAP_OK ? LAP_OK : LAP_FAIL(error, status, "%s", failure.message);
}

static lap_status replay_all(void *subject, lap_verification *verification, lap_error *error) {
    lap_cases *cases = subject;
    verification->options.no_record = true;
    for (uint32_t i = 0; i < cases->list->count; i++) {
        const lap_json *entry = &cases->list->items[i];
        const char *name = lap_json_string(lap_json_get(entry, "name"));
        LAP_TRY(lap_verification_begin(verification, name ? name : "", error));
        lap_status status =
            name ? replay(cases, entry, error) : LAP_FAIL(error, LAP_ERROR_FORMAT, "it needs a name");
        if (status != LAP_OK && status != LAP_ERROR_CANCELLED)
            lap_error_prefix(error, "case %u of %s", i, cases->folder);
        if (status != LAP_OK) return status;
    }
    return LAP_OK;
}

lap_status lap_cases_verify(lap_cases *cases, const lap_verify_options *options,
                            lap_verification **verification, lap_error *error) {
    return lap_verify(&cases->choice, options, replay_all, cases, verification, error);
}
