// lapilli chat: talks through the model's chat template.
#include <string.h>

#include "chat/reader.h"
#include "chat/slash.h"
#include "generation.h"
#include "input.h"
#include "interrupt.h"

static const lap_option options[] = {
    {"--prompt", "-p", "TEXT", "answer this one message, and end", LAP_INTO(prompt)},
    {"--file", "-f", "FILE", "the same for the text in FILE, or in standard input for -", LAP_INTO(file),
     .remote_use = LAP_REMOTE_FILE},
    {"--system", NULL, "TEXT", "the system prompt", LAP_INTO(chat.system)},
    {"--template", NULL, "FILE", "use this Jinja template in place of the model's own",
     LAP_INTO(chat.template_file), .remote_use = LAP_REMOTE_FILE},
    {"--variables", NULL, "JSON", "more for the template, such as {\"enable_thinking\": false}",
     LAP_INTO(chat.variables)},
    {"--max-tokens", "-n", "N", "most tokens in an answer (default: no limit)", LAP_INTO(generate.max_tokens),
     .low = 1},
    {0},
};

static lap_status respond(lap_conversation *conversation, const lap_chat_reader *reader, lap_error *error) {
    if (reader->is_command) return lap_slash_command_run(conversation, reader->text.items, error);
    const bool is_blank = strspn(reader->text.items, " \t\n") >= reader->text.count;
    return is_blank ? LAP_OK : lap_conversation_turn(conversation, &reader->text, error);
}

// Ctrl-C ends only what is under way, and so does a failure unless nothing more can be read or written.
static lap_status talk(lap_conversation *conversation, lap_chat_reader *reader, lap_error *error) {
    const lap_invocation *invocation = conversation->invocation;
    const lap_context_info *context = lap_context_describe(invocation->context);
    lap_interrupt_tame();
    fprintf(stderr, "%s on %s. /? for help, Ctrl-D to end.\n",
            lap_printable(lap_model_describe(invocation->model)->name).text, context->device->name);
    for (size_t noted = 0; !conversation->ended && !reader->ended && lap_interrupt_forgive();) {
        while (context->notes[noted]) lap_note("%s", context->notes[noted++]);
        lap_notes_end(true);
        lap_status status = lap_chat_reader_next(reader, error);
        if (status == LAP_OK)
            status = respond(conversation, reader, error);
        else if (status != LAP_ERROR_FORMAT)
            return status;
        if (status == LAP_ERROR_IO) return status;
        if (status != LAP_OK) lap_note("lapilli: %s", error->message);
    }
    lap_interrupt_forgive();
    return LAP_OK;
}

static lap_status follow_script(lap_conversation *conversation, lap_chat_reader *reader, lap_error *error) {
    while (!conversation->ended && !reader->ended && !lap_interrupted()) {
        LAP_TRY(lap_chat_reader_next(reader, error));
        LAP_TRY(respond(conversation, reader, error));
    }
    lap_invocation_note_device(conversation->invocation);
    return LAP_OK;
}

static lap_status converse(lap_conversation *conversation, lap_error *error) {
    lap_chat_reader reader;
    LAP_TRY(lap_conversation_open(conversation, error));
    lap_chat_reader_open(&reader);
    conversation->editor = reader.editor;
    const lap_status status = (reader.on_terminal ? talk : follow_script)(conversation, &reader, error);
    lap_chat_reader_close(&reader);
    return status;
}

static lap_status answer_once(lap_conversation *conversation, lap_error *error) {
    lap_invocation *invocation = conversation->invocation;
    conversation->verbose = true;
    LAP_TRY(lap_invocation_read_text(invocation, false, error));
    LAP_TRY(lap_conversation_open(conversation, error));
    LAP_TRY(lap_conversation_turn(conversation, &invocation->text, error));
    lap_invocation_note_device(invocation);
    return LAP_OK;
}

static lap_status chat(lap_invocation *invocation, lap_error *error) {
    lap_conversation conversation = {.invocation = invocation};
    const char **system = &invocation->arguments.chat.system;
    if (*system) *system = lap_skip_byte_order_mark(*system);
    const bool once = invocation->arguments.text.count > 0;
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
