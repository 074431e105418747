#include "hub/http.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#include "hub/settings.h"
#include "output.h"

#define DEFAULT_ENDPOINT "https://huggingface.co"

#define NO_TOKEN "HF_HUB_DISABLE_IMPLICIT_TOKEN"

enum { MAX_REDIRECTS = 10, MAX_TOKEN = 4096 };
enum { MAX_RETRIES = 4, FIRST_PAUSE_MS = 250, MAX_RETRY_AFTER = 60 };
enum { UNAUTHORIZED = 401, FORBIDDEN = 403, NOT_FOUND = 404, REQUEST_TIMEOUT = 408, TOO_MANY_REQUESTS = 429 };

static bool is_secure(const char *url) {
    return strncasecmp(url, "https://", strlen("https://")) == 0;
}

static bool is_web(const char *url) {
    return is_secure(url) || strncasecmp(url, "http://", strlen("http://")) == 0;
}

static bool same_origin(const char *endpoint, const char *url) {
    const char *host = strstr(endpoint, "//") + strlen("//");
    size_t length = (size_t)(host - endpoint) + strcspn(host, "/");
    return strncasecmp(endpoint, url, length) == 0 && url[length] == '/';
}

static lap_status read_token(lap_http *http, lap_error *error) {
    char token[MAX_TOKEN];
    if (lap_setting_is_on(NO_TOKEN)) return LAP_OK;
    const char *given = lap_setting(lap_setting("HF_TOKEN") ? "HF_TOKEN" : "HUGGING_FACE_HUB_TOKEN"), *path;
    snprintf(token, sizeof token, "%s", given ? given : "");
    lap_trim(token);
    if (!*token && lap_setting_path(http->arena, "HF_TOKEN_PATH", "token", &path, NULL) == LAP_OK)
        lap_read_trimmed(path, token, sizeof token);
    if (!*token) return LAP_OK;
    for (const char *c = token; *c; c++)
        if (!isgraph((unsigned char)*c))
            return LAP_FAIL(error, LAP_ERROR_ARGUMENT,
                            "the Hugging Face token has a character that no token has; check HF_TOKEN");
    http->authorization = lap_arena_format(http->arena, "Authorization: Bearer %s", token);
    return http->authorization ? LAP_OK : LAP_NO_MEMORY(error);
}

lap_status lap_http_open(lap_arena *arena, lap_http *http, lap_error *error) {
    const char *endpoint = lap_setting("HF_ENDPOINT") ? lap_setting("HF_ENDPOINT") : DEFAULT_ENDPOINT;
    size_t length = strlen(endpoint);
    while (length > 0 && endpoint[length - 1] == '/') length--;
    *http = (lap_http){.arena = arena, .endpoint = lap_arena_text(arena, endpoint, length)};
    if (!http->endpoint) return LAP_NO_MEMORY(error);
    if (!is_web(http->endpoint))
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT,
                        "HF_ENDPOINT is '%s', and must be an http:// or https:// address", endpoint);
    LAP_TRY(read_token(http, error));
    return lap_curl_open(&http->curl, error);
}

void lap_http_close(lap_http *http) {
    lap_curl_close(http->curl);
}

// The hub answers 401 for a repository that does not exist too, so as not to reveal private ones.
static lap_status refusal(const lap_http *http, long status, const char *what, lap_error *error) {
    const char *meaning = "the hub could not serve it; try again later";
    if (status == UNAUTHORIZED && http->authorization)
        meaning = "the hub did not accept the token for it; check the name and HF_TOKEN";
    else if (status == UNAUTHORIZED && lap_setting_is_on(NO_TOKEN))
        meaning = "it does not exist, or is private or gated; check the name, or unset " NO_TOKEN;
    else if (status == UNAUTHORIZED)
        meaning = "it does not exist, or is private or gated; check the name, or set HF_TOKEN";
    else if (status == FORBIDDEN)
        meaning = "access is denied; accept the model's terms on its page, and set HF_TOKEN to a token that "
                  "may read it";
    else if (status == NOT_FOUND)
        meaning = "it was not found on the hub; check the name";
    else if (status == TOO_MANY_REQUESTS)
        meaning = "the hub has had too many requests from here; try again later";
    return LAP_FAIL(error, LAP_ERROR_IO, "%s gave HTTP %ld: %s", what, status, meaning);
}

