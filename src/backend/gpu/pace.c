#include "backend/gpu/pace.h"

#include <math.h>
#include <stdlib.h>

#include "backend/gpu/submit.h"

// The share of the bound that a submission is filled to, which leaves room for a wrong guess.
#define FILL 0.6
// How far beyond what was measured a rate is trusted, and how far off a guess must be to count as wrong.
#define REACH 4
#define MOST_DOUBTS 3

typedef LAP_LIST(lap_gpu_command) commands;

static lap_compiled *program_of(const lap_pacer *pacer, const lap_task *task) {
    return task->command.action == LAP_GPU_DISPATCH ? &pacer->programs.items[task->program] : NULL;
}

static bool needs_probe(const lap_pacer *pacer, const lap_task *task) {
    const lap_compiled *program = program_of(pacer, task);
    return pacer->bound && program && (double)task->groups * task->depth > program->trusted;
}

static double group_seconds(const lap_pacer *pacer, const lap_script *script, const lap_task *task) {
    const lap_compiled *program = program_of(pacer, task);
    return program ? program->rate * task->depth * (1 + script->slowdown) : 0;
}

// How many of the task's remaining groups the submission has time for. An empty one takes at least one.
static size_t groups_that_fit(const lap_pacer *pacer, const lap_submission *s, double each, size_t left) {
    bool empty = s->end.task == s->start.task;
    if (s->probe && each == 0) return 1;
    double room = each == 0 ? INFINITY : floor((pacer->bound * FILL - s->expected) / each);
    return room >= (double)left ? left : (size_t)fmax(room, empty);
}

static bool add_slice(commands *list, const lap_task *task, size_t first, size_t count, bool stamped) {
    for (size_t end = first + count; first < end; first += LAP_GPU_MAX_GROUPS) {
        lap_gpu_command command = task->command;
        uint32_t index = (uint32_t)first;
        memcpy(command.push, &index, sizeof index);
        command.groups[0] = (uint32_t)LAP_MIN(end - first, LAP_GPU_MAX_GROUPS);
        command.groups[1] = command.groups[2] = 1;
        command.barrier &= first == 0;
        command.stamp = stamped && end - first <= LAP_GPU_MAX_GROUPS;
        if (!LAP_PUSH(list, command)) return false;
    }
    return true;
}

// Moves the submission's end as far as it has time for.
static bool fill(const lap_pacer *pacer, const lap_script *script, lap_submission *s, commands *list) {
    bool stamped = script->keeper.tell && pacer->gpu->description.limits.timestamps;
    bool alone = script->keeper.tell && !stamped;
    s->probe = needs_probe(pacer, &script->tasks.items[s->start.task]);
    do {
        const lap_task *task = &script->tasks.items[s->end.task];
        double each = group_seconds(pacer, script, task);
        size_t count = groups_that_fit(pacer, s, each, task->groups - s->end.group);
        if (!count) break;
        if (!add_slice(list, task, s->end.group, count, stamped)) return false;
        s->expected += each * (double)count;
        s->end.group += count;
        if (s->end.group < task->groups) break;
        s->end = (lap_place){s->end.task + 1, 0};
    } while (!s->probe && !alone && s->end.task < script->tasks.count &&
             !needs_probe(pacer, &script->tasks.items[s->end.task]));
    return true;
}

static lap_status add_submission(lap_pacer *pacer, lap_script *script, lap_place start, lap_error *error) {
    lap_submission s = {.start = start, .end = start};
    commands list = {0};
    lap_status status = LAP_RESERVE(&script->submissions, 1) && fill(pacer, script, &s, &list)
                            ? lap_gpu_record_commands(pacer->gpu, list.items, list.count, &s.recording, error)
                            : LAP_NO_MEMORY(error);
    if (status == LAP_OK) script->submissions.items[script->submissions.count++] = s;
    free(list.items);
    return status;
}

static void keep_submissions(lap_pacer *pacer, lap_script *script, size_t count) {
    while (script->submissions.count > count)
        pacer->gpu->methods->free_recording(pacer->gpu,
                                            script->submissions.items[--script->submissions.count].recording);
}

// A first run is not trusted, since some drivers compile only then.
static void learn_rate(const lap_pacer *pacer, const lap_task *task, const lap_submission *s,
                       double seconds) {
    lap_compiled *program = program_of(pacer, task);
    size_t groups = (s->end.task > s->start.task ? task->groups : s->end.group) - s->start.group;
    bool telling = groups * REACH >= task->groups || (groups > 1 && seconds * REACH >= pacer->bound) ||
                   seconds > pacer->bound;
    if (program->rate && telling) program->trusted = (double)task->groups * task->depth * REACH;
    program->rate = fmax(seconds - pacer->latency, seconds / REACH) / ((double)groups * task->depth) + 1e-18;
}

