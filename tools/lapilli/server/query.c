#include "server/query.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "base/json.h"
#include "sampling.h"

#define WRONG(refusal, ...) LAP_REFUSE(refusal, LAP_HTTP_BAD_REQUEST, __VA_ARGS__)
#define MUST_BE(refusal, what) WRONG(refusal, "%s must be %s", (refusal)->param, what)
#define FIELD(name) .offset = offsetof(lap_query, name)

enum { MAX_STOPS = 16, MAX_STOP_BYTES = 1024, MAX_ALTERNATIVES = 20, PLAIN_MAX_TOKENS = 16 };

typedef struct parameter parameter;
typedef lap_status reader(const parameter *p, const lap_json *value, lap_query *query, lap_refusal *refusal);

struct parameter {
    const char *name;
    reader *read; // NULL if it has no bearing on the answer
    enum { BOTH, CHAT, PLAIN } endpoint;
    size_t offset;
    double low, high;
    const char *off; // of what is not supported, the value that asks for nothing
};

static bool is_word(const lap_json *value, const char *word) {
    return lap_json_string(value) && value->count == strlen(word) && strcmp(value->string, word) == 0;
}

static void print_exactly(lap_printer *json, double number) {
    char digits[32];
    snprintf(digits, sizeof digits, "%.17g", number);
    lap_print_digits(json, NULL, isfinite(number) ? digits : "null");
}

static void print_value(lap_printer *json, const lap_json *value) {
    bool object = value->kind == LAP_JSON_OBJECT;
    switch (value->kind) {
    case LAP_JSON_NULL: lap_print_text(json, NULL, NULL); return;
    case LAP_JSON_BOOL: lap_print_bool(json, NULL, value->boolean); return;
    case LAP_JSON_NUMBER: print_exactly(json, value->number); return;
    case LAP_JSON_DIGITS: lap_print_digits(json, NULL, value->string); return;
    case LAP_JSON_STRING: lap_print_bytes(json, NULL, value->string, value->count); return;
    default: lap_print_open(json, NULL, object ? '{' : '[');
    }
    for (size_t i = 0; i < value->count; i++) {
        if (object) lap_print_key(json, value->members[i].key.string, value->members[i].key.count);
        print_value(json, object ? &value->members[i].value : &value->items[i]);
    }
    lap_print_close(json, object ? '}' : ']');
}

static lap_status spell(const lap_json *value, lap_arena *arena, const char **text, lap_refusal *refusal) {
    lap_reply printed;
    if (!lap_reply_open(&printed)) return LAP_NO_MEMORY(&refusal->error);
    printed.json.depth = 1; // or a newline would follow
    print_value(&printed.json, value);
    lap_reply_close(&printed);
    *text = printed.text ? lap_arena_string(arena, printed.text) : NULL;
    free(printed.text);
    return *text ? LAP_OK : LAP_NO_MEMORY(&refusal->error);
}

static lap_status unsupported(lap_refusal *refusal, const char *name) {
    refusal->param = name;
    refusal->code = "unsupported_parameter";
    return WRONG(refusal, "the parameter %.64s is not supported", name ? name : "");
}

static lap_status read_off(const parameter *p, const lap_json *value, lap_query *query,
                           lap_refusal *refusal) {
    const char *text;
    LAP_TRY(spell(value, &query->arena, &text, refusal));
    if (strcmp(text, p->off) == 0) return LAP_OK;
    refusal->code = "unsupported_parameter";
    return WRONG(refusal, "the parameter %s is not supported, except as %s", p->name, p->off);
}

static lap_status read_tool_choice(const parameter *p, const lap_json *value, lap_query *query,
                                   lap_refusal *refusal) {
    return is_word(value, "auto") ? LAP_OK : read_off(p, value, query, refusal); // there are none to choose
}

static lap_status read_flag(const parameter *p, const lap_json *value, lap_query *query,
                            lap_refusal *refusal) {
    if (value->kind != LAP_JSON_BOOL) return MUST_BE(refusal, "true or false");
    *((bool *)query + p->offset) = value->boolean;
    return LAP_OK;
}

