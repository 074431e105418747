#include "latency.h"

#include <stdio.h>

#include "array.h"
#include "base/arith.h"
#include "profile.h"

typedef struct results {
    const lap_invocation *invocation;
    double start, load_seconds;
    lap_latency latency;
    uint64_t peak_rss;
    lap_event_span events;
    lap_timing profile;
    lap_ceilings ceilings;
} results;

// The warm-up compiles the method and brings its weights to the device, so it counts as loading.
static void follow(void *user, const char *method, size_t done, size_t total) {
    results *result = user;
    if (done == 0) result->load_seconds = lap_seconds() - result->start;
    lap_timing_follow(result->invocation, &result->events, method, done, total);
}

static lap_status measure(lap_invocation *invocation, results *result, lap_error *error) {
    lap_array *inputs;
    if (invocation->arguments.inputs.count)
        LAP_TRY(lap_invocation_read_inputs(invocation, &inputs, error));
    else
        LAP_TRY(lap_inputs_of_ones(&invocation->arena, invocation->method, &inputs, error));
    LAP_TRY(lap_invocation_create_executor(invocation, error));
    const lap_method_info *method = invocation->method;
    const lap_bench_options asked = {sizeof asked, invocation->arguments.bench.repeats, follow,
                                     .user = result};
    LAP_TRY(lap_executor_bench(invocation->executor, method->name, inputs, method->input_count, &asked,
                               &result->latency, error));
    result->peak_rss = lap_peak_rss();
    LAP_TRY(lap_timing_sum(invocation, result->events, method->name, (size_t)asked.repeats, &result->profile,
                           error));
    return lap_timing_ceilings(invocation, lap_executor_describe(invocation->executor), &result->ceilings,
                               error);
}

static void print_text(const lap_invocation *invocation, const results *result) {
    const lap_device_info *device = lap_executor_describe(invocation->executor)->device;
    if (device->threads) printf("threads   %s\n", lap_threads_text(device).text);
    printf("load      %.2f s\n", result->load_seconds);
    printf("latency   %.3f ± %.3f ms (fastest %.3f, %zu dispatches a run)\n", result->latency.mean * 1000,
           result->latency.deviation * 1000, result->latency.fastest * 1000, result->latency.dispatches);
    printf("peak RSS  %.1f MiB\n", (double)result->peak_rss / LAP_MIB);
    lap_timings_print(&result->profile, 1, &result->ceilings, NULL);
}

static void print_json(const lap_invocation *invocation, const results *result) {
    lap_printer json = {0};
    lap_print_open(&json, NULL, '{');
    lap_invocation_print_device(invocation, &json);
    lap_print_number(&json, "load_s", result->load_seconds);
    lap_print_count(&json, "peak_rss_bytes", result->peak_rss);
    lap_print_number(&json, "latency_ms", result->latency.mean * 1000);
    lap_print_number(&json, "latency_ms_deviation", result->latency.deviation * 1000);
    lap_print_number(&json, "latency_ms_fastest", result->latency.fastest * 1000);
    lap_print_count(&json, "dispatches", result->latency.dispatches);
    lap_timings_print(&result->profile, 1, &result->ceilings, &json);
    lap_print_close(&json, '}');
}

lap_status lap_bench_program(lap_invocation *invocation, double start, lap_error *error) {
    results result = {invocation, .start = start};
    LAP_TRY(measure(invocation, &result, error));
    lap_invocation_note_device(invocation);
    if (invocation->arguments.json)
        print_json(invocation, &result);
    else
        print_text(invocation, &result);
    return LAP_OK;
}
