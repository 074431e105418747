// Fits a language model's context to the memory. The defaults give way in steps, each half the one before.
#include "base/arith.h"
#include "llm/setup.h"

enum {
    DEFAULT_LENGTH = 4096,
    DEFAULT_BATCH = 512,
    SMALLEST_BATCH = 64,
    STEPS = 5,
    USEFUL_STEPS = 3, // a context shorter than these give is worse than layers on the CPU
};

static void take_step(lap_setup *setup, const lap_context_options *options, int step) {
    const lap_model *model = setup->transformer.model;
    // A program's caches have the size that it was exported with.
    int32_t length = LAP_MIN(model->info.trained_context, DEFAULT_LENGTH >> (model->exported ? 0 : step));
    int32_t batch = options->batch ? options->batch : LAP_MAX(DEFAULT_BATCH >> step, SMALLEST_BATCH);
    setup->transformer.length = options->length ? options->length : length;
    setup->batch = setup->cached ? LAP_MIN(batch, setup->transformer.length) : setup->transformer.length;
    if (model->exported) setup->batch = LAP_MIN(setup->batch, model->exported->most_tokens);
}

static lap_status try_step(lap_setup *setup, const lap_context_options *options, int step, lap_error *error) {
    take_step(setup, options, step);
    lap_step_graph built = {0};
    LAP_TRY(lap_setup_build(setup, lap_setup_last_step(setup, setup->batch), &built, error));
    lap_status status = lap_fit_graph(&setup->engine.runtime, &built.graph, &setup->fit, error);
    lap_graph_free(&built.graph);
    return status;
}

static bool is_easy(const lap_fit *fit) {
    return fit->on_device && fit->machine_bytes <= fit->room.machine_free;
}

// Where the whole model does not fit with a useful context: the longest that takes only free memory, or else
// the longest of the short ones that the machine can hold at all.
static int second_best(const lap_fit fits[STEPS]) {
    for (int step = 0; step < STEPS; step++)
        if (is_easy(&fits[step])) return step;
    for (int step = USEFUL_STEPS - 1; step < STEPS; step++)
        if (fits[step].on_device && fits[step].machine_bytes <= fits[step].room.machine) return step;
    return STEPS - 1;
}

static lap_status search(lap_setup *setup, const lap_context_options *options, lap_error *error) {
    lap_fit fits[STEPS];
    for (int step = 0; step < STEPS; step++) {
        LAP_TRY(try_step(setup, options, step, error));
        fits[step] = setup->fit;
        if (step < USEFUL_STEPS && is_easy(&fits[step]) && !fits[step].layers) return LAP_OK;
    }
    return try_step(setup, options, second_best(fits), error);
}

lap_status lap_setup_fit(lap_setup *setup, lap_choice *choice, lap_error *error) {
    take_step(setup, &choice->options, 0);
    int32_t usual = setup->transformer.length;
    LAP_TRY(search(setup, &choice->options, error));
    lap_slack slack = {
        setup->transformer.length,
        setup->transformer.model->exported ? 0 : lap_transformer_bytes_per_position(&setup->transformer)};
    LAP_TRY(lap_fit_accept(choice, &setup->engine.runtime, &setup->fit, slack, error));
    if (setup->transformer.length < usual)
        lap_choice_note(choice, "the context holds %d tokens, not %d, so that it fits the memory",
                        setup->transformer.length, usual);
    return LAP_OK;
}