static lap_status read_real(const parameter *p, const lap_json *value, lap_query *query,
                            lap_refusal *refusal) {
    if (value->kind != LAP_JSON_NUMBER || !(value->number >= p->low && value->number <= p->high))
        return WRONG(refusal, "%s must be a number from %g to %g", p->name, p->low, p->high);
    *(float *)((char *)query + p->offset) = (float)value->number;
    return LAP_OK;
}

static lap_status read_whole(const parameter *p, const lap_json *value, lap_query *query,
                             lap_refusal *refusal) {
    int64_t number;
    if (!lap_json_integer(value, (int64_t)p->low, (int64_t)p->high, &number))
        return WRONG(refusal, "%s must be a whole number from %.0f to %.0f", p->name, p->low, p->high);
    *(int32_t *)((char *)query + p->offset) = (int32_t)LAP_MAX(number, 0);
    return LAP_OK;
}

// A plain completion's `logprobs` is the number of alternatives.
static lap_status read_logprobs(const parameter *p, const lap_json *value, lap_query *query,
                                lap_refusal *refusal) {
    query->generate.logprobs = value->kind != LAP_JSON_BOOL || value->boolean;
    return query->generate.logprobs ? read_whole(p, value, query, refusal) : LAP_OK;
}

static lap_status read_seed(const parameter *p, const lap_json *value, lap_query *query,
                            lap_refusal *refusal) {
    (void)p;
    if (value->kind == LAP_JSON_DIGITS && lap_seed_parse(value->string, &query->generate.seed)) return LAP_OK;
    int64_t number;
    if (!lap_json_integer(value, INT64_MIN, INT64_MAX, &number))
        return MUST_BE(refusal, "a whole number of up to 64 bits");
    query->generate.seed = (uint64_t)number;
    return LAP_OK;
}

static lap_status read_stop(const parameter *p, const lap_json *value, lap_query *query,
                            lap_refusal *refusal) {
    bool list = value->kind == LAP_JSON_ARRAY;
    const char **texts = LAP_NEW(&query->arena, const char *, MAX_STOPS + 1);
    if (!texts) return LAP_NO_MEMORY(&refusal->error);
    query->generate.stop_texts = texts;
    for (size_t i = 0; i < (list ? value->count : 1); i++) {
        const lap_json *text = list ? &value->items[i] : value;
        if (i == MAX_STOPS || !lap_json_string(text) || text->count > MAX_STOP_BYTES ||
            strlen(text->string) < text->count)
            return WRONG(refusal,
                         "%s must be a string or a list of up to %d, each within %d bytes and without NUL",
                         p->name, MAX_STOPS, MAX_STOP_BYTES);
        if (text->count) *texts++ = text->string;
    }
    return LAP_OK;
}

// Refuses the members that are not `known`, which ends with NULL, unless they are null, false or empty.
static lap_status check_members(const lap_json *object, const char *const *known, lap_query *query,
                                lap_refusal *refusal) {
    for (const lap_json_member *m = object->members; m < object->members + object->count; m++) {
        lap_json_kind kind = m->value.kind;
        bool off = kind == LAP_JSON_BOOL ? !m->value.boolean : kind != LAP_JSON_NUMBER && !m->value.count;
        const char *const *name = known;
        while (*name && !is_word(&m->key, *name)) name++;
        if (!off && !*name)
            return unsupported(refusal,
                               lap_arena_format(&query->arena, "%s.%.64s", refusal->param, m->key.string));
    }
    return LAP_OK;
}

static lap_status read_stream_options(const parameter *p, const lap_json *value, lap_query *query,
                                      lap_refusal *refusal) {
    if (value->kind != LAP_JSON_OBJECT) return MUST_BE(refusal, "an object");
    LAP_TRY(
        check_members(value, (const char *[]){"include_usage", "include_obfuscation", NULL}, query, refusal));
    const lap_json *usage = lap_json_get(value, "include_usage");
    refusal->param = "stream_options.include_usage";
    return usage ? read_flag(p, usage, query, refusal) : LAP_OK;
}

static lap_status read_variables(const parameter *p, const lap_json *value, lap_query *query,
                                 lap_refusal *refusal) {
    (void)p;
    if (value->kind != LAP_JSON_OBJECT) return MUST_BE(refusal, "an object");
    return spell(value, &query->arena, &query->variables, refusal);
}

