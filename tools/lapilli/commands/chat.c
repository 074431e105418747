// lapilli chat: talks through the model's chat template.
#include <string.h>

#include "chat/listener.h"
#include "chat/slash.h"
#include "generation.h"
#include "input.h"
#include "interrupt.h"

static const lap_option options[] = {
    {"--prompt", "-p", "TEXT", "answer this one message, and end", LAP_INTO(prompt)},
    {"--file", "-f", "FILE", "the same for the text in FILE, or in standard input for -", LAP_INTO(file),
     .travel = LAP_TRAVEL_FILE},
    {"--system", NULL, "TEXT", "the system prompt", LAP_INTO(chat.system)},
    {"--template", NULL, "FILE", "use this Jinja template in place of the model's own",
     LAP_INTO(chat.template_file), .travel = LAP_TRAVEL_FILE},
    {"--variables", NULL, "JSON", "more for the template, such as {\"enable_thinking\": false}",
     LAP_INTO(chat.variables)},
    {"--max-tokens", "-n", "N", "most tokens in an answer (default: no limit)", LAP_INTO(generate.max_tokens),
     .low = 1},
    {0},
};

static lap_status respond(lap_conversation *conversation, const lap_listener *listener, lap_error *error) {
    if (listener->is_command) return lap_slash_command_run(conversation, listener->text.items, error);
    const bool is_blank = strspn(listener->text.items, " \t\n") >= listener->text.count;
    return is_blank ? LAP_OK : lap_conversation_turn(conversation, &listener->text, error);
}

// Ctrl-C ends only what is under way, and so does a failure unless nothing more can be read or written.
static lap_status talk(lap_conversation *conversation, lap_listener *listener, lap_error *error) {
    const lap_invocation *session = conversation->session;
    const lap_context_info *context = lap_context_describe(session->context);
    lap_interrupt_tame();
    fprintf(stderr, "%s on %s. /? for help, Ctrl-D to end.\n",
            lap_printable(lap_model_describe(session->model)->name).text, context->device->name);
    for (size_t noted = 0; !conversation->ended && !listener->ended && lap_interrupt_forgive();) {
        while (context->notes[noted]) lap_note("%s", context->notes[noted++]);
        lap_notes_end(true);
        lap_status status = lap_listener_next(listener, error);
        if (status == LAP_OK)
            status = respond(conversation, listener, error);
        else if (status != LAP_ERROR_FORMAT)
            return status;
        if (status == LAP_ERROR_IO) return status;
        if (status != LAP_OK) lap_note("lapilli: %s", error->message);
    }
    lap_interrupt_forgive();
    return LAP_OK;
}

static lap_status follow_script(lap_conversation *conversation, lap_listener *listener, lap_error *error) {
    while (!conversation->ended && !listener->ended && !lap_interrupted()) {
        LAP_TRY(lap_listener_next(listener, error));
        LAP_TRY(respond(conversation, listener, error));
    }
    lap_invocation_note_device(conversation->session);
    return LAP_OK;
}

static lap_status converse(lap_conversation *conversation, lap_error *error) {
    lap_listener listener;
    LAP_TRY(lap_conversation_open(conversation, error));
    lap_listener_open(&listener);
    conversation->editor = listener.editor;
    const lap_status status = (listener.on_terminal ? talk : follow_script)(conversation, &listener, error);
    lap_listener_close(&listener);
    return status;
}

static lap_status answer_once(lap_conversation *conversation, lap_error *error) {
    lap_invocation *session = conversation->session;
    conversation->verbose = true;
    LAP_TRY(lap_invocation_read_text(session, false, error));
    LAP_TRY(lap_conversation_open(conversation, error));
    LAP_TRY(lap_conversation_turn(conversation, &session->text, error));
    lap_invocation_note_device(session);
    return LAP_OK;
}

static lap_status chat(lap_invocation *session, lap_error *error) {
    lap_conversation conversation = {.session = session};
    const char **system = &session->arguments.chat.system;
    if (*system) *system = lap_skip_byte_order_mark(*system);
    const bool once = session->arguments.text.count > 0;
    const lap_status status = (once ? answer_once : converse)(&conversation, error);
    lap_conversation_close(&conversation);
    return status;
}

const lap_command lap_command_chat = {
    .name = "chat",
    .usage = "MODEL [-p TEXT] [-f FILE] [--system TEXT] [OPTIONS]",
    .summary = "Talk with a model, through its chat template",
    .takes_model = true,
    .options = {options, lap_generation_options, lap_sampling_options, lap_tokenizer_options,
                lap_program_options, lap_device_options, lap_context_size_options},
    .run = chat,
};
