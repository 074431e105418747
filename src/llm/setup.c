#include "llm/setup.h"

#include <string.h>

#include "tensor/cache.h"

enum { MAX_LENGTH = 1 << 24 }; // past this, f32 cannot tell neighbouring positions apart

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
    return LAP_OK;
}

static lap_status find_cache_type(const char *name, const lap_model *model, const lap_backend *device,
                                  lap_type *type, lap_error *error) {
    *type = strcmp(device->kernels, LAP_REFERENCE_KERNELS) == 0 ? LAP_F32 : LAP_F16;
    if (!name) return LAP_OK;
    *type = strcmp(name, "f32") == 0 ? LAP_F32 : strcmp(name, "f16") == 0 ? LAP_F16 : LAP_Q8_CACHE;
    if (strcmp(name, lap_types[*type].name) != 0)
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "a KV cache is f32, f16 or q8, not '%.40s'", name);
    if (*type != LAP_Q8_CACHE || model->exported || model->config.head_size % LAP_CACHE_BLOCK == 0)
        return LAP_OK;
    return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED,
                    "a q8 cache needs heads that are a multiple of %d wide, and this model's are %d; use f16",
                    LAP_CACHE_BLOCK, model->config.head_size);
}

// A program's caches can have another type if only attention reads them, which an import of it tells.
static lap_status settle_caches(lap_setup *setup, lap_choice *choice, lap_error *error) {
    lap_step_graph trial = {0};
    lap_step_request decode = {
        .step = {.tokens = 1, .kv_length = setup->transformer.model->info.trained_context}};
    lap_status status = lap_setup_build(setup, decode, &trial, NULL);
    lap_graph_free(&trial.graph);
    if (status == LAP_OK) return LAP_OK;
    if (choice->options.kv_cache)
        lap_choice_note(choice, "the program's cache cannot be %s, and stays as it was exported",
                        choice->options.kv_cache);
    setup->transformer.cache_type = LAP_F32;
    lap_engine_close(&setup->engine);
    return lap_engine_open(setup->transformer.model->exported->module, choice, &setup->engine, error);
}

lap_status lap_setup_open(const lap_model *model, lap_choice *choice, lap_setup *setup, lap_error *error) {
    LAP_TRY(lap_model_check_files(model, error));
    LAP_TRY(check_options(&choice->options, &model->info, error));
    const lap_exported *exported = model->exported;
    setup->transformer.model = model;
    setup->cached = !exported || exported->positions != LAP_POSITIONS_NONE;
    choice->contest = lap_model_contest(model);
    LAP_TRY(lap_engine_open(exported ? exported->module : NULL, choice, &setup->engine, error));
    LAP_TRY(find_cache_type(choice->options.kv_cache, model, setup->engine.runtime.targets.device,
                            &setup->transformer.cache_type, error));
    if (exported && setup->transformer.cache_type != LAP_F32) LAP_TRY(settle_caches(setup, choice, error));
    return lap_setup_fit(setup, choice, error);
}

lap_step_request lap_setup_last_step(const lap_setup *setup, int32_t tokens) {
    return (lap_step_request){
        .step = {.tokens = tokens, .kv_length = setup->transformer.length, .rows = 1, .greedy = true}};
}

lap_status lap_setup_build(lap_setup *setup, lap_step_request request, lap_step_graph *built,
                           lap_error *error) {
    const lap_exported *exported = setup->transformer.model->exported;
    if (!exported) {
        built->ports = lap_transformer_build(&built->graph, &setup->transformer, request.step);
        return LAP_OK;
    }
    lap_status status =
        lap_exported_build(exported, &setup->engine, setup->transformer.cache_type, request, built, error);
    if (status != LAP_OK) lap_graph_free(&built->graph);
    return status;
}
