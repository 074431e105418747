// What a context's options come to for one model. A plan starts from the same, so that it tells the truth.
#ifndef LAP_LLM_SETUP_H
#define LAP_LLM_SETUP_H

#include "lapilli/context.h"
#include "model/llama.h"
#include "runtime/runtime.h"

typedef struct lap_setup {
    lap_runtime runtime;
    lap_llama llama; // still without its table
    int32_t batch;
} lap_setup;

// Checks the options, fills in their defaults and opens the runtime, which the caller closes.
lap_status lap_setup_open(const lap_model *model, const lap_context_options *options, lap_setup *setup,
                          lap_error *error);

#endif
