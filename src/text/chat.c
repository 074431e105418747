// Conversations to prompts: runs the template, encodes its output, and drops turns until that fits.
#include "lapilli/chat.h"

#include <stdlib.h>

#include "base/json.h"
#include "base/options.h"
#include "text/encode.h"
#include "text/jinja/value.h"
#include "text/markers.h"

struct lap_template {
    const lap_tokenizer *tokenizer;
    const char *source; // while it is parsed
    const jinja_node *tree;
    bool *markup; // by id
    lap_arena arena;
};

typedef struct request {
    const lap_template *chat_template;
    const lap_message *messages;
    size_t count;
    lap_prompt_options options;
    size_t preamble, dropped;   // the leading system messages, and how many after them are left out
    const lap_message *altered; // one that is rendered with other content, or NULL
    lap_text text;
    uint8_t *literal; // as in lap_added_search
} request;

static void parse(jinja *j, void *user) {
    lap_template *chat_template = user;
    const lap_text source = lap_skip_byte_order_mark(chat_template->source, strlen(chat_template->source));
    chat_template->tree = lap_jinja_parse(j, source.data);
    chat_template->markup = JINJA_NEW(j, bool, chat_template->tokenizer->tokens.count);
    if (!lap_markup_find(chat_template->tokenizer, source, chat_template->markup))
        lap_jinja_fail(j, LAP_ERROR_MEMORY, "out of memory");
}

lap_status lap_template_create(const lap_tokenizer *tokenizer, const char *source,
                               lap_template **chat_template, lap_error *error) {
    *chat_template = NULL;
    if (!source) source = tokenizer->info.chat_template;
    if (!source)
        return LAP_FAIL(
            error, LAP_ERROR_UNSUPPORTED,
            "the model has no chat template; use its instruction-tuned variant, or give a template");
    lap_template *made = calloc(1, sizeof *made);
    if (!made) return LAP_NO_MEMORY(error);
    *made = (lap_template){.tokenizer = tokenizer, .source = source};
    jinja j = {.error = error};
    const lap_status status = lap_jinja_attempt(&j, parse, made);
    made->arena = j.arena;
    if (status != LAP_OK) lap_template_free(made);
    *chat_template = status == LAP_OK ? made : NULL;
    return status;
}

void lap_template_free(lap_template *chat_template) {
    if (chat_template) lap_arena_free(&chat_template->arena);
    free(chat_template);
}

static void define(jinja *j, jinja_value *dict, const char *name, jinja_value value) {
    lap_jinja_put(j, dict, lap_jinja_string(j, name), value);
}

static jinja_value from_json(jinja *j, const lap_json *json) {
    jinja_value value = {.kind = json->kind == LAP_JSON_ARRAY ? JINJA_LIST : JINJA_DICT};
    int64_t whole;
    switch (json->kind) {
    case LAP_JSON_NULL: return JINJA_EMPTY(NONE);
    case LAP_JSON_BOOL: return jinja_bool(json->boolean);
    case LAP_JSON_NUMBER:
        return lap_json_integer(json, INT64_MIN, INT64_MAX, &whole) ? jinja_int(whole)
                                                                    : jinja_float(json->number);
    case LAP_JSON_STRING: return lap_jinja_decode(j, (lap_text){json->string, json->count}, 0);
    case LAP_JSON_ARRAY:
        for (size_t i = 0; i < json->count; i++) lap_jinja_push(j, &value, from_json(j, &json->items[i]));
        return value;
    default:
        for (size_t i = 0; i < json->count; i++)
            lap_jinja_put(j, &value, from_json(j, &json->members[i].key),
                          from_json(j, &json->members[i].value));
        return value;
    }
}

static void define_given(jinja *j, jinja_value *variables, const char *text) {
    const lap_json *json;
    lap_error cause;
    if (lap_json_parse(&j->arena, text, strlen(text), &json, &cause) != LAP_OK)
        lap_jinja_fail(j, LAP_ERROR_ARGUMENT, "the template's variables: %s", cause.message);
    if (json->kind != LAP_JSON_OBJECT)
        lap_jinja_fail(j, LAP_ERROR_ARGUMENT, "the template's variables are not a JSON object");
    for (size_t i = 0; i < json->count; i++) {
        const jinja_value name = from_json(j, &json->members[i].key);
        if (lap_jinja_is(name, "messages"))
            lap_jinja_fail(j, LAP_ERROR_ARGUMENT, "the template's variables cannot replace \"messages\"");
        lap_jinja_put(j, variables, name, from_json(j, &json->members[i].value));
    }
}

static lap_text content_of(const lap_message *message) {
    if (message->length) return (lap_text){message->content, message->length};
    return lap_text_of(message->content ? message->content : "");
}

