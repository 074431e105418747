#include "llm/setup.h"

#include <string.h>

#include "base/arith.h"
#include "base/options.h"

enum {
    DEFAULT_LENGTH = 4096,
    DEFAULT_BATCH = 512,
    MAX_LENGTH = 1 << 24, // past this, f32 cannot tell neighbouring positions apart
};

static lap_status check_options(const lap_context_options *options, lap_error *error) {
    if (options->length < 0 || options->length > MAX_LENGTH)
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "the context length must be from 1 to %d tokens, not %d",
                        MAX_LENGTH, options->length);
    if (options->batch < 0)
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "the batch must be at least 1 token, not %d",
                        options->batch);
    if (options->threads < 0)
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "the number of threads must be at least 1, not %d",
                        options->threads);
    return LAP_OK;
}

lap_status lap_setup_open(const lap_model *model, const lap_context_options *options, lap_setup *setup,
                          lap_error *error) {
    if (!model) return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "the model is NULL");
    lap_context_options own;
    LAP_TRY(lap_options_read(options, &own, sizeof own, error));
    LAP_TRY(check_options(&own, error));
    lap_runtime_options runtime = {
        .device = own.device, .kernels = own.kernels, .threads = own.threads, .strict = own.strict};
    LAP_TRY(lap_runtime_open(&runtime, &setup->runtime, error));

    bool reference = strcmp(setup->runtime.device->kernels, LAP_REFERENCE_KERNELS) == 0;
    int32_t length = own.length ? own.length : LAP_MIN(model->config.trained_context, DEFAULT_LENGTH);
    int32_t batch = own.batch ? own.batch : DEFAULT_BATCH;
    setup->llama = (lap_llama){.model = model, .length = length, .cache_type = reference ? LAP_F32 : LAP_F16};
    setup->batch = LAP_MIN(batch, length);
    return LAP_OK;
}
