// Plans a method.
#include "runtime/plan.h"

#include "module/ports.h"

typedef struct subject {
    const lap_module *module;
    const char *method;
} subject;

static lap_status cover(lap_plan *plan, lap_engine *engine, const char *name, lap_error *error) {
    const lap_pte_method *method;
    LAP_TRY(lap_module_find(engine->module, name, &method, error));
    const lap_method_info *info = &engine->module->infos[method - engine->module->pte.methods];
    lap_graph graph = {0};
    lap_ports ports;
    lap_status status =
        lap_ports_import(engine, method, info->inputs, info->input_count, false, &graph, &ports, error);
    if (status == LAP_OK) status = lap_plan_cover(plan, &engine->runtime, &graph, error);
    lap_graph_free(&graph);
    return status;
}

static lap_status fill(lap_plan *plan, const void *argument, const lap_context_options *options,
                       lap_error *error) {
    const subject *s = argument;
    lap_engine engine;
    LAP_TRY(lap_engine_open(s->module, options, &engine, error));
    lap_status status = cover(plan, &engine, s->method, error);
    lap_plan_adopt(plan, &engine.runtime, 0);
    lap_engine_close(&engine);
    return status;
}

lap_status lap_plan_create_for_module(const lap_module *module, const char *method,
                                      const lap_context_options *options, lap_plan **plan, lap_error *error) {
    return lap_plan_build(fill, &(subject){module, method}, options, plan, error);
}
