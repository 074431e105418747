// Gathers one request from http-parser's callbacks, within the server's limits.
//
// The server uses a parser and no whole HTTP library, because it must answer every refusal in JSON, check a
// key before it takes a body, and refuse a body midway. libmicrohttpd and libevent's HTTP layer do not allow
// that.
#ifndef LAP_CLI_SERVER_INCOMING_H
#define LAP_CLI_SERVER_INCOMING_H

#include <http_parser.h>

#include "base/list.h"
#include "server/reply.h"

enum { LAP_MAX_HEAD = 16384 };

typedef enum lap_stage { LAP_STAGE_HEAD, LAP_STAGE_BODY, LAP_STAGE_DONE } lap_stage;

// A zeroed one with `body_limit` is ready. Free `body.items` afterwards.
typedef struct lap_incoming {
    size_t body_limit;
    lap_stage stage;
    size_t head_bytes; // that have arrived

    // These are set once the head is complete.
    const char *method, *path; // the latter without its query
    const char *authorization; // or NULL
    bool old;                  // HTTP/1.0
    bool closes, expects_continue, has_origin;
    lap_bytes body;

    http_parser parser;
    bool in_name;            // the last piece of the head was part of a header's name
    size_t used;             // of `head`
    char head[LAP_MAX_HEAD]; // the path, and then each header's name and value, with a NUL after each
} lap_incoming;

// Takes bytes from `data` up to the end of the head or of the request, or else all of them.
lap_status lap_incoming_read(lap_incoming *request, const char *data, size_t size, size_t *taken,
                             lap_refusal *refusal);

#endif
