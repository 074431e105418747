#include "module/executor.h"

#include <string.h>

#include "module/snapshot.h"

enum { CACHED_PROGRAMS = 16 }; // of each method

typedef struct method_ports {
    lap_ports arrays;
    lap_snapshot snapshot;
    bool has_snapshot; // it is planned at the first run, when it is known where the state lives
} method_ports;

static lap_status init(lap_session *session, lap_error *error) {
    (void)error;
    ((lap_executor *)session)->imports =
        (lap_import_scope){.module = session->source.model, .session = session};
    return LAP_OK;
}

static void free_store(lap_session *session) {
    lap_store_free(&((lap_executor *)session)->imports.store);
}

static lap_cache_set cache_set(const lap_session *session, const void *request) {
    (void)session;
    return (lap_cache_set){(uintptr_t)((const lap_method_request *)request)->call.method, CACHED_PROGRAMS};
}

static bool matches(const void *ports, const void *request) {
    return lap_ports_serve(&((const method_ports *)ports)->arrays,
                           &((const lap_method_request *)request)->call);
}

static lap_status build(lap_session *session, void *request, lap_built_graph *built, lap_error *error) {
    lap_executor *executor = (lap_executor *)session;
    lap_method_request *r = request;
    method_ports *ports = built->ports = LAP_NEW(&built->graph.arena, method_ports, 1);
    if (!ports) return LAP_NO_MEMORY(error);
    lap_status status = lap_ports_import(&executor->imports, &r->call, executor->cache_type, &built->graph,
                                         &ports->arrays, error);
    r->overflowed = ports->arrays.imported.overflowed;
    built->single_use = ports->arrays.imported.single_use;
    return status;
}

// The inputs may be the last run's outputs, which running or starting again overwrites or frees.
static lap_status copy_inputs(lap_method_request *r, lap_error *error) {
    lap_array *copies = LAP_NEW(&r->arena, lap_array, r->call.input_count);
    if (!copies) return LAP_NO_MEMORY(error);
    for (size_t i = 0; i < r->call.input_count; i++) {
        const lap_array *x = &r->call.inputs[i];
        char *shape = lap_arena_text(&r->arena, (const char *)x->shape, (size_t)x->rank * sizeof(int64_t));
        char *data = lap_arena_text(&r->arena, x->data, lap_array_bytes(x));
        if (!shape || !data) return LAP_NO_MEMORY(error);
        copies[i] = (lap_array){x->dtype, x->rank, (const int64_t *)(void *)shape, data};
    }
    r->call.inputs = copies;
    return LAP_OK;
}

// Whether a run that fails a guard would have overwritten an input that the next needs.
static bool overwrites_inputs(const lap_ports *ports, const lap_method_call *call) {
    for (size_t i = 0; ports->imported.checks && i < call->input_count; i++)
        for (const lap_array *y = ports->outputs; y < ports->outputs + ports->imported.output_count; y++)
            if (y->data && (uintptr_t)call->inputs[i].data - (uintptr_t)y->data < lap_array_bytes(y))
                return true;
    return false;
}

static lap_status bind(lap_session *session, void *request, const lap_cached_program *cached,
                       lap_error *error) {
    lap_method_request *r = request;
    method_ports *ports = cached->ports;
    const lap_range_check *checks = ports->arrays.imported.checks;
    if (!ports->has_snapshot) LAP_TRY(lap_snapshot_open(cached->program, checks, &ports->snapshot, error));
    ports->has_snapshot = true;
    if (overwrites_inputs(&ports->arrays, &r->call)) LAP_TRY(copy_inputs(r, error));
    lap_ports_fill(&ports->arrays, cached->program, r->call.inputs);
    LAP_TRY(lap_check_inputs(cached->program, checks, &r->overflowed, error));
    if (((lap_executor *)session)->has_state)
        LAP_TRY(lap_snapshot_transfer(&ports->snapshot, LAP_TO_HOST, error));
    r->snapshot = &ports->snapshot;
    return LAP_OK;
}

static lap_status collect(lap_session *session, void *request, const lap_cached_program *cached,
                          lap_error *error) {
    lap_executor *executor = (lap_executor *)session;
    const lap_ports *ports = &((const method_ports *)cached->ports)->arrays;
    LAP_TRY(lap_check_results(cached->program, ports->imported.checks,
                              &((lap_method_request *)request)->overflowed, error));
    lap_ports_collect(ports, cached->program);
    executor->has_state = executor->imports.store.states.count > 0;
    return LAP_OK;
}

static lap_status run(lap_session *session, lap_method_request *r, bool wide, lap_error *error) {
    r->call.wide = wide;
    r->overflowed = false;
    r->snapshot = NULL;
    return lap_session_run(session, r, error);
}

