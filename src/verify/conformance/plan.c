// Plans the conformance suite, which has a case for every shader. Each case is a sample of a graph source.
#include "session/plan.h"

#include <stdlib.h>

#include "session/session.h"
#include "verify/conformance/check.h"
#include "verify/conformance/fixture.h"

typedef struct suite {
    lap_session session;
    size_t index; // the request
} suite;

static void *sample(lap_session *session, size_t index) {
    suite *own = (suite *)session;
    own->index = index;
    return index < lap_case_count() ? &own->index : NULL;
}

static lap_status build(lap_session *session, void *request, lap_built_graph *built, lap_error *error) {
    (void)session, (void)error;
    size_t index = *(size_t *)request;
    lap_fixture fixture = {.settings = lap_case_get(index), .index = index};
    fixture.constants = &fixture.graph.arena;
    fixture.settings.build(&fixture, &fixture.settings);
    built->graph = fixture.graph;
    free(fixture.fills.items);
    return LAP_OK;
}

lap_status lap_plan_create_for_kernels(const lap_context_options *options, lap_plan **plan,
                                       lap_error *error) {
    static const lap_source_methods methods = {
        .session_bytes = sizeof(suite), .inspect_only = true, .build = build, .sample = sample};
    return lap_plan_source(&(lap_graph_source){.methods = &methods}, options, plan, error);
}
