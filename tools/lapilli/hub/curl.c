#include "hub/curl.h"

#include "os/library.h"

#ifdef LAP_HAVE_CURL

#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>
#include <dlfcn.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#include "base/arith.h"
#include "hub/settings.h"

#define FUNCTIONS(X) \
    X(easy_init) X(easy_cleanup) X(easy_setopt) X(easy_getinfo) X(easy_perform) X(easy_strerror) X(getdate)
#define DECLARE(name) __typeof__(curl_##name) *(name);
#define LOAD(name) loaded = loaded && (*(void **)&curl->name = dlsym(library, "curl_" #name));
#define SET(curl, option, value) (curl)->easy_setopt((curl)->handle, CURLOPT_##option, value)

enum { CONNECT_SECONDS = 10, MAX_HEADER = 512 };

struct lap_curl {
    FUNCTIONS(DECLARE)
    CURL *handle;
};

typedef struct exchange {
    const lap_curl *curl;
    const lap_curl_request *request;
    lap_response *response;
    lap_status status;
    lap_error *error;
} exchange;

static void configure(lap_curl *curl) {
    static const char *const bundles[] = {"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"};
    for (size_t i = 0; i < LAP_COUNT(bundles); i++)
        if (lap_setting(bundles[i])) SET(curl, CAINFO, lap_setting(bundles[i]));
    if (lap_setting("SSL_CERT_DIR")) SET(curl, CAPATH, lap_setting("SSL_CERT_DIR"));

#if LIBCURL_VERSION_NUM >= 0x075700
    SET(curl, QUICK_EXIT, 1L); // or a time-out would still wait for a name server that does not answer
#endif
    SET(curl, LOW_SPEED_LIMIT, 1L);
    SET(curl, NOSIGNAL, 1L);
    SET(curl, SUPPRESS_CONNECT_HEADERS, 1L);
    SET(curl, USERAGENT, "lapilli");
}

lap_status lap_curl_open(lap_curl **result, lap_error *error) {
    lap_curl *curl = *result = calloc(1, sizeof *curl);
    if (!curl) return LAP_NO_MEMORY(error);
    // Never unloaded: TLS libraries leave exit handlers behind.
    void *library = lap_library_open(
        (const char *const[]){"libcurl.so.4", "libcurl-gnutls.so.4", "libcurl.so", "libcurl.4.dylib", NULL});
    bool loaded = library != NULL;
    FUNCTIONS(LOAD)
    if (!loaded)
        return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED,
                        "downloads need libcurl; install it" LAP_PACKAGE("libcurl4", "curl", "libcurl"));
    curl->handle = curl->easy_init();
    if (!curl->handle) return LAP_NO_MEMORY(error);
    configure(curl);
    return LAP_OK;
}

void lap_curl_close(lap_curl *curl) {
    if (curl && curl->handle) curl->easy_cleanup(curl->handle);
    free(curl);
}

// What follows `start` in the line, or NULL.
static const char *after(const char *line, const char *start) {
    size_t length = strlen(start);
    return strncasecmp(line, start, length) == 0 ? line + length + strspn(line + length, " \t") : NULL;
}

static void set_etag(lap_response *response, const char *value) {
    if (after(value, "W/")) value += strlen("W/");
    value += *value == '"';
    snprintf(response->etag, sizeof response->etag, "%.*s", (int)strcspn(value, "\""), value);
}

// Retry-After is a number of seconds, or a date.
static long seconds_until(const lap_curl *curl, const char *value) {
    if (*value >= '0' && *value <= '9') return strtol(value, NULL, 10);
    time_t date = curl->getdate(value, NULL), now = time(NULL);
    return date < 0 ? -1 : (long)LAP_MAX(date - now, 0);
}

