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
     LAP_INTO(inputs), .travel = LAP_TRAVEL_FILE},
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

static lap_status run_sampling(lap_invocation *session, const int32_t *ids, const phase *work,
                               lap_error *error) {
    lap_generate_options sampling = lap_sampling_settle(session->arguments.generate, session->model);
    sampling.ignore_stop_tokens = true;
    lap_generator *generator;
    const lap_piece *piece;
    lap_status status = lap_generator_create(session->context, NULL, ids, (size_t)work->step_tokens,
                                             &sampling, &generator, error);
    for (int32_t i = 0; status == LAP_OK && i < work->steps; i++)
        status = lap_generator_next(generator, &piece, error);
    lap_generator_free(generator);
    return status;
}

// Each step ends with its next token on the host, which the step after it is fed.
static lap_status time_once(lap_invocation *session, const int32_t *ids, int32_t depth, const phase *work,
                            double *speed, lap_error *error) {
    LAP_TRY(lap_context_rewind(session->context, depth, error));
    double start = lap_seconds();
    LAP_TRY(session->arguments.bench.sample ? run_sampling(session, ids + depth, work, error)
                                            : run_greedily(session->context, ids + depth, work, error));
    *speed = tokens_of(work) / (lap_seconds() - start);
    return LAP_OK;
}

static lap_status time_phase(lap_invocation *session, const int32_t *ids, phase *work, lap_error *error) {
    if (tokens_of(work) == 0) return LAP_OK;
    int32_t depth = session->arguments.bench.depth, repeats = session->arguments.bench.repeats;
    double speed, squares = 0;
    lap_progress(work->name, 0, (uint64_t)repeats, "warming up");
    LAP_TRY(time_once(session, ids, depth, work, &speed, error));
    size_t first_event = session->events.list.count;
    for (int32_t done = 0; done < repeats; done++) {
        lap_progress(work->name, (uint64_t)done, (uint64_t)repeats, "");
        LAP_TRY(time_once(session, ids, depth, work, &speed, error));
        double change = speed - work->mean; // Welford's method
        work->mean += change / (done + 1);
        squares += change * (speed - work->mean);
    }
    lap_progress_clear();
    work->deviation = repeats > 1 ? sqrt(squares / (repeats - 1)) : 0;
    work->dispatches = lap_context_describe(session->context)->dispatches;
    return lap_timing_sum(session, first_event, work->name, (size_t)repeats * (size_t)work->steps,
                          &work->profile, error);
}

// A count that was not given shrinks to fit the context that a program was exported for.
static int32_t or_default(const lap_invocation *session, int32_t given, int32_t usual) {
    int32_t room = lap_invocation_longest_context(session) - session->arguments.bench.depth;
    return given >= 0 ? given : LAP_MIN(usual, LAP_MAX(room, 1));
}

static lap_status measure(lap_invocation *session, double start, results *result, lap_error *error) {
    lap_arguments *arguments = &session->arguments;
    int32_t depth = arguments->bench.depth, *length = &arguments->context.length;
    int64_t needed =
        (int64_t)depth + LAP_MAX(LAP_MAX(tokens_of(&result->prefill), tokens_of(&result->decode)), 1);
    if (!*length) *length = (int32_t)LAP_MIN(needed, lap_invocation_longest_context(session));
    if (needed > *length)
        return LAP_FAIL(error, LAP_ERROR_CONTEXT_FULL,
                        "the benchmark needs %" PRId64 " tokens and the context holds %d; shorten it or %s",
                        needed, *length, lap_invocation_more_context(session, needed));
    LAP_TRY(lap_invocation_create_context(session, error));
    result->load_seconds = lap_seconds() - start;

    int32_t *ids = LAP_NEW(&session->arena, int32_t, (size_t)needed);
    if (!ids) return LAP_NO_MEMORY(error);
    uint64_t seed = 0, vocabulary = (uint64_t)lap_model_describe(session->model)->vocabulary;
    for (int64_t i = 0; i < needed; i++) ids[i] = (int32_t)(lap_random(&seed) % vocabulary);
    if (depth) LAP_TRY(lap_context_feed(session->context, ids, (size_t)depth, NULL, 0, error));
    LAP_TRY(time_phase(session, ids, &result->prefill, error));
    LAP_TRY(time_phase(session, ids, &result->decode, error));
    result->peak_rss = lap_peak_rss();
    return lap_timing_ceilings(session, lap_context_describe(session->context), &result->ceilings, error);
}

static void print_phase(const phase *work, int32_t depth) {
    if (tokens_of(work) == 0) return;
    printf("%-10s%.2f ± %.2f tokens/s (%d tokens from depth %d, %zu dispatches a step)\n", work->name,
           work->mean, work->deviation, tokens_of(work), depth, work->dispatches);
}

static void print_text(const lap_invocation *session, const results *result) {
    printf("load      %.2f s\n", result->load_seconds);
    print_phase(&result->prefill, session->arguments.bench.depth);
    print_phase(&result->decode, session->arguments.bench.depth);
    printf("peak RSS  %.1f MiB\n", (double)result->peak_rss / LAP_MIB);
    lap_timings_print((lap_timing[]){result->prefill.profile, result->decode.profile}, 2, &result->ceilings,
                      NULL);
}

static void print_json(const lap_invocation *session, const results *result) {
    lap_printer json = {0};
    lap_print_open(&json, NULL, '{');
    lap_invocation_print_device(session, &json);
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

static lap_status bench(lap_invocation *session, lap_error *error) {
    const lap_arguments *arguments = &session->arguments;
    LAP_TRY(lap_invocation_find_model(session, error));
    double start = lap_seconds();
    LAP_TRY(lap_invocation_open_either(session, error));
    if (session->module) return lap_bench_program(session, start, error);
    results result = {
        .prefill = {.name = "prefill",
                    .steps = 1,
                    .step_tokens = or_default(session, arguments->bench.prefill, DEFAULT_PREFILL)},
        .decode = {.name = "decode",
                   .steps = or_default(session, arguments->bench.decode, DEFAULT_DECODE),
                   .step_tokens = 1},
    };
    LAP_TRY(measure(session, start, &result, error));
    lap_invocation_note_device(session);
    (arguments->json ? print_json : print_text)(session, &result);
    return LAP_OK;
}

const lap_command lap_command_bench = {
    .name = "bench",
    .usage = "MODEL [OPTIONS]",
    .summary = "Measure speed and memory",
    .takes_model = true,
    .options = {options, lap_sampling_options, lap_program_options, lap_device_options,
                lap_context_size_options},
    .run = bench,
};
