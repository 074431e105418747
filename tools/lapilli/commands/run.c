// lapilli run: continues a text.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "interrupt.h"
#include "session.h"

static const lap_option options[] = {
    {"--max-tokens", "-n", "N", "most tokens to generate", LAP_INTO(generate.max_tokens), .preset = "256"},
    {"--seed", NULL, "S", "seed for sampling (default: a new one each run)", LAP_INTO(seed)},
    {"--ignore-eos", NULL, NULL, "go on past stop tokens", LAP_INTO(generate.ignore_stop_tokens)},
    {0},
};

static const char *const stop_names[] = {
    [LAP_STOP_NONE] = "interrupted",
    [LAP_STOP_TOKEN] = "stop_token",
    [LAP_STOP_MAX_TOKENS] = "max_tokens",
    [LAP_STOP_CONTEXT_FULL] = "context_full",
};

typedef struct completion {
    lap_bytes text;
    LAP_LIST(int32_t) tokens;
    lap_stop_reason stop;
    double prefill_seconds, decode_seconds;
    size_t decode_steps;
} completion;

static double rate(size_t tokens, double seconds) {
    return seconds > 0 ? (double)tokens / seconds : 0;
}

static lap_status check_fit(const lap_session *session, int32_t length, lap_error *error) {
    size_t tokens = session->tokens.count;
    if (tokens <= (size_t)length) return LAP_OK;
    return LAP_FAIL(error, LAP_ERROR_CONTEXT_FULL,
                    "the prompt has %zu tokens and the context holds %d; shorten it or %s", tokens, length,
                    lap_session_more_context(session, (int64_t)tokens));
}

static lap_status prepare(lap_session *session, lap_error *error) {
    lap_arguments *arguments = &session->arguments;
    LAP_TRY(lap_session_read_text(session, error));
    LAP_TRY(lap_session_open_model(session, error));
    LAP_TRY(lap_session_open_tokenizer(session, error));
    LAP_TRY(lap_session_encode(session, false, error));
    if (session->tokens.count == 0)
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT,
                        "the prompt is empty, and this model has no BOS token to start from; give some text");
    if (arguments->context.length) LAP_TRY(check_fit(session, arguments->context.length, error));
    LAP_TRY(lap_session_create_context(session, error));

    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    arguments->generate.seed =
        arguments->seed >= 0 ? (uint64_t)arguments->seed : (uint32_t)(now.tv_sec ^ now.tv_nsec);
    return check_fit(session, lap_context_describe(session->context)->length, error);
}

// Computes one piece, and adds it to the completion.
static lap_status step(lap_generator *generator, bool stream, completion *result, double *seconds,
                       lap_error *error) {
    const lap_piece *piece;
    double start = lap_seconds();
    LAP_TRY(lap_generator_next(generator, &piece, error));
    *seconds += lap_seconds() - start;
    result->stop = piece->stop;
    if (!lap_bytes_append(&result->text, piece->text, piece->length) ||
        (piece->token >= 0 && !LAP_PUSH(&result->tokens, piece->token)))
        return LAP_NO_MEMORY(error);
    if (stream) fwrite(piece->text, 1, piece->length, stdout);
    return lap_output_flush(error);
}

static lap_status complete(lap_session *session, completion *result, lap_error *error) {
    const lap_arguments *arguments = &session->arguments;
    if (arguments->generate.max_tokens == 0) return LAP_OK; // to the library, 0 is no limit
    lap_generator *generator;
    LAP_TRY(lap_generator_create(session->context, session->tokenizer, session->tokens.ids,
                                 session->tokens.count, &arguments->generate, &generator, error));
    bool stream = !arguments->json;
    lap_status status = step(generator, stream, result, &result->prefill_seconds, error);
    int32_t start = lap_context_describe(session->context)->position;
    while (status == LAP_OK && result->stop == LAP_STOP_NONE && !lap_interrupted())
        status = step(generator, stream, result, &result->decode_seconds, error);
    result->decode_steps = (size_t)(lap_context_describe(session->context)->position - start);
    lap_generator_free(generator);
    if (stream && result->text.count) putchar('\n');
    if (status == LAP_ERROR_CANCELLED) result->stop = LAP_STOP_NONE;
    return status == LAP_ERROR_CANCELLED ? LAP_OK : status;
}

static void report(const lap_session *session, const completion *result) {
    const lap_generate_options *sampling = &session->arguments.generate;
    double prefill = rate(session->tokens.count, result->prefill_seconds);
    double decode = rate(result->decode_steps, result->decode_seconds);
    int32_t length = lap_context_describe(session->context)->length;
    if (result->stop == LAP_STOP_CONTEXT_FULL)
        lap_note("stopped because the context of %d tokens is full; %s for more", length,
                 lap_session_more_context(session, (int64_t)length + 1));
    lap_session_note_device(session);
    lap_note("prompt: %zu tokens, %.1f tokens/s; generated: %zu tokens, %.1f tokens/s", session->tokens.count,
             prefill, result->tokens.count, decode);
    if (sampling->temperature > 0) lap_note("seed: %" PRIu64, sampling->seed);
    if (!session->arguments.json) return;

    lap_printer json = {0};
    lap_print_open(&json, NULL, '{');
    lap_print_bytes(&json, "text", result->text.items, result->text.count);
    lap_print_ids(&json, "prompt_tokens", session->tokens.ids, session->tokens.count);
    lap_print_ids(&json, "tokens", result->tokens.items, result->tokens.count);
    lap_print_text(&json, "stop", stop_names[result->stop]);
    lap_print_count(&json, "seed", sampling->seed);
    lap_session_print_device(session, &json);
    lap_print_number(&json, "prefill_tps", prefill);
    lap_print_number(&json, "decode_tps", decode);
    lap_print_close(&json, '}');
}

static lap_status run(lap_session *session, lap_error *error) {
    LAP_TRY(prepare(session, error));
    completion result = {.stop = LAP_STOP_MAX_TOKENS};
    lap_status status = complete(session, &result, error);
    if (status == LAP_OK) report(session, &result);
    free(result.text.items);
    free(result.tokens.items);
    return status;
}

const lap_command lap_command_run = {
    .name = "run",
    .usage = "MODEL (-p TEXT | -f FILE) [OPTIONS]",
    .summary = "Continue a text, with no chat template",
    .takes_model = true,
    .options = {lap_text_options, options, lap_sampling_options, lap_tokenizer_options, lap_program_options,
                lap_device_options, lap_context_size_options},
    .run = run,
};
