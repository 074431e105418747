#include "hub/http.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "hub/settings.h"

#define DEFAULT_ENDPOINT "https://huggingface.co"

enum { MAX_REDIRECTS = 10, MAX_TOKEN = 4096, UNAUTHORIZED = 401, FORBIDDEN = 403, NOT_FOUND = 404 };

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
    const char *given = lap_setting("HF_TOKEN"), *path;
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
    else if (status == UNAUTHORIZED)
        meaning = "it does not exist, or is private or gated; check the name, or set HF_TOKEN";
    else if (status == FORBIDDEN)
        meaning = "access is denied; accept the model's terms on its page, and set HF_TOKEN to a token that "
                  "may read it";
    else if (status == NOT_FOUND)
        meaning = "it was not found on the hub; check the name";
    return LAP_FAIL(error, LAP_ERROR_IO, "%s gave HTTP %ld: %s", what, status, meaning);
}

lap_status lap_http_send(lap_http *http, lap_request request, const char *what, lap_response *response,
                         lap_error *error) {
    *response = (lap_response){.size = -1};
    for (int hops = 0; hops <= MAX_REDIRECTS; hops++) {
        request.authorization = same_origin(http->endpoint, request.url) ? http->authorization : NULL;
        LAP_TRY(lap_curl_exchange(http->curl, &request, what, response, error));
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

const char *lap_url_escape(lap_arena *arena, const char *path) {
    char *escaped = lap_arena_alloc(arena, strlen(path) + 1, strlen("%00")), *out = escaped;
    for (const unsigned char *c = (const unsigned char *)path; escaped && *c; c++)
        out += sprintf(out, isalnum(*c) || strchr("-._~/", *c) ? "%c" : "%%%02X", *c);
    return escaped;
}
