// Requests to the hub: its address, the user's token, redirects, retries, and what its refusals mean.
#ifndef LAP_CLI_HUB_HTTP_H
#define LAP_CLI_HUB_HTTP_H

#include "base/arena.h"
#include "hub/curl.h"

typedef struct lap_http {
    lap_arena *arena;
    lap_curl *curl;
    const char *endpoint;      // with no slash at its end
    const char *authorization; // NULL without a token
    bool answered;             // so there is a network, and to lose it may be a passing thing
} lap_http;

// `http` starts zeroed. Close it even if this fails.
lap_status lap_http_open(lap_arena *arena, lap_http *http, lap_error *error);
void lap_http_close(lap_http *http);

// Follows redirects, with the token only to the endpoint's own scheme, host and port. A HEAD ends at the
// first response that describes the file. A busy server and a dropped connection are tried a few more times.
// `what` names the subject in errors.
lap_status lap_http_send(lap_http *http, lap_curl_request request, const char *what, lap_response *response,
                         lap_error *error);

// As lap_progress, unless the user has turned the hub's progress bars off.
void lap_http_progress(const char *label, uint64_t done, uint64_t total, const char *detail);

// Percent-encodes all but the slashes. NULL if memory runs out.
const char *lap_url_escape(lap_arena *arena, const char *path);

#endif
