// What the JSON body of a request for a completion asks.
#ifndef LAP_CLI_SERVER_QUERY_H
#define LAP_CLI_SERVER_QUERY_H

#include "base/arena.h"
#include "base/list.h"
#include "lapilli/lapilli.h"
#include "server/reply.h"

typedef struct lap_query {
    lap_arena arena; // holds all that the rest points to
    bool chat, stream, include_usage;
    lap_generate_options generate;
    lap_message *messages; // of a chat
    size_t message_count;
    const char *variables; // for its template, or NULL
    lap_span text;         // the prompt of a plain completion is this, or the next
    lap_tokens tokens;
} lap_query;

// Set `chat`, and the defaults in `generate`, first. The refusal points into the arena.
lap_status lap_query_read(lap_query *query, const lap_bytes *body, lap_refusal *refusal);

#endif