static lap_status follow(lap_http *http, lap_curl_request request, const char *what, lap_response *response,
                         lap_error *error) {
    *response = (lap_response){.size = -1};
    for (int hops = 0; hops <= MAX_REDIRECTS; hops++) {
        request.authorization = same_origin(http->endpoint, request.url) ? http->authorization : NULL;
        response->retry_after = -1;
        LAP_TRY(lap_curl_exchange(http->curl, &request, what, response, error));
        http->answered = true;
        if (response->status / 100 == 2) return LAP_OK;
        if (!response->redirect) return refusal(http, response->status, what, error);
        if (!request.receive && response->etag_is_linked && response->size_is_linked) return LAP_OK;
        if (!(is_secure(request.url) ? is_secure : is_web)(response->redirect))
            return LAP_FAIL(error, LAP_ERROR_IO, "%s was redirected to an unsafe address; check HF_ENDPOINT",
                            what);
        request.url = lap_arena_string(http->arena, response->redirect);
        if (!request.url) return LAP_NO_MEMORY(error);
        // The plain headers described the redirect itself.
        if (!response->etag_is_linked) response->etag[0] = '\0';
        if (!response->size_is_linked) response->size = -1;
    }
    return LAP_FAIL(error, LAP_ERROR_IO, "%s was redirected more than %d times; check HF_ENDPOINT", what,
                    MAX_REDIRECTS);
}

static bool may_pass(const lap_http *http, const lap_response *response) {
    if (response->transport) return response->transport == LAP_TRANSPORT_DROPPED || http->answered;
    return response->status == REQUEST_TIMEOUT || response->status == TOO_MANY_REQUESTS ||
           response->status / 100 == 5;
}

lap_status lap_http_send(lap_http *http, lap_curl_request request, const char *what, lap_response *response,
                         lap_error *error) {
    int64_t furthest = request.from ? *request.from : 0;
    for (int retries = 0;; retries++) {
        lap_status status = follow(http, request, what, response, error);
        if (status == LAP_OK || request.hurried || !may_pass(http, response)) return status;
        // A large file on a poor connection may take any number of tries, while each gets further.
        if (request.from && *request.from > furthest) furthest = *request.from, retries = 0;
        long asked = response->transport ? -1 : response->retry_after;
        if (asked > MAX_RETRY_AFTER)
            return LAP_FAIL(error, LAP_ERROR_IO,
                            "%s gave HTTP %ld: the hub is busy; try again in %ld seconds", what,
                            response->status, asked);
        if (retries == MAX_RETRIES) return status;
        long pause = asked < 0 ? (long)FIRST_PAUSE_MS << retries : asked * 1000;
        lap_http_progress("waiting for the hub", (uint64_t)retries, MAX_RETRIES, "of the retries");
        nanosleep(&(struct timespec){pause / 1000, pause % 1000 * 1000000}, NULL);
        lap_progress_clear();
    }
}

void lap_http_progress(const char *label, uint64_t done, uint64_t total, const char *detail) {
    if (!lap_setting_is_on("HF_HUB_DISABLE_PROGRESS_BARS")) lap_progress(label, done, total, detail);
}

const char *lap_url_escape(lap_arena *arena, const char *path) {
    char *escaped = lap_arena_alloc(arena, strlen(path) + 1, strlen("%00")), *out = escaped;
    for (const unsigned char *c = (const unsigned char *)path; escaped && *c; c++)
        out += sprintf(out, isalnum(*c) || strchr("-._~/", *c) ? "%c" : "%%%02X", *c);
    return escaped;
}
