#include "generation.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <time.h>

#include "interrupt.h"
#include "sampling.h"

const lap_option lap_generation_options[] = {
    {"--seed", NULL, "S", "seed for sampling (default: a new one each time)", LAP_INTO(seed)},
    {"--ignore-eos", NULL, NULL, "go on past stop tokens", LAP_INTO(generate.ignore_stop_tokens)},
    {"--state", NULL, "FILE", "resume from FILE if it exists, and save to it", LAP_INTO(state),
     .remote_use = LAP_REMOTE_STATE},
    {0},
};

static const char *const stop_names[] = {
    [LAP_STOP_NONE] = "interrupted",
    [LAP_STOP_TOKEN] = "stop_token",
    [LAP_STOP_MAX_TOKENS] = "max_tokens",
    [LAP_STOP_CONTEXT_FULL] = "context_full",
};

lap_generation lap_generation_of(const lap_invocation *invocation, const int32_t *prompt, size_t count) {
    const lap_arguments *arguments = &invocation->arguments;
    lap_generation result = {prompt, count, lap_sampling_settle(arguments->generate, invocation->model),
                             .stop = LAP_STOP_MAX_TOKENS};
    result.options.whole_prompt = true;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    result.options.seed = arguments->seed.given ? arguments->seed.bits : (uint32_t)(now.tv_sec ^ now.tv_nsec);
    if (arguments->seed.negative)
        snprintf(result.seed, sizeof result.seed, "%" PRId64, (int64_t)result.options.seed);
    else
        snprintf(result.seed, sizeof result.seed, "%" PRIu64, result.options.seed);
    return result;
}

void lap_generation_free(lap_generation *result) {
    free(result->text.items);
    free(result->tokens.items);
}

// Computes one piece, and adds it to the result.
static lap_status step(lap_generator *generator, bool stream, lap_generation *result, double *seconds,
                       lap_error *error) {
    const lap_piece *piece;
    double start = lap_seconds();
    LAP_TRY(lap_generator_next(generator, &piece, error));
    *seconds += lap_seconds() - start;
    result->stop = piece->stop;
    result->reused = piece->reused;
    size_t skipped = result->is_answer && !result->tokens.count && piece->text[0] == ' ';
    if (!lap_bytes_append(&result->text, piece->text + skipped, piece->length - skipped) ||
        (piece->token >= 0 && !LAP_PUSH(&result->tokens, piece->token)))
        return LAP_NO_MEMORY(error);
    if (stream) fwrite(piece->text + skipped, 1, piece->length - skipped, stdout);
    return lap_output_flush(error);
}

lap_status lap_generation_run(const lap_invocation *invocation, lap_generation *result, lap_error *error) {
    lap_generator *generator;
    LAP_TRY(lap_generator_create(invocation->context, invocation->tokenizer, result->prompt,
                                 result->prompt_count, &result->options, &generator, error));
    bool stream = !invocation->arguments.json;
    lap_status status = step(generator, stream, result, &result->prefill_seconds, error);
    int32_t start = lap_context_describe(invocation->context)->position;
    while (status == LAP_OK && result->stop == LAP_STOP_NONE && !lap_interrupted())
        status = step(generator, stream, result, &result->decode_seconds, error);
    result->decode_steps = (size_t)(lap_context_describe(invocation->context)->position - start);
    lap_generator_free(generator);
    if (stream && result->text.count) putchar('\n');
    if (status == LAP_ERROR_CANCELLED) result->stop = LAP_STOP_NONE;
    return status == LAP_ERROR_CANCELLED ? LAP_OK : status;
}

lap_status lap_generation_prefill(const lap_invocation *invocation, lap_generation *result,
                                  lap_error *error) {
    lap_generator *generator;
    const lap_piece *piece;
    LAP_TRY(lap_generator_create(invocation->context, NULL, result->prompt, result->prompt_count,
                                 &result->options, &generator, error));
    const double start = lap_seconds();
    const lap_status status = lap_generator_next(generator, &piece, error);
    result->prefill_seconds = lap_seconds() - start;
    result->reused = piece->reused;
    lap_generator_free(generator);
    return status;
}

static double rate(size_t tokens, double seconds) {
    return seconds > 0 ? (double)tokens / seconds : 0;
}

static double prefill_rate(const lap_generation *result) {
    return rate(result->prompt_count - result->reused, result->prefill_seconds);
}

static bool is_blank(const lap_bytes *text) {
    for (size_t i = 0; i < text->count; i++)
        if (!isspace((unsigned char)text->items[i])) return false;
    return true;
}

void lap_generation_note_end(const lap_invocation *invocation, const lap_generation *result) {
    int32_t length = lap_context_describe(invocation->context)->length;
    if (result->stop == LAP_STOP_CONTEXT_FULL)
        lap_note("stopped because the context of %d tokens is full; %s for more", length,
                 lap_invocation_more_context(invocation, (int64_t)length + 1));
    if (result->stop == LAP_STOP_MAX_TOKENS)
        lap_note("stopped at the limit of %d token%s; raise -n for more", result->options.max_tokens,
                 result->options.max_tokens == 1 ? "" : "s");
    if (result->stop == LAP_STOP_TOKEN && !result->tokens.count)
        lap_note("there is no text, because the model's first token was a stop token%s",
                 result->is_answer ? ""
                                   : "; to ask an instruction-tuned model a question, use `lapilli chat`");
    else if (result->tokens.count && is_blank(&result->text))
        lap_note("there is no text, because the model gave only white space or special tokens");
}

void lap_generation_note_speed(const lap_generation *result) {
    char reused[48] = "";
    if (result->reused) snprintf(reused, sizeof reused, " (%zu reused)", result->reused);
    lap_note("prompt: %zu tokens%s, %.1f tokens/s; generated: %zu tokens, %.1f tokens/s",
             result->prompt_count, reused, prefill_rate(result), result->tokens.count,
             rate(result->decode_steps, result->decode_seconds));
    if (result->options.temperature > 0) lap_note("seed: %s", result->seed);
}

void lap_generation_print(const lap_invocation *invocation, const lap_generation *result) {
    lap_printer json = {0};
    lap_print_open(&json, NULL, '{');
    lap_print_bytes(&json, "text", result->text.items, result->text.count);
    lap_print_ids(&json, "prompt_tokens", result->prompt, result->prompt_count);
    lap_print_ids(&json, "tokens", result->tokens.items, result->tokens.count);
    lap_print_text(&json, "stop", stop_names[result->stop]);
    lap_print_digits(&json, "seed", result->seed);
    lap_print_count(&json, "reused_tokens", result->reused);
    if (result->is_answer) lap_print_count(&json, "dropped_messages", result->dropped);
    lap_invocation_print_device(invocation, &json);
    lap_print_number(&json, "prefill_tps", prefill_rate(result));
    lap_print_number(&json, "decode_tps", rate(result->decode_steps, result->decode_seconds));
    lap_print_close(&json, '}');
}
