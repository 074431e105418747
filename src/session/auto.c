#include "session/auto.h"

#include <math.h>
#include <stdlib.h>

#include "backend/cpu/cpu.h"
#include "backend/gpu/gpu.h"
#include "base/hash.h"
#include "base/text.h"
#include "os/disk_cache.h"

enum {
    PROMPT_TOKENS_A_STEP = 4, // in a typical request, such as a reply of 128 tokens to 512
    CLOSE = 2,                // the ratio of two devices' steps beyond which their prompts are not compared
};

typedef struct times {
    double gpu, cpu; // seconds
} times;

typedef struct measurements {
    times step, prompt; // the second is zero unless it was timed
} measurements;

static const char *cache_path(lap_device_policy *policy, const lap_graph_source *source,
                              const lap_device_info *gpu) {
    const lap_context_options *options = &policy->options;
    lap_backend *cpu;
    if (lap_cpu_open(NULL, options->threads, &cpu, NULL) != LAP_OK) return NULL;
    uint64_t devices =
        lap_hash_text(lap_hash_text(lap_hash_text(LAP_HASH_START, gpu->name), gpu->driver), cpu->device.name);
    uint64_t key[] = {devices,
                      gpu->memory_bytes,
                      cpu->device.threads,
                      cpu->device.decode_threads,
                      source->shape_hash,
                      options->kernels != NULL,
                      lap_wants_f16(options)};
    cpu->methods->close(cpu);
    return lap_disk_cache_path(&policy->arena, options->cache_folder, "auto", key, sizeof key);
}

static bool recall(const char *path, measurements *found) {
    lap_bytes stored;
    lap_disk_cache_read(path, &stored);
    if (stored.count == sizeof *found) memcpy(found, stored.items, sizeof *found);
    free(stored.items);
    return stored.count == sizeof *found;
}

// A device that fails loses.
static lap_status time_both(lap_device_policy *policy, const lap_graph_source *source,
                            lap_device_benchmark *benchmark, bool prompt, times *found, lap_error *error) {
    lap_context_options options = policy->options;
    options.observer = NULL;
    options.log = NULL;                             // the trial's notes are not the caller's
    if (prompt) options.length = options.batch = 0; // the result is kept for contexts of every size
    lap_error failures[2];
    const char *devices[] = {policy->options.device, "cpu"};
    double *results[] = {&found->gpu, &found->cpu};
    for (int i = 0; i < 2; i++) {
        options.device = devices[i];
        lap_status status = benchmark(source, &options, prompt, results[i], &failures[i]);
        if (status == LAP_ERROR_CANCELLED) return LAP_FAIL_AS(error, failures[i]);
        if (status != LAP_OK) *results[i] = INFINITY;
    }
    if (isinf(found->gpu) && isfinite(found->cpu))
        lap_policy_note(policy, "warning: auto chose the CPU, since %s failed: %s", devices[0],
                        failures[0].message);
    return LAP_OK;
}

// Seconds for a token of the reply, with its share of the prompt.
static times cost_of(const measurements *m) {
    double prompts = (double)PROMPT_TOKENS_A_STEP / LAP_SAMPLE_PROMPT;
    return (times){m->step.gpu + prompts * m->prompt.gpu, m->step.cpu + prompts * m->prompt.cpu};
}

static bool both_ran(times t) {
    return isfinite(t.gpu) && isfinite(t.cpu);
}

// A prompt takes seconds on a slow device, so it is timed only where it could change the choice. A failure
// is not kept, and where both devices fail, the real run says why.
static lap_status measure(lap_device_policy *policy, const lap_graph_source *source,
                          lap_device_benchmark *benchmark, const char *path, measurements *found,
                          lap_error *error) {
    LAP_TRY(time_both(policy, source, benchmark, false, &found->step, error));
    times step = found->step;
    if (source->methods->run_prompt && fmax(step.gpu, step.cpu) < CLOSE * fmin(step.gpu, step.cpu))
        LAP_TRY(time_both(policy, source, benchmark, true, &found->prompt, error));
    if (both_ran(cost_of(found))) lap_disk_cache_write(path, found, sizeof *found);
    return LAP_OK;
}

static void explain(lap_device_policy *policy, const char *gpu, bool cpu_wins, const measurements *m,
                    bool known) {
    char prompt[128] = "";
    if (m->prompt.cpu > 0)
        LAP_APPEND(prompt, ", and a prompt %.4g ms and %.4g ms", m->prompt.gpu * 1000, m->prompt.cpu * 1000);
    bool disagree = m->prompt.cpu > 0 && (m->step.cpu < m->step.gpu) != (m->prompt.cpu < m->prompt.gpu);
    lap_policy_note(
        policy, "auto chose %s: a step took %.3g ms on %s and %.3g ms on the CPU%s (measured %s)%s",
        cpu_wins ? "the CPU" : gpu, m->step.gpu * 1000, gpu, m->step.cpu * 1000, prompt,
        known ? "earlier" : "now",
        disagree ? "; one device does both, since two would each need a copy of the weights" : "");
}

static lap_status reopen(lap_device_policy *policy, const lap_graph_source *source, lap_runtime *runtime,
                         lap_error *error) {
    lap_runtime_close(runtime);
    return (policy->for_plan ? lap_runtime_open_for_plan
                             : lap_runtime_open_shared)(source->shared, &policy->options, runtime, error);
}

// A plan runs nothing, so it goes by an earlier measurement or else stays with the GPU.
static lap_status open_faster(lap_device_policy *policy, const lap_graph_source *source,
                              lap_device_benchmark *benchmark, lap_runtime *runtime, lap_error *error) {
    const lap_device_info *device = &runtime->targets.device->device;
    const char *gpu = lap_arena_string(&policy->arena, device->id),
               *path = cache_path(policy, source, device);
    if (!gpu) return LAP_NO_MEMORY(error);
    measurements found = {0};
    bool known = recall(path, &found);
    policy->options.device = gpu;
    if (!known && policy->for_plan) return LAP_OK;
    if (!known) {
        lap_runtime_close(runtime);
        LAP_TRY(measure(policy, source, benchmark, path, &found, error));
    }
    times cost = cost_of(&found);
    bool cpu_wins = cost.cpu < cost.gpu;
    if (cpu_wins) policy->options.device = "cpu";
    if (both_ran(cost)) explain(policy, gpu, cpu_wins, &found, known);
    return known && !cpu_wins ? LAP_OK : reopen(policy, source, runtime, error);
}

lap_status lap_open_device(lap_device_policy *policy, const lap_graph_source *source,
                           lap_device_benchmark *benchmark, lap_runtime *runtime, lap_error *error) {
    const lap_context_options *options = &policy->options;
    LAP_TRY(reopen(policy, source, runtime, error));
    if (options->device && strcmp(options->device, "auto") != 0) return LAP_OK;
    if (!lap_gpu_of(runtime->targets.device)) {
        lap_policy_note(policy, "auto chose the CPU: %s", runtime->no_gpu.message);
        policy->options.device = "cpu";
        return LAP_OK;
    }
    // Whoever names one of its kernel sets or limits, or inspects shaders, means the GPU.
    bool names_set = options->kernels && strcmp(options->kernels, LAP_PRECISE_KERNELS) != 0;
    bool compares = benchmark && !names_set && !options->limits && !options->inspect;
    return compares ? open_faster(policy, source, benchmark, runtime, error) : LAP_OK;
}
