// bench --profile: time and throughput for each kernel. Without that option all of this does nothing.
#ifndef LAP_CLI_PROFILE_H
#define LAP_CLI_PROFILE_H

#include "invocation.h"

// The events of one kernel for one kind of step, added up.
typedef struct lap_timing_row {
    lap_event sum;
    size_t calls;
} lap_timing_row;

typedef struct lap_timing {
    const char *phase;
    size_t steps;
    lap_timing_row *rows; // the slowest first, in the invocation's arena
    size_t count;
} lap_timing;

// Some of the invocation's events, by their indices.
typedef struct lap_event_span {
    size_t first, end;
} lap_event_span;

// For lap_bench_options.progress: shows it, and keeps `span` to the events of the timed repeats.
void lap_timing_follow(const lap_invocation *invocation, lap_event_span *span, const char *phase, size_t done,
                       size_t total);
// Of the events that `steps` steps gave.
lap_status lap_timing_sum(lap_invocation *invocation, lap_event_span span, const char *phase, size_t steps,
                          lap_timing *profile, lap_error *error);
lap_status lap_timing_ceilings(lap_invocation *invocation, const lap_context_info *info,
                               lap_ceilings *ceilings, lap_error *error);

// As tables, or unless `json` is NULL as members of an object.
void lap_timings_print(const lap_timing *profiles, size_t count, const lap_ceilings *ceilings,
                       lap_printer *json);
void lap_ceilings_print(const lap_ceilings *ceilings, lap_printer *json);

#endif