static lap_status read_prompt(const parameter *p, const lap_json *value, lap_query *query,
                              lap_refusal *refusal) {
    (void)p;
    const char *forms = "one string, or one list of token ids";
    const lap_json *first = lap_json_at(value, 0);
    if (first && value->count == 1 && first->kind != LAP_JSON_NUMBER) value = first;
    if (value->kind == LAP_JSON_STRING) {
        query->text = (lap_span){.text = value->string, .length = value->count};
        return LAP_OK;
    }
    if (value->kind != LAP_JSON_ARRAY || !value->count) return MUST_BE(refusal, forms);
    query->tokens = (lap_tokens){LAP_NEW(&query->arena, int32_t, value->count), value->count};
    if (!query->tokens.ids) return LAP_NO_MEMORY(&refusal->error);
    for (size_t i = 0; i < value->count; i++) {
        int64_t id;
        if (!lap_json_integer(&value->items[i], 0, INT32_MAX, &id)) return MUST_BE(refusal, forms);
        query->tokens.ids[i] = (int32_t)id;
    }
    return LAP_OK;
}

static lap_status join_parts(const lap_json *parts, lap_message *message, lap_arena *arena,
                             lap_refusal *refusal) {
    size_t size = 1;
    for (const lap_json *part = parts->items; part < parts->items + parts->count; part++) {
        const lap_json *text = lap_json_get(part, "text"), *type = lap_json_get(part, "type");
        if (!is_word(type, "text") || !lap_json_string(text))
            return WRONG(refusal, "%s has a part of type '%.32s'; only \"text\" with a string is supported",
                         refusal->param, lap_json_string(type) ? type->string : "");
        size += text->count + 1;
    }
    char *joined = LAP_NEW(arena, char, size);
    if (!joined) return LAP_NO_MEMORY(&refusal->error);
    message->content = joined;
    for (size_t i = 0; i < parts->count; i++) {
        const lap_json *text = lap_json_get(&parts->items[i], "text");
        if (i) joined[message->length++] = '\n';
        memcpy(joined + message->length, text->string, text->count);
        message->length += text->count;
    }
    return LAP_OK;
}

// A template prints the role as it is, so it cannot be just any text.
static lap_status read_message(const lap_json *value, lap_message *message, lap_query *query,
                               lap_refusal *refusal) {
    const lap_json *role = lap_json_get(value, "role"), *content = lap_json_get(value, "content");
    bool system = is_word(role, "system") || is_word(role, "developer"), ours = is_word(role, "assistant");
    if (!system && !ours && !is_word(role, "user"))
        return MUST_BE(refusal, "an object whose role is system, developer, user or assistant");
    LAP_TRY(check_members(value, (const char *[]){"role", "content", "name", "annotations", NULL}, query,
                          refusal));
    *message = (lap_message){.role = system ? "system" : role->string, .content = ""};
    if (!content && ours) return LAP_OK;
    if (lap_json_is(content, LAP_JSON_ARRAY)) return join_parts(content, message, &query->arena, refusal);
    if (!content || content->kind != LAP_JSON_STRING)
        return WRONG(refusal, "%s.content must be a string or a list of text parts", refusal->param);
    message->content = content->string;
    message->length = content->count;
    return LAP_OK;
}

static lap_status read_messages(const parameter *p, const lap_json *value, lap_query *query,
                                lap_refusal *refusal) {
    if (!lap_json_at(value, 0)) return MUST_BE(refusal, "a list that is not empty");
    query->messages = LAP_NEW(&query->arena, lap_message, value->count);
    query->message_count = value->count;
    for (size_t i = 0; i < value->count; i++) {
        refusal->param = lap_arena_format(&query->arena, "%s[%zu]", p->name, i);
        if (!query->messages || !refusal->param) return LAP_NO_MEMORY(&refusal->error);
        LAP_TRY(read_message(&value->items[i], &query->messages[i], query, refusal));
    }
    return LAP_OK;
}

