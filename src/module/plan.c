// Plans a method.
#include "runtime/plan.h"

#include "module/ports.h"

typedef struct subject {
    const lap_module *module;
    const char *method;
} subject;

static lap_status import_and_fit(const subject *s, lap_choice *choice, lap_engine *engine, lap_graph *graph,
                                 lap_fit *fit, lap_error *error) {
    const lap_pte_method *method;
    LAP_TRY(lap_module_find(s->module, s->method, &method, error));
    const lap_method_info *info = &s->module->infos[method - s->module->pte.methods];
    lap_ports ports;
    LAP_TRY(lap_engine_open(s->module, choice, engine, error));
    LAP_TRY(lap_ports_import(engine, method, info->inputs, info->input_count, false, graph, &ports, error));
    LAP_TRY(lap_fit_graph(&engine->runtime, graph, fit, error));
    return lap_fit_accept(choice, &engine->runtime, fit, (lap_slack){0}, error);
}

static lap_status fill(lap_plan *plan, const void *argument, lap_choice *choice, lap_error *error) {
    const subject *s = argument;
    if (!s->module) return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "the module is NULL");
    choice->contest = lap_module_contest(s->module);
    lap_engine engine = {0};
    lap_graph graph = {0};
    lap_fit fit = {0};
    lap_status status = import_and_fit(s, choice, &engine, &graph, &fit, error);
    if (status == LAP_OK) status = lap_plan_cover(plan, &engine.runtime, &graph, false, error);
    lap_plan_end(plan, &engine.runtime, &fit, 0);
    lap_graph_free(&graph);
    lap_engine_close(&engine);
    return status;
}

lap_status lap_plan_create_for_module(const lap_module *module, const char *method,
                                      const lap_context_options *options, lap_plan **plan, lap_error *error) {
    return lap_plan_build(fill, &(subject){module, method}, options, plan, error);
}
