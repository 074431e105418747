// The JSON that the server writes, and the refusals among it.
#ifndef LAP_CLI_SERVER_REPLY_H
#define LAP_CLI_SERVER_REPLY_H

#include "base/error.h"
#include "output.h"

enum {
    LAP_HTTP_OK = 200,
    LAP_HTTP_BAD_REQUEST = 400,
    LAP_HTTP_UNAUTHORIZED = 401,
    LAP_HTTP_FORBIDDEN = 403,
    LAP_HTTP_NOT_FOUND = 404,
    LAP_HTTP_WRONG_METHOD = 405,
    LAP_HTTP_TIMEOUT = 408,
    LAP_HTTP_LARGE_BODY = 413,
    LAP_HTTP_LARGE_HEAD = 431,
    LAP_HTTP_FAILED = 500,
    LAP_HTTP_UNAVAILABLE = 503,
};

typedef struct lap_refusal {
    lap_error error;
    int http;                 // if 0, it follows from the error's status
    const char *param, *code; // or NULL
} lap_refusal;

#define LAP_REFUSE(refusal, status, ...) \
    ((refusal)->http = (status), LAP_FAIL(&(refusal)->error, LAP_ERROR_ARGUMENT, __VA_ARGS__))

// Fails if one of the model's files has changed, and otherwise leaves the refusal alone.
lap_status lap_refuse_if_changed(const lap_model *model, lap_refusal *refusal);

int lap_refusal_status(const lap_refusal *refusal);
void lap_print_refusal(lap_printer *json, const lap_refusal *refusal);

// Printed into memory. Between opening and closing it must not move.
typedef struct lap_reply {
    lap_printer json;
    char *text; // this and `length` are set by closing; the caller frees it
    size_t length;
} lap_reply;

// If memory runs out, the first is false and the second leaves `text` NULL.
bool lap_reply_open(lap_reply *reply);
void lap_reply_close(lap_reply *reply);

// Prints a key that may hold any bytes. Its value follows, with NULL for a key.
void lap_print_key(lap_printer *json, const char *key, size_t length);

#endif
