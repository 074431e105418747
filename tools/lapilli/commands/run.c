// lapilli run: continues a text.
#include "generation.h"
#include "state.h"

static const lap_option options[] = {
    {"--max-tokens", "-n", "N", "most tokens to generate", LAP_INTO(generate.max_tokens), .preset = "256"},
    {0},
};

static lap_status check_fit(const lap_invocation *invocation, int32_t length, lap_error *error) {
    size_t tokens = invocation->tokens.count;
    if (tokens <= (size_t)length) return LAP_OK;
    return LAP_FAIL(error, LAP_ERROR_CONTEXT_FULL,
                    "the prompt has %zu tokens and the context holds %d; shorten it or %s", tokens, length,
                    lap_invocation_more_context(invocation, (int64_t)tokens));
}

static lap_status prepare(lap_invocation *invocation, lap_error *error) {
    lap_arguments *arguments = &invocation->arguments;
    LAP_TRY(lap_invocation_read_text(invocation, false, error));
    LAP_TRY(lap_invocation_open_model(invocation, error));
    LAP_TRY(lap_invocation_open_tokenizer(invocation, error));
    LAP_TRY(lap_invocation_encode(invocation, false, error));
    if (invocation->tokens.count == 0)
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT,
                        "the prompt is empty, and this model has no BOS token to start from; give some text");
    if (arguments->context.length) LAP_TRY(check_fit(invocation, arguments->context.length, error));
    LAP_TRY(lap_invocation_resume(invocation, error));
    return check_fit(invocation, lap_context_describe(invocation->context)->length, error);
}

static lap_status run(lap_invocation *invocation, lap_error *error) {
    LAP_TRY(prepare(invocation, error));
    lap_generation result = lap_generation_of(invocation, invocation->tokens.ids, invocation->tokens.count);
    lap_status status = LAP_OK;
    if (invocation->arguments.generate.max_tokens) // to the library, 0 is no limit
        status = lap_generation_run(invocation, &result, error);
    else if (invocation->arguments.state)
        status = lap_generation_prefill(invocation, &result, error);
    // A conversation in the file stays there.
    if (status == LAP_OK) status = lap_invocation_save(invocation, lap_invocation_resumed(invocation), error);
    if (status == LAP_OK) {
        lap_invocation_note_device(invocation);
        lap_generation_note_end(invocation, &result);
        lap_generation_note_speed(&result);
        if (invocation->arguments.json) lap_generation_print(invocation, &result);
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
