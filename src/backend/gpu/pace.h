// Runs scripts in submissions of a bounded time, because a phone's or a Pi's kernel resets a GPU that stays
// busy for half a second, and its screen freezes well before that.
//
// Times are measured on the host. A program whose speed is unknown runs alone at first, in growing slices of
// its workgroups. After that the script is cut by the measured speeds, recorded, and replayed until a
// submission takes too long.
#ifndef LAP_BACKEND_GPU_PACE_H
#define LAP_BACKEND_GPU_PACE_H

#include "backend/gpu/device.h"
#include "base/clock.h"
#include "base/list.h"

// Work is workgroups times depth.
typedef struct lap_compiled {
    lap_specialization specialization;
    lap_gpu_program *program;
    double rate;    // seconds for a unit of work; 0 before its first run
    double trusted; // the most work in one task that the rate is good for
    int doubts;     // times that the rate has proved too high
} lap_compiled;

typedef struct lap_pacer {
    lap_gpu *gpu;
    const lap_cancel *cancel;
    double bound;   // seconds for a submission; 0 for no bound
    double latency; // the shortest that one has taken
    LAP_LIST(lap_compiled) programs;
} lap_pacer;

// A command without its workgroups, which may be dispatched in several runs. A copy has one, of depth 0.
typedef struct lap_task {
    lap_gpu_command command;
    size_t program; // among the pacer's
    size_t groups;
    double depth;
    const struct lap_step *step; // whose work it does; NULL for a copy
    bool assists;                // it only prepares or finishes that work
} lap_task;

typedef struct lap_place {
    size_t task, group;
} lap_place;

typedef struct lap_submission {
    lap_gpu_recording *recording;
    lap_place start, end;
    double expected; // seconds
    bool probe;      // it measures the program of its one task
} lap_submission;

// Told of each submission, with a NULL task, and then of the share of each task that ran in it.
typedef struct lap_timekeeper {
    void (*tell)(void *user, const lap_task *task, double share, double start, double seconds);
    void *user;
} lap_timekeeper;

// A zeroed one is empty.
typedef struct lap_script {
    lap_timekeeper keeper; // optional. Without timestamps it costs a submission for each task
    LAP_LIST(lap_task) tasks;
    LAP_LIST(lap_submission) submissions; // the first of those that run it
    double slowdown;                      // how much slower it has run than its programs did alone, less 1
} lap_script;

lap_status lap_script_run(lap_pacer *pacer, lap_script *script, lap_error *error);
void lap_script_free(lap_pacer *pacer, lap_script *script);

#endif
