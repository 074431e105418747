#include "server/incoming.h"

#include <string.h>
#include <strings.h>

#include "base/arith.h"

#define MALFORMED(refusal, what) LAP_REFUSE(refusal, LAP_HTTP_BAD_REQUEST, "malformed HTTP: %s", what)
#define BAD_FIRST_LINE "the first line is not METHOD PATH HTTP/1.1; note that this server has no TLS"

// A text comes in as many pieces as it took to arrive. `head` has room, since it gets less than was received.
static int add_to_head(lap_incoming *request, const char *piece, size_t size, bool is_name) {
    if (request->stage != LAP_STAGE_HEAD) return 0; // a trailer
    request->used += is_name != request->in_name;
    request->in_name = is_name;
    if (memchr(piece, '\0', size)) return -1;
    memcpy(request->head + request->used, piece, size);
    request->used += size;
    return 0;
}

static int on_name(http_parser *parser, const char *piece, size_t size) {
    return add_to_head(parser->data, piece, size, true);
}

static int on_path_or_value(http_parser *parser, const char *piece, size_t size) {
    return add_to_head(parser->data, piece, size, false);
}

// The parser goes on only when it is called again.
static int reach(lap_incoming *request, lap_stage stage) {
    request->stage = stage;
    http_parser_pause(&request->parser, 1);
    return 0;
}

static int on_head(http_parser *parser) {
    lap_incoming *request = parser->data;
    for (char *name = strchr(request->head, '\0') + 1, *end; name < request->head + request->used;
         name = end + 1) {
        char *value = strchr(name, '\0') + 1;
        end = strchr(value, '\0');
        for (char *last = end - 1; last >= value && (*last == ' ' || *last == '\t'); last--) *last = '\0';
        if (strcasecmp(name, "Authorization") == 0) request->authorization = value;
        request->has_origin |= strcasecmp(name, "Origin") == 0;
        request->expects_continue |= strcasecmp(name, "Expect") == 0 && parser->http_minor > 0;
    }
    request->head[strcspn(request->head, "?")] = '\0';
    request->path = request->head;
    request->method = http_method_str((enum http_method)parser->method);
    request->old = parser->http_minor == 0;
    request->closes = request->old || !http_should_keep_alive(parser);
    return parser->http_major == 1 ? reach(request, LAP_STAGE_BODY) : -1;
}

// By the length that the head or a chunk announces.
static bool is_too_large(const lap_incoming *request) {
    const http_parser *parser = &request->parser;
    return parser->content_length > request->body_limit - request->body.count;
}

static int on_chunk(http_parser *parser) {
    return is_too_large(parser->data);
}

static int on_body(http_parser *parser, const char *piece, size_t size) {
    return !lap_bytes_append(&((lap_incoming *)parser->data)->body, piece, size);
}

static int on_end(http_parser *parser) {
    return reach(parser->data, LAP_STAGE_DONE);
}

static lap_status refuse_size(const lap_incoming *request, lap_refusal *refusal) {
    return LAP_REFUSE(refusal, LAP_HTTP_LARGE_BODY,
                      "the body is larger than %zu KiB; shorten it, or raise the server's --max-body",
                      (size_t)(request->body_limit / LAP_KIB));
}

static lap_status explain(const lap_incoming *request, lap_refusal *refusal) {
    switch (HTTP_PARSER_ERRNO(&request->parser)) {
    case HPE_OK:
    case HPE_PAUSED: return LAP_OK;
    case HPE_CB_body: return LAP_NO_MEMORY(&refusal->error);
    case HPE_CB_chunk_header: return refuse_size(request, refusal);
    case HPE_INVALID_CONTENT_LENGTH: // which in a chunk means too many digits
        return request->stage == LAP_STAGE_BODY ? refuse_size(request, refusal)
                                                : MALFORMED(refusal, "a length is not a number");
    case HPE_UNEXPECTED_CONTENT_LENGTH: return MALFORMED(refusal, "the length is given twice");
    case HPE_INVALID_TRANSFER_ENCODING: return MALFORMED(refusal, "the encoding is not chunked");
    default:
        if (request->stage == LAP_STAGE_BODY)
            return MALFORMED(refusal,
                             "a chunk's length is not a number, or the chunk is longer than it says");
        return request->parser.http_major == 1 ? MALFORMED(refusal, "a header is not NAME: VALUE")
                                               : MALFORMED(refusal, BAD_FIRST_LINE);
    }
}

lap_status lap_incoming_read(lap_incoming *request, const char *data, size_t size, size_t *taken,
                             lap_refusal *refusal) {
    static const http_parser_settings callbacks = {.on_url = on_path_or_value,
                                                   .on_header_field = on_name,
                                                   .on_header_value = on_path_or_value,
                                                   .on_headers_complete = on_head,
                                                   .on_chunk_header = on_chunk,
                                                   .on_body = on_body,
                                                   .on_message_complete = on_end};
    http_parser *parser = &request->parser;
    bool in_head = request->stage == LAP_STAGE_HEAD;
    if (!request->head_bytes) http_parser_init(parser, HTTP_REQUEST);
    if (in_head) size = LAP_MIN(size, LAP_MAX_HEAD - request->head_bytes);
    if (!size)
        return LAP_REFUSE(refusal, LAP_HTTP_LARGE_HEAD, "the headers are longer than %d bytes", LAP_MAX_HEAD);
    parser->data = request;
    http_parser_pause(parser, 0);
    *taken = http_parser_execute(parser, &callbacks, data, size);
    if (in_head) request->head_bytes += *taken;
    LAP_TRY(explain(request, refusal));
    bool announces = in_head && request->stage == LAP_STAGE_BODY && parser->flags & F_CONTENTLENGTH;
    return announces && is_too_large(request) ? refuse_size(request, refusal) : LAP_OK;
}
