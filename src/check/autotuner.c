#include "check/autotuner.h"

#include <math.h>
#include <stdlib.h>

#include "backend/gpu/gpu.h"
#include "backend/gpu/tune.h"
#include "base/options.h"
#include "base/text.h"
#include "check/self.h"

// A new kernel's first runs are slower, since the scheduler cuts them into short submissions until it has
// timed them.
enum { FEWEST_RUNS = 4, MOST_RUNS = 32, CONFIRMATIONS = 3 };
#define ENOUGH_SECONDS 0.025
#define SMALLEST_GAIN 0.003 // of the whole pass; less is noise

// The search for the best tuning of the groups that share one tuning key, within a program.
typedef struct search {
    lap_autotuner *autotuner;
    lap_program *program;
    const lap_group *group;
    lap_backend *backend;
    lap_candidate_kernels candidates;
    double default_seconds;
} search;

// Lowers `seconds` to the program's shortest run with the candidate.
static lap_status time_with(const search *s, size_t index, double *seconds, lap_error *error) {
    LAP_TRY(lap_gpu_adopt(s->backend, s->group, s->candidates.items[index].tuning, error));
    double spent = 0;
    for (int i = 0; i < MOST_RUNS && (i < FEWEST_RUNS || spent < ENOUGH_SECONDS); i++) {
        double start = lap_seconds();
        LAP_TRY(lap_program_run_partitions(s->program, s->program->schedule.partition_count, error));
        double taken = lap_seconds() - start;
        *seconds = fmin(*seconds, taken);
        spent += i ? taken : 0;
    }
    return LAP_OK;
}

static void report(const search *s, size_t index, double seconds, bool adopted) {
    const lap_launches *launches = &s->candidates.items[index].launches;
    const lap_tune_options *options = &s->autotuner->options;
    if (!options->report) return;
    options->report(options->user,
                    &(lap_tune_trial){s->autotuner->pass, lap_group_print(s->group).text,
                                      lap_node_print_operands(s->group->main).text, launches->kernel.name,
                                      lap_tiling_print(launches->tiling).text, seconds, s->default_seconds,
                                      adopted});
}

static lap_status find_fastest(search *s, size_t *fastest, lap_error *error) {
    double shortest = INFINITY;
    for (size_t i = 0; i < s->candidates.count; i++) {
        double seconds = INFINITY;
        LAP_TRY(time_with(s, i, &seconds, error));
        if (i == 0) s->default_seconds = seconds;
        if (seconds < shortest) *fastest = i;
        shortest = fmin(shortest, seconds);
        report(s, i, seconds, false);
    }
    return LAP_OK;
}

// A GPU's speed drifts with its heat, so the fastest candidate and the default are timed again, in
// alternation.
static lap_status pick_winner(search *s, size_t *winner, lap_error *error) {
    size_t fastest = 0;
    double seconds = INFINITY;
    bool right = false;
    LAP_TRY(find_fastest(s, &fastest, error));
    if (fastest) s->default_seconds = INFINITY;
    for (int i = 0; fastest && i < CONFIRMATIONS; i++) {
        LAP_TRY(time_with(s, 0, &s->default_seconds, error));
        LAP_TRY(time_with(s, fastest, &seconds, error));
    }
    if (seconds < s->default_seconds * (1 - SMALLEST_GAIN))
        LAP_TRY(lap_self_check_group(s->autotuner->runtime, s->group, &right, error));
    *winner = right ? fastest : 0;
    report(s, *winner, right ? seconds : s->default_seconds, true);
    return LAP_OK;
}

static lap_status tune_group(search s, lap_error *error) {
    size_t winner = 0;
    lap_status status = lap_gpu_list_candidates(s.backend, s.group, &s.candidates, error);
    if (status == LAP_OK && s.candidates.count > 1) {
        status = pick_winner(&s, &winner, error);
        // After a failure too, so that no untried kernel stays in use.
        lap_status adopted = lap_gpu_adopt(s.backend, s.group, s.candidates.items[winner].tuning,
                                           status == LAP_OK ? error : NULL);
        if (status == LAP_OK) status = adopted;
        lap_gpu_keep_tunings(s.backend);
    }
    free(s.candidates.items);
    return status;
}

static bool is_done(const lap_autotuner *autotuner, uint64_t key) {
    for (size_t i = 0; i < autotuner->done.count; i++)
        if (autotuner->done.items[i] == key) return true;
    return false;
}

static lap_status tune_program(void *user, lap_program *program, lap_error *error) {
    lap_autotuner *autotuner = user;
    const lap_schedule *schedule = &program->schedule;
    for (const lap_partition *p = schedule->partitions;
         autotuner->pass && p < schedule->partitions + schedule->partition_count; p++)
        for (const lap_group *group = p->groups; lap_gpu_of(p->backend) && group < p->groups + p->group_count;
             group++) {
            uint64_t key = lap_tuning_key(group);
            if (is_done(autotuner, key)) continue;
            if (!LAP_PUSH(&autotuner->done, key)) return LAP_NO_MEMORY(error);
            LAP_TRY(tune_group(
                (search){.autotuner = autotuner, .program = program, .group = group, .backend = p->backend},
                error));
        }
    return lap_program_run_partitions(program, schedule->partition_count, error);
}

lap_status lap_tune(const lap_runtime *runtime, const lap_tune_options *options,
                    lap_tuning_workload *workload, void *subject, lap_error *error) {
    lap_autotuner autotuner = {.runtime = runtime};
    lap_backend *device = runtime->targets.device;
    LAP_TRY(lap_options_read(options, &autotuner.options, sizeof autotuner.options, error));
    if (!device || !lap_gpu_of(device))
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT,
                        "only a GPU has kernels to tune; choose the device vulkan or opencl");
    if (!lap_gpu_keep_tunings(device))
        return LAP_FAIL(error, LAP_ERROR_ARGUMENT,
                        "there is no cache folder to keep the tunings in; name one with LAPILLI_CACHE");
    lap_run_monitor *monitor = runtime->monitor; // which outlives the back ends, should they be opened again
    monitor->hook = tune_program;
    monitor->hook_user = &autotuner;
    lap_status status = workload(subject, &autotuner, error);
    monitor->hook = NULL;
    free(autotuner.done.items);
    return status;
}
