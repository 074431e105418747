// Runs methods, and keeps the programs of the input shapes that it has seen last.
#include "module/executor.h"

#include <stdlib.h>
#include <string.h>

#include "check/autotuner.h"
#include "verify/verification.h"

enum { KEPT_PROGRAMS = 16 }; // of each method

lap_status lap_executor_start(lap_executor *executor, lap_error *error) {
    executor->fitted = false;
    LAP_TRY(lap_engine_open(executor->module, &executor->choice, &executor->engine, error));
    executor->engine.cache_type = executor->cache_type;
    return lap_choice_describe(&executor->choice, &executor->engine.runtime, &executor->info, error);
}

static lap_status check_files(const lap_module *module, lap_error *error) {
    return lap_files_check(module->files.items, module->files.count, error);
}

lap_status lap_executor_create(const lap_module *module, const lap_context_options *options,
                               lap_executor **executor, lap_error *error) {
    *executor = NULL;
    if (!module) return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "the module is NULL");
    LAP_TRY(check_files(module, error));
    lap_executor *created = calloc(1, sizeof *created);
    if (!created) return LAP_NO_MEMORY(error);
    created->module = module;
    lap_status status = lap_choice_open(options, &created->choice, error);
    created->choice.contest = lap_module_contest(module);
    if (status == LAP_OK) status = lap_executor_start(created, error);
    if (status == LAP_OK)
        *executor = created;
    else
        lap_executor_free(created);
    return status;
}

static void drop(lap_executor *executor, size_t index) {
    lap_compiled *item = &executor->kept.items[index];
    lap_program_free(item->program);
    executor->kept.count--;
    memmove(item, item + 1, (executor->kept.count - index) * sizeof *item);
}

static void drop_all(lap_executor *executor) {
    while (executor->kept.count) drop(executor, executor->kept.count - 1);
}

static void stop(lap_executor *executor) {
    drop_all(executor);
    lap_engine_close(&executor->engine);
}

void lap_executor_forget(lap_executor *executor, const lap_pte_method *method) {
    for (size_t i = executor->kept.count; i-- > 0;)
        if (executor->kept.items[i].ports.method == method) drop(executor, i);
}

void lap_executor_close(lap_executor *executor) {
    stop(executor);
    lap_choice_close(&executor->choice);
    free(executor->kept.items);
}

void lap_executor_free(lap_executor *executor) {
    if (executor) lap_executor_close(executor);
    free(executor);
}

const lap_context_info *lap_executor_describe(const lap_executor *executor) {
    return &executor->info;
}

static lap_status fit(lap_executor *executor, lap_graph *graph, lap_error *error) {
    lap_fit found;
    LAP_TRY(lap_fit_graph(&executor->engine.runtime, graph, &found, error));
    LAP_TRY(lap_fit_accept(&executor->choice, &executor->engine.runtime, &found, (lap_slack){0}, error));
    executor->fitted = true;
    return LAP_OK;
}

// One call, which may take several runs.
typedef struct attempt {
    const lap_pte_method *method;
    const lap_array *inputs;
    size_t count;
    lap_arena arena; // for copies of the inputs
    // Of the last run.
    bool overflowed;
    const lap_checkpoint *checkpoint; // of its program, if that began to run
} attempt;

static lap_status append(lap_executor *executor, attempt *a, lap_error *error) {
    if (!LAP_RESERVE(&executor->kept, 1)) return LAP_NO_MEMORY(error);
    lap_graph graph = {0};
    lap_compiled *item = &executor->kept.items[executor->kept.count];
    lap_status status = lap_ports_import(&executor->engine, a->method, a->inputs, a->count, true, &graph,
                                         &item->ports, error);
    a->overflowed = item->ports.imported.overflowed;
    if (status == LAP_OK && !executor->fitted) status = fit(executor, &graph, error);
    if (status == LAP_OK)
        status = lap_program_create(&executor->engine.runtime, &graph, &item->program, error);
    lap_graph_free(&graph);
    if (status != LAP_OK) return status;
    executor->kept.count++;
    status = lap_checkpoint_open(item->program, item->ports.imported.checks, &item->checkpoint, error);
    if (status != LAP_OK) drop(executor, executor->kept.count - 1);
    return status;
}

// Makes room for one more program of the method. The last run's stays, since its outputs may be the inputs.
static void make_room(lap_executor *executor, const lap_pte_method *method) {
    size_t own = 0;
    for (size_t i = 0; i < executor->kept.count; i++) {
        const lap_ports *ports = &executor->kept.items[i].ports;
        bool is_stale = ports->imported.single_use || (ports->method == method && ++own == KEPT_PROGRAMS);
        if (is_stale && i > 0) drop(executor, i--);
    }
}

