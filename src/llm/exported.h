// A language model that an ExecuTorch program holds.
#ifndef LAP_LLM_EXPORTED_H
#define LAP_LLM_EXPORTED_H

#include "model/blocks/transformer.h"
#include "module/module.h"

// What the method's second input holds.
typedef enum lap_positions {
    LAP_POSITIONS_NONE,  // it has no KV cache, and takes the whole text each time
    LAP_POSITIONS_FIRST, // export_llama: the position of the first token
    LAP_POSITIONS_EACH,  // optimum-executorch: that of each token
} lap_positions;

typedef struct lap_exported {
    lap_module *module;
    const lap_pte_method *method;
    lap_dtype token_dtype, position_dtype;
    lap_positions positions;
    int32_t most_tokens; // in one call
    bool dynamic;        // it also takes fewer
} lap_exported;

// Fills in the model's `exported` and `info`. Closing the model closes the module, also after a failure.
lap_status lap_exported_load(lap_model *model, const char *path, const lap_model_options *options,
                             lap_error *error);

// One step of any model, ready to compile.
typedef struct lap_step_graph {
    lap_graph graph;
    lap_transformer_ports ports; // `position` may have an element for each token
    const lap_range_check *checks;
    bool single_use; // it holds only for the tokens and the position that it was built for
} lap_step_graph;

typedef struct lap_step_request {
    lap_batch step;
    const int32_t *ids; // NULL stands for zeros
    int32_t position;
} lap_step_request;

// The caller frees the graph, also after a failure.
lap_status lap_exported_build(const lap_exported *exported, lap_engine *engine, lap_type cache_type,
                              lap_step_request request, lap_step_graph *built, lap_error *error);

#endif
