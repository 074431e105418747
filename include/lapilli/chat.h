// Conversations, turned into prompts by a model's chat template.
#ifndef LAPILLI_CHAT_H
#define LAPILLI_CHAT_H

#include "lapilli/tokenizer.h"

// This struct never grows.
typedef struct lap_message {
    const char *role; // such as "system", "user" or "assistant"
    // UTF-8. Special tokens spelled out in it stay plain text. So does the template's other markup, such as
    // <think>, unless the message is the assistant's.
    const char *content;
    size_t length; // if 0, the content ends at its NUL, or is NULL
} lap_message;

// A parsed template. It is immutable, and may be shared between threads.
typedef struct lap_template lap_template;

// `source` is Jinja, or NULL for the tokenizer's own. The tokenizer must outlive the template.
LAP_API lap_status lap_template_create(const lap_tokenizer *tokenizer, const char *source,
                                       lap_template **chat_template, lap_error *error);
LAP_API void lap_template_free(lap_template *chat_template);

typedef struct lap_prompt_options {
    size_t size;
    // Most tokens in the prompt. Past it, the oldest turns are left out, though never a leading system
    // message or the last turn; if that is not enough, the call fails with LAP_ERROR_CONTEXT_FULL.
    int32_t max_tokens;
    bool no_generation_prompt; // leaves out the opening of the assistant's answer
    const char *variables;     // a JSON object with more for the template, such as {"enable_thinking": false}
    // By default, a template that leaves out a system message or the user's last one is an error.
    bool allow_unused_messages;
} lap_prompt_options;

typedef struct lap_prompt {
    const char *text; // NUL-terminated
    size_t length;
    const int32_t *tokens;
    size_t count;
    size_t dropped; // messages that were left out
} lap_prompt;

// Messages that the template itself refuses give LAP_ERROR_ARGUMENT, with its words.
LAP_API lap_status lap_prompt_create(const lap_template *chat_template, const lap_message *messages,
                                     size_t count, const lap_prompt_options *options, lap_prompt **prompt,
                                     lap_error *error);
LAP_API void lap_prompt_free(lap_prompt *prompt);

#endif
