// Reads what kind of language model a method is, from its inputs, its outputs and its program's
// metadata.
#ifndef LAP_LLM_SIGNATURE_H
#define LAP_LLM_SIGNATURE_H

#include "model/model.h"
#include "module/module.h"

// What the method's second input holds.
typedef enum lap_positions {
    LAP_POSITIONS_NONE,  // it has no KV cache, and takes the whole text each time
    LAP_POSITIONS_FIRST, // export_llama: the position of the first token
    LAP_POSITIONS_EACH,  // optimum-executorch: that of each token
} lap_positions;

typedef struct lap_signature {
    const lap_method *method;
    lap_dtype token_dtype, position_dtype;
    lap_positions positions;
    int32_t most_tokens; // in one call
    bool dynamic;        // it also takes fewer
} lap_signature;

// Fills a zeroed signature, or fails if the method is no language model.
lap_status lap_signature_read(const lap_method *method, lap_signature *signature, lap_error *error);

// Fills the model's info.
lap_status lap_signature_describe(const lap_signature *signature, const lap_module *module, const char *path,
                                  lap_model *model, lap_error *error);

#endif