static const parameter parameters[] = {
    {"messages", read_messages, .endpoint = CHAT},
    {"prompt", read_prompt, .endpoint = PLAIN},
    {"max_tokens", read_whole, FIELD(generate.max_tokens), 1, .high = INT32_MAX},
    {"max_completion_tokens", read_whole, FIELD(generate.max_tokens), 1, .high = INT32_MAX},
    {"temperature", read_real, FIELD(generate.temperature), .high = 100},
    {"top_p", read_real, FIELD(generate.top_p), .high = 1},
    {"top_k", read_whole, FIELD(generate.top_k), -1, .high = INT32_MAX},
    {"min_p", read_real, FIELD(generate.min_p), .high = 1},
    {"repeat_penalty", read_real, FIELD(generate.repeat_penalty), 0.01, .high = 100},
    {"repetition_penalty", read_real, FIELD(generate.repeat_penalty), 0.01, .high = 100},
    {"presence_penalty", read_real, FIELD(generate.presence_penalty), -2, .high = 2},
    {"frequency_penalty", read_real, FIELD(generate.frequency_penalty), -2, .high = 2},
    {"seed", .read = read_seed},
    {"stop", .read = read_stop},
    {"ignore_eos", read_flag, FIELD(generate.ignore_stop_tokens)},
    {"stream", read_flag, FIELD(stream)},
    {"stream_options", read_stream_options, FIELD(include_usage)},
    {"logprobs", read_flag, CHAT, FIELD(generate.logprobs)},
    {"top_logprobs", read_whole, CHAT, FIELD(generate.alternatives), .high = MAX_ALTERNATIVES},
    {"logprobs", read_logprobs, PLAIN, FIELD(generate.alternatives), .high = MAX_ALTERNATIVES},
    {"chat_template_kwargs", read_variables, .endpoint = CHAT},

    {.name = "model"},
    {.name = "user"},
    {.name = "metadata"},
    {.name = "safety_identifier"},
    {.name = "prompt_cache_key"},
    {.name = "prompt_cache_options"},
    {.name = "prompt_cache_retention"},
    {.name = "parallel_tool_calls"},
    {.name = "prediction"},
    {.name = "service_tier"},
    {.name = "store"},

    {"n", read_off, .off = "1"},
    {"best_of", read_off, .off = "1"},
    {"echo", read_off, .off = "false"},
    {"suffix", read_off, .off = "\"\""},
    {"logit_bias", read_off, .off = "{}"},
    {"tools", read_off, .off = "[]"},
    {"functions", read_off, .off = "[]"},
    {"tool_choice", read_tool_choice, .off = "\"none\""},
    {"function_call", read_tool_choice, .off = "\"none\""},
    {"response_format", read_off, .off = "{\"type\": \"text\"}"},
    {"modalities", read_off, .off = "[\"text\"]"},
    {"verbosity", read_off, .off = "\"medium\""},
};

static lap_status read_member(const lap_json_member *member, lap_query *query, lap_refusal *refusal) {
    if (member->value.kind == LAP_JSON_NULL) return LAP_OK;
    for (const parameter *p = parameters; p < parameters + LAP_COUNT(parameters); p++) {
        if (!is_word(&member->key, p->name) || p->endpoint == (query->chat ? PLAIN : CHAT)) continue;
        refusal->param = p->name;
        return p->read ? p->read(p, &member->value, query, refusal) : LAP_OK;
    }
    return unsupported(refusal, member->key.string);
}

lap_status lap_query_read(lap_query *query, const lap_bytes *body, lap_refusal *refusal) {
    lap_generate_options *generate = &query->generate;
    const lap_json *root;
    lap_error error;
    if (lap_json_parse_exactly(&query->arena, body->items, body->count, &root, &error) != LAP_OK)
        return WRONG(refusal, "the body: %s", error.message);
    if (root->kind != LAP_JSON_OBJECT) return WRONG(refusal, "the body must be a JSON object");
    generate->max_tokens = query->chat ? 0 : PLAIN_MAX_TOKENS;
    for (size_t i = 0; i < root->count; i++) LAP_TRY(read_member(&root->members[i], query, refusal));
    refusal->param = query->chat ? "messages" : "prompt";
    if (!lap_json_get(root, refusal->param)) return MUST_BE(refusal, "given");
    refusal->param = "top_logprobs";
    if (generate->alternatives && !generate->logprobs)
        return MUST_BE(refusal, "given with \"logprobs\": true");
    refusal->param = NULL;
    return LAP_OK;
}
