// Plans a language model's steps.
#include "runtime/plan.h"

#include "llm/setup.h"

static lap_status cover(lap_plan *plan, lap_setup *setup, int32_t tokens, lap_error *error) {
    lap_step_graph built = {0};
    LAP_TRY(lap_setup_build(setup, lap_setup_last_step(setup, tokens), &built, error));
    return lap_plan_cover(plan, &setup->engine.runtime, &built.graph, false, error);
}

static lap_status fill(lap_plan *plan, const void *model, lap_choice *choice, lap_error *error) {
    lap_setup setup = {0};
    lap_status status = lap_setup_open(model, choice, &setup, error);
    if (status == LAP_OK) status = cover(plan, &setup, 1, error);
    if (status == LAP_OK) status = cover(plan, &setup, setup.batch, error);
    lap_plan_end(plan, &setup.engine.runtime, &setup.fit, setup.transformer.length);
    lap_engine_close(&setup.engine);
    return status;
}

lap_status lap_plan_create(const lap_model *model, const lap_context_options *options, lap_plan **plan,
                           lap_error *error) {
    return lap_plan_build(fill, model, options, plan, error);
}
