// The model's side of the server: runs the queue's jobs, one at a time.
#ifndef LAP_CLI_SERVER_ANSWER_H
#define LAP_CLI_SERVER_ANSWER_H

#include "server/queue.h"

typedef struct lap_answerer {
    const lap_model *model;
    const char *name; // of the model
    lap_context *context;
    const lap_tokenizer *tokenizer;
    lap_template *chat_template; // or NULL
    uint64_t random;             // for ids
    lap_job *job;                // the one that runs
} lap_answerer;

// For the context's `cancelled`, with the answerer as its `user`.
bool lap_answer_is_unwanted(void *answerer);

// Returns when the queue has ended.
void lap_answer_all(lap_answerer *answerer, lap_queue *queue);

#endif
