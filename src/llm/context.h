// A context: a session of a language model, and the tokens that it holds.
#ifndef LAP_LLM_CONTEXT_H
#define LAP_LLM_CONTEXT_H

#include "llm/model.h"
#include "llm/snapshots.h"
#include "model/blocks/transformer.h"
#include "session/session.h"

// What a context asks of its graph source: one forward pass.
typedef struct lap_batch_request {
    lap_batch batch;
    const int32_t *ids; // NULL stands for zeros, in a request that is not run
    int32_t position;   // of the first token
} lap_batch_request;

// The ports of such a request's graph.
typedef struct lap_batch_ports {
    lap_batch batch;
    lap_transformer_ports values;         // `position` may have an element for each token
    const struct lap_range_check *checks; // of an imported graph
} lap_batch_ports;

// Each kind of language model extends it.
struct lap_context {
    lap_session session;
    const lap_language_model *model;
    size_t vocabulary;
    int32_t *tokens;             // the info.position tokens that it holds, with space for info.length
    uint64_t tokenizer_hash;     // of the last one that was found to fit the model
    lap_fingerprint fingerprint; // of the model; zero until a saved state needs it

    // These are settled each time that the session starts.
    int32_t length, max_batch;
    lap_type cache_type;
    lap_batch_request sample;
    // Of what the state depends on besides the tokens and the fingerprint. A saved state with another is
    // prefilled again.
    uint64_t settings_hash;
    lap_state_parts parts;
    lap_snapshots snapshots;
    bool on_cpu;
    bool rewinds;   // see llm/state.h
    int64_t seen;   // tokens that the state has seen, or -1 after a failed batch
    int32_t cached; // tokens whose rows of a KV cache are right
};

// Whom to give the results of the last `rows` tokens, one row at a time and in order. A row stays in the
// program's memory, and `read` may overwrite it.
typedef struct lap_reader {
    size_t rows;
    bool greedy;                     // a row is one token id, and otherwise the logits
    lap_candidates_shape candidates; // if not zero, the one row is a lap_candidates
    lap_status (*read)(void *user, size_t row, void *result, size_t vocabulary, lap_error *error);
    void *user;
} lap_reader;

// Appends tokens, in as many batches as it takes. If a batch or the reader fails, none is appended.
lap_status lap_context_run(lap_context *context, const int32_t *tokens, size_t count, lap_reader reader,
                           lap_error *error);

// How many of its tokens the next run need not compute again.
size_t lap_context_reusable(const lap_context *context);

// Says that a rewind to `position` is likely, so that recurrent state keeps a snapshot there when it passes.
static inline void lap_context_pin(lap_context *context, size_t position) {
    context->snapshots.pinned = (int32_t)position;
}

// The most rows of logits that one batch computes.
size_t lap_context_batch_rows(const lap_context *context);

// Fails unless the tokens are in the vocabulary, and fit after `held` others.
lap_status lap_context_check(const lap_context *context, int32_t held, const int32_t *tokens, size_t count,
                             lap_error *error);

// Makes the program that decodes one token the session's latest.
lap_status lap_context_compile_decode(lap_context *context, lap_error *error);

#endif
