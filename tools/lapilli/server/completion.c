#include "server/completion.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "base/arith.h"

#define BYTES_PREFIX "bytes:"
#define IMPOSSIBLE (-9999.0) // OpenAI's stand-in for the logarithm of 0

enum { MAX_TOKEN = 1024 };

typedef struct spelling {
    char bytes[MAX_TOKEN], name[sizeof BYTES_PREFIX + 4 * MAX_TOKEN];
    size_t byte_count, length;
} spelling;

lap_status lap_completion_add(lap_completion *c, const lap_piece *piece, lap_error *error) {
    c->cached_tokens = piece->reused;
    c->stop = piece->stop;
    size_t skipped = c->query->chat && !c->tokens && piece->text[0] == ' '; // as `lapilli chat` does
    c->tokens += piece->token >= 0;
    if (!lap_bytes_append(&c->text, piece->text + skipped, piece->length - skipped))
        return LAP_NO_MEMORY(error);
    if (!c->query->generate.logprobs || piece->token < 0) return LAP_OK;
    c->alternatives = piece->alternative_count;
    if (!LAP_RESERVE(&c->candidates, 1 + c->alternatives)) return LAP_NO_MEMORY(error);
    c->candidates.items[c->candidates.count++] = (lap_candidate){piece->token, piece->logprob};
    for (size_t i = 0; i < c->alternatives; i++)
        c->candidates.items[c->candidates.count++] = piece->alternatives[i];
    return LAP_OK;
}

void lap_completion_free(lap_completion *c) {
    free(c->text.items);
    free(c->candidates.items);
}

// A token that is not whole characters is named like bytes:\xe2\x80.
static void spell(const lap_completion *c, int32_t token, spelling *s) {
    s->length = s->byte_count = LAP_MIN(lap_token_bytes(c->tokenizer, token, s->bytes, MAX_TOKEN), MAX_TOKEN);
    memcpy(s->name, s->bytes, s->length);
    if (utf8proc_decompose((uint8_t *)s->bytes, (ptrdiff_t)s->length, NULL, 0, 0) >= 0) return;
    s->length = (size_t)sprintf(s->name, BYTES_PREFIX);
    for (size_t i = 0; i < s->byte_count; i++)
        s->length += (size_t)sprintf(s->name + s->length, "\\x%02x", (uint8_t)s->bytes[i]);
}

static void print_logprob(lap_printer *json, const char *key, const lap_candidate *candidate) {
    lap_print_number(json, key, fmax(candidate->logprob, IMPOSSIBLE));
}

// Leaves the object open.
static void print_chat_token(const lap_completion *c, lap_printer *json, const lap_candidate *candidate) {
    spelling s;
    spell(c, candidate->token, &s);
    lap_print_open(json, NULL, '{');
    lap_print_bytes(json, "token", s.name, s.length);
    print_logprob(json, "logprob", candidate);
    lap_print_open(json, "bytes", '[');
    for (size_t i = 0; i < s.byte_count; i++) lap_print_count(json, NULL, (uint8_t)s.bytes[i]);
    lap_print_close(json, ']');
}

static void print_chat_entry(lap_completion *c, lap_printer *json, const lap_candidate *chosen) {
    print_chat_token(c, json, chosen);
    lap_print_open(json, "top_logprobs", '[');
    for (size_t i = 1; i <= c->alternatives; i++) {
        print_chat_token(c, json, chosen + i);
        lap_print_close(json, '}');
    }
    lap_print_close(json, ']');
    lap_print_close(json, '}');
}

static void print_name(lap_completion *c, lap_printer *json, const lap_candidate *chosen) {
    spelling s;
    spell(c, chosen->token, &s);
    lap_print_bytes(json, NULL, s.name, s.length);
}

static void print_own_logprob(lap_completion *c, lap_printer *json, const lap_candidate *chosen) {
    (void)c;
    print_logprob(json, NULL, chosen);
}

// The alternatives, and the chosen token if it is not among them.
static void print_top(lap_completion *c, lap_printer *json, const lap_candidate *chosen) {
    bool listed = false;
    lap_print_open(json, NULL, '{');
    for (size_t i = 1; i <= c->alternatives + !listed; i++) {
        const lap_candidate *candidate = i <= c->alternatives ? chosen + i : chosen;
        spelling s;
        spell(c, candidate->token, &s);
        lap_print_key(json, s.name, s.length);
        print_logprob(json, NULL, candidate);
        listed |= candidate->token == chosen->token;
    }
    lap_print_close(json, '}');
}

static void print_offset(lap_completion *c, lap_printer *json, const lap_candidate *chosen) {
    spelling s;
    spell(c, chosen->token, &s);
    lap_print_count(json, NULL, c->offset);
    for (size_t i = 0; i < s.byte_count; i++) c->offset += (s.bytes[i] & 0xc0) != 0x80;
}

