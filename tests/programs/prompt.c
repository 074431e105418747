// Makes many prompts in one process: `prompt TOKENIZER`. Each line of input gives one line of output.
//
//   {"template": TEXT, "messages": [{"role": TEXT, "content": TEXT}], "variables": TEXT, "max_tokens": N,
//    "no_generation_prompt": true, "no_lengths": true, "checked": true}  ->  the dropped count, "t" and the
//    text
//   in hex, and the ids; or "!", the status and the error
//
// Unless a request is "checked", its template need not use the messages.
#include <stdio.h>
#include <stdlib.h>

#include "lapilli/chat.h"
#include "text/read.h"

static lap_status make_prompt(const lap_template *chat_template, lap_arena *arena, const lap_json *request,
                              lap_prompt **prompt, lap_error *error) {
    const lap_json *list = lap_json_get(request, "messages");
    const size_t count = lap_json_count(list, LAP_JSON_ARRAY);
    lap_message *messages = LAP_NEW(arena, lap_message, count);
    for (size_t i = 0; i < count; i++) {
        const lap_text content = lap_json_text(lap_json_get(&list->items[i], "content"));
        messages[i] = (lap_message){lap_json_string(lap_json_get(&list->items[i], "role")), content.data,
                                    lap_json_flag(request, "no_lengths", false) ? 0 : content.length};
    }
    int64_t most = 0;
    lap_json_integer(lap_json_get(request, "max_tokens"), INT32_MIN, INT32_MAX, &most);
    const lap_prompt_options options = {
        sizeof options, (int32_t)most, lap_json_flag(request, "no_generation_prompt", false),
        lap_json_string(lap_json_get(request, "variables")), !lap_json_flag(request, "checked", false)};
    return lap_prompt_create(chat_template, messages, count, &options, prompt, error);
}

static void answer(const lap_tokenizer *tokenizer, const char *line) {
    lap_arena arena = {0};
    const lap_json *request;
    lap_template *chat_template;
    lap_prompt *prompt = NULL;
    lap_error error;
    if (lap_json_parse(&arena, line, strlen(line), &request, &error)) abort();
    if (lap_template_create(tokenizer, lap_json_string(lap_json_get(request, "template")), &chat_template,
                            &error) ||
        make_prompt(chat_template, &arena, request, &prompt, &error)) {
        printf("!%d %s", error.status, error.message);
    } else {
        printf("%zu t", prompt->dropped);
        for (size_t i = 0; i < prompt->length; i++) printf("%02x", (unsigned char)prompt->text[i]);
        for (size_t i = 0; i < prompt->count; i++) printf(" %d", prompt->tokens[i]);
    }
    lap_prompt_free(prompt);
    lap_template_free(chat_template);
    lap_arena_free(&arena);
}

int main(int argc, char **argv) {
    lap_tokenizer *tokenizer;
    lap_error error;
    if (argc != 2) return 2;
    if (lap_tokenizer_open(argv[1], &tokenizer, &error)) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, stdin) > 0; putchar('\n')) answer(tokenizer, line);
    free(line);
    lap_tokenizer_close(tokenizer);
    return 0;
}
