#include "chat/slash.h"

#include <string.h>

#include "base/arith.h"
#include "input.h"

typedef lap_status action(lap_conversation *c, const char *value, lap_error *error);
static action help;

static lap_status leave(lap_conversation *c, const char *value, lap_error *error) {
    (void)value, (void)error;
    c->ended = true;
    return LAP_OK;
}

static lap_status clear(lap_conversation *c, const char *value, lap_error *error) {
    (void)value;
    lap_conversation_clear(c);
    lap_editor_forget(c->editor);
    LAP_TRY(lap_conversation_save(c, error));
    fputs("the conversation is cleared\n", stderr);
    return LAP_OK;
}

// An empty value is none.
static lap_status keep(lap_conversation *c, const char *value, const char **field, lap_error *error) {
    *field = *value ? lap_arena_string(&c->invocation->arena, lap_skip_byte_order_mark(value)) : NULL;
    return *field || !*value ? lap_conversation_save(c, error) : LAP_NO_MEMORY(error);
}

static lap_status set_system(lap_conversation *c, const char *value, lap_error *error) {
    return keep(c, value, &c->invocation->arguments.chat.system, error);
}

static lap_status set_variables(lap_conversation *c, const char *value, lap_error *error) {
    if (*value) LAP_TRY(lap_conversation_check_variables(c, value, error));
    return keep(c, value, &c->invocation->arguments.chat.variables, error);
}

// What follows these words in the line, or NULL if it starts otherwise.
static const char *after(const char *line, const char *words) {
    const size_t length = strlen(words);
    if (strncmp(line, words, length) != 0 || !strchr(" \n", line[length])) return NULL;
    return line + length + strspn(line + length, " \n");
}

static lap_status set_parameter(lap_conversation *c, const char *value, lap_error *error) {
    static const char names[][2][17] = {
        {"temperature", "--temp"},
        {"top_k", "--top-k"},
        {"top_p", "--top-p"},
        {"min_p", "--min-p"},
        {"repeat_penalty", "--repeat-penalty"},
        {"num_predict", "--max-tokens"},
        {"seed", "--seed"},
    };
    for (size_t i = 0; i < LAP_COUNT(names); i++) {
        const char *number = after(value, names[i][0]);
        if (number)
            return lap_arguments_set(&lap_command_chat, names[i][1], number, &c->invocation->arguments,
                                     error);
    }
    return LAP_FAIL(
        error, LAP_ERROR_ARGUMENT,
        "the parameters are temperature, top_k, top_p, min_p, repeat_penalty, num_predict and seed");
}

static lap_status set_verbose(lap_conversation *c, const char *value, lap_error *error) {
    (void)error;
    c->verbose = *value;
    return LAP_OK;
}

static lap_status show(lap_conversation *c, const char *value, lap_error *error) {
    (void)error;
    const char *system = c->invocation->arguments.chat.system;
    if (strcmp(value, "system") == 0) fprintf(stderr, "%s\n", system ? system : "there is no system prompt");
    if (strcmp(value, "template") == 0) fprintf(stderr, "%s\n", c->source);
    if (strcmp(value, "info") != 0) return LAP_OK;
    const lap_model_info *model = lap_model_describe(c->invocation->model);
    const lap_context_info *context = lap_context_describe(c->invocation->context);
    fprintf(stderr, "%s: %s, %s, on %s; %d of %d tokens are in use\n", lap_printable(model->name).text,
            lap_printable(model->architecture).text, lap_size(model->weight_bytes).text, context->device->id,
            context->position, context->length);
    return LAP_OK;
}

static const struct {
    const char *words;
    const char *takes; // what the help calls its value; NULL if it has a `fixed` one
    const char *help;  // NULL for another name of a command
    action *run;
    const char *fixed;
} commands[] = {
    {"/bye", NULL, "end the chat, as Ctrl-D does", leave, ""},
    {"/exit", NULL, NULL, leave, ""},
    {"/quit", NULL, NULL, leave, ""},
    {"/clear", NULL, "forget the history, and all messages but the system prompt", clear, ""},
    {"/set system", "TEXT", "replace the system prompt", set_system, NULL},
    {"/set parameter", "NAME N", "such as temperature, top_k, top_p, num_predict or seed", set_parameter,
     NULL},
    {"/set variables", "JSON", "replace the template's variables", set_variables, NULL},
    {"/set think", NULL, "replace them with enable_thinking on", set_variables,
     "{\"enable_thinking\": true}"},
    {"/set nothink", NULL, "or off", set_variables, "{\"enable_thinking\": false}"},
    {"/set verbose", NULL, "give the speed of each answer", set_verbose, "on"},
    {"/set quiet", NULL, "or do not", set_verbose, ""},
    {"/show info", NULL, "describe the model and its context", show, "info"},
    {"/show system", NULL, "print the system prompt", show, "system"},
    {"/show template", NULL, "print the chat template", show, "template"},
    {"/?", NULL, "show this help", help, ""},
    {"/help", NULL, NULL, help, ""},
};

static lap_status help(lap_conversation *c, const char *value, lap_error *error) {
    (void)c, (void)value, (void)error;
    for (size_t i = 0; i < LAP_COUNT(commands); i++)
        if (commands[i].help)
            fprintf(stderr, "  %s %-*s%s\n", commands[i].words, 24 - (int)strlen(commands[i].words),
                    commands[i].takes ? commands[i].takes : "", commands[i].help);
    fputs("Put \"\"\" around a message of several lines. Ctrl-C stops an answer.\n", stderr);
    return LAP_OK;
}

bool lap_is_slash_command(const char *line) {
    const size_t letters = *line == '/' ? strspn(line + 1, "abcdefghijklmnopqrstuvwxyz?") : 0;
    return letters && strchr(" \n", line[1 + letters]);
}

lap_status lap_slash_command_run(lap_conversation *c, const char *line, lap_error *error) {
    for (size_t i = 0; i < LAP_COUNT(commands); i++) {
        const char *value = after(line, commands[i].words);
        if (value && (commands[i].takes || !*value))
            return commands[i].run(c, commands[i].takes ? value : commands[i].fixed, error);
    }
    return LAP_FAIL(error, LAP_ERROR_ARGUMENT,
                    "there is no command '%.64s'; /? lists them, and a space before it sends it as a message",
                    line);
}
