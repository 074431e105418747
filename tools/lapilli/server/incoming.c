#include "server/incoming.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/arith.h"

#define MALFORMED(refusal, what) LAP_REFUSE(refusal, LAP_HTTP_BAD_REQUEST, "malformed HTTP: %s", what)
#define BLANKS " \t"

static lap_status read_request_line(lap_incoming *request, char *line, lap_refusal *refusal) {
    char *path = strchr(line, ' '), *version = path ? strchr(path + 1, ' ') : NULL;
    request->old = version && strcmp(version, " HTTP/1.0") == 0;
    if (!version || (!request->old && strcmp(version, " HTTP/1.1") != 0))
        return MALFORMED(refusal, "the first line is not METHOD PATH HTTP/1.1");
    *path++ = '\0';
    path[strcspn(path, "? ")] = '\0';
    request->method = line;
    request->path = path;
    request->closes = request->old;
    return LAP_OK;
}

// Of the body in decimal, or of a chunk in hexadecimal.
static lap_status read_length(lap_incoming *request, const char *text, int base, lap_refusal *refusal) {
    if (!*text || text[strspn(text, base == 16 ? "0123456789abcdefABCDEF" : "0123456789")])
        return MALFORMED(refusal, "a length is not a number");
    unsigned long long length = strtoull(text, NULL, base);
    if (length > request->body_limit - request->body.count)
        return LAP_REFUSE(refusal, LAP_HTTP_LARGE_BODY,
                          "the body is larger than %zu KiB; shorten it, or raise the server's --max-body",
                          (size_t)(request->body_limit / LAP_KIB));
    request->remaining = (size_t)length;
    return LAP_OK;
}

static lap_status read_header(lap_incoming *request, char *name, lap_refusal *refusal) {
    char *value = name + strcspn(name, ":" BLANKS);
    if (value == name || *value != ':') return MALFORMED(refusal, "a header is not NAME: VALUE");
    *value++ = '\0';
    value += strspn(value, BLANKS);
    if (strcasecmp(name, "Authorization") == 0) request->authorization = value;
    if (strcasecmp(name, "Origin") == 0) request->has_origin = true;
    if (strcasecmp(name, "Connection") == 0 && strcasestr(value, "close")) request->closes = true;
    if (strcasecmp(name, "Expect") == 0) request->expects_continue = !request->old;
    bool length = strcasecmp(name, "Content-Length") == 0;
    if (!length && strcasecmp(name, "Transfer-Encoding") != 0) return LAP_OK;
    if (request->has_length || request->chunked) return MALFORMED(refusal, "the length is given twice");
    request->has_length = length;
    request->chunked = !length;
    if (length) return read_length(request, value, 10, refusal);
    return strcasecmp(value, "chunked") == 0 ? LAP_OK : MALFORMED(refusal, "the encoding is not chunked");
}

static lap_status read_line(lap_incoming *request, char *line, lap_refusal *refusal) {
    switch (request->stage) {
    case LAP_STAGE_HEAD:
        request->line = request->used; // the fields point into these lines
        if (!request->method) return *line ? read_request_line(request, line, refusal) : LAP_OK;
        if (*line) return read_header(request, line, refusal);
        request->stage = request->chunked     ? LAP_STAGE_CHUNK_SIZE
                         : request->remaining ? LAP_STAGE_BODY
                                              : LAP_STAGE_DONE;
        return LAP_OK;
    case LAP_STAGE_CHUNK_SIZE:
        line[strcspn(line, ";" BLANKS)] = '\0';
        LAP_TRY(read_length(request, line, 16, refusal));
        request->stage = request->remaining ? LAP_STAGE_BODY : LAP_STAGE_TRAILERS;
        return LAP_OK;
    case LAP_STAGE_CHUNK_END:
        request->stage = LAP_STAGE_CHUNK_SIZE;
        return *line ? MALFORMED(refusal, "a chunk is longer than it says") : LAP_OK;
    default:
        if (!*line) request->stage = LAP_STAGE_DONE;
        return LAP_OK;
    }
}

lap_status lap_incoming_read(lap_incoming *request, const char *data, size_t size, size_t *taken,
                             lap_refusal *refusal) {
    if (request->stage == LAP_STAGE_BODY) {
        *taken = LAP_MIN(size, request->remaining);
        request->remaining -= *taken;
        if (!request->remaining) request->stage = request->chunked ? LAP_STAGE_CHUNK_END : LAP_STAGE_DONE;
        return lap_bytes_append(&request->body, data, *taken) ? LAP_OK : LAP_NO_MEMORY(&refusal->error);
    }
    const char *newline = memchr(data, '\n', size);
    *taken = newline ? (size_t)(newline - data) + 1 : size;
    if (memchr(data, '\0', *taken)) return MALFORMED(refusal, "a line holds a NUL; this server has no TLS");
    if (*taken > LAP_MAX_HEAD - request->used)
        return LAP_REFUSE(refusal, LAP_HTTP_LARGE_HEAD, "the headers are longer than %d bytes", LAP_MAX_HEAD);
    memcpy(request->head + request->used, data, *taken);
    request->used += *taken;
    if (!newline) return LAP_OK;
    char *line = request->head + request->line, *end = request->head + request->used;
    while (end > line && strchr("\r\n" BLANKS, end[-1])) *--end = '\0';
    lap_status status = read_line(request, line, refusal);
    request->used = request->line;
    return status;
}
