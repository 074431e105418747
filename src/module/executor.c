// Runs methods, and keeps the programs of the input shapes that it has seen last.
#include <stdlib.h>
#include <string.h>

#include "module/ports.h"

enum { KEPT_PROGRAMS = 16 };

typedef struct compiled {
    lap_program *program;
    lap_ports ports;
} compiled;

struct lap_executor {
    lap_engine engine;
    lap_context_info info;
    compiled kept[KEPT_PROGRAMS]; // the latest first
    size_t count;
};

lap_status lap_executor_create(const lap_module *module, const lap_context_options *options,
                               lap_executor **executor, lap_error *error) {
    *executor = NULL;
    lap_executor *created = calloc(1, sizeof *created);
    if (!created) return LAP_NO_MEMORY(error);
    lap_status status = lap_engine_open(module, options, &created->engine, error);
    if (status != LAP_OK) {
        lap_executor_free(created);
        return status;
    }
    const lap_backend *device = created->engine.runtime.device;
    created->info = (lap_context_info){.device = &device->device, .kernels = device->kernels};
    *executor = created;
    return LAP_OK;
}

static void drop(lap_executor *executor, size_t index) {
    compiled *item = &executor->kept[index];
    lap_program_free(item->program);
    executor->count--;
    memmove(item, item + 1, (executor->count - index) * sizeof *item);
}

void lap_executor_free(lap_executor *executor) {
    if (!executor) return;
    while (executor->count) drop(executor, executor->count - 1);
    lap_engine_close(&executor->engine);
    free(executor);
}

const lap_context_info *lap_executor_describe(const lap_executor *executor) {
    return &executor->info;
}

static lap_status append(lap_executor *executor, const lap_pte_method *method, const lap_array *inputs,
                         size_t count, lap_error *error) {
    lap_graph graph = {0};
    compiled *item = &executor->kept[executor->count];
    lap_status status =
        lap_ports_import(&executor->engine, method, inputs, count, true, &graph, &item->ports, error);
    if (status == LAP_OK)
        status = lap_program_create(&executor->engine.runtime, &graph, &item->program, error);
    lap_graph_free(&graph);
    executor->count += status == LAP_OK;
    return status;
}

// Puts the program for these inputs first. The last run's stays, since its outputs may be these inputs.
static lap_status find(lap_executor *executor, const lap_pte_method *method, const lap_array *inputs,
                       size_t count, lap_error *error) {
    for (size_t i = executor->count; i-- > 1;)
        if (executor->kept[i].ports.imported.single_use) drop(executor, i);
    size_t index = 0;
    while (index < executor->count && !lap_ports_fit(&executor->kept[index].ports, method, inputs)) index++;
    if (index == KEPT_PROGRAMS) drop(executor, --index);
    if (index == executor->count) LAP_TRY(append(executor, method, inputs, count, error));
    compiled found = executor->kept[index];
    memmove(executor->kept + 1, executor->kept, index * sizeof found);
    executor->kept[0] = found;
    return LAP_OK;
}

lap_status lap_executor_run(lap_executor *executor, const char *method, const lap_array *inputs,
                            size_t input_count, const lap_array **outputs, size_t *output_count,
                            lap_error *error) {
    *outputs = NULL;
    *output_count = 0;
    const lap_module *module = executor->engine.module;
    const lap_pte_method *found;
    LAP_TRY(lap_module_find(module, method, &found, error));
    LAP_TRY(lap_check_arrays(&module->infos[found - module->pte.methods], inputs, input_count, error));
    LAP_TRY(find(executor, found, inputs, input_count, error));

    lap_program *program = executor->kept[0].program;
    const lap_ports *ports = &executor->kept[0].ports;
    LAP_TRY(lap_ports_fill(ports, program, inputs, error));
    LAP_TRY(lap_run_checked(program, ports->imported.checks, error));
    lap_ports_collect(ports, program);
    executor->info.nodes = program->graph.nodes.count;
    executor->info.fallback_nodes = program->schedule.fallback_nodes;
    executor->info.dispatches = program->dispatches;
    *outputs = ports->outputs;
    *output_count = ports->imported.output_count;
    return LAP_OK;
}
