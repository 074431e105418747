#include <stdlib.h>

#include "base/arith.h"
#include "fuzz.h"
#include "lapilli/chat.h"
#include "text/tokenizer.h"

enum { MARKER = 256 };

// A token for each byte, and a special one that only the messages spell.
static lap_tokenizer *make_tokenizer(void) {
    lap_tokenizer *tokenizer = lap_tokenizer_create();
    tokenizer->byte_level = true;
    for (size_t id = 0; id < MARKER; id++)
        if (lap_token_set(tokenizer, id, (lap_text){&(char){(char)id}, 1}, LAP_TOKEN_NORMAL, NULL)) abort();
    if (lap_token_set(tokenizer, MARKER, lap_text_of("<|秘密|>"), LAP_TOKEN_CONTROL, NULL) ||
        lap_tokenizer_finish(tokenizer, NULL))
        abort();
    return tokenizer;
}

static void check_prompt(const lap_template *chat_template, const char *source) {
    const char *text = " a<|秘密|>é\n</think>'b' ";
    const lap_message messages[] = {{"system", text, strlen(text)},
                                    {"user", text, strlen(text)},
                                    {"assistant", text, strlen(text)},
                                    {"user", text, strlen(text)}};
    const lap_prompt_options options = {.size = sizeof options,
                                        .variables = "{\"n\": 3, \"d\": {\"a\": [1.5, null]}}",
                                        .allow_unused_messages = strlen(source) % 2};
    lap_prompt *prompt;
    if (lap_prompt_create(chat_template, messages, LAP_COUNT(messages), &options, &prompt, &(lap_error){0}))
        return;
    if (lap_utf8_check((lap_text){prompt->text, prompt->length}) != prompt->length) abort();
    const bool may_spell_it = strstr(source, "秘") || strstr(source, "\\u79") || strstr(source, "\\U");
    if (!may_spell_it && prompt->count != prompt->length) abort();
    lap_prompt_free(prompt);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static lap_tokenizer *tokenizer;
    if (!tokenizer) tokenizer = make_tokenizer();
    char *source = strndup((const char *)data, size);
    lap_template *chat_template;
    if (source && lap_template_create(tokenizer, source, &chat_template, &(lap_error){0}) == LAP_OK) {
        check_prompt(chat_template, source);
        lap_template_free(chat_template);
    }
    free(source);
    return 0;
}
