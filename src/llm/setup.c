#include "llm/setup.h"

#include <string.h>

#include "base/arith.h"
#include "base/options.h"

enum {
    DEFAULT_LENGTH = 4096,
    DEFAULT_BATCH = 512,
    MAX_LENGTH = 1 << 24, // past this, f32 cannot tell neighbouring positions apart
};

static lap_status check_options(const lap_context_options *options, const lap_model_info *model,
                                lap_error *error) {
    if (options->length < 0 || options->length > MAX_LENGTH)
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "the context length must be from 1 to %d tokens, not %d",
                        MAX_LENGTH, options->length);
    if (model->longest_context && options->length > model->longest_context)
        return LAP_FAIL(
            error, LAP_ERROR_CONTEXT_FULL,
            "%s was exported for a context of %d tokens, not %d; choose a shorter one, or export it "
            "again with a larger --max_context_length and --max_seq_length",
            model->name, model->longest_context, options->length);
    if (options->batch < 0)
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "the batch must be at least 1 token, not %d",
                        options->batch);
    if (options->threads < 0)
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "the number of threads must be at least 1, not %d",
                        options->threads);
    return LAP_OK;
}

// Caches become f16 if only attention reads them, which an import of the program tells.
static lap_status settle_caches(lap_setup *setup, const lap_context_options *options, lap_error *error) {
    lap_step_graph trial = {0};
    lap_step_request decode = {.step = {.tokens = 1, .visible = setup->llama.length}};
    lap_status status = lap_setup_build(setup, decode, &trial, error);
    lap_graph_free(&trial.graph);
    if (status == LAP_OK) return LAP_OK;
    setup->llama.cache_type = LAP_F32;
    lap_engine_close(&setup->engine);
    return lap_engine_open(setup->llama.model->exported->module, options, &setup->engine, error);
}

lap_status lap_setup_open(const lap_model *model, const lap_context_options *options, lap_setup *setup,
                          lap_error *error) {
    if (!model) return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "the model is NULL");
    lap_context_options own;
    LAP_TRY(lap_options_read(options, &own, sizeof own, error));
    LAP_TRY(check_options(&own, &model->info, error));
    const lap_exported *exported = model->exported;
    lap_runtime_options runtime = {
        .device = own.device, .kernels = own.kernels, .threads = own.threads, .strict = own.strict};
    LAP_TRY(exported ? lap_engine_open(exported->module, options, &setup->engine, error)
                     : lap_runtime_open(&runtime, &setup->engine.runtime, error));

    bool reference = strcmp(setup->engine.runtime.device->kernels, LAP_REFERENCE_KERNELS) == 0;
    int32_t length = own.length ? own.length : LAP_MIN(model->info.trained_context, DEFAULT_LENGTH);
    setup->llama = (lap_llama){.model = model, .length = length, .cache_type = reference ? LAP_F32 : LAP_F16};
    setup->cached = !exported || exported->positions != LAP_POSITIONS_NONE;
    setup->batch = setup->cached ? LAP_MIN(own.batch ? own.batch : DEFAULT_BATCH, length) : length;
    if (!exported) return LAP_OK;
    setup->batch = LAP_MIN(setup->batch, exported->most_tokens);
    return reference ? LAP_OK : settle_caches(setup, options, error);
}

lap_status lap_setup_build(lap_setup *setup, lap_step_request request, lap_step_graph *built,
                           lap_error *error) {
    const lap_exported *exported = setup->llama.model->exported;
    if (!exported) {
        built->ports = lap_llama_build(&built->graph, &setup->llama, request.step);
        return LAP_OK;
    }
    bool half_caches = setup->llama.cache_type == LAP_F16;
    lap_status status = lap_exported_build(exported, &setup->engine, half_caches, request, built, error);
    if (status != LAP_OK) lap_graph_free(&built->graph);
    return status;
}
