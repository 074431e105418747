// Times a language model for the device "auto". Decoding is where its time goes.
#include "base/hash.h"
#include "llm/setup.h"

static lap_status decode(void *context, lap_error *error) {
    int32_t token = 0, next;
    LAP_TRY(lap_context_rewind(context, 0, error));
    return lap_context_feed_greedy(context, &token, 1, &next, error);
}

static lap_status time_model(const void *model, const lap_context_options *options, double *seconds,
                             lap_error *error) {
    lap_context *context;
    LAP_TRY(lap_context_create(model, options, &context, error));
    lap_status status = lap_time_runs(decode, context, seconds, error);
    lap_context_free(context);
    return status;
}

lap_contest lap_model_contest(const lap_model *model) {
    const lap_model_info *info = &model->info;
    uint64_t sizes[] = {info->parameters, info->weight_bytes, (uint64_t)info->layers,
                        (uint64_t)info->vocabulary,
                        model->exported ? lap_module_shape(model->exported->module) : 0};
    return (lap_contest){model, lap_hash(LAP_HASH_START, sizes, sizeof sizes), time_model};
}
