// The session layer, on a graph source that copies a vector.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "graph/build.h"
#include "session/plan.h"
#include "session/session.h"

enum { CAPACITY = 2 };

typedef struct copy_request {
    int64_t size;
    uintptr_t set;
    bool single_use;
    float last; // element of the input
    float result;
} copy_request;

typedef struct copy_ports {
    lap_value input, output;
} copy_ports;

typedef struct copier {
    lap_session session;
    int builds, closes, faults; // so many runs are yet to fail
    bool has_state;
    copy_request sample;
} copier;

static void count_close(lap_session *session) {
    ((copier *)session)->closes++;
}

static lap_cache_set cache_set(const lap_session *session, const void *request) {
    (void)session;
    return (lap_cache_set){((const copy_request *)request)->set, CAPACITY};
}

static bool matches(const void *ports, const void *request) {
    return ((const copy_ports *)ports)->input.shape.size[0] == ((const copy_request *)request)->size;
}

static lap_status build(lap_session *session, void *request, lap_built_graph *built, lap_error *error) {
    const copy_request *r = request;
    copy_ports *ports = built->ports = LAP_NEW(&built->graph.arena, copy_ports, 1);
    if (!ports) return LAP_NO_MEMORY(error);
    ports->input = lap_input(&built->graph, LAP_F32, LAP_SHAPE(r->size));
    ports->output = lap_copy(&built->graph, ports->input);
    lap_output(&built->graph, ports->output);
    built->single_use = r->single_use;
    ((copier *)session)->builds++;
    return LAP_OK;
}

static lap_status fill(lap_session *session, void *request, const lap_cached_program *cached,
                       lap_error *error) {
    const copy_request *r = request;
    if (((copier *)session)->faults-- > 0) {
        session->runtime.targets.device->fault = LAP_FAULT_DEVICE;
        return LAP_FAIL(error, LAP_ERROR_DEVICE, "it is lost; or so it seems" LAP_ADVICE "; try again");
    }
    ((float *)lap_program_memory(cached->program, &((copy_ports *)cached->ports)->input))[r->size - 1] =
        r->last;
    return LAP_OK;
}

static lap_status collect(lap_session *session, void *request, const lap_cached_program *cached,
                          lap_error *error) {
    (void)session, (void)error;
    copy_request *r = request;
    r->result =
        ((float *)lap_program_memory(cached->program, &((copy_ports *)cached->ports)->output))[r->size - 1];
    return LAP_OK;
}

static void *sample(lap_session *session, size_t index) {
    copier *own = (copier *)session;
    own->sample.size = index == LAP_SAMPLE_TYPICAL ? 1 : 4096;
    return index <= LAP_SAMPLE_LARGEST ? &own->sample : NULL;
}

static bool can_restart(lap_session *session, void *user) {
    (void)user;
    return !((copier *)session)->has_state;
}

static const lap_source_methods methods = {.session_bytes = sizeof(copier),
                                           .close = count_close,
                                           .cache_set = cache_set,
                                           .matches = matches,
                                           .build = build,
                                           .bind = fill,
                                           .collect = collect,
                                           .sample = sample,
                                           .can_restart = can_restart};
static const lap_graph_source source = {.methods = &methods};
static const lap_context_options options = {.size = sizeof options, .device = "cpu", .threads = 1};

static int open_copier(void **state) {
    lap_session *session;
    lap_status status = lap_session_open(&source, &options, &session, NULL);
    *state = session;
    return (int)status;
}

static int free_copier(void **state) {
    lap_session_free(*state);
    return 0;
}

// Gives the number of graphs that the request has cost.
static int builds_for(copier *c, copy_request request) {
    int before = c->builds;
    request.last = (float)(before + request.size);
    assert_int_equal(lap_session_call(&c->session, lap_session_run, &request, NULL), LAP_OK);
    assert_true(request.result == request.last);
    return c->builds - before;
}

static void a_full_set_evicts_its_least_recently_used(void **state) {
    static const struct {
        int64_t size;
        uintptr_t set;
        int builds;
    } requests[] = {{1, 0, 1}, {2, 0, 1}, {1, 7, 1}, {1, 0, 0}, {3, 0, 1}, {1, 0, 0}, {2, 0, 1}, {1, 7, 0}};
    for (size_t i = 0; i < sizeof requests / sizeof *requests; i++)
        assert_int_equal(builds_for(*state, (copy_request){.size = requests[i].size, .set = requests[i].set}),
                         requests[i].builds);
}

static void a_single_use_program_is_neither_found_nor_kept(void **state) {
    copier *c = *state;
    for (int i = 0; i < 3; i++)
        assert_int_equal(builds_for(c, (copy_request){.size = 1, .single_use = true}), 1);
    assert_int_equal(c->session.programs.count, 1);
}

static void a_fault_under_auto_starts_the_session_again(void **state) {
    copier *c = *state;
    c->session.policy.automatic = true;
    c->faults = 1;
    assert_int_equal(builds_for(c, (copy_request){.size = 5}), 2);
    assert_int_equal(c->closes, 1);
    assert_string_equal(c->session.info.notes[0],
                        "warning: it is lost; or so it seems; going on with the CPU");
}

static void state_that_cannot_be_computed_again_is_not_dropped(void **state) {
    copier *c = *state;
    c->session.policy.automatic = c->has_state = true;
    c->faults = 1;
    lap_error error;
    assert_int_equal(lap_session_call(&c->session, lap_session_run, &(copy_request){.size = 5}, &error),
                     LAP_ERROR_DEVICE);
    assert_string_equal(error.message, "it is lost; or so it seems; try again");
    assert_int_equal(c->closes, 0);
    assert_int_equal(builds_for(c, (copy_request){.size = 5}), 0);
}

static void a_plan_covers_the_largest_sample(void **state) {
    (void)state;
    lap_plan *plan;
    assert_int_equal(lap_plan_source(&source, &options, &plan, NULL), LAP_OK);
    assert_int_equal(lap_plan_describe(plan)->nodes, 1);
    assert_int_equal(lap_plan_describe(plan)->largest_binding_bytes, 4096 * sizeof(float));
    lap_plan_free(plan);
}

#define WITH_COPIER(test) cmocka_unit_test_setup_teardown(test, open_copier, free_copier)

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_COPIER(a_full_set_evicts_its_least_recently_used),
        WITH_COPIER(a_single_use_program_is_neither_found_nor_kept),
        WITH_COPIER(a_fault_under_auto_starts_the_session_again),
        WITH_COPIER(state_that_cannot_be_computed_again_is_not_dropped),
        cmocka_unit_test(a_plan_covers_the_largest_sample),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
