// What a context's options come to for one model. A plan starts from the same, so that it tells the truth.
#ifndef LAP_LLM_SETUP_H
#define LAP_LLM_SETUP_H

#include "lapilli/context.h"
#include "llm/exported.h"

typedef struct lap_setup {
    lap_engine engine;           // only an ExecuTorch program uses more of it than the runtime
    lap_transformer transformer; // still without its table
    int32_t batch;
    bool cached; // otherwise each step starts at the first token
    lap_fit fit;
} lap_setup;

// Checks the options, opens the engine, and fills in the defaults with what fits. The setup starts zeroed,
// and the caller closes its engine, also after a failure.
lap_status lap_setup_open(const lap_model *model, lap_choice *choice, lap_setup *setup, lap_error *error);

// Chooses the length and the batch, where the options leave them open, and the layers that a GPU holds.
lap_status lap_setup_fit(lap_setup *setup, lap_choice *choice, lap_error *error);

// The last step of a full context, with this many tokens.
lap_step_request lap_setup_last_step(const lap_setup *setup, int32_t tokens);

// What "auto" measures.
lap_contest lap_model_contest(const lap_model *model);

// Fills a zeroed `built`, whose graph the caller frees or hands on. After a failure there is none.
lap_status lap_setup_build(lap_setup *setup, lap_step_request request, lap_step_graph *built,
                           lap_error *error);

#endif
