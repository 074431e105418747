// A context as generating and scoring see it.
#ifndef LAP_LLM_CONTEXT_H
#define LAP_LLM_CONTEXT_H

#include "llm/programs.h"
#include "llm/shortlist.h"

struct lap_context {
    lap_context_info info;
    const lap_model *model;
    lap_choice choice;
    lap_setup setup; // this and the next two are made again in a recovery
    lap_programs programs;
    float *rope_table;
    int32_t *tokens; // the info.position tokens that it holds, and room for info.length
    size_t vocabulary;
    bool rewinds;            // see llm/state.h
    int64_t seen;            // tokens that the state has seen, or -1 after a failed step
    uint64_t tokenizer_hash; // of the last one that was found to fit the model
    int32_t cached;          // tokens whose rows of a KV cache are right
};

// Whom to give the results of the last `rows` tokens, one row at a time and in order. A row stays in the
// program's memory, and `read` may overwrite it.
typedef struct lap_reader {
    size_t rows;
    bool greedy;                    // a row is one token id, and otherwise the logits
    lap_candidates_shape shortlist; // if not zero, the one row is a lap_shortlist
    lap_status (*read)(void *user, size_t row, void *result, size_t vocabulary, lap_error *error);
    void *user;
} lap_reader;

// Appends tokens, in as many steps as it takes. If a step or the reader fails, none is appended.
lap_status lap_context_run(lap_context *context, const int32_t *tokens, size_t count, lap_reader reader,
                           lap_error *error);

// Fails unless the tokens are in the vocabulary, and fit after `held` others.
lap_status lap_context_check(const lap_context *context, int32_t held, const int32_t *tokens, size_t count,
                             lap_error *error);

#endif