// Puts the program for these inputs first.
static lap_status find(lap_executor *executor, attempt *a, lap_error *error) {
    size_t index = 0;
    for (; index < executor->kept.count; index++) {
        const lap_ports *ports = &executor->kept.items[index].ports;
        if (ports->wide == executor->engine.wide && lap_ports_fit(ports, a->method, a->inputs)) break;
    }
    if (index == executor->kept.count) {
        make_room(executor, a->method);
        index = executor->kept.count;
        LAP_TRY(append(executor, a, error));
    }
    lap_compiled *items = executor->kept.items, found = items[index];
    memmove(items + 1, items, index * sizeof found);
    items[0] = found;
    return LAP_OK;
}

// The inputs may be the last run's outputs, which running or starting again overwrites or frees.
static lap_status copy_inputs(attempt *a, lap_error *error) {
    lap_array *copies = LAP_NEW(&a->arena, lap_array, a->count);
    if (!copies) return LAP_NO_MEMORY(error);
    for (size_t i = 0; i < a->count; i++) {
        const lap_array *x = &a->inputs[i];
        char *shape = lap_arena_text(&a->arena, (const char *)x->shape, (size_t)x->rank * sizeof(int64_t));
        char *data = lap_arena_text(&a->arena, x->data, lap_array_bytes(x));
        if (!shape || !data) return LAP_NO_MEMORY(error);
        copies[i] = (lap_array){x->dtype, x->rank, (const int64_t *)(void *)shape, data};
    }
    a->inputs = copies;
    return LAP_OK;
}

// Whether a run that fails a guard would have overwritten an input that the next needs.
static bool spoils_inputs(const lap_ports *ports, const attempt *a) {
    for (size_t i = 0; ports->imported.checks && i < a->count; i++)
        for (const lap_array *y = ports->outputs; y < ports->outputs + ports->imported.output_count; y++)
            if (y->data && (uintptr_t)a->inputs[i].data - (uintptr_t)y->data < lap_array_bytes(y))
                return true;
    return false;
}

static lap_status run(lap_executor *executor, attempt *a, bool wide, lap_error *error) {
    a->overflowed = false;
    a->checkpoint = NULL;
    if (!executor->engine.runtime.targets.device) LAP_TRY(lap_executor_start(executor, error));
    executor->engine.wide = wide;
    LAP_TRY(find(executor, a, error));
    const lap_compiled *item = &executor->kept.items[0];
    lap_program *program = item->program;
    const lap_ports *ports = &item->ports;
    if (spoils_inputs(ports, a)) LAP_TRY(copy_inputs(a, error));
    lap_ports_fill(ports, program, a->inputs);
    LAP_TRY(lap_run_checks(program, ports->imported.checks, true, &a->overflowed, error));
    if (executor->has_state) LAP_TRY(lap_checkpoint_transfer(&item->checkpoint, LAP_TO_HOST, error));
    a->checkpoint = &item->checkpoint;
    LAP_TRY(lap_program_run(program, error));
    LAP_TRY(lap_run_checks(program, ports->imported.checks, false, &a->overflowed, error));
    lap_ports_collect(ports, program);
    executor->has_state = executor->engine.store.states.count > 0;
    executor->info.nodes = program->graph.nodes.count;
    executor->info.fallback_nodes = program->schedule.fallback_nodes;
    executor->info.dispatches = program->dispatches;
    return LAP_OK;
}

// Puts the state back as it was before a run that has overflowed.
static lap_status take_back(lap_executor *executor, const attempt *a, lap_error *error) {
    if (!a->checkpoint || !a->checkpoint->bytes) return LAP_OK;
    if (executor->has_state && lap_checkpoint_is_kept(a->checkpoint))
        return lap_checkpoint_transfer(a->checkpoint, LAP_TO_DEVICE, error);
    stop(executor);
    if (!executor->has_state) return LAP_OK;
    executor->has_state = false;
    executor->stays_wide = true;
    return LAP_FAIL(
        error, LAP_ERROR_UNSUPPORTED,
        "an int64 result of method '%.100s' has outgrown 32 bits, and a run that writes over %d MiB of "
        "state cannot be taken back; the state is as it was at first, and runs now use 64 bits, so "
        "start again",
        a->method->name, LAP_MAX_CHECKPOINT_MIB);
}

