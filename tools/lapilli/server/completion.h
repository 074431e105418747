// Gathers a generator's pieces, and prints them in OpenAI's shapes: whole, or as a stream's events.
#ifndef LAP_CLI_SERVER_COMPLETION_H
#define LAP_CLI_SERVER_COMPLETION_H

#include "server/query.h"

typedef struct lap_completion {
    const lap_query *query;
    const lap_tokenizer *tokenizer;
    const char *model;
    uint64_t id;
    time_t created;
    size_t prompt_tokens; // the rest starts as zero

    size_t cached_tokens, tokens;
    lap_stop_reason stop;
    bool streaming; // an event has been printed
    size_t offset;  // characters in the tokens whose logprobs have been printed
    // Not printed yet. With logprobs, each token is followed by its alternatives.
    lap_bytes text;
    LAP_LIST(lap_candidate) candidates;
    size_t alternatives;
} lap_completion;

lap_status lap_completion_add(lap_completion *completion, const lap_piece *piece, lap_error *error);
// Prints what was added since the last time, and the ending if the last piece is among that.
void lap_completion_print(lap_completion *completion, lap_printer *json);
void lap_completion_fail(const lap_completion *completion, lap_printer *json, const lap_refusal *refusal);
void lap_completion_free(lap_completion *completion);

#endif