static void print_each(lap_completion *c, lap_printer *json, const char *key,
                       void (*print)(lap_completion *, lap_printer *, const lap_candidate *)) {
    lap_print_open(json, key, '[');
    for (size_t i = 0; i < c->candidates.count; i += 1 + c->alternatives)
        print(c, json, &c->candidates.items[i]);
    lap_print_close(json, ']');
}

static void print_logprobs(lap_completion *c, lap_printer *json) {
    if (!c->query->generate.logprobs || (c->query->stream && !c->candidates.count)) {
        lap_print_text(json, "logprobs", NULL);
        return;
    }
    lap_print_open(json, "logprobs", '{');
    if (c->query->chat) {
        print_each(c, json, "content", print_chat_entry);
    } else {
        print_each(c, json, "tokens", print_name);
        print_each(c, json, "token_logprobs", print_own_logprob);
        print_each(c, json, "top_logprobs", print_top);
        print_each(c, json, "text_offset", print_offset);
    }
    lap_print_close(json, '}');
}

typedef enum part { OPENING = 1, TEXT = 2, ENDING = 4, USAGE = 8, WHOLE = 15 } part;

static void print_choice(lap_completion *c, lap_printer *json, part parts) {
    size_t length = parts & TEXT ? c->text.count : 0;
    lap_print_open(json, NULL, '{');
    lap_print_count(json, "index", 0);
    if (c->query->chat) {
        lap_print_open(json, c->query->stream ? "delta" : "message", '{');
        if (parts & OPENING) lap_print_text(json, "role", "assistant");
        if (parts != ENDING) lap_print_bytes(json, "content", c->text.items, length);
        lap_print_close(json, '}');
    } else {
        lap_print_bytes(json, "text", c->text.items, length);
    }
    if (parts & TEXT) {
        print_logprobs(c, json);
        c->text.count = c->candidates.count = 0;
    } else {
        lap_print_text(json, "logprobs", NULL);
    }
    bool chose_to = c->stop == LAP_STOP_TOKEN || c->stop == LAP_STOP_TEXT;
    lap_print_text(json, "finish_reason", !(parts & ENDING) ? NULL : chose_to ? "stop" : "length");
    lap_print_close(json, '}');
}

static void print_usage(const lap_completion *c, lap_printer *json) {
    lap_print_open(json, "usage", '{');
    lap_print_count(json, "prompt_tokens", c->prompt_tokens);
    lap_print_count(json, "completion_tokens", c->tokens);
    lap_print_count(json, "total_tokens", c->prompt_tokens + c->tokens);
    lap_print_open(json, "prompt_tokens_details", '{');
    lap_print_count(json, "cached_tokens", c->cached_tokens);
    lap_print_close(json, '}');
    lap_print_close(json, '}');
}

static void print_object(lap_completion *c, lap_printer *json, part parts) {
    const lap_query *query = c->query;
    const char *chat_object = query->stream ? "chat.completion.chunk" : "chat.completion";
    char id[32];
    snprintf(id, sizeof id, "%scmpl-%016" PRIx64, query->chat ? "chat" : "", c->id);
    lap_print_open(json, NULL, '{');
    lap_print_text(json, "id", id);
    lap_print_text(json, "object", query->chat ? chat_object : "text_completion");
    lap_print_count(json, "created", (uint64_t)c->created);
    lap_print_text(json, "model", c->model);
    lap_print_open(json, "choices", '[');
    if (parts != USAGE) print_choice(c, json, parts);
    lap_print_close(json, ']');
    if (parts & USAGE)
        print_usage(c, json);
    else if (query->include_usage)
        lap_print_text(json, "usage", NULL);
    lap_print_close(json, '}');
}

static void print_event(lap_completion *c, FILE *file, part parts) {
    fputs("data: ", file);
    print_object(c, &(lap_printer){.file = file}, parts);
    fputc('\n', file);
}

void lap_completion_print(lap_completion *c, lap_printer *json) {
    if (!c->query->stream) {
        print_object(c, json, WHOLE);
        return;
    }
    if (!c->streaming && c->query->chat) print_event(c, json->file, OPENING);
    c->streaming = true;
    if (c->text.count || c->candidates.count) print_event(c, json->file, TEXT);
    if (c->stop == LAP_STOP_NONE) return;
    print_event(c, json->file, ENDING);
    if (c->query->include_usage) print_event(c, json->file, USAGE);
    fputs("data: [DONE]\n\n", json->file);
}

void lap_completion_fail(const lap_completion *c, lap_printer *json, const lap_refusal *refusal) {
    if (c->streaming) fputs("data: ", json->file);
    lap_print_refusal(json, refusal);
    if (c->streaming) fputc('\n', json->file);
}