// Runs with int64 in 32 bits, and again in 64 if it needs them: see import/core/wide.h.
static lap_status run_exactly(lap_executor *executor, attempt *a, lap_error *error) {
    if (executor->stays_wide) return run(executor, a, true, error);
    a->checkpoint = NULL;
    if (lap_arrays_are_narrow(a->inputs, a->count)) {
        lap_status status = run(executor, a, false, error);
        if (!a->overflowed) return status;
    }
    LAP_TRY(copy_inputs(a, error));
    LAP_TRY(take_back(executor, a, error));
    lap_store *store = &executor->engine.store;
    size_t slots = store->states.count;
    if (slots) drop_all(executor);
    lap_status status = run(executor, a, true, error);
    // A call that is refused leaves the state where it was.
    executor->stays_wide = a->checkpoint && store->states.count;
    if (!a->checkpoint && store->states.count > slots) {
        lap_store_hide_state(store, slots);
        drop_all(executor);
    }
    return status;
}

// State that earlier runs have left on a device cannot be brought to another.
static lap_status run_and_recover(lap_executor *executor, attempt *a, lap_error *error) {
    lap_error failure;
    while (run_exactly(executor, a, &failure) != LAP_OK) {
        if (executor->has_state ||
            !lap_choice_recover(&executor->choice, &executor->engine.runtime, &failure))
            return LAP_FAIL_AS(error, failure);
        LAP_TRY(copy_inputs(a, error));
        stop(executor);
    }
    return LAP_OK;
}

lap_status lap_executor_call(lap_executor *executor, const lap_pte_method *method, const lap_array *inputs,
                             size_t input_count, const lap_array **outputs, size_t *output_count,
                             lap_error *error) {
    attempt a = {method, inputs, input_count, .arena = {0}};
    lap_status status = run_and_recover(executor, &a, error);
    lap_arena_free(&a.arena);
    LAP_TRY(check_files(executor->module, error)); // which would explain a failure too
    if (status != LAP_OK) return status;
    *outputs = executor->kept.items[0].ports.outputs;
    *output_count = executor->kept.items[0].ports.imported.output_count;
    return LAP_OK;
}

lap_status lap_executor_run(lap_executor *executor, const char *method, const lap_array *inputs,
                            size_t input_count, const lap_array **outputs, size_t *output_count,
                            lap_error *error) {
    *outputs = NULL;
    *output_count = 0;
    const lap_module *module = executor->module;
    const lap_pte_method *found;
    LAP_TRY(check_files(module, error));
    LAP_TRY(lap_module_find(module, method, &found, error));
    LAP_TRY(lap_check_arrays(&module->infos[found - module->pte.methods], inputs, input_count, error));
    return lap_executor_call(executor, found, inputs, input_count, outputs, output_count, error);
}

typedef struct call {
    lap_executor *executor;
    const char *method;
    const lap_array *inputs;
    size_t input_count;
} call;

static lap_status make_call(void *subject, lap_verification *verification, lap_error *error) {
    const call *c = subject;
    const lap_pte_method *method;
    const lap_array *outputs;
    size_t count;
    LAP_TRY(lap_module_find(c->executor->module, c->method, &method, error));
    LAP_TRY(lap_verification_begin(verification, method->name, error));
    return lap_executor_run(c->executor, c->method, c->inputs, c->input_count, &outputs, &count, error);
}

lap_status lap_executor_verify(lap_executor *executor, const char *method, const lap_array *inputs,
                               size_t input_count, const lap_verify_options *options,
                               lap_verification **verification, lap_error *error) {
    return lap_verify(&executor->choice, options, make_call, &(call){executor, method, inputs, input_count},
                      verification, error);
}

static lap_status rehearse(void *subject, lap_autotuner *autotuner, lap_error *error) {
    const call *c = subject;
    const lap_pte_method *method;
    const lap_array *outputs;
    size_t count;
    LAP_TRY(lap_module_find(c->executor->module, c->method, &method, error));
    autotuner->pass = method->name;
    return lap_executor_run(c->executor, c->method, c->inputs, c->input_count, &outputs, &count, error);
}

lap_status lap_executor_tune(lap_executor *executor, const char *method, const lap_array *inputs,
                             size_t input_count, const lap_tune_options *options, lap_error *error) {
    return lap_tune(&executor->choice, &executor->engine.runtime, options, rehearse,
                    &(call){executor, method, inputs, input_count}, error);
}
