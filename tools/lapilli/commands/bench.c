// lapilli bench: times prefill and decode on random tokens, or the runs of a program.
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/arith.h"
#include "base/random.h"
#include "latency.h"
#include "profile.h"
#include "sampling.h"

enum { DEFAULT_PREFILL = 512, DEFAULT_DECODE = 128 };

static const lap_option options[] = {
    {"--prefill", "-p", "N", "tokens to prefill; 0 skips prefill (default: 512, if they fit)",
     LAP_INTO(bench.prefill)},
    {"--decode", "-n", "N", "tokens to decode; 0 skips decode (default: 128, if they fit)",
     LAP_INTO(bench.decode)},
    {"--depth", "-d", "N", "tokens in the context before each", LAP_INTO(bench.depth), .preset = "0"},
    {"--repeats", "-r", "N", "timed repeats, after one warm-up", LAP_INTO(bench.repeats), .preset = "5",
     .low = 1},
    {"--profile", NULL, NULL, "also time each kernel, against the device's measured ceilings",
     LAP_INTO(bench.profile)},
    {"--sample", NULL, NULL, "pick tokens as `run` does, by the options from --temp on, and not greedily",
     LAP_INTO(bench.sample)},
    {"--input", "-i", "FILE", "a .npy input of a program that is no language model (default: all ones)",
     LAP_INTO(inputs), .remote_use = LAP_REMOTE_FILE},
    {0},
};

// Prefill is one step of many tokens, and decode is many steps of one.
typedef struct phase {
    const char *name;
    int32_t steps, step_tokens;
    double mean, deviation; // tokens a second
    size_t dispatches;      // in a step
    lap_timing profile;
} phase;

typedef struct results {
    double load_seconds;
    phase prefill, decode;
    uint64_t peak_rss;
    lap_ceilings ceilings;
} results;

static int32_t tokens_of(const phase *work) {
    return work->steps * work->step_tokens;
}

static lap_status run_greedily(lap_context *context, const int32_t *ids, const phase *work,
                               lap_error *error) {
    int32_t next;
    LAP_TRY(lap_context_feed_greedy(context, ids, (size_t)work->step_tokens, &next, error));
    for (int32_t i = 1; i < work->steps; i++) {
        int32_t token = next;
        LAP_TRY(lap_context_feed_greedy(context, &token, 1, &next, error));
    }
    return LAP_OK;
}

static lap_status run_sampling(lap_invocation *invocation, const int32_t *ids, const phase *work,
                               lap_error *error) {
    lap_generate_options sampling = lap_sampling_settle(invocation->arguments.generate, invocation->model);
    sampling.ignore_stop_tokens = true;
    lap_generator *generator;
    const lap_piece *piece;
    lap_status status = lap_generator_create(invocation->context, NULL, ids, (size_t)work->step_tokens,
                                             &sampling, &generator, error);
    for (int32_t i = 0; status == LAP_OK && i < work->steps; i++)
        status = lap_generator_next(generator, &piece, error);
    lap_generator_free(generator);
    return status;
}

// Each step ends with its next token on the host, which the step after it is fed.
static lap_status time_once(lap_invocation *invocation, const int32_t *ids, int32_t depth, const phase *work,
                            double *speed, lap_error *error) {
    LAP_TRY(lap_context_rewind(invocation->context, depth, error));
    double start = lap_seconds();
    LAP_TRY(invocation->arguments.bench.sample ? run_sampling(invocation, ids + depth, work, error)
                                               : run_greedily(invocation->context, ids + depth, work, error));
    *speed = tokens_of(work) / (lap_seconds() - start);
    return LAP_OK;
}

static lap_status time_phase(lap_invocation *invocation, const int32_t *ids, phase *work, lap_error *error) {
    if (tokens_of(work) == 0) return LAP_OK;
    int32_t depth = invocation->arguments.bench.depth, repeats = invocation->arguments.bench.repeats;
    double speed, squares = 0;
    lap_progress(work->name, 0, (uint64_t)repeats, "warming up");
    LAP_TRY(time_once(invocation, ids, depth, work, &speed, error));
    size_t first_event = invocation->events.list.count;
    for (int32_t done = 0; done < repeats; done++) {
        lap_progress(work->name, (uint64_t)done, (uint64_t)repeats, "");
        LAP_TRY(time_once(invocation, ids, depth, work, &speed, error));
        double change = speed - work->mean; // Welford's method
        work->mean += change / (done + 1);
        squares += change * (speed - work->mean);
    }
    lap_progress_clear();
    work->deviation = repeats > 1 ? sqrt(squares / (repeats - 1)) : 0;
    work->dispatches = lap_context_describe(invocation->context)->dispatches;
    return lap_timing_sum(invocation, first_event, work->name, (size_t)repeats * (size_t)work->steps,
                          &work->profile, error);
}

// A count that was not given shrinks to fit the context that a program was exported for.
static int32_t or_default(const lap_invocation *invocation, int32_t given, int32_t usual) {
    int32_t room = lap_invocation_longest_context(invocation) - invocation->arguments.bench.depth;
    return given >= 0 ? given : LAP_MIN(usual, LAP_MAX(room, 1));
}

