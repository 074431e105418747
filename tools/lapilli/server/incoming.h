// Reads one HTTP/1.x request as its bytes arrive. libevent 2.1's own HTTP layer would answer a broken limit
// in HTML, take a whole body before its sender's key can be checked, and accept any number of connections.
// libmicrohttpd also answers in HTML, has no 408, and cannot refuse a body midway.
#ifndef LAP_CLI_SERVER_INCOMING_H
#define LAP_CLI_SERVER_INCOMING_H

#include "base/list.h"
#include "server/reply.h"

enum { LAP_MAX_HEAD = 16384 };

typedef enum lap_stage {
    LAP_STAGE_HEAD,
    LAP_STAGE_BODY,
    LAP_STAGE_CHUNK_SIZE,
    LAP_STAGE_CHUNK_END,
    LAP_STAGE_TRAILERS,
    LAP_STAGE_DONE,
} lap_stage;

// A zeroed one with `body_limit` is ready. Free `body.items` afterwards.
typedef struct lap_incoming {
    size_t body_limit;
    lap_stage stage;
    const char *method, *path; // the latter without its query
    const char *authorization; // or NULL
    bool old;                  // HTTP/1.0
    bool closes, expects_continue, has_origin;
    lap_bytes body;

    bool chunked, has_length;
    size_t remaining;  // of the body or the chunk
    size_t line, used; // where the current line starts in `head`, and ends so far
    char head[LAP_MAX_HEAD];
} lap_incoming;

// Takes one line or one stretch of the body from `data`, or as much of it as is there.
lap_status lap_incoming_read(lap_incoming *request, const char *data, size_t size, size_t *taken,
                             lap_refusal *refusal);

#endif
