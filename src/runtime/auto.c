// Settles the device "auto". A GPU is not always the faster: a Raspberry Pi's is several times slower than
// its CPU.
#include <math.h>
#include <stdlib.h>

#include "backend/cpu/cpu.h"
#include "backend/gpu/gpu.h"
#include "base/hash.h"
#include "os/disk_cache.h"
#include "runtime/choice.h"

typedef struct times {
    double gpu, cpu; // seconds
} times;

enum { FEWEST_RUNS = 3, MOST_RUNS = 24 };
#define ENOUGH_SECONDS 0.5

// The first run compiles, and the first two are cut finer than the rest.
lap_status lap_time_runs(lap_status (*run)(void *user, lap_error *error), void *user, double *seconds,
                         lap_error *error) {
    double spent = 0;
    *seconds = INFINITY;
    for (int i = 0; i < MOST_RUNS && (i < FEWEST_RUNS || spent < ENOUGH_SECONDS); i++) {
        double start = lap_seconds();
        LAP_TRY(run(user, error));
        double taken = lap_seconds() - start;
        *seconds = fmin(*seconds, taken);
        spent += i ? taken : 0;
    }
    return LAP_OK;
}

static const char *stash_of(lap_choice *choice, const lap_device_info *gpu) {
    const lap_context_options *options = &choice->options;
    lap_backend *cpu;
    if (lap_cpu_open(NULL, options->threads, &cpu, NULL) != LAP_OK) return NULL;
    uint64_t devices =
        lap_hash_text(lap_hash_text(lap_hash_text(LAP_HASH_START, gpu->name), gpu->driver), cpu->device.name);
    uint64_t key[] = {devices, gpu->memory_bytes, (uint64_t)options->threads, choice->contest.shape};
    cpu->methods->close(cpu);
    return lap_disk_cache_path(&choice->arena, options->cache_folder, "auto", key, sizeof key);
}

static bool recall(const char *path, times *found) {
    lap_bytes stored;
    lap_disk_cache_read(path, &stored);
    if (stored.count == sizeof *found) memcpy(found, stored.items, sizeof *found);
    free(stored.items);
    return stored.count == sizeof *found;
}

// A device that fails loses, and is tried again next time. Where both do, the real run says why.
static lap_status measure(lap_choice *choice, const char *gpu, const char *path, times *found,
                          lap_error *error) {
    const lap_contest *contest = &choice->contest;
    lap_context_options options = choice->options;
    options.observer = NULL;
    lap_error failures[2];
    const char *devices[] = {gpu, "cpu"};
    double *results[] = {&found->gpu, &found->cpu};
    for (int i = 0; i < 2; i++) {
        options.device = devices[i];
        lap_status status = contest->time(contest->model, &options, results[i], &failures[i]);
        if (status == LAP_ERROR_CANCELLED) return LAP_FAIL(error, status, "%s", failures[i].message);
        if (status != LAP_OK) *results[i] = INFINITY;
    }
    if (isfinite(found->gpu) && isfinite(found->cpu)) lap_disk_cache_write(path, found, sizeof *found);
    if (isinf(found->gpu) && isfinite(found->cpu))
        lap_choice_note(choice, "warning: auto chose the CPU, since %s failed: %s", gpu, failures[0].message);
    return LAP_OK;
}

static lap_status reopen(lap_choice *choice, lap_runtime *runtime, lap_error *error) {
    lap_runtime_close(runtime);
    return (choice->for_plan ? lap_runtime_open_for_plan : lap_runtime_open)(&choice->options, runtime,
                                                                             error);
}

// A plan runs nothing, so it goes by an earlier measurement or else stays with the GPU.
static lap_status hold_contest(lap_choice *choice, lap_runtime *runtime, lap_error *error) {
    const lap_device_info *device = &runtime->targets.device->device;
    const char *gpu = lap_arena_string(&choice->arena, device->id), *path = stash_of(choice, device);
    if (!gpu) return LAP_NO_MEMORY(error);
    times found;
    bool known = recall(path, &found);
    choice->options.device = gpu;
    if (!known && choice->for_plan) return LAP_OK;
    if (!known) {
        lap_runtime_close(runtime);
        LAP_TRY(measure(choice, gpu, path, &found, error));
    }
    bool cpu_wins = found.cpu < found.gpu;
    if (cpu_wins) choice->options.device = "cpu";
    if (isfinite(found.gpu) && isfinite(found.cpu))
        lap_choice_note(
            choice, "auto chose %s: a step took %.3g ms on %s and %.3g ms on the CPU (measured %s)",
            cpu_wins ? "the CPU" : gpu, found.gpu * 1000, gpu, found.cpu * 1000, known ? "earlier" : "now");
    return known && !cpu_wins ? LAP_OK : reopen(choice, runtime, error);
}

static lap_status open_device(lap_choice *choice, lap_runtime *runtime, lap_error *error) {
    const lap_context_options *options = &choice->options;
    LAP_TRY(reopen(choice, runtime, error));
    if (options->device && strcmp(options->device, "auto") != 0) return LAP_OK;
    if (!lap_gpu_of(runtime->targets.device)) {
        lap_choice_note(choice, "auto chose the CPU: %s", runtime->no_gpu.message);
        choice->options.device = "cpu";
        return LAP_OK;
    }
    // Kernel sets, limits and inspection are about the GPU.
    bool open = choice->contest.time && choice->own_kernels && !options->limits && !options->inspect;
    return open ? hold_contest(choice, runtime, error) : LAP_OK;
}

lap_status lap_choice_start(lap_choice *choice, lap_runtime *runtime, lap_error *error) {
    LAP_TRY(open_device(choice, runtime, error));
    lap_choice_attach(choice, runtime);
    return LAP_OK;
}
