// One HTTP exchange, by libcurl. It is loaded on first use, so the program starts fast and runs without it.
#ifndef LAP_CLI_HUB_CURL_H
#define LAP_CLI_HUB_CURL_H

#include "base/error.h"

typedef struct lap_curl lap_curl;

typedef struct lap_response {
    long status;
    const char *redirect; // an absolute URL, valid until the next exchange; or NULL
    // The hub describes a file that is stored elsewhere in X-Linked- headers, which win over the plain ones.
    char etag[256];
    int64_t size; // -1 if unknown
    bool etag_is_linked, size_is_linked;
    int64_t first_byte; // where the body starts within the file
    int64_t received;   // how much of the body has been taken
    long retry_after;   // the seconds that the server asks us to wait; -1 if it does not say
    enum { LAP_TRANSPORT_OK, LAP_TRANSPORT_UNREACHABLE, LAP_TRANSPORT_DROPPED } transport;
} lap_response;

typedef struct lap_curl_request {
    const char *url;
    const char *authorization; // a whole header, or NULL
    const int64_t *from;       // the first byte that is wanted, which `receive` may move on; or NULL
    long patience;             // the seconds without data that end an exchange
    bool hurried;              // the whole exchange must take no longer than that, and is tried once
    // Takes the body of a successful response, piece by piece. Without it, the request is a HEAD.
    lap_status (*receive)(void *user, const lap_response *response, const char *data, size_t size,
                          lap_error *error);
    void *user;
} lap_curl_request;

// Close `*result` even if this fails.
lap_status lap_curl_open(lap_curl **result, lap_error *error);
void lap_curl_close(lap_curl *curl);

// Follows no redirect. Any response is a success, whatever its status. `what` names the subject in errors.
lap_status lap_curl_exchange(lap_curl *curl, const lap_curl_request *request, const char *what,
                             lap_response *response, lap_error *error);

#endif
