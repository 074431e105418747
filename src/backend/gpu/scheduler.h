// Runs command lists in submissions of a bounded time, because a phone's or a Pi's kernel resets a GPU that
// stays busy for half a second, and its screen freezes well before that.
//
// Times are measured on the host. A program whose speed is unknown runs alone at first, in growing slices of
// its workgroups. After that the command list is cut by the measured speeds, recorded, and replayed until a
// submission takes too long.
#ifndef LAP_BACKEND_GPU_SCHEDULER_H
#define LAP_BACKEND_GPU_SCHEDULER_H

#include "backend/gpu/device/device.h"
#include "base/list.h"
#include "os/clock.h"

// Work is workgroups times depth.
typedef struct lap_pipeline {
    lap_specialization specialization;
    lap_gpu_program *program;
    double rate;    // seconds for a unit of work; 0 before its first run
    double trusted; // the most work in one launch that the rate is good for
    int doubts;     // times that the rate has proved too high
} lap_pipeline;

typedef struct lap_scheduler {
    lap_gpu *gpu;
    const lap_cancel *cancel;
    double bound;   // seconds for a submission; 0 for no bound
    double latency; // the shortest that one has taken
    LAP_LIST(lap_pipeline) programs;
} lap_scheduler;

// A command without its workgroups, which may be dispatched in several runs. A copy has one, of depth 0.
typedef struct lap_launch_command {
    lap_gpu_command command;
    size_t program; // among the scheduler's
    size_t workgroups;
    double depth;
    const union lap_group *group; // whose work it does; NULL for a copy
    bool assists;                 // it only prepares or finishes that work
} lap_launch_command;

typedef struct lap_command_cursor {
    size_t item, workgroup;
} lap_command_cursor;

typedef struct lap_submission {
    lap_gpu_recording *recording;
    lap_command_cursor start, end;
    double expected; // seconds
    bool probe;      // it measures the program of its one launch
} lap_submission;

// Told of each submission, with a NULL launch, and then of the share of each launch that ran in it.
typedef struct lap_command_timer {
    void (*tell)(void *user, const lap_launch_command *item, double share, double start, double seconds);
    void *user;
} lap_command_timer;

// A zeroed one is empty.
typedef struct lap_command_list {
    lap_command_timer timer; // optional. Without timestamps it costs a submission for each launch
    LAP_LIST(lap_launch_command) launches;
    LAP_LIST(lap_submission) submissions; // the first of those that run it
    double slowdown;                      // how much slower it has run than its programs did alone, less 1
} lap_command_list;

lap_status lap_command_list_run(lap_scheduler *scheduler, lap_command_list *command_list, lap_error *error);
void lap_command_list_free(lap_scheduler *scheduler, lap_command_list *command_list);

#endif
