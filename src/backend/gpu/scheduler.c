#include "backend/gpu/scheduler.h"

#include <math.h>
#include <stdlib.h>

#include "backend/gpu/device/submit.h"

// The share of the bound that a submission is filled to, which leaves room for a wrong guess.
#define FILL 0.6
// How far beyond what was measured a rate is trusted, and how far off a guess must be to count as wrong.
#define REACH 4
#define MOST_DOUBTS 3

typedef LAP_LIST(lap_gpu_command) commands;

static lap_pipeline *program_of(const lap_scheduler *scheduler, const lap_launch_command *item) {
    return item->command.action == LAP_GPU_DISPATCH ? &scheduler->programs.items[item->program] : NULL;
}

static bool needs_probe(const lap_scheduler *scheduler, const lap_launch_command *item) {
    const lap_pipeline *program = program_of(scheduler, item);
    return scheduler->bound && program && (double)item->workgroups * item->depth > program->trusted;
}

static double workgroup_seconds(const lap_scheduler *scheduler, const lap_command_list *command_list,
                                const lap_launch_command *item) {
    const lap_pipeline *program = program_of(scheduler, item);
    return program ? program->rate * item->depth * (1 + command_list->slowdown) : 0;
}

// How many of the launch's remaining workgroups the submission has time for. An empty one takes at least one.
static size_t workgroups_that_fit(const lap_scheduler *scheduler, const lap_submission *s, double each,
                                  size_t left) {
    bool empty = s->end.item == s->start.item;
    if (s->probe && each == 0) return 1;
    double room = each == 0 ? INFINITY : floor((scheduler->bound * FILL - s->expected) / each);
    return room >= (double)left ? left : (size_t)fmax(room, empty);
}

static bool add_slice(commands *list, const lap_launch_command *item, size_t first, size_t count,
                      bool stamped) {
    for (size_t end = first + count; first < end; first += LAP_GPU_MAX_WORKGROUPS) {
        lap_gpu_command command = item->command;
        uint32_t index = (uint32_t)first;
        memcpy(command.push, &index, sizeof index);
        command.workgroups[0] = (uint32_t)LAP_MIN(end - first, LAP_GPU_MAX_WORKGROUPS);
        command.workgroups[1] = command.workgroups[2] = 1;
        command.barrier &= first == 0;
        command.stamp = stamped && end - first <= LAP_GPU_MAX_WORKGROUPS;
        if (!LAP_PUSH(list, command)) return false;
    }
    return true;
}

// Moves the submission's end as far as it has time for.
static bool fill(const lap_scheduler *scheduler, const lap_command_list *command_list, lap_submission *s,
                 commands *list) {
    bool stamped = command_list->timer.tell && scheduler->gpu->description.limits.timestamps;
    bool alone = command_list->timer.tell && !stamped;
    s->probe = needs_probe(scheduler, &command_list->launches.items[s->start.item]);
    do {
        const lap_launch_command *item = &command_list->launches.items[s->end.item];
        double each = workgroup_seconds(scheduler, command_list, item);
        size_t count = workgroups_that_fit(scheduler, s, each, item->workgroups - s->end.workgroup);
        if (!count) break;
        if (!add_slice(list, item, s->end.workgroup, count, stamped)) return false;
        s->expected += each * (double)count;
        s->end.workgroup += count;
        if (s->end.workgroup < item->workgroups) break;
        s->end = (lap_command_cursor){s->end.item + 1, 0};
    } while (!s->probe && !alone && s->end.item < command_list->launches.count &&
             !needs_probe(scheduler, &command_list->launches.items[s->end.item]));
    return true;
}

static lap_status add_submission(lap_scheduler *scheduler, lap_command_list *command_list,
                                 lap_command_cursor start, lap_error *error) {
    lap_submission s = {.start = start, .end = start};
    commands list = {0};
    lap_status status =
        LAP_RESERVE(&command_list->submissions, 1) && fill(scheduler, command_list, &s, &list)
            ? lap_gpu_record_commands(scheduler->gpu, list.items, list.count, &s.recording, error)
            : LAP_NO_MEMORY(error);
    if (status == LAP_OK) command_list->submissions.items[command_list->submissions.count++] = s;
    free(list.items);
    return status;
}

static void keep_submissions(lap_scheduler *scheduler, lap_command_list *command_list, size_t count) {
    while (command_list->submissions.count > count)
        scheduler->gpu->methods->free_recording(
            scheduler->gpu, command_list->submissions.items[--command_list->submissions.count].recording);
}

// A first run is not trusted, since some drivers compile only then.
static void learn_rate(const lap_scheduler *scheduler, const lap_launch_command *item,
                       const lap_submission *s, double seconds) {
    lap_pipeline *program = program_of(scheduler, item);
    size_t workgroups =
        (s->end.item > s->start.item ? item->workgroups : s->end.workgroup) - s->start.workgroup;
    bool telling = workgroups * REACH >= item->workgroups ||
                   (workgroups > 1 && seconds * REACH >= scheduler->bound) || seconds > scheduler->bound;
    if (program->rate && telling) program->trusted = (double)item->workgroups * item->depth * REACH;
    program->rate =
        fmax(seconds - scheduler->latency, seconds / REACH) / ((double)workgroups * item->depth) + 1e-18;
}