static bool has_role(const lap_message *message, const char *role) {
    return strcmp(message->role, role) == 0;
}

static bool is_answer(const lap_message *message) {
    return has_role(message, "assistant") || has_role(message, "model");
}

// A noncharacter, which no trimming or splitting can leave of a text that lacks it.
static lap_text other_than(lap_text content) {
    const lap_text other = lap_text_of("\xef\xb7\x90");
    return memmem(content.data, content.length, other.data, other.length) ? lap_text_of("x") : other;
}

// Templates build markers from a role, as in '<|' + role + '|>', so a plain word is not literal. Any other
// is. The markup in an answer is the model's own.
static jinja_value message_value(jinja *j, const request *r, const lap_message *message) {
    static const char word[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
    const uint32_t no_special = LAP_NO_SPECIAL << JINJA_MARK_SHIFT,
                   plain = no_special | LAP_NO_MARKUP << JINJA_MARK_SHIFT;
    const lap_text role = lap_text_of(message->role), content = content_of(message);
    jinja_value dict = JINJA_EMPTY(DICT);
    define(j, &dict, "role", lap_jinja_decode(j, role, strspn(role.data, word) == role.length ? 0 : plain));
    define(j, &dict, "content",
           lap_jinja_decode(j, message == r->altered ? other_than(content) : content,
                            is_answer(message) ? no_special : plain));
    return dict;
}

static jinja_value variables_of(jinja *j, const request *r) {
    const lap_tokenizer *tokenizer = r->chat_template->tokenizer;
    jinja_value variables = JINJA_EMPTY(DICT), messages = JINJA_EMPTY(LIST);
    for (size_t i = 0; i < r->count; i++)
        if (i < r->preamble || i >= r->preamble + r->dropped)
            lap_jinja_push(j, &messages, message_value(j, r, &r->messages[i]));
    define(j, &variables, "messages", messages);
    define(j, &variables, "add_generation_prompt", jinja_bool(!r->options.no_generation_prompt));
    define(j, &variables, "tools", JINJA_EMPTY(NONE));
    define(j, &variables, "documents", JINJA_EMPTY(NONE));
    for (const lap_token_role *role = tokenizer->roles; role < tokenizer->roles + tokenizer->role_count;
         role++)
        if (role->text) define(j, &variables, role->name, lap_jinja_string(j, role->text));
    if (r->options.variables) define_given(j, &variables, r->options.variables);
    return variables;
}

static void render(jinja *j, void *user) {
    request *r = user;
    const jinja_value output = lap_jinja_render(j, r->chat_template->tree, variables_of(j, r));
    r->text = lap_jinja_encode(j, output);
    r->literal = NULL;
    for (size_t i = 0, at = 0, length; i < output.count; i++, at += length) {
        const uint8_t marks = (uint8_t)(output.characters[i] >> JINJA_MARK_SHIFT);
        length = lap_utf8_next(r->text, at, &(int32_t){0});
        if (marks && !r->literal) r->literal = JINJA_NEW(j, uint8_t, r->text.length);
        if (marks) memset(r->literal + at, marks, length);
    }
}

// One allocation holds the prompt, its tokens and its text.
static lap_status pack(const request *r, lap_tokens tokens, lap_prompt **prompt, lap_error *error) {
    *prompt = malloc(sizeof **prompt + tokens.count * sizeof *tokens.ids + r->text.length + 1);
    if (!*prompt) return LAP_NO_MEMORY(error);
    int32_t *ids = (int32_t *)(*prompt + 1);
    if (tokens.count) memcpy(ids, tokens.ids, tokens.count * sizeof *ids);
    const char *text = memcpy(ids + tokens.count, r->text.data, r->text.length + 1);
    **prompt = (lap_prompt){text, r->text.length, ids, tokens.count, r->dropped};
    return LAP_OK;
}

static bool is_blank(lap_text text) {
    while (text.length && text.data[0] && strchr(" \t\r\n", text.data[0]))
        text = lap_text_slice(text, 1, text.length);
    return !text.length;
}

// A message is lost if the prompt stays the same when its content changes.
static lap_status check_used(request r, const lap_message *message, lap_error *error) {
    if (!message || is_blank(content_of(message))) return LAP_OK;
    const lap_text before = r.text;
    jinja j = {.error = &(lap_error){0}};
    r.altered = message;
    const bool lost = lap_jinja_attempt(&j, render, &r) == LAP_OK && lap_text_equals(before, r.text);
    lap_arena_free(&j.arena);
    if (!lost) return LAP_OK;
    if (has_role(message, "user"))
        return LAP_FAIL(error, LAP_ERROR_FORMAT,
                        "the chat template leaves out the user's message; give one in Jinja that prints the "
                        "`content` of its `messages`");
    return LAP_FAIL(error, LAP_ERROR_ARGUMENT,
                    "the chat template leaves out message %zu, whose role is \"%.64s\"; put its text into a "
                    "message of the user",
                    (size_t)(message - r.messages) + 1, message->role);
}

static const lap_message *last_with(const request *r, const char *role) {
    for (size_t i = r->count; i-- > 0;)
        if (has_role(&r->messages[i], role)) return &r->messages[i];
    return NULL;
}

// Each takes another rendering, so the first and the last system message stand for any between them.
// Templates do drop old turns and reasoning on purpose.
static lap_status check_messages_used(const request *r, lap_error *error) {
    const lap_message *user = last_with(r, "user"), *system = last_with(r, "system"),
                      *last = &r->messages[r->count - 1];
    LAP_TRY(check_used(*r, user, error));
    LAP_TRY(check_used(*r, system, error));
    if (r->preamble && system != r->messages) LAP_TRY(check_used(*r, r->messages, error));
    return last == user || last == system || is_answer(last) ? LAP_OK : check_used(*r, last, error);
}

// Replaces `*prompt` if the new one fits.
static lap_status try_without(request *r, size_t dropped, lap_prompt **prompt, size_t *count,
                              lap_error *error) {
    jinja j = {.error = error};
    lap_tokens tokens = {0};
    r->dropped = dropped;
    lap_status status = lap_jinja_attempt(&j, render, r);
    if (status == LAP_OK && !dropped && !r->options.allow_unused_messages)
        status = check_messages_used(r, error);
    if (status == LAP_OK)
        status = lap_encode_prompt(r->chat_template->tokenizer, r->text, r->literal, r->chat_template->markup,
                                   &tokens, error);
    *count = tokens.count;
    if (status == LAP_OK && (!r->options.max_tokens || tokens.count <= (size_t)r->options.max_tokens)) {
        lap_prompt_free(*prompt);
        status = pack(r, tokens, prompt, error);
    }
    lap_tokens_free(&tokens);
    lap_arena_free(&j.arena);
    return status;
}

// How many messages the first `turns` turns have, or 0 if none would be left. A turn starts with the user.
static size_t messages_in(const request *r, size_t turns) {
    for (size_t i = r->preamble + 1; i < r->count; i++)
        if (has_role(&r->messages[i], "user") && --turns == 0) return i - r->preamble;
    return 0;
}

// Bisects for the fewest turns to leave out.
static lap_status fit(request *r, lap_prompt **prompt, lap_error *error) {
    size_t count, too_few = 0, enough = r->count;
    LAP_TRY(try_without(r, 0, prompt, &count, error));
    if (*prompt) return LAP_OK;
    while (enough - too_few > 1) {
        const size_t turns = too_few + (enough - too_few) / 2, dropped = messages_in(r, turns);
        if (dropped) LAP_TRY(try_without(r, dropped, prompt, &count, error));
        *(!dropped || (*prompt && (*prompt)->dropped == dropped) ? &enough : &too_few) = turns;
    }
    if (*prompt) return LAP_OK;
    return LAP_FAIL(
        error, LAP_ERROR_CONTEXT_FULL,
        "the last turn makes a prompt of %zu tokens, and there is room for %d; shorten it, or use a "
        "longer context",
        count, r->options.max_tokens);
}

static lap_status check(const request *r, lap_error *error) {
    if (!r->count) return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "the conversation has no messages");
    if (r->options.max_tokens < 0) return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "max_tokens is negative");
    for (size_t i = 0; i < r->count; i++) {
        const lap_message *message = &r->messages[i];
        const lap_text content = content_of(message);
        if (!message->role || !content.data)
            return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "message %zu lacks its role or its content", i + 1);
        if (lap_utf8_check(lap_text_of(message->role)) < strlen(message->role) ||
            lap_utf8_check(content) < content.length)
            return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "message %zu is not valid UTF-8; convert it to UTF-8",
                            i + 1);
    }
    return LAP_OK;
}

lap_status lap_prompt_create(const lap_template *chat_template, const lap_message *messages, size_t count,
                             const lap_prompt_options *options, lap_prompt **prompt, lap_error *error) {
    request r = {.chat_template = chat_template, .messages = messages, .count = count};
    *prompt = NULL;
    LAP_TRY(lap_options_read(options, &r.options, sizeof r.options, error));
    LAP_TRY(check(&r, error));
    while (r.preamble < count && has_role(&messages[r.preamble], "system")) r.preamble++;
    const lap_status status = fit(&r, prompt, error);
    if (status != LAP_OK) {
        lap_prompt_free(*prompt);
        *prompt = NULL;
    }
    return status;
}

void lap_prompt_free(lap_prompt *prompt) {
    free(prompt);
}
