#include "profile.h"

#include <stdlib.h>
#include <string.h>

#define GIGA 1e9

enum { MAX_ROWS = 1024 };

static bool is_alike(const lap_event *a, const lap_event *b) {
    return strcmp(a->kernel, b->kernel) == 0 && strcmp(a->operators, b->operators) == 0 &&
           strcmp(a->device, b->device) == 0;
}

static int by_falling_time(const void *left, const void *right) {
    const lap_timing_row *a = left, *b = right;
    return (a->sum.seconds < b->sum.seconds) - (a->sum.seconds > b->sum.seconds);
}

void lap_timing_follow(const lap_invocation *invocation, lap_event_span *span, const char *phase, size_t done,
                       size_t total) {
    span->end = invocation->events.list.count;
    if (done == 0) span->first = span->end;
    if (done < total)
        lap_progress(phase, done, total, "");
    else
        lap_progress_clear();
}

lap_status lap_timing_sum(lap_invocation *invocation, lap_event_span span, const char *phase, size_t steps,
                          lap_timing *profile, lap_error *error) {
    const lap_events *events = &invocation->events;
    if (!invocation->arguments.bench.profile || !steps) return LAP_OK;
    if (events->dropped)
        return LAP_FAIL(error, LAP_ERROR_MEMORY, "a profile holds up to %d kernel runs; lower -n or -r",
                        LAP_MAX_EVENTS);
    *profile = (lap_timing){phase, steps, LAP_NEW(&invocation->arena, lap_timing_row, MAX_ROWS), 0};
    if (!profile->rows) return LAP_NO_MEMORY(error);
    for (const lap_event *e = events->list.items + span.first; e < events->list.items + span.end; e++) {
        size_t i = 0;
        while (e->kernel && i < profile->count && !is_alike(&profile->rows[i].sum, e)) i++;
        if (!e->kernel || i == MAX_ROWS) continue;
        lap_timing_row *row = &profile->rows[i];
        if (i == profile->count)
            profile->rows[profile->count++].sum =
                (lap_event){.kernel = e->kernel, .device = e->device, .operators = e->operators};
        row->calls++;
        row->sum.seconds += e->seconds;
        row->sum.bytes += e->bytes;
        row->sum.operations += e->operations;
    }
    qsort(profile->rows, profile->count, sizeof *profile->rows, by_falling_time);
    return LAP_OK;
}

lap_status lap_timing_ceilings(lap_invocation *invocation, const lap_context_info *info,
                               lap_ceilings *ceilings, lap_error *error) {
    if (!invocation->arguments.bench.profile) return LAP_OK;
    lap_context_options options = invocation->arguments.context;
    if (!info->rest) options.device = info->device->id; // an accelerator's id lacks its options
    options.kernels = info->kernels;
    ceilings->size = sizeof *ceilings;
    return lap_ceilings_measure(&options, ceilings, error);
}

static double per_second(double amount, const lap_timing_row *row) {
    return row->sum.seconds > 0 ? amount / row->sum.seconds : 0;
}

static void print_rate(double rate, double ceiling) {
    printf(" %9.1f", rate / GIGA);
    if (ceiling > 0)
        printf(" %4.0f%%", 100 * rate / ceiling);
    else
        printf(" %5s", "-");
}

static void print_table(const lap_timing *profile, const lap_ceilings *ceilings) {
    double total = 0, steps = (double)profile->steps;
    for (size_t i = 0; i < profile->count; i++) total += profile->rows[i].sum.seconds;
    printf("\n%s: %.3f ms of kernels a step\n%-20s %-36s %-9s %7s %9s %6s %9s %5s %9s %5s\n", profile->phase,
           total * 1e3 / steps, "KERNEL", "OPERATORS", "DEVICE", "CALLS", "MS", "SHARE", "GB/S", "ROOF",
           "GFLOP/S", "ROOF");
    for (const lap_timing_row *row = profile->rows; row < profile->rows + profile->count; row++) {
        const lap_event *sum = &row->sum;
        printf("%-20s %-36s %-9.*s %7.4g %9.3f %5.1f%%", sum->kernel, *sum->operators ? sum->operators : "-",
               lap_short_id_length(sum->device), sum->device, (double)row->calls / steps,
               sum->seconds * 1e3 / steps, 100 * sum->seconds / total);
        print_rate(per_second(sum->bytes, row), ceilings->bytes_per_second);
        print_rate(per_second(sum->operations, row), ceilings->operations_per_second);
        putchar('\n');
    }
}

static void print_row(const lap_timing *profile, const lap_timing_row *row, lap_printer *json) {
    lap_print_open(json, NULL, '{');
    lap_print_text(json, "phase", profile->phase);
    lap_print_text(json, "kernel", row->sum.kernel);
    lap_print_text(json, "operators", row->sum.operators);
    lap_print_text(json, "device", row->sum.device);
    lap_print_number(json, "calls", (double)row->calls / (double)profile->steps);
    lap_print_number(json, "ms", row->sum.seconds * 1e3 / (double)profile->steps);
    lap_print_number(json, "gb_per_s", per_second(row->sum.bytes, row) / GIGA);
    lap_print_number(json, "gflop_per_s", per_second(row->sum.operations, row) / GIGA);
    lap_print_close(json, '}');
}

void lap_ceilings_print(const lap_ceilings *ceilings, lap_printer *json) {
    double bytes = ceilings->bytes_per_second / GIGA, operations = ceilings->operations_per_second / GIGA;
    if (bytes == 0) return;
    if (!json) {
        printf("ceilings %.1f GB/s read, %.1f GFLOP/s in f32\n", bytes, operations);
        return;
    }
    lap_print_open(json, "ceilings", '{');
    lap_print_number(json, "gb_per_s", bytes);
    lap_print_number(json, "gflop_per_s", operations);
    lap_print_close(json, '}');
}

void lap_timings_print(const lap_timing *profiles, size_t count, const lap_ceilings *ceilings,
                       lap_printer *json) {
    if (!ceilings->size) return;
    lap_ceilings_print(ceilings, json);
    if (json) lap_print_open(json, "profile", '[');
    for (const lap_timing *profile = profiles; profile < profiles + count; profile++) {
        if (!json && profile->count) print_table(profile, ceilings);
        for (size_t i = 0; json && i < profile->count; i++) print_row(profile, &profile->rows[i], json);
    }
    if (json) lap_print_close(json, ']');
}