// Has the submission's programs measured again, but not for ever.
static bool doubt(const lap_scheduler *scheduler, const lap_command_list *command_list,
                  const lap_submission *s) {
    bool any = false;
    for (size_t i = s->start.item; i < s->end.item + (s->end.workgroup > 0); i++) {
        lap_pipeline *program = program_of(scheduler, &command_list->launches.items[i]);
        if (!program || !program->trusted || program->doubts == MOST_DOUBTS) continue;
        program->doubts++;
        program->trusted = 0;
        any = true;
    }
    return any;
}

// True if the command list should be cut differently.
static bool learn(lap_scheduler *scheduler, lap_command_list *command_list, const lap_submission *s,
                  double seconds) {
    if (!scheduler->bound) return false;
    if (!scheduler->latency || seconds < scheduler->latency) scheduler->latency = seconds;
    if (s->probe) {
        learn_rate(scheduler, &command_list->launches.items[s->start.item], s, seconds);
        return true;
    }
    // Past the latency, cutting finer does not help; nor does it for a lone workgroup.
    double busy = seconds - scheduler->latency, factor = 1 + command_list->slowdown;
    bool full = s->end.item < command_list->launches.count && s->expected * 2 > scheduler->bound * FILL;
    if (busy > scheduler->bound && s->expected > 0 && s->expected <= scheduler->bound * FILL)
        factor *= fmin(busy / s->expected, REACH * REACH);
    else if (full && factor > 1 && seconds * 2 < s->expected)
        factor = fmax(factor * seconds / s->expected, 1);
    else
        return full && seconds * REACH < s->expected && doubt(scheduler, command_list, s);
    command_list->slowdown = factor - 1;
    return true;
}

// Kernels that overlap share the time by when each ends. The GPU's clock has an origin of its own, so its
// work is shown as epilogue when the wait did.
static lap_status tell_times(const lap_scheduler *scheduler, const lap_command_list *command_list,
                             const lap_submission *s, double start, double seconds, lap_error *error) {
    const lap_command_timer *timer = &command_list->timer;
    size_t count = s->end.item + (s->end.workgroup > 0) - s->start.item;
    double *ends = calloc(count, sizeof *ends), previous = 0;
    if (!ends) return LAP_NO_MEMORY(error);
    lap_status status = LAP_OK;
    ends[0] = seconds;
    if (scheduler->gpu->description.limits.timestamps)
        status = scheduler->gpu->methods->read_stamps(scheduler->gpu, s->recording, ends, error);
    timer->tell(timer->user, NULL, 0, start, seconds);
    start += fmax(seconds - ends[count - 1], 0);
    for (size_t i = 0; status == LAP_OK && i < count; i++) {
        const lap_launch_command *item = &command_list->launches.items[s->start.item + i];
        size_t workgroups = (s->start.item + i < s->end.item ? item->workgroups : s->end.workgroup) -
                            (i ? 0 : s->start.workgroup);
        timer->tell(timer->user, item, (double)workgroups / (double)item->workgroups, start + previous,
                    fmax(ends[i] - previous, 0));
        previous = fmax(previous, ends[i]);
    }
    free(ends);
    return status;
}

static lap_status run(lap_scheduler *scheduler, lap_command_list *command_list, bool *outdated,
                      lap_error *error) {
    // A software device compiles as it runs, on cores that may be busy.
    bool bounded = scheduler->bound && !scheduler->gpu->description.software;
    int timeout = bounded ? LAP_GPU_SHORT_WAIT + (int)(scheduler->bound * REACH) : LAP_GPU_LONG_WAIT;
    lap_command_cursor place = {0};
    for (size_t i = 0; place.item < command_list->launches.count;) {
        LAP_TRY(lap_go_on(scheduler->cancel, error));
        if (i == command_list->submissions.count)
            LAP_TRY(add_submission(scheduler, command_list, place, error));
        const lap_submission *s = &command_list->submissions.items[i++];
        double start = lap_seconds();
        LAP_TRY(lap_gpu_run(scheduler->gpu, s->recording, timeout, error));
        double seconds = lap_seconds() - start;
        if (command_list->timer.tell) LAP_TRY(tell_times(scheduler, command_list, s, start, seconds, error));
        place = s->end;
        if (!learn(scheduler, command_list, s, seconds)) continue;
        *outdated = true;
        keep_submissions(scheduler, command_list, i = 0);
    }
    return LAP_OK;
}

lap_status lap_command_list_run(lap_scheduler *scheduler, lap_command_list *command_list, lap_error *error) {
    bool outdated = false; // then the submissions no longer begin at the command list's start
    lap_status status = run(scheduler, command_list, &outdated, error);
    if (outdated) keep_submissions(scheduler, command_list, 0);
    return status;
}

void lap_command_list_free(lap_scheduler *scheduler, lap_command_list *command_list) {
    keep_submissions(scheduler, command_list, 0);
    free(command_list->submissions.items);
    free(command_list->launches.items);
    *command_list = (lap_command_list){0};
}