// Puts the state back as it was before a run that has overflowed.
static lap_status roll_back(lap_executor *executor, lap_method_request *r, lap_error *error) {
    if (!r->snapshot || !r->snapshot->bytes) return LAP_OK;
    if (executor->has_state && lap_snapshot_is_kept(r->snapshot))
        return lap_snapshot_transfer(r->snapshot, LAP_TO_DEVICE, error);
    lap_session_stop(&executor->session);
    if (!executor->has_state) return lap_session_start(&executor->session, error);
    executor->has_state = false;
    executor->stays_wide = true;
    return LAP_FAIL(
        error, LAP_ERROR_UNSUPPORTED,
        "an int64 result of method '%.100s' has outgrown 32 bits, and a run that writes over %d MiB of "
        "state cannot be taken back; the state is as it was at first, and runs now use 64 bits, so "
        "start again",
        r->call.method->name, LAP_MAX_SNAPSHOT_MIB);
}

// A lap_session_task. Runs with int64 in 32 bits, and again in 64 if it needs them: see import/core/wide.h.
static lap_status run_exactly(lap_session *session, void *request, lap_error *error) {
    lap_executor *executor = (lap_executor *)session;
    lap_method_request *r = request;
    if (executor->stays_wide) return run(session, r, true, error);
    r->snapshot = NULL;
    if (lap_arrays_are_narrow(r->call.inputs, r->call.input_count)) {
        lap_status status = run(session, r, false, error);
        if (!r->overflowed) return status;
    }
    LAP_TRY(copy_inputs(r, error));
    LAP_TRY(roll_back(executor, r, error));
    // A wide import moves state to new slots, where the programs so far would not find it.
    lap_store *store = &executor->imports.store;
    size_t slots = store->states.count;
    if (slots) lap_cache_free(&session->programs);
    lap_status status = run(session, r, true, error);
    // A call that is refused leaves the state where it was.
    executor->stays_wide = r->snapshot && store->states.count;
    if (!r->snapshot && store->states.count > slots) {
        lap_store_hide_state(store, slots);
        lap_cache_free(&session->programs);
    }
    return status;
}

// State that earlier runs have left on a device cannot be brought to another. Only run_exactly makes
// programs, so if there are any, the task is that one.
static bool can_restart(lap_session *session, void *request) {
    if (((lap_executor *)session)->has_state) return false;
    return !session->programs.count || copy_inputs(request, NULL) == LAP_OK;
}

lap_status lap_executor_call(lap_executor *executor, lap_method_call call, const lap_array **outputs,
                             size_t *output_count, lap_error *error) {
    lap_method_request request = {.call = call};
    lap_status status = lap_session_call(&executor->session, run_exactly, &request, error);
    lap_arena_free(&request.arena);
    LAP_TRY(status);
    const lap_ports *ports = &((const method_ports *)lap_session_latest(&executor->session)->ports)->arrays;
    *outputs = ports->outputs;
    *output_count = ports->imported.output_count;
    return LAP_OK;
}

void lap_executor_forget(lap_executor *executor, const lap_method *method) {
    lap_cache_drop_set(&executor->session.programs, (uintptr_t)method);
}

// A method has one sample, which is both the typical and the largest.
static void *sample(lap_session *session, size_t index) {
    lap_method_request *request = &((lap_executor *)session)->sample;
    request->call = *(const lap_method_call *)session->source.sample;
    return index == LAP_SAMPLE_TYPICAL ? request : NULL;
}

// The default method, on inputs of zeros at their largest shapes.
static lap_status call_on_zeros(const lap_module *module, lap_arena *arena, lap_method_call *call,
                                lap_error *error) {
    LAP_TRY(lap_module_find(module, NULL, &call->method, error));
    const lap_method_info *info = lap_module_info(module, call->method);
    lap_array *inputs = LAP_NEW(arena, lap_array, info->input_count);
    if (!inputs) return LAP_NO_MEMORY(error);
    for (size_t i = 0; i < info->input_count; i++) {
        inputs[i] = info->inputs[i];
        inputs[i].data = lap_arena_alloc(arena, lap_array_bytes(&inputs[i]), 1);
        if (!inputs[i].data) return LAP_NO_MEMORY(error);
    }
    call->inputs = inputs;
    call->input_count = info->input_count;
    return LAP_OK;
}

static lap_status run_sample(lap_session *session, lap_error *error) {
    lap_executor *executor = (lap_executor *)session;
    lap_method_call *call = &executor->sample.call;
    if (session->source.sample)
        *call = *(const lap_method_call *)session->source.sample;
    else if (!call->inputs)
        LAP_TRY(call_on_zeros(executor->imports.module, &session->policy.arena, call, error));
    const lap_array *outputs;
    size_t count;
    return lap_executor_call(executor, *call, &outputs, &count, error);
}

lap_graph_source lap_method_source(const lap_module *module, const lap_method_call *sample_call) {
    static const lap_source_methods methods = {
        .session_bytes = sizeof(lap_executor),
        .outputs_may_be_inputs = true,
        .init = init,
        .close = free_store,
        .cache_set = cache_set,
        .matches = matches,
        .build = build,
        .bind = bind,
        .collect = collect,
        .sample = sample,
        .run_sample = run_sample,
        .can_restart = can_restart,
    };
    return (lap_graph_source){.methods = &methods,
                              .model = module,
                              .files = module->file.files.items,
                              .file_count = module->file.files.count,
                              .shared = module->shared,
                              .sample = sample_call,
                              .shape_hash = lap_module_shape_hash(module)};
}
