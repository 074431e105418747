#include "backend/gpu/scheduler.h"

#include <math.h>
#include <stdlib.h>

#include "backend/gpu/device/submit.h"

// The share of the bound that a submission is filled to, which leaves room for a wrong guess.
#define FILL 0.6
// A rate is trusted for this many times the work that was measured, and a guess that is off by this factor
// counts as wrong.
#define TRUST_FACTOR 4
#define MOST_REMEASUREMENTS 3

typedef LAP_LIST(lap_gpu_command) slice_list;

static lap_pipeline *pipeline_of(const lap_scheduler *scheduler, const lap_scheduled_command *command) {
    return command->base.action == LAP_GPU_DISPATCH ? &scheduler->pipelines.items[command->pipeline] : NULL;
}

static bool needs_probe(const lap_scheduler *scheduler, const lap_scheduled_command *command) {
    const lap_pipeline *pipeline = pipeline_of(scheduler, command);
    return scheduler->bound && pipeline && (double)command->workgroups * command->depth > pipeline->trusted;
}

static double workgroup_seconds(const lap_scheduler *scheduler, const lap_command_list *list,
                                const lap_scheduled_command *command) {
    const lap_pipeline *pipeline = pipeline_of(scheduler, command);
    return pipeline ? pipeline->rate * command->depth * (1 + list->slowdown) : 0;
}

// How many of the command's remaining workgroups the submission has time for. An empty one takes at least
// one.
static size_t workgroups_that_fit(const lap_scheduler *scheduler, const lap_submission *s, double each,
                                  size_t left) {
    bool empty = s->end.command == s->start.command;
    if (s->probe && each == 0) return 1;
    double room = each == 0 ? INFINITY : floor((scheduler->bound * FILL - s->expected) / each);
    return room >= (double)left ? left : (size_t)fmax(room, empty);
}

static bool add_slice(slice_list *slices, const lap_scheduled_command *command, size_t first, size_t count,
                      bool stamped) {
    for (size_t end = first + count; first < end; first += LAP_GPU_MAX_WORKGROUPS) {
        lap_gpu_command slice = command->base;
        uint32_t index = (uint32_t)first;
        memcpy(slice.push, &index, sizeof index);
        slice.workgroups[0] = (uint32_t)LAP_MIN(end - first, LAP_GPU_MAX_WORKGROUPS);
        slice.workgroups[1] = slice.workgroups[2] = 1;
        slice.barrier &= first == 0;
        slice.stamp = stamped && end - first <= LAP_GPU_MAX_WORKGROUPS;
        if (!LAP_PUSH(slices, slice)) return false;
    }
    return true;
}

// Moves the submission's end as far as it has time for.
static bool fill(const lap_scheduler *scheduler, const lap_command_list *list, lap_submission *s,
                 slice_list *slices) {
    bool stamped = list->timer.report && scheduler->gpu->description.limits.timestamps;
    bool alone = list->timer.report && !stamped;
    s->probe = needs_probe(scheduler, &list->commands.items[s->start.command]);
    do {
        const lap_scheduled_command *command = &list->commands.items[s->end.command];
        double each = workgroup_seconds(scheduler, list, command);
        size_t count = workgroups_that_fit(scheduler, s, each, command->workgroups - s->end.workgroup);
        if (!count) break;
        if (!add_slice(slices, command, s->end.workgroup, count, stamped)) return false;
        s->expected += each * (double)count;
        s->end.workgroup += count;
        if (s->end.workgroup < command->workgroups) break;
        s->end = (lap_command_cursor){s->end.command + 1, 0};
    } while (!s->probe && !alone && s->end.command < list->commands.count &&
             !needs_probe(scheduler, &list->commands.items[s->end.command]));
    return true;
}

static lap_status add_submission(lap_scheduler *scheduler, lap_command_list *list, lap_command_cursor start,
                                 lap_error *error) {
    lap_submission s = {.start = start, .end = start};
    slice_list slices = {0};
    lap_status status =
        LAP_RESERVE(&list->submissions, 1) && fill(scheduler, list, &s, &slices)
            ? lap_gpu_record_commands(scheduler->gpu, slices.items, slices.count, &s.recording, error)
            : LAP_NO_MEMORY(error);
    if (status == LAP_OK) list->submissions.items[list->submissions.count++] = s;
    free(slices.items);
    return status;
}

static void keep_submissions(lap_scheduler *scheduler, lap_command_list *list, size_t count) {
    while (list->submissions.count > count)
        scheduler->gpu->methods->free_recording(scheduler->gpu,
                                                list->submissions.items[--list->submissions.count].recording);
}

// A first run is not trusted, since some drivers compile only then.
static void learn_rate(const lap_scheduler *scheduler, const lap_scheduled_command *command,
                       const lap_submission *s, double seconds) {
    lap_pipeline *pipeline = pipeline_of(scheduler, command);
    size_t workgroups =
        (s->end.command > s->start.command ? command->workgroups : s->end.workgroup) - s->start.workgroup;
    bool is_representative = workgroups * TRUST_FACTOR >= command->workgroups ||
                             (workgroups > 1 && seconds * TRUST_FACTOR >= scheduler->bound) ||
                             seconds > scheduler->bound;
    if (pipeline->rate && is_representative)
        pipeline->trusted = (double)command->workgroups * command->depth * TRUST_FACTOR;
    pipeline->rate =
        fmax(seconds - scheduler->latency, seconds / TRUST_FACTOR) / ((double)workgroups * command->depth) +
        1e-18;
}

