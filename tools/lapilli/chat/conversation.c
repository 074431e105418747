#include "chat/conversation.h"

#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "generation.h"
#include "state.h"

lap_status lap_conversation_check_variables(const lap_conversation *c, const char *variables,
                                            lap_error *error) {
    const lap_prompt_options options = {.size = sizeof options, .variables = variables};
    lap_template *empty;
    lap_prompt *prompt;
    LAP_TRY(lap_template_create(c->invocation->tokenizer, "", &empty, error));
    const lap_status status =
        lap_prompt_create(empty, &(lap_message){"user", "", 0}, 1, &options, &prompt, error);
    lap_prompt_free(prompt);
    lap_template_free(empty);
    return status;
}

static lap_status remember(lap_conversation *c, lap_message message, lap_error *error) {
    lap_bytes copy = {0};
    if (!LAP_RESERVE(&c->messages, 1) ||
        (message.length && !lap_bytes_append(&copy, message.content, message.length)))
        return LAP_NO_MEMORY(error);
    c->messages.items[c->messages.count++] = (lap_message){message.role, copy.items, copy.count};
    return LAP_OK;
}

// Sets the field to a lasting copy of the text, unless it has a value.
static lap_status fill_in(lap_conversation *c, const char *text, const char **field, lap_error *error) {
    if (*field || !text) return LAP_OK;
    *field = lap_arena_string(&c->invocation->arena, text);
    return *field ? LAP_OK : LAP_NO_MEMORY(error);
}

// The command line's system prompt and variables replace the saved ones.
static lap_status recall(lap_conversation *c, lap_error *error) {
    lap_invocation *invocation = c->invocation;
    const lap_saved_state_info *saved = lap_invocation_resumed(invocation);
    const bool has_system = saved->message_count && strcmp(saved->messages[0].role, "system") == 0;
    if (has_system)
        LAP_TRY(fill_in(c, saved->messages[0].content, &invocation->arguments.chat.system, error));
    LAP_TRY(fill_in(c, saved->variables, &invocation->arguments.chat.variables, error));
    for (size_t i = has_system + saved->dropped_messages; i < saved->message_count; i++) {
        lap_message message = {NULL, saved->messages[i].content, saved->messages[i].length};
        LAP_TRY(fill_in(c, saved->messages[i].role, &message.role, error));
        LAP_TRY(remember(c, message, error));
    }
    // While it is open, the old file would stay on the disk after /clear has replaced it.
    lap_saved_state_close(invocation->state);
    invocation->state = NULL;
    return LAP_OK;
}

lap_status lap_conversation_open(lap_conversation *c, lap_error *error) {
    if (!LAP_PUSH(&c->messages, (lap_message){0})) return LAP_NO_MEMORY(error);
    LAP_TRY(lap_invocation_open_model(c->invocation, error));
    LAP_TRY(lap_invocation_open_tokenizer(c->invocation, error));
    LAP_TRY(lap_invocation_open_template(c->invocation, &c->source, &c->chat_template, error));
    LAP_TRY(lap_conversation_check_variables(c, c->invocation->arguments.chat.variables, error));
    LAP_TRY(lap_invocation_resume(c->invocation, error));
    return recall(c, error);
}

static void forget(lap_conversation *c, size_t first, size_t count) {
    lap_message *messages = c->messages.items + first;
    for (size_t i = 0; i < count; i++) free((char *)messages[i].content);
    c->messages.count -= count;
    memmove(messages, messages + count, (c->messages.count - first) * sizeof *messages);
}

void lap_conversation_clear(lap_conversation *c) {
    if (c->messages.count) forget(c, 1, c->messages.count - 1);
    if (c->invocation->context) (void)lap_context_rewind(c->invocation->context, 0, NULL);
}

lap_status lap_conversation_save(lap_conversation *c, lap_error *error) {
    const char *system = c->invocation->arguments.chat.system;
    c->messages.items[0] = (lap_message){"system", system, 0};
    const lap_saved_state_info chat = {.messages = c->messages.items + !system,
                                       .message_count = c->messages.count - !system,
                                       .variables = c->invocation->arguments.chat.variables};
    return lap_invocation_save(c->invocation, &chat, error);
}

void lap_conversation_close(lap_conversation *c) {
    lap_conversation_clear(c);
    free(c->messages.items);
    lap_template_free(c->chat_template);
}

// Without the oldest `skipped` messages, and more if need be, which the prompt counts together.
static lap_status make_prompt(lap_conversation *c, size_t skipped, int32_t most, lap_prompt **prompt,
                              lap_error *error) {
    const char *system = c->invocation->arguments.chat.system;
    const lap_prompt_options options = {sizeof options, LAP_MAX(most, 1),
                                        .variables = c->invocation->arguments.chat.variables};
    lap_message *place = c->messages.items + skipped, covered = *place;
    *place = (lap_message){"system", system, system ? strlen(system) : 0};
    const lap_status status = lap_prompt_create(
        c->chat_template, place + !system, c->messages.count - skipped - !system, &options, prompt, error);
    *place = covered;
    if (status == LAP_OK) (*prompt)->dropped += skipped;
    return status;
}

// A quarter of the context is kept for the answer. Dropping a turn means reading the rest again, so when one
// must go, enough go to free half.
static lap_status fit_prompt(lap_conversation *c, lap_prompt **prompt, lap_error *error) {
    const int32_t length = lap_context_describe(c->invocation->context)->length;
    const int32_t most = c->invocation->arguments.generate.max_tokens,
                  room = most ? LAP_MIN(most, length / 4) : length / 4;
    lap_status status = make_prompt(c, 0, length - room, prompt, error);
    if (status == LAP_OK && (*prompt)->dropped) {
        lap_prompt_free(*prompt);
        status = make_prompt(c, 0, length / 2, prompt, error);
    }
    return status == LAP_ERROR_CONTEXT_FULL ? make_prompt(c, c->messages.count - 2, length, prompt, error)
                                            : status;
}

static lap_status answer(lap_conversation *c, const lap_prompt *prompt, lap_error *error) {
    const lap_invocation *invocation = c->invocation;
    lap_generation result = lap_generation_of(invocation, prompt->tokens, prompt->count);
    result.is_answer = true;
    result.dropped = prompt->dropped;
    lap_status status = lap_generation_run(invocation, &result, error);
    if (status == LAP_OK && result.text.count)
        status = remember(c, (lap_message){"assistant", result.text.items, result.text.count}, error);
    if (status == LAP_OK && result.text.count) status = lap_conversation_save(c, error);
    if (status == LAP_OK) {
        lap_generation_note_end(invocation, &result);
        if (c->verbose) lap_generation_note_speed(&result);
        if (invocation->arguments.json) lap_generation_print(invocation, &result);
        status = lap_output_flush(error);
    }
    lap_generation_free(&result);
    return status;
}

lap_status lap_conversation_turn(lap_conversation *c, const lap_bytes *text, lap_error *error) {
    lap_prompt *prompt;
    LAP_TRY(remember(c, (lap_message){"user", text->items, text->count}, error));
    lap_status status = fit_prompt(c, &prompt, error);
    if (status == LAP_OK && prompt->dropped) {
        forget(c, 1, prompt->dropped);
        fprintf(stderr, "the context of %d tokens is full, so the oldest %zu messages are forgotten\n",
                lap_context_describe(c->invocation->context)->length, prompt->dropped);
    }
    const size_t asked = c->messages.count;
    if (status == LAP_OK) status = answer(c, prompt, error);
    if (c->messages.count == asked) forget(c, asked - 1, 1); // it has no answer
    lap_prompt_free(prompt);
    return status;
}
