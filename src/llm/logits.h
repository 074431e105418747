// Makes an imported language model compute the logits that a batch wants, whichever its exporter chose.
#ifndef LAP_LLM_LOGITS_H
#define LAP_LLM_LOGITS_H

#include "graph/build.h"

// Some of the `tokens` that a graph takes.
typedef struct lap_token_rows {
    int64_t tokens, first, count;
} lap_token_rows;

// Turns the logits of every token, or of the last one, into those of `rows`: f32 [count, vocabulary], the
// whole of a temporary. `advice` ends the error if they are no logits.
lap_status lap_pick_logits(lap_graph *graph, lap_value *logits, int64_t vocabulary, lap_token_rows rows,
                           const char *advice, lap_error *error);

#endif