// Has the submission's programs measured again, but not for ever.
static bool doubt(const lap_pacer *pacer, const lap_script *script, const lap_submission *s) {
    bool any = false;
    for (size_t i = s->start.task; i < s->end.task + (s->end.group > 0); i++) {
        lap_compiled *program = program_of(pacer, &script->tasks.items[i]);
        if (!program || !program->trusted || program->doubts == MOST_DOUBTS) continue;
        program->doubts++;
        program->trusted = 0;
        any = true;
    }
    return any;
}

// True if the script should be cut differently.
static bool learn(lap_pacer *pacer, lap_script *script, const lap_submission *s, double seconds) {
    if (!pacer->bound) return false;
    if (!pacer->latency || seconds < pacer->latency) pacer->latency = seconds;
    if (s->probe) {
        learn_rate(pacer, &script->tasks.items[s->start.task], s, seconds);
        return true;
    }
    // Past the latency, cutting finer does not help; nor does it for a lone workgroup.
    double busy = seconds - pacer->latency, factor = 1 + script->slowdown;
    bool full = s->end.task < script->tasks.count && s->expected * 2 > pacer->bound * FILL;
    if (busy > pacer->bound && s->expected > 0 && s->expected <= pacer->bound * FILL)
        factor *= fmin(busy / s->expected, REACH * REACH);
    else if (full && factor > 1 && seconds * 2 < s->expected)
        factor = fmax(factor * seconds / s->expected, 1);
    else
        return full && seconds * REACH < s->expected && doubt(pacer, script, s);
    script->slowdown = factor - 1;
    return true;
}

// Kernels that overlap share the time by when each ends. The GPU's clock has an origin of its own, so its
// work is shown as ending when the wait did.
static lap_status tell_times(const lap_pacer *pacer, const lap_script *script, const lap_submission *s,
                             double start, double seconds, lap_error *error) {
    const lap_timekeeper *keeper = &script->keeper;
    size_t count = s->end.task + (s->end.group > 0) - s->start.task;
    double *ends = calloc(count, sizeof *ends), previous = 0;
    if (!ends) return LAP_NO_MEMORY(error);
    lap_status status = LAP_OK;
    ends[0] = seconds;
    if (pacer->gpu->description.limits.timestamps)
        status = pacer->gpu->methods->read_stamps(pacer->gpu, s->recording, ends, error);
    keeper->tell(keeper->user, NULL, 0, start, seconds);
    start += fmax(seconds - ends[count - 1], 0);
    for (size_t i = 0; status == LAP_OK && i < count; i++) {
        const lap_task *task = &script->tasks.items[s->start.task + i];
        size_t groups =
            (s->start.task + i < s->end.task ? task->groups : s->end.group) - (i ? 0 : s->start.group);
        keeper->tell(keeper->user, task, (double)groups / (double)task->groups, start + previous,
                     fmax(ends[i] - previous, 0));
        previous = fmax(previous, ends[i]);
    }
    free(ends);
    return status;
}

static lap_status run(lap_pacer *pacer, lap_script *script, bool *outdated, lap_error *error) {
    // A software device compiles as it runs, on cores that may be busy.
    bool bounded = pacer->bound && !pacer->gpu->description.software;
    int timeout = bounded ? LAP_GPU_SHORT_WAIT + (int)(pacer->bound * REACH) : LAP_GPU_LONG_WAIT;
    lap_place place = {0};
    for (size_t i = 0; place.task < script->tasks.count;) {
        LAP_TRY(lap_go_on(pacer->cancel, error));
        if (i == script->submissions.count) LAP_TRY(add_submission(pacer, script, place, error));
        const lap_submission *s = &script->submissions.items[i++];
        double start = lap_seconds();
        LAP_TRY(lap_gpu_run(pacer->gpu, s->recording, timeout, error));
        double seconds = lap_seconds() - start;
        if (script->keeper.tell) LAP_TRY(tell_times(pacer, script, s, start, seconds, error));
        place = s->end;
        if (!learn(pacer, script, s, seconds)) continue;
        *outdated = true;
        keep_submissions(pacer, script, i = 0);
    }
    return LAP_OK;
}

lap_status lap_script_run(lap_pacer *pacer, lap_script *script, lap_error *error) {
    bool outdated = false; // then the submissions no longer begin at the script's start
    lap_status status = run(pacer, script, &outdated, error);
    if (outdated) keep_submissions(pacer, script, 0);
    return status;
}

void lap_script_free(lap_pacer *pacer, lap_script *script) {
    keep_submissions(pacer, script, 0);
    free(script->submissions.items);
    free(script->tasks.items);
    *script = (lap_script){0};
}