// Has the submission's pipelines measured again, but not for ever.
static bool remeasure(const lap_scheduler *scheduler, const lap_command_list *list, const lap_submission *s) {
    bool any = false;
    for (size_t i = s->start.command; i < s->end.command + (s->end.workgroup > 0); i++) {
        lap_pipeline *pipeline = pipeline_of(scheduler, &list->commands.items[i]);
        if (!pipeline || !pipeline->trusted || pipeline->remeasurements == MOST_REMEASUREMENTS) continue;
        pipeline->remeasurements++;
        pipeline->trusted = 0;
        any = true;
    }
    return any;
}

// True if the command list should be cut differently.
static bool learn(lap_scheduler *scheduler, lap_command_list *list, const lap_submission *s, double seconds) {
    if (!scheduler->bound) return false;
    if (!scheduler->latency || seconds < scheduler->latency) scheduler->latency = seconds;
    if (s->probe) {
        learn_rate(scheduler, &list->commands.items[s->start.command], s, seconds);
        return true;
    }
    // Past the latency, cutting finer does not help; nor does it for a lone workgroup.
    double busy = seconds - scheduler->latency, factor = 1 + list->slowdown;
    bool full = s->end.command < list->commands.count && s->expected * 2 > scheduler->bound * FILL;
    if (busy > scheduler->bound && s->expected > 0 && s->expected <= scheduler->bound * FILL)
        factor *= fmin(busy / s->expected, TRUST_FACTOR * TRUST_FACTOR);
    else if (full && factor > 1 && seconds * 2 < s->expected)
        factor = fmax(factor * seconds / s->expected, 1);
    else
        return full && seconds * TRUST_FACTOR < s->expected && remeasure(scheduler, list, s);
    list->slowdown = factor - 1;
    return true;
}

// Kernels that overlap share the time by when each ends. The GPU's clock has an origin of its own, so its
// work is shown as ending when the wait did.
static lap_status report_times(const lap_scheduler *scheduler, const lap_command_list *list,
                               const lap_submission *s, double start, double seconds, lap_error *error) {
    const lap_command_timer *timer = &list->timer;
    size_t count = s->end.command + (s->end.workgroup > 0) - s->start.command;
    double *ends = calloc(count, sizeof *ends), previous = 0;
    if (!ends) return LAP_NO_MEMORY(error);
    lap_status status = LAP_OK;
    ends[0] = seconds;
    if (scheduler->gpu->description.limits.timestamps)
        status = scheduler->gpu->methods->read_stamps(scheduler->gpu, s->recording, ends, error);
    timer->report(timer->user, NULL, 0, start, seconds);
    start += fmax(seconds - ends[count - 1], 0);
    for (size_t i = 0; status == LAP_OK && i < count; i++) {
        const lap_scheduled_command *command = &list->commands.items[s->start.command + i];
        size_t workgroups = (s->start.command + i < s->end.command ? command->workgroups : s->end.workgroup) -
                            (i ? 0 : s->start.workgroup);
        timer->report(timer->user, command, (double)workgroups / (double)command->workgroups,
                      start + previous, fmax(ends[i] - previous, 0));
        previous = fmax(previous, ends[i]);
    }
    free(ends);
    return status;
}

static lap_status run(lap_scheduler *scheduler, lap_command_list *list, bool *outdated, lap_error *error) {
    // A software device compiles as it runs, on cores that may be busy.
    bool bounded = scheduler->bound && !scheduler->gpu->description.software;
    int timeout = bounded ? LAP_GPU_SHORT_WAIT + (int)(scheduler->bound * TRUST_FACTOR) : LAP_GPU_LONG_WAIT;
    lap_command_cursor place = {0};
    for (size_t i = 0; place.command < list->commands.count;) {
        LAP_TRY(lap_go_on(scheduler->cancel, error));
        if (i == list->submissions.count) LAP_TRY(add_submission(scheduler, list, place, error));
        const lap_submission *s = &list->submissions.items[i++];
        lap_gpu_timing timing;
        LAP_TRY(lap_gpu_run(scheduler->gpu, s->recording, timeout, &timing, error));
        if (list->timer.report)
            LAP_TRY(report_times(scheduler, list, s, timing.start, timing.seconds, error));
        place = s->end;
        if (!learn(scheduler, list, s, timing.seconds)) continue;
        *outdated = true;
        keep_submissions(scheduler, list, i = 0);
    }
    return LAP_OK;
}

lap_status lap_command_list_run(lap_scheduler *scheduler, lap_command_list *list, lap_error *error) {
    bool outdated = false; // then the submissions no longer begin at the command list's start
    lap_status status = run(scheduler, list, &outdated, error);
    if (outdated) keep_submissions(scheduler, list, 0);
    return status;
}

void lap_command_list_free(lap_scheduler *scheduler, lap_command_list *list) {
    keep_submissions(scheduler, list, 0);
    free(list->submissions.items);
    free(list->commands.items);
    *list = (lap_command_list){0};
}
