#include "runner.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "gflags.h"
#include "input.h"
#include "interrupt.h"
#include "os/file.h"
#include "output.h"

enum { MAX_MARKS = 1 << 16 }; // for --num_bos and --num_eos

static lap_status open_model(lap_runner *runner, const char *weights, lap_error *error) {
    const lap_runner_request *request = &runner->request;
    lap_model_options options = {
        .size = sizeof options,
        .data_paths = lap_flags_split(&runner->arena, request->data_paths),
        .weights = weights,
        .method = strcmp(request->method_name, LAP_DEFAULT_METHOD) == 0 ? NULL : request->method_name,
    };
    if (!options.data_paths) return LAP_NO_MEMORY(error);
    lap_model_close(runner->model);
    return lap_model_open_with(request->model_path, &options, &runner->model, error);
}

static lap_status open_tokenizer(lap_runner *runner, lap_error *error) {
    const char *path = runner->request.tokenizer_path;
    if (strcmp(path, LAP_DEFAULT_TOKENIZER) != 0 || lap_path_is_file(path))
        return lap_tokenizer_open(path, &runner->tokenizer, error);
    lap_status status = lap_tokenizer_open(runner->request.model_path, &runner->tokenizer, error);
    if (status != LAP_ERROR_NO_TOKENIZER) return status;
    return LAP_FAIL(error, status, "there is no %s, and no tokenizer beside the model; give --tokenizer_path",
                    path);
}

static lap_status add_marks(lap_runner *runner, const char *kind, int32_t token, int32_t count,
                            lap_error *error) {
    if (count < 0 || count > MAX_MARKS)
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "--num_%s must be from 0 to %d", kind, MAX_MARKS);
    if (count && token < 0)
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "the tokenizer names no %s token; leave out --num_%s",
                        kind, kind);
    for (int32_t i = 0; i < count; i++)
        if (!LAP_PUSH(&runner->prompt, token)) return LAP_NO_MEMORY(error);
    return LAP_OK;
}

static lap_status add_text(lap_runner *runner, lap_error *error) {
    lap_span span = {runner->text.count ? runner->text.items : "", runner->text.count, false};
    lap_tokens tokens;
    LAP_TRY(lap_encode(runner->tokenizer, &span, 1, LAP_ENCODE_NO_BOS, &tokens, error));
    bool added = true;
    for (size_t i = 0; added && i < tokens.count; i++) added = LAP_PUSH(&runner->prompt, tokens.ids[i]);
    lap_tokens_free(&tokens);
    return added ? LAP_OK : LAP_NO_MEMORY(error);
}

static lap_status read_prompt(lap_runner *runner, lap_error *error) {
    const lap_runner_request *request = &runner->request;
    const lap_tokenizer_info *tokenizer = lap_tokenizer_describe(runner->tokenizer);
    int32_t eos = tokenizer->stop_token_count ? tokenizer->stop_tokens[0] : -1;
    const char *prompt = *request->prompt_file ? NULL : request->prompt;
    LAP_TRY(lap_read_text(prompt, request->prompt_file, false, &runner->text, error));
    LAP_TRY(add_marks(runner, "bos", tokenizer->bos, request->num_bos, error));
    LAP_TRY(add_text(runner, error));
    LAP_TRY(add_marks(runner, "eos", eos, request->num_eos, error));
    if (runner->prompt.count) return LAP_OK;
    return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "the prompt is empty; give some text, or --num_bos=1");
}

// The prompt and the new tokens together. --max_new_tokens goes before --seq_len, and -1 turns either off.
static lap_status choose_length(lap_runner *runner, int32_t *length, lap_error *error) {
    const lap_runner_request *request = &runner->request;
    int64_t prompt = (int64_t)runner->prompt.count;
    int64_t most = lap_model_describe(runner->model)->trained_context, wanted = most;
    if (prompt >= most)
        return LAP_FAIL(error, LAP_ERROR_CONTEXT_FULL,
                        "the prompt has %lld tokens, which leaves no room in the model's context of %lld; "
                        "shorten it, or export with a larger --max_context_length",
                        (long long)prompt, (long long)most);
    if (request->seq_len != -1) wanted = request->seq_len;
    if (request->max_new_tokens != -1) wanted = prompt + request->max_new_tokens;
    if (wanted <= prompt)
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT,
                        "the prompt has %lld tokens, and no more may follow; raise %s", (long long)prompt,
                        request->max_new_tokens != -1 ? "--max_new_tokens" : "--seq_len");
    *length = (int32_t)LAP_MIN(wanted, most);
    runner->new_tokens = *length - (int32_t)prompt;
    return LAP_OK;
}

// Sets the runner's needed_bytes. Fails with LAP_ERROR_MEMORY unless all of them fit the device's free
// memory.
static lap_status measure(lap_runner *runner, const lap_context_options *options, lap_error *error) {
    lap_plan *plan;
    runner->needed_bytes = UINT64_MAX;
    LAP_TRY(lap_plan_create(runner->model, options, &plan, error));
    lap_plan_info info = *lap_plan_describe(plan);
    lap_plan_free(plan);
    runner->needed_bytes = info.resident_bytes + info.cpu_bytes;
    if (!info.layers && info.resident_bytes <= info.available_bytes) return LAP_OK;
    return LAP_FAIL(error, LAP_ERROR_MEMORY, "the model needs %s as it is, and the device can spare %s",
                    lap_size(runner->needed_bytes).text, lap_size(info.available_bytes).text);
}

// Opens the model again with ever smaller weights, until it fits. What still does not is the context's to
// say.
static lap_status make_fit(lap_runner *runner, const lap_context_options *options, lap_error *error) {
    static const char *const smaller[] = {"f16", "q8_0", "q4_0"};
    lap_status status = measure(runner, options, error);
    const lap_error first = *error;
    const uint64_t needed = runner->needed_bytes;
    const char *weights = NULL;
    bool may_shrink = !*runner->request.weights && lap_is_module(runner->request.model_path);
    for (size_t i = 0; may_shrink && i < LAP_COUNT(smaller) && status == LAP_ERROR_MEMORY; i++) {
        weights = smaller[i];
        LAP_TRY(open_model(runner, weights, error));
        status = measure(runner, options, error);
    }
    if (runner->needed_bytes < needed)
        fprintf(stderr, "storing the float weights as %s: %.*s\n", weights, lap_error_cause_length(&first),
                first.message);
    return status == LAP_ERROR_MEMORY ? LAP_OK : status;
}

lap_status lap_runner_open(lap_runner *runner, lap_error *error) {
    const lap_runner_request *request = &runner->request;
    lap_context_options options = {
        .size = sizeof options,
        .device = request->device,
        .threads = LAP_MAX(request->cpu_threads, 0),
        .strict = request->strict,
        .no_self_check = request->no_self_check,
        .cancelled = lap_interrupt_cancels,
    };
    LAP_TRY(open_model(runner, *request->weights ? request->weights : NULL, error));
    LAP_TRY(open_tokenizer(runner, error));
    LAP_TRY(read_prompt(runner, error));
    LAP_TRY(choose_length(runner, &options.length, error));
    LAP_TRY(make_fit(runner, &options, error));
    lap_interrupt_catch();
    return lap_context_create(runner->model, &options, &runner->context, error);
}

void lap_runner_close(lap_runner *runner) {
    lap_context_free(runner->context);
    lap_model_close(runner->model);
    lap_tokenizer_close(runner->tokenizer);
    free(runner->prompt.items);
    free(runner->text.items);
    lap_arena_free(&runner->arena);
}
