#include "llm/context.h"

#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "llm/state.h"

enum { MIN_KV_LENGTH = 256 };
#define STEP_LOGITS_BYTES (32 * LAP_MIB)

// Attention's kernels size their work from this shape. Rounding it up lets one program serve many positions.
static int32_t kv_length_for(const lap_context *context, size_t end) {
    size_t length = lap_power_of_two(LAP_MAX(end, (size_t)MIN_KV_LENGTH));
    return (int32_t)LAP_MIN(length, (size_t)context->info.length);
}

// A checkpoint's caches and table grow with the context. An ExecuTorch program brings its own.
static lap_status make_table(lap_context *context, lap_error *error) {
    lap_transformer *transformer = &context->setup.transformer;
    transformer->rope_table = context->rope_table = lap_transformer_rope_table(transformer);
    return context->rope_table ? LAP_OK : LAP_NO_MEMORY(error);
}

static lap_status prepare_decode(lap_context *context, const lap_program **program, lap_error *error) {
    lap_batch decode = {.tokens = 1, .kv_length = kv_length_for(context, 1), .rows = 1, .greedy = true};
    const lap_step_program *ready;
    LAP_TRY(lap_programs_get(&context->programs, &context->setup, (lap_step_request){.step = decode}, &ready,
                             error));
    *program = ready->program;
    return LAP_OK;
}

static lap_status start(lap_context *context, lap_error *error) {
    lap_setup *setup = &context->setup;
    LAP_TRY(lap_setup_open(context->model, &context->choice, setup, error));
    LAP_TRY(lap_choice_describe(&context->choice, &setup->engine.runtime, &context->info, error));
    context->info.length = setup->transformer.length;
    if (!context->model->exported) LAP_TRY(make_table(context, error));
    const lap_program *decode;
    LAP_TRY(prepare_decode(context, &decode, error));
    context->rewinds = lap_state_rewinds(decode);
    return lap_model_check_files(context->model, error);
}

static void stop(lap_context *context) {
    lap_programs_free(&context->programs);
    lap_engine_close(&context->setup.engine);
    free(context->rope_table);
    context->rope_table = NULL;
    context->setup = (lap_setup){0};
    context->seen = context->cached = 0;
}

static lap_status start_and_recover(lap_context *context, lap_error *error) {
    lap_error failure;
    while (start(context, &failure) != LAP_OK) {
        bool again = lap_choice_recover(&context->choice, &context->setup.engine.runtime, &failure);
        stop(context);
        if (!again) return LAP_FAIL_AS(error, failure);
    }
    return LAP_OK;
}

static lap_status create(lap_context *context, const lap_context_options *options, lap_error *error) {
    LAP_TRY(lap_choice_open(options, &context->choice, error));
    LAP_TRY(start_and_recover(context, error));
    context->choice.options.length = context->info.length; // from here on, the caller counts on it
    context->vocabulary = (size_t)context->model->info.vocabulary;
    context->tokens = calloc((size_t)context->info.length, sizeof *context->tokens);
    return context->tokens ? LAP_OK : LAP_NO_MEMORY(error);
}

lap_status lap_context_create(const lap_model *model, const lap_context_options *options,
                              lap_context **context, lap_error *error) {
    *context = NULL;
    lap_context *made = calloc(1, sizeof *made);
    if (!made) return LAP_NO_MEMORY(error);
    made->model = model;
    lap_status status = create(made, options, error);
    if (status == LAP_OK)
        *context = made;
    else
        lap_context_free(made);
    return status;
}

void lap_context_free(lap_context *context) {
    if (!context) return;
    stop(context);
    lap_choice_close(&context->choice);
    free(context->tokens);
    free(context);
}

const lap_context_info *lap_context_describe(const lap_context *context) {
    return &context->info;
}

lap_status lap_context_check(const lap_context *context, int32_t held, const int32_t *tokens, size_t count,
                             lap_error *error) {
    int32_t length = context->info.length;
    if (count > (size_t)(length - held) && held == 0)
        return LAP_FAIL(error, LAP_ERROR_CONTEXT_FULL,
                        "the prompt has %zu tokens and the context holds %d; shorten the prompt or choose a "
                        "longer context",
                        count, length);
    if (count > (size_t)(length - held))
        return LAP_FAIL(error, LAP_ERROR_CONTEXT_FULL,
                        "the context has room for %d more of its %d tokens, not for %zu; rewind it or choose "
                        "a longer context",
                        length - held, length, count);
    if (count && !tokens) return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "the tokens are NULL");
    for (size_t i = 0; i < count; i++)
        if (tokens[i] < 0 || (size_t)tokens[i] >= context->vocabulary)
            return LAP_FAIL(
                error, LAP_ERROR_ARGUMENT,
                "token id %d is outside the model's vocabulary of %zu; use the model's own tokenizer",
                tokens[i], context->vocabulary);
    return LAP_OK;
}

// The largest step that goes on from `position`, when results are wanted from `first_row` up to `end`.
static lap_step_request next_step(const lap_context *context, size_t position, size_t first_row, size_t end,
                                  const lap_reader *reader) {
    size_t most_rows = LAP_MAX(STEP_LOGITS_BYTES / sizeof(float) / context->vocabulary, 1);
    size_t start = context->setup.cached ? position : 0;
    first_row = LAP_MAX(first_row, position);
    end = LAP_MIN(end, start + (size_t)context->setup.batch);
    end = LAP_MIN(end, first_row + most_rows);
    lap_batch step = {.tokens = (int32_t)(end - start),
                      .kv_length = kv_length_for(context, end),
                      .rows = end > first_row ? (int32_t)(end - first_row) : 0,
                      .greedy = reader->greedy && end > first_row};
    if (step.rows) step.candidates = reader->shortlist;
    return (lap_step_request){step, context->tokens + start, (int32_t)start};
}

