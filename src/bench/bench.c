// Times a context or an executor through the public API, as an app would use it.
#include "lapilli/bench.h"

#include <math.h>
#include <stdlib.h>

#include "base/arith.h"
#include "base/options.h"
#include "base/random.h"
#include "llm/context.h"
#include "os/clock.h"

enum { DEFAULT_REPEATS = 5, DEFAULT_PREFILL = 512, DEFAULT_DECODE = 128 };

// Runs the work once, and gives the figure that is averaged.
typedef lap_status trial(const void *work, double *figure, lap_error *error);

typedef struct statistics {
    double mean, deviation, least;
} statistics;

static lap_status repeat(const lap_bench_options *options, const char *phase, trial *run, const void *work,
                         statistics *result, lap_error *error) {
    const size_t repeats = options->repeats ? (size_t)options->repeats : DEFAULT_REPEATS;
    double figure, squares = 0;
    *result = (statistics){.least = INFINITY};
    if (options->progress) options->progress(options->user, phase, 0, repeats);
    for (size_t done = 0; done <= repeats; done++) {
        LAP_TRY(run(work, &figure, error));
        if (options->progress) options->progress(options->user, phase, done, repeats);
        if (done == 0) continue;               // the warm-up
        double change = figure - result->mean; // Welford's method
        result->mean += change / (double)done;
        squares += change * (figure - result->mean);
        result->least = fmin(result->least, figure);
    }
    result->deviation = repeats > 1 ? sqrt(squares / (double)(repeats - 1)) : 0;
    return LAP_OK;
}

static lap_status read_options(const lap_bench_options *given, lap_bench_options *options, lap_error *error) {
    LAP_TRY(lap_options_read(given, options, sizeof *options, error));
    if (options->repeats >= 0 && options->depth >= 0 && options->prefill >= -1 && options->decode >= -1)
        return LAP_OK;
    return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "a benchmark's repeats, depth and tokens cannot be negative");
}

// Prefill is one step of many tokens, and decode is many steps of one.
typedef struct token_work {
    lap_context *context;
    const lap_generate_options *sampling;
    const int32_t *ids; // those of the first step
    int32_t depth, steps, step_tokens;
} token_work;

static lap_status run_greedily(const token_work *work, lap_error *error) {
    int32_t next;
    LAP_TRY(lap_context_feed_greedy(work->context, work->ids, (size_t)work->step_tokens, &next, error));
    for (int32_t i = 1; i < work->steps; i++)
        LAP_TRY(lap_context_feed_greedy(work->context, &(int32_t){next}, 1, &next, error));
    return LAP_OK;
}

static lap_status run_sampling(const token_work *work, lap_error *error) {
    lap_generate_options sampling;
    LAP_TRY(lap_options_read(work->sampling, &sampling, sizeof sampling, error));
    sampling.size = sizeof sampling;
    sampling.ignore_stop_tokens = true; // nothing may end it early, or forget the depth
    sampling.max_tokens = 0;
    sampling.whole_prompt = false;
    lap_generator *generator;
    const lap_piece *piece;
    lap_status status = lap_generator_create(work->context, NULL, work->ids, (size_t)work->step_tokens,
                                             &sampling, &generator, error);
    for (int32_t i = 0; status == LAP_OK && i < work->steps; i++)
        status = lap_generator_next(generator, &piece, error);
    lap_generator_free(generator);
    return status;
}

static lap_status time_tokens(const void *subject, double *tokens_per_second, lap_error *error) {
    const token_work *work = subject;
    LAP_TRY(lap_context_rewind(work->context, work->depth, error));
    double start = lap_seconds();
    LAP_TRY((work->sampling ? run_sampling : run_greedily)(work, error));
    *tokens_per_second = work->steps * work->step_tokens / (lap_seconds() - start);
    return LAP_OK;
}

static lap_status time_phase(lap_context *context, const lap_bench_options *options, const char *phase,
                             const int32_t *ids, int32_t steps, int32_t step_tokens, lap_throughput *result,
                             lap_error *error) {
    if (steps <= 0 || step_tokens <= 0) return LAP_OK;
    token_work work = {context, options->sampling, ids + options->depth, options->depth, steps, step_tokens};
    statistics speed;
    LAP_TRY(repeat(options, phase, time_tokens, &work, &speed, error));
    *result = (lap_throughput){steps * step_tokens, speed.mean, speed.deviation,
                               lap_context_describe(context)->dispatches};
    return LAP_OK;
}

static lap_status time_phases(lap_context *context, const lap_bench_options *options, const int32_t *ids,
                              lap_throughput *prefill, lap_throughput *decode, lap_error *error) {
    LAP_TRY(lap_context_rewind(context, 0, error));
    if (options->depth) LAP_TRY(lap_context_feed(context, ids, (size_t)options->depth, NULL, 0, error));
    LAP_TRY(time_phase(context, options, "prefill", ids, 1, options->prefill, prefill, error));
    LAP_TRY(time_phase(context, options, "decode", ids, options->decode, 1, decode, error));
    return lap_context_rewind(context, 0, error);
}

lap_status lap_context_bench(lap_context *context, const lap_bench_options *given, lap_throughput *prefill,
                             lap_throughput *decode, lap_error *error) {
    lap_bench_options options;
    *prefill = *decode = (lap_throughput){0};
    LAP_TRY(read_options(given, &options, error));
    const int32_t length = lap_context_describe(context)->length, room = LAP_MAX(length - options.depth, 1);
    if (!options.prefill) options.prefill = LAP_MIN(DEFAULT_PREFILL, room);
    if (!options.decode) options.decode = LAP_MIN(DEFAULT_DECODE, room);
    const size_t needed =
        (size_t)options.depth + (size_t)LAP_MAX(LAP_MAX(options.prefill, options.decode), 1);
    if (needed > (size_t)length)
        return LAP_FAIL(error, LAP_ERROR_CONTEXT_FULL,
                        "the benchmark needs %zu tokens and the context holds %d; shorten it or choose a "
                        "longer context",
                        needed, length);

    int32_t *ids = malloc(needed * sizeof *ids);
    if (!ids) return LAP_NO_MEMORY(error);
    uint64_t seed = 0, vocabulary = (uint64_t)context->model->base.info.vocabulary;
    for (size_t i = 0; i < needed; i++) ids[i] = (int32_t)(lap_random(&seed) % vocabulary);
    lap_status status = time_phases(context, &options, ids, prefill, decode, error);
    free(ids);
    return status;
}

typedef struct method_work {
    lap_executor *executor;
    const char *method;
    const lap_array *inputs;
    size_t input_count;
} method_work;

static lap_status time_method(const void *subject, double *seconds, lap_error *error) {
    const method_work *work = subject;
    const lap_array *outputs;
    size_t count;
    double start = lap_seconds();
    LAP_TRY(lap_executor_run(work->executor, work->method, work->inputs, work->input_count, &outputs, &count,
                             error));
    *seconds = lap_seconds() - start;
    return LAP_OK;
}

lap_status lap_executor_bench(lap_executor *executor, const char *method, const lap_array *inputs,
                              size_t input_count, const lap_bench_options *given, lap_latency *latency,
                              lap_error *error) {
    lap_bench_options options;
    statistics seconds;
    *latency = (lap_latency){0};
    LAP_TRY(read_options(given, &options, error));
    LAP_TRY(repeat(&options, method ? method : "run", time_method,
                   &(method_work){executor, method, inputs, input_count}, &seconds, error));
    *latency = (lap_latency){seconds.mean, seconds.deviation, seconds.least,
                             lap_executor_describe(executor)->dispatches};
    return LAP_OK;
}