static lap_status measure(lap_invocation *invocation, double start, results *result, lap_error *error) {
    lap_arguments *arguments = &invocation->arguments;
    int32_t depth = arguments->bench.depth, *length = &arguments->context.length;
    int64_t needed =
        (int64_t)depth + LAP_MAX(LAP_MAX(tokens_of(&result->prefill), tokens_of(&result->decode)), 1);
    if (!*length) *length = (int32_t)LAP_MIN(needed, lap_invocation_longest_context(invocation));
    if (needed > *length)
        return LAP_FAIL(error, LAP_ERROR_CONTEXT_FULL,
                        "the benchmark needs %" PRId64 " tokens and the context holds %d; shorten it or %s",
                        needed, *length, lap_invocation_more_context(invocation, needed));
    LAP_TRY(lap_invocation_create_context(invocation, error));
    result->load_seconds = lap_seconds() - start;

    int32_t *ids = LAP_NEW(&invocation->arena, int32_t, (size_t)needed);
    if (!ids) return LAP_NO_MEMORY(error);
    uint64_t seed = 0, vocabulary = (uint64_t)lap_model_describe(invocation->model)->vocabulary;
    for (int64_t i = 0; i < needed; i++) ids[i] = (int32_t)(lap_random(&seed) % vocabulary);
    if (depth) LAP_TRY(lap_context_feed(invocation->context, ids, (size_t)depth, NULL, 0, error));
    LAP_TRY(time_phase(invocation, ids, &result->prefill, error));
    LAP_TRY(time_phase(invocation, ids, &result->decode, error));
    result->peak_rss = lap_peak_rss();
    return lap_timing_ceilings(invocation, lap_context_describe(invocation->context), &result->ceilings,
                               error);
}

static void print_phase(const phase *work, int32_t depth) {
    if (tokens_of(work) == 0) return;
    printf("%-10s%.2f ± %.2f tokens/s (%d tokens from depth %d, %zu dispatches a step)\n", work->name,
           work->mean, work->deviation, tokens_of(work), depth, work->dispatches);
}

static void print_text(const lap_invocation *invocation, const results *result) {
    const lap_device_info *device = lap_context_describe(invocation->context)->device;
    if (device->threads) printf("threads   %s\n", lap_threads_text(device).text);
    printf("load      %.2f s\n", result->load_seconds);
    print_phase(&result->prefill, invocation->arguments.bench.depth);
    print_phase(&result->decode, invocation->arguments.bench.depth);
    printf("peak RSS  %.1f MiB\n", (double)result->peak_rss / LAP_MIB);
    lap_timings_print((lap_timing[]){result->prefill.profile, result->decode.profile}, 2, &result->ceilings,
                      NULL);
}

static void print_json(const lap_invocation *invocation, const results *result) {
    lap_printer json = {0};
    lap_print_open(&json, NULL, '{');
    lap_invocation_print_device(invocation, &json);
    lap_print_number(&json, "load_s", result->load_seconds);
    lap_print_count(&json, "peak_rss_bytes", result->peak_rss);
    lap_print_number(&json, "prefill_tps", result->prefill.mean);
    lap_print_number(&json, "prefill_tps_deviation", result->prefill.deviation);
    lap_print_number(&json, "decode_tps", result->decode.mean);
    lap_print_number(&json, "decode_tps_deviation", result->decode.deviation);
    lap_print_count(&json, "dispatches_per_token", result->decode.dispatches);
    lap_timings_print((lap_timing[]){result->prefill.profile, result->decode.profile}, 2, &result->ceilings,
                      &json);
    lap_print_close(&json, '}');
}

static lap_status bench(lap_invocation *invocation, lap_error *error) {
    const lap_arguments *arguments = &invocation->arguments;
    LAP_TRY(lap_invocation_find_model(invocation, error));
    double start = lap_seconds();
    LAP_TRY(lap_invocation_open_either(invocation, error));
    if (invocation->module) return lap_bench_program(invocation, start, error);
    results result = {
        .prefill = {.name = "prefill",
                    .steps = 1,
                    .step_tokens = or_default(invocation, arguments->bench.prefill, DEFAULT_PREFILL)},
        .decode = {.name = "decode",
                   .steps = or_default(invocation, arguments->bench.decode, DEFAULT_DECODE),
                   .step_tokens = 1},
    };
    LAP_TRY(measure(invocation, start, &result, error));
    lap_invocation_note_device(invocation);
    (arguments->json ? print_json : print_text)(invocation, &result);
    return LAP_OK;
}

const lap_command lap_command_bench = {
    .name = "bench",
    .usage = "MODEL [OPTIONS]",
    .summary = "Measure speed and memory",
    .takes_model = true,
    .options = {options, lap_sampling_options, lap_program_options, lap_shape_options, lap_device_options,
                lap_context_size_options},
    .run = bench,
};