static lap_status run_step(lap_context *context, lap_step_request request, void **result, lap_error *error) {
    const lap_step_program *ready;
    context->seen = -1;
    context->cached = request.position;
    LAP_TRY(lap_programs_get(&context->programs, &context->setup, request, &ready, error));
    lap_status status = lap_step_program_run(ready, request, result, error);
    LAP_TRY(lap_model_check_files(context->model, error)); // which would explain a failure too
    LAP_TRY(status);
    context->seen = context->cached = request.position + request.step.tokens;
    context->info.nodes = ready->program->graph.nodes.count;
    context->info.fallback_nodes = ready->program->schedule.fallback_nodes;
    context->info.dispatches = ready->program->dispatches;
    return LAP_OK;
}

// The first token that the state needs to see.
static lap_status resume(lap_context *context, size_t *position, lap_error *error) {
    *position = (size_t)(context->setup.cached ? LAP_MIN(context->info.position, context->cached)
                                               : context->info.position);
    if (context->rewinds || context->seen == context->info.position) return LAP_OK;
    *position = 0;
    context->seen = -1;
    const lap_program *decode;
    LAP_TRY(prepare_decode(context, &decode, error));
    return lap_state_reset(decode, error);
}

// Runs the tokens up to `end`. The reader has had `*row` rows already.
static lap_status run_to(lap_context *context, size_t end, lap_reader reader, size_t *row, lap_error *error) {
    size_t position, row_bytes = reader.greedy ? sizeof(int32_t) : context->vocabulary * sizeof(float);
    if (!context->setup.transformer.model) LAP_TRY(start_and_recover(context, error));
    LAP_TRY(resume(context, &position, error));
    while (position < end) {
        lap_step_request request = next_step(context, position, end - reader.rows + *row, end, &reader);
        void *result;
        LAP_TRY(run_step(context, request, &result, error));
        lap_shortlist list = {request.step.candidates, NULL, result};
        if (list.shape.chunks) {
            const lap_step_program *ran = &context->programs.items[0];
            list.runs = lap_program_memory(ran->program, &ran->ports.chunks);
            result = &list;
        }
        for (size_t i = 0; i < (size_t)request.step.rows; i++)
            LAP_TRY(reader.read(reader.user, (*row)++, (char *)result + i * row_bytes, context->vocabulary,
                                error));
        position = (size_t)context->seen;
    }
    return LAP_OK;
}

// The context keeps its tokens, so after a fault it can start again elsewhere and compute them once more.
lap_status lap_context_run(lap_context *context, const int32_t *tokens, size_t count, lap_reader reader,
                           lap_error *error) {
    LAP_TRY(lap_context_check(context, context->info.position, tokens, count, error));
    if (reader.rows > count)
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT,
                        "results are wanted for %zu tokens, and only %zu are given", reader.rows, count);
    if (count == 0) return LAP_OK;
    LAP_TRY(lap_model_check_files(context->model, error));
    size_t end = (size_t)context->info.position + count, row = 0;
    memcpy(context->tokens + context->info.position, tokens, count * sizeof *tokens);
    for (lap_error failure; run_to(context, end, reader, &row, &failure) != LAP_OK; stop(context))
        if (!lap_choice_recover(&context->choice, &context->setup.engine.runtime, &failure))
            return LAP_FAIL_AS(error, failure);
    context->info.position = (int32_t)end;
    return LAP_OK;
}

static lap_status copy_logits(void *user, size_t row, void *result, size_t vocabulary, lap_error *error) {
    (void)error;
    memcpy((float *)user + row * vocabulary, result, vocabulary * sizeof(float));
    return LAP_OK;
}

lap_status lap_context_feed(lap_context *context, const int32_t *tokens, size_t count, float *logits,
                            size_t rows, lap_error *error) {
    if (rows && !logits) return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "the buffer for the logits is NULL");
    lap_reader reader = {.rows = rows, .read = copy_logits, .user = logits};
    return lap_context_run(context, tokens, count, reader, error);
}

static lap_status copy_token(void *user, size_t row, void *result, size_t vocabulary, lap_error *error) {
    int32_t token = *(int32_t *)result;
    if (token < 0 || (size_t)token >= vocabulary)
        return LAP_FAIL(error, LAP_ERROR_DEVICE, "the device picked token id %d of %zu; try another device",
                        token, vocabulary);
    ((int32_t *)user)[row] = token;
    return LAP_OK;
}

lap_status lap_context_feed_greedy(lap_context *context, const int32_t *tokens, size_t count, int32_t *next,
                                   lap_error *error) {
    lap_reader reader = {.rows = 1, .greedy = true, .read = copy_token, .user = next};
    return lap_context_run(context, tokens, count, reader, error);
}

lap_status lap_context_rewind(lap_context *context, int32_t position, lap_error *error) {
    if (position < 0 || position > context->info.position)
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT,
                        "cannot rewind to position %d: the context holds %d tokens", position,
                        context->info.position);
    context->info.position = position;
    return LAP_OK;
}
