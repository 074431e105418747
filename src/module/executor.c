// Runs methods, and keeps the programs of the input shapes that it has seen last.
#include "module/executor.h"

#include <stdlib.h>
#include <string.h>

#include "check/tuner.h"
#include "check/verification.h"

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

static void stop(lap_executor *executor) {
    while (executor->kept.count) drop(executor, executor->kept.count - 1);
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

static lap_status append(lap_executor *executor, const lap_pte_method *method, const lap_array *inputs,
                         size_t count, lap_error *error) {
    if (!LAP_RESERVE(&executor->kept, 1)) return LAP_NO_MEMORY(error);
    lap_graph graph = {0};
    lap_compiled *item = &executor->kept.items[executor->kept.count];
    lap_status status =
        lap_ports_import(&executor->engine, method, inputs, count, true, &graph, &item->ports, error);
    if (status == LAP_OK && !executor->fitted) status = fit(executor, &graph, error);
    if (status == LAP_OK)
        status = lap_program_create(&executor->engine.runtime, &graph, &item->program, error);
    lap_graph_free(&graph);
    executor->kept.count += status == LAP_OK;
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
static lap_status find(lap_executor *executor, const lap_pte_method *method, const lap_array *inputs,
                       size_t count, lap_error *error) {
    size_t index = 0;
    while (index < executor->kept.count && !lap_ports_fit(&executor->kept.items[index].ports, method, inputs))
        index++;
    if (index == executor->kept.count) {
        make_room(executor, method);
        index = executor->kept.count;
        LAP_TRY(append(executor, method, inputs, count, error));
    }
    lap_compiled *items = executor->kept.items, found = items[index];
    memmove(items + 1, items, index * sizeof found);
    items[0] = found;
    return LAP_OK;
}

static lap_status run(lap_executor *executor, const lap_pte_method *method, const lap_array *inputs,
                      size_t count, lap_error *error) {
    if (!executor->engine.runtime.targets.device) LAP_TRY(lap_executor_start(executor, error));
    LAP_TRY(find(executor, method, inputs, count, error));
    lap_program *program = executor->kept.items[0].program;
    const lap_ports *ports = &executor->kept.items[0].ports;
    LAP_TRY(lap_ports_fill(ports, program, inputs, error));
    LAP_TRY(lap_run_checked(program, ports->imported.checks, error));
    lap_ports_collect(ports, program);
    executor->has_state = executor->engine.store.states.count > 0;
    executor->info.nodes = program->graph.nodes.count;
    executor->info.fallback_nodes = program->schedule.fallback_nodes;
    executor->info.dispatches = program->dispatches;
    return LAP_OK;
}

// The inputs may be the last run's outputs, which starting again frees.
static const lap_array *copy_arrays(const lap_array *arrays, size_t count, lap_arena *arena) {
    lap_array *copies = LAP_NEW(arena, lap_array, count);
    for (size_t i = 0; copies && i < count; i++) {
        size_t shape_bytes = (size_t)arrays[i].rank * sizeof(int64_t), bytes = lap_array_bytes(&arrays[i]);
        char *shape = lap_arena_text(arena, (const char *)arrays[i].shape, shape_bytes);
        char *data = lap_arena_text(arena, arrays[i].data, bytes);
        if (!shape || !data) return NULL;
        copies[i] = (lap_array){arrays[i].dtype, arrays[i].rank, (const int64_t *)(void *)shape, data};
    }
    return copies;
}

// State that earlier runs have left on a device cannot be brought to another.
static lap_status run_and_recover(lap_executor *executor, const lap_pte_method *method,
                                  const lap_array *inputs, size_t count, lap_arena *arena, lap_error *error) {
    lap_error failure;
    while (run(executor, method, inputs, count, &failure) != LAP_OK) {
        if (executor->has_state ||
            !lap_choice_recover(&executor->choice, &executor->engine.runtime, &failure))
            return LAP_FAIL_AS(error, failure);
        inputs = copy_arrays(inputs, count, arena);
        if (!inputs) return LAP_NO_MEMORY(error);
        stop(executor);
    }
    return LAP_OK;
}

lap_status lap_executor_call(lap_executor *executor, const lap_pte_method *method, const lap_array *inputs,
                             size_t input_count, const lap_array **outputs, size_t *output_count,
                             lap_error *error) {
    lap_arena arena = {0};
    lap_status status = run_and_recover(executor, method, inputs, input_count, &arena, error);
    lap_arena_free(&arena);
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

static lap_status rehearse(void *subject, lap_tuner *tuner, lap_error *error) {
    const call *c = subject;
    const lap_pte_method *method;
    const lap_array *outputs;
    size_t count;
    LAP_TRY(lap_module_find(c->executor->module, c->method, &method, error));
    tuner->pass = method->name;
    return lap_executor_run(c->executor, c->method, c->inputs, c->input_count, &outputs, &count, error);
}

lap_status lap_executor_tune(lap_executor *executor, const char *method, const lap_array *inputs,
                             size_t input_count, const lap_tune_options *options, lap_error *error) {
    return lap_tune(&executor->choice, &executor->engine.runtime, options, rehearse,
                    &(call){executor, method, inputs, input_count}, error);
}
