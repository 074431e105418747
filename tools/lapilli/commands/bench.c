// lapilli bench: times prefill and decode on random tokens, or the runs of a program.
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/arith.h"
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

typedef struct phase {
    const char *name;
    int32_t tokens;
    lap_throughput speed;
    lap_event_span events;
    lap_timing profile;
} phase;

typedef struct results {
    const lap_invocation *invocation;
    double load_seconds;
    phase prefill, decode;
    uint64_t peak_rss;
    lap_ceilings ceilings;
} results;

static void follow(void *user, const char *name, size_t done, size_t total) {
    results *result = user;
    phase *work = strcmp(name, result->prefill.name) == 0 ? &result->prefill : &result->decode;
    lap_timing_follow(result->invocation, &work->events, name, done, total);
}

static lap_status time_phases(lap_invocation *invocation, results *result, lap_error *error) {
    const lap_arguments *arguments = &invocation->arguments;
    phase *prefill = &result->prefill, *decode = &result->decode;
    const lap_generate_options sampling = lap_sampling_settle(arguments->generate, invocation->model);
    const lap_bench_options asked = {.size = sizeof asked,
                                     .repeats = arguments->bench.repeats,
                                     .progress = follow,
                                     .user = result,
                                     .prefill = prefill->tokens ? prefill->tokens : -1,
                                     .decode = decode->tokens ? decode->tokens : -1,
                                     .depth = arguments->bench.depth,
                                     .sampling = arguments->bench.sample ? &sampling : NULL};
    LAP_TRY(lap_context_bench(invocation->context, &asked, &prefill->speed, &decode->speed, error));
    const size_t repeats = (size_t)asked.repeats;
    LAP_TRY(lap_timing_sum(invocation, prefill->events, prefill->name, prefill->tokens ? repeats : 0,
                           &prefill->profile, error));
    return lap_timing_sum(invocation, decode->events, decode->name, repeats * (size_t)decode->tokens,
                          &decode->profile, error);
}

// A count that was not given shrinks to fit the context that a program was exported for.
static int32_t or_default(const lap_invocation *invocation, int32_t given, int32_t usual) {
    int32_t room = lap_invocation_longest_context(invocation) - invocation->arguments.bench.depth;
    return given >= 0 ? given : LAP_MIN(usual, LAP_MAX(room, 1));
}

static lap_status measure(lap_invocation *invocation, double start, results *result, lap_error *error) {
    lap_arguments *arguments = &invocation->arguments;
    int32_t depth = arguments->bench.depth, *length = &arguments->context.length;
    int64_t needed = (int64_t)depth + LAP_MAX(LAP_MAX(result->prefill.tokens, result->decode.tokens), 1);
    if (!*length) *length = (int32_t)LAP_MIN(needed, lap_invocation_longest_context(invocation));
    if (needed > *length)
        return LAP_FAIL(error, LAP_ERROR_CONTEXT_FULL,
                        "the benchmark needs %" PRId64 " tokens and the context holds %d; shorten it or %s",
                        needed, *length, lap_invocation_more_context(invocation, needed));
    LAP_TRY(lap_invocation_create_context(invocation, error));
    result->load_seconds = lap_seconds() - start;
    LAP_TRY(time_phases(invocation, result, error));
    result->peak_rss = lap_peak_rss();
    return lap_timing_ceilings(invocation, lap_context_describe(invocation->context), &result->ceilings,
                               error);
}

static void print_phase(const phase *work, int32_t depth) {
    if (work->tokens == 0) return;
    printf("%-10s%.2f ± %.2f tokens/s (%d tokens from depth %d, %zu dispatches a step)\n", work->name,
           work->speed.tokens_per_second, work->speed.deviation, work->tokens, depth, work->speed.dispatches);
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
    lap_print_number(&json, "prefill_tps", result->prefill.speed.tokens_per_second);
    lap_print_number(&json, "prefill_tps_deviation", result->prefill.speed.deviation);
    lap_print_number(&json, "decode_tps", result->decode.speed.tokens_per_second);
    lap_print_number(&json, "decode_tps_deviation", result->decode.speed.deviation);
    lap_print_count(&json, "dispatches_per_token", result->decode.speed.dispatches);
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
        .invocation = invocation,
        .prefill = {"prefill", .tokens = or_default(invocation, arguments->bench.prefill, DEFAULT_PREFILL)},
        .decode = {"decode", .tokens = or_default(invocation, arguments->bench.decode, DEFAULT_DECODE)},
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
