// lapilli run: continues a text.
#include "generation.h"

static const lap_option options[] = {
    {"--max-tokens", "-n", "N", "most tokens to generate", LAP_INTO(generate.max_tokens), .preset = "256"},
    {0},
};

static lap_status check_fit(const lap_invocation *session, int32_t length, lap_error *error) {
    size_t tokens = session->tokens.count;
    if (tokens <= (size_t)length) return LAP_OK;
    return LAP_FAIL(error, LAP_ERROR_CONTEXT_FULL,
                    "the prompt has %zu tokens and the context holds %d; shorten it or %s", tokens, length,
                    lap_invocation_more_context(session, (int64_t)tokens));
}

static lap_status prepare(lap_invocation *session, lap_error *error) {
    lap_arguments *arguments = &session->arguments;
    LAP_TRY(lap_invocation_read_text(session, false, error));
    LAP_TRY(lap_invocation_open_model(session, error));
    LAP_TRY(lap_invocation_open_tokenizer(session, error));
    LAP_TRY(lap_invocation_encode(session, false, error));
    if (session->tokens.count == 0)
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT,
                        "the prompt is empty, and this model has no BOS token to start from; give some text");
    if (arguments->context.length) LAP_TRY(check_fit(session, arguments->context.length, error));
    LAP_TRY(lap_invocation_create_context(session, error));
    return check_fit(session, lap_context_describe(session->context)->length, error);
}

static lap_status run(lap_invocation *session, lap_error *error) {
    LAP_TRY(prepare(session, error));
    lap_generation result = lap_generation_of(session, session->tokens.ids, session->tokens.count);
    lap_status status = LAP_OK;
    if (session->arguments.generate.max_tokens) // to the library, 0 is no limit
        status = lap_generation_run(session, &result, error);
    if (status == LAP_OK) {
        lap_invocation_note_device(session);
        lap_generation_note_end(session, &result);
        lap_generation_note_speed(&result);
        if (session->arguments.json) lap_generation_print(session, &result);
    }
    lap_generation_free(&result);
    return status;
}

const lap_command lap_command_run = {
    .name = "run",
    .usage = "MODEL [-p TEXT] [-f FILE] [OPTIONS]",
    .summary = "Continue a text, with no chat template",
    .takes_model = true,
    .options = {lap_text_options, options, lap_generation_options, lap_sampling_options,
                lap_tokenizer_options, lap_program_options, lap_device_options, lap_context_size_options},
    .run = run,
};
