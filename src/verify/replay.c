// A folder of saved cases as a graph source. A request is an entry of its index, and runs on fresh back ends.
#include <stdlib.h>
#include <string.h>

#include "session/session.h"
#include "verify/repro/format.h"
#include "verify/repro/read.h"
#include "verify/verification.h"

struct lap_cases {
    lap_session session; // its policy's arena holds the next two
    const char *folder;
    const lap_json *list;
    lap_read_case current;
};

bool lap_is_case_folder(const char *path) {
    lap_arena arena = {0};
    const char *index = path ? lap_path_join(&arena, path, LAP_CASES_INDEX) : NULL;
    bool found = index && lap_path_is_file(index);
    lap_arena_free(&arena);
    return found;
}

// The self-check would block the very kernels that a case is to examine.
static lap_status skip_self_check(lap_session *session, lap_error *error) {
    (void)error;
    session->runtime.guard = NULL;
    return LAP_OK;
}

static void free_case(lap_session *session) {
    lap_cases *cases = (lap_cases *)session;
    lap_read_case_free(&cases->current);
    cases->current = (lap_read_case){0};
}

static lap_status read_case(lap_session *session, void *entry, lap_built_graph *built, lap_error *error) {
    lap_cases *cases = (lap_cases *)session;
    LAP_TRY(lap_case_read(cases->folder, entry, &cases->current, error));
    built->graph = cases->current.graph;
    cases->current.graph = (lap_graph){0};
    return LAP_OK;
}

static lap_status fill(lap_session *session, void *entry, const lap_cached_program *cached,
                       lap_error *error) {
    (void)entry;
    const lap_read_case *c = &((lap_cases *)session)->current;
    if (!cached->program->graph.nodes.count)
        return LAP_FAIL(error, LAP_ERROR_FORMAT, "its nodes write no output and no state");
    lap_stepped_run run;
    lap_status status = lap_stepped_open(cached->program, &run, error);
    for (size_t id = 0; status == LAP_OK && id < c->files.count; id++) {
        const lap_live_range *range = &run.ranges[id];
        if (!range->start || !c->files.items[id].data) continue;
        memcpy(range->start, c->files.items[id].data, c->files.items[id].size);
        status = lap_stepped_store(&run, range, range->start, error);
    }
    lap_stepped_close(&run);
    return status;
}

static const lap_source_methods methods = {.session_bytes = sizeof(lap_cases),
                                           .open = skip_self_check,
                                           .close = free_case,
                                           .build = read_case,
                                           .bind = fill};

// Opens the device once, so that it can be described.
static lap_status open_cases(lap_cases *cases, const char *folder, lap_error *error) {
    lap_arena *arena = &cases->session.policy.arena;
    cases->folder = lap_arena_string(arena, folder);
    if (!cases->folder) return LAP_NO_MEMORY(error);
    LAP_TRY(lap_cases_read_index(arena, folder, &cases->list, error));
    LAP_TRY(lap_session_start(&cases->session, error));
    lap_session_stop(&cases->session);
    return LAP_OK;
}

lap_status lap_cases_open(const char *folder, const lap_context_options *options, lap_cases **cases,
                          lap_error *error) {
    *cases = NULL;
    if (!folder) return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "the folder is NULL");
    lap_session *session;
    LAP_TRY(lap_session_create(&(lap_graph_source){.methods = &methods}, options, &session, error));
    lap_status status = open_cases((lap_cases *)session, folder, error);
    if (status == LAP_OK)
        *cases = (lap_cases *)session;
    else
        lap_session_free(session);
    return status;
}

void lap_cases_close(lap_cases *cases) {
    if (cases) lap_session_free(&cases->session);
}

const lap_context_info *lap_cases_describe(const lap_cases *cases) {
    return &cases->session.info;
}

static lap_status replay(lap_cases *cases, const lap_json *entry, lap_error *error) {
    lap_status status = lap_session_call(&cases->session, lap_session_run, (void *)entry, error);
    lap_session_stop(&cases->session);
    return status;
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
    return lap_verify(&cases->session.policy, options, replay_all, cases, verification, error);
}