static size_t on_header(char *data, size_t one, size_t size, void *user) {
    (void)one;
    const exchange *state = user;
    lap_response *response = state->response;
    char line[MAX_HEADER];
    snprintf(line, sizeof line, "%.*s", (int)LAP_MIN(size, sizeof line - 1), data);
    lap_trim(line);
    const char *value;
    if (after(line, "HTTP/") && (value = strchr(line, ' '))) response->status = strtol(value, NULL, 10);
    if ((value = after(line, "Content-Range:")) && (value = after(value, "bytes")))
        response->first_byte = strtoll(value, NULL, 10);
    if ((value = after(line, "Retry-After:"))) response->retry_after = seconds_until(state->curl, value);
    // The hub's own form: no requests remain, for so many seconds.
    if ((value = after(line, "RateLimit:")) && (value = strstr(value, ";r=0;t=")))
        response->retry_after = strtol(value + strlen(";r=0;t="), NULL, 10);
    if ((value = after(line, "ETag:")) && !response->etag_is_linked) set_etag(response, value);
    if ((value = after(line, "Content-Length:")) && !response->size_is_linked)
        response->size = strtoll(value, NULL, 10);
    if ((value = after(line, "X-Linked-ETag:"))) {
        set_etag(response, value);
        response->etag_is_linked = true;
    }
    if ((value = after(line, "X-Linked-Size:"))) {
        response->size = strtoll(value, NULL, 10);
        response->size_is_linked = true;
    }
    return size;
}

static size_t on_body(char *data, size_t one, size_t size, void *user) {
    (void)one;
    exchange *state = user;
    if (state->response->status / 100 != 2) return size;
    state->status = state->request->receive(state->request->user, state->response, data, size, state->error);
    state->response->received += (int64_t)size;
    return state->status == LAP_OK ? size : 0;
}

static bool is_drop(CURLcode code) {
    return code == CURLE_GOT_NOTHING || code == CURLE_PARTIAL_FILE || code == CURLE_RECV_ERROR ||
           code == CURLE_SEND_ERROR || code == CURLE_HTTP2 || code == CURLE_HTTP2_STREAM;
}

lap_status lap_curl_exchange(lap_curl *curl, const lap_curl_request *request, const char *what,
                             lap_response *response, lap_error *error) {
    exchange state = {curl, request, response, LAP_OK, error};
    struct curl_slist authorization = {.data = (char *)request->authorization};
    char range[32];
    int64_t from = request->from ? *request->from : 0;
    snprintf(range, sizeof range, "%" PRId64 "-", from);
    SET(curl, CONNECTTIMEOUT, LAP_MIN(request->patience, (long)CONNECT_SECONDS));
    SET(curl, LOW_SPEED_TIME, request->patience);
    SET(curl, TIMEOUT, request->hurried ? request->patience : 0L);
    SET(curl, URL, request->url);
    SET(curl, HTTPGET, 1L);
    SET(curl, NOBODY, (long)!request->receive);
    SET(curl, RANGE, from ? range : NULL);
    SET(curl, HTTPHEADER, request->authorization ? &authorization : NULL);
    SET(curl, HEADERFUNCTION, on_header);
    SET(curl, HEADERDATA, &state);
    SET(curl, WRITEFUNCTION, on_body);
    SET(curl, WRITEDATA, &state);
    CURLcode code = curl->easy_perform(curl->handle);
    LAP_TRY(state.status);
    if (code != CURLE_OK) {
        response->transport = is_drop(code) ? LAP_TRANSPORT_DROPPED : LAP_TRANSPORT_UNREACHABLE;
        const char *host = strstr(request->url, "//") + strlen("//");
        return LAP_FAIL(error, LAP_ERROR_IO,
                        "%s could not be downloaded from %.*s (%s); check the network and run again", what,
                        (int)strcspn(host, "/?"), host, curl->easy_strerror(code));
    }
    curl->easy_getinfo(curl->handle, CURLINFO_REDIRECT_URL, &response->redirect);
    return LAP_OK;
}

#else

#define NO_CURL(error)                                                            \
    LAP_FAIL(error, LAP_ERROR_UNSUPPORTED,                                        \
             "this build cannot download; install libcurl's headers" LAP_PACKAGE( \
                 "libcurl4-openssl-dev", "curl", "libcurl") " and build again")

lap_status lap_curl_open(lap_curl **result, lap_error *error) {
    *result = NULL;
    return NO_CURL(error);
}

void lap_curl_close(lap_curl *curl) {
    (void)curl;
}

lap_status lap_curl_exchange(lap_curl *curl, const lap_curl_request *request, const char *what,
                             lap_response *response, lap_error *error) {
    (void)curl, (void)request, (void)what, (void)response;
    return NO_CURL(error);
}

#endif
