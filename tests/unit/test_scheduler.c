// Cutting command lists into submissions, on a made-up GPU with a made-up clock.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "backend/gpu/scheduler.h"

enum { PROGRAMS = 3, LAYERS = 8, TASKS = LAYERS * PROGRAMS };
#define BOUND 0.1
#define LATENCY 0.0005

struct lap_gpu_program {
    double workgroup_seconds;
    bool has_run;
};

struct lap_gpu_recording {
    size_t count;
    lap_gpu_command commands[];
};

static struct world {
    double now, longest, slowness, first_run;
    size_t recordings, live, submissions, cancel_at;
    uint32_t flag;          // that the last command of each submission clears
    size_t item, workgroup; // the next that must run
    lap_gpu_program programs[PROGRAMS];
    lap_cancel cancel;
    lap_scheduler scheduler;
    lap_command_list command_list;
} w;

// A norm, a product that alone takes three times the bound, and one with more workgroups than a dispatch
// holds.
static const size_t workgroups[PROGRAMS] = {1, 1000, 70000};
static const double workgroup_seconds[PROGRAMS] = {1e-5, 3e-4, 1e-7};

int clock_gettime(clockid_t clock_id, struct timespec *tp) {
    (void)clock_id;
    *tp = (struct timespec){(time_t)w.now, (long)((w.now - (double)(time_t)w.now) * 1e9)};
    return 0;
}

static lap_status record(lap_gpu *gpu, const lap_gpu_command *commands, size_t count,
                         lap_gpu_recording **made, lap_error *error) {
    (void)gpu, (void)error;
    *made = malloc(sizeof **made + count * sizeof *commands);
    if (!*made) return LAP_ERROR_MEMORY;
    (*made)->count = count;
    memcpy((*made)->commands, commands, count * sizeof *commands);
    w.recordings++;
    w.live++;
    return LAP_OK;
}

static void free_recording(lap_gpu *gpu, lap_gpu_recording *recording) {
    (void)gpu;
    free(recording);
    w.live--;
}

// Every group of every launch must run once, and in order.
static lap_status run(lap_gpu *gpu, const lap_gpu_recording *recording, int timeout, lap_error *error) {
    (void)gpu, (void)timeout, (void)error;
    double seconds = LATENCY;
    for (const lap_gpu_command *command = recording->commands;
         command < recording->commands + recording->count - 1; command++) {
        lap_gpu_program *program = &w.programs[w.item % PROGRAMS];
        uint32_t first;
        memcpy(&first, command->push, sizeof first);
        assert_ptr_equal(command->program, program);
        assert_int_equal(first, w.workgroup);
        assert_in_range(command->workgroups[0], 1, LAP_GPU_MAX_WORKGROUPS);
        seconds += command->workgroups[0] * program->workgroup_seconds * w.slowness;
        w.now += program->has_run ? 0 : w.first_run;
        program->has_run = true;
        w.workgroup += command->workgroups[0];
        if (w.workgroup == workgroups[w.item % PROGRAMS]) w.item++, w.workgroup = 0;
    }
    assert_int_equal(recording->commands[recording->count - 1].action, LAP_GPU_COPY);
    w.flag = 0;
    w.now += seconds;
    w.longest = LAP_MAX(w.longest, seconds);
    w.submissions++;
    return LAP_OK;
}

static bool cancelled(void *user) {
    (void)user;
    return w.cancel_at && w.submissions == w.cancel_at;
}

static int set_up(void **state) {
    (void)state;
    static const lap_gpu_methods methods = {.record = record, .free_recording = free_recording, .run = run};
    static lap_gpu_buffer flag = {sizeof w.flag, (uint8_t *)&w.flag};
    static lap_gpu gpu = {.methods = &methods, .queue = LAP_GPU_QUEUE_INITIALIZER};
    gpu.queue.flag = &flag;
    gpu.queue.is_set_up = true;
    gpu.queue.must_compute = true;
    w = (struct world){.slowness = 1,
                       .cancel = {cancelled, NULL},
                       .scheduler = {.gpu = &gpu, .cancel = &w.cancel, .bound = BOUND}};
    bool ok = true;
    for (size_t i = 0; i < TASKS; i++) {
        size_t p = i % PROGRAMS;
        w.programs[p].workgroup_seconds = workgroup_seconds[p];
        if (i == p) ok &= LAP_PUSH(&w.scheduler.pipelines, (lap_pipeline){0});
        ok &= LAP_PUSH(&w.command_list.commands, (lap_scheduled_command){.base.program = &w.programs[p],
                                                                         .pipeline = p,
                                                                         .workgroups = workgroups[p],
                                                                         .depth = 1});
    }
    return !ok;
}

static int tear_down(void **state) {
    (void)state;
    lap_command_list_free(&w.scheduler, &w.command_list);
    free(w.scheduler.pipelines.items);
    return w.live != 0;
}

static lap_status start_run(void) {
    w.item = w.workgroup = w.recordings = w.submissions = 0;
    w.longest = 0;
    return lap_command_list_run(&w.scheduler, &w.command_list, NULL);
}

static void run_whole(int times) {
    for (; times > 0; times--) {
        assert_int_equal(start_run(), LAP_OK);
        assert_int_equal(w.item, TASKS);
    }
}

// The command list takes 2.5 s.
static void assert_settled(void) {
    assert_true(w.longest <= BOUND);
    assert_int_equal(w.recordings, 0);
    assert_in_range(w.submissions, 1, 25 * w.slowness * 3);
}

static void even_the_first_run_keeps_the_bound(void **state) {
    (void)state;
    run_whole(1);
    assert_true(w.longest <= BOUND);
    run_whole(2);
    assert_settled();
}

static void compiling_at_the_first_dispatch_misleads_nothing(void **state) {
    (void)state;
    w.first_run = 2;
    run_whole(3);
    assert_settled();
}

static void a_gpu_that_slows_down_and_recovers_is_followed(void **state) {
    (void)state;
    run_whole(3);
    w.slowness = 4;
    run_whole(3);
    assert_settled();
    w.slowness = 1;
    run_whole(3);
    assert_settled();
}

static void a_gpu_that_was_slow_when_measured_is_measured_again(void **state) {
    (void)state;
    w.slowness = 20;
    run_whole(2);
    w.slowness = 1;
    run_whole(4);
    assert_settled();
}

static void without_a_bound_there_is_one_submission(void **state) {
    (void)state;
    w.scheduler.bound = 0;
    run_whole(2);
    assert_int_equal(w.submissions, 1);
    assert_int_equal(w.recordings, 0);
}

static void a_cancelled_script_starts_again_from_the_top(void **state) {
    (void)state;
    for (size_t at = 1; at < 30; at += 4) {
        w.cancel_at = at;
        assert_int_equal(start_run(), LAP_ERROR_CANCELLED);
        assert_int_equal(w.submissions, at);
    }
    w.cancel_at = 0;
    run_whole(1);
}

int main(void) {
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(even_the_first_run_keeps_the_bound),
        TEST(compiling_at_the_first_dispatch_misleads_nothing),
        TEST(a_gpu_that_slows_down_and_recovers_is_followed),
        TEST(a_gpu_that_was_slow_when_measured_is_measured_again),
        TEST(without_a_bound_there_is_one_submission),
        TEST(a_cancelled_script_starts_again_from_the_top),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
