#include "session/fit.h"

#include <inttypes.h>
#include <stdio.h>

#include "backend/gpu/gpu.h"
#include "os/memory.h"

enum {
    MARGIN = 10, // a budget leaves one part in so many unused
    SHORTEST_CONTEXT = 64,
    LEVELS = 5,
    USEFUL_LEVELS = 3, // a context shorter than these give is worse than layers on the CPU
};

static uint64_t less_margin(uint64_t bytes) {
    return bytes == UINT64_MAX ? bytes : bytes - bytes / MARGIN;
}

// The part of some bytes on a back end, which may be NULL, that comes out of the machine's RAM.
static uint64_t in_ram(const lap_backend *backend, uint64_t bytes) {
    return backend && !backend->device.discrete ? bytes : 0;
}

// Weights that another context has loaded are no longer free memory, but this one can use them.
static uint64_t free_or_loaded(uint64_t total, uint64_t unused, uint64_t loaded) {
    return unused < total ? LAP_MIN(total, unused + loaded) : total;
}

static lap_memory_budget budget_of(const lap_runtime *runtime, const lap_fit *fit) {
    const lap_backend *device = runtime->targets.device;
    uint64_t heap =
        lap_gpu_of(device) && device->device.memory_bytes ? device->device.memory_bytes : UINT64_MAX;
    uint64_t machine = runtime->machine_bytes ? runtime->machine_bytes : UINT64_MAX;
    uint64_t total = runtime->is_profile_only ? machine : lap_total_memory(),
             now = runtime->is_profile_only ? machine : lap_available_memory();
    lap_memory_budget budget = {.device_free = less_margin(lap_gpu_available_bytes(device)),
                                .machine = less_margin(LAP_MIN(machine, total))};
    budget.device = free_or_loaded(less_margin(heap), budget.device_free, fit->device.loaded);
    budget.machine_free = free_or_loaded(budget.machine, less_margin(now),
                                         fit->cpu.loaded + in_ram(device, fit->device.loaded));
    return budget;
}

// The CPU reads an embedding's rows from the file as it needs them.
static uint64_t resident_bytes(const lap_backend *backend, const lap_footprint *footprint) {
    return footprint->constants + footprint->state + footprint->arena -
           (backend->is_cpu ? footprint->tables : 0);
}

static bool is_within(const lap_backend *device, const lap_footprint *footprint, lap_memory_budget budget) {
    uint64_t allocation = device->device.max_allocation_bytes;
    uint64_t bytes = resident_bytes(device, footprint);
    return bytes <= budget.device && bytes - footprint->loaded <= budget.device_free &&
           (!allocation || footprint->arena <= allocation);
}

lap_status lap_fit_measure(lap_runtime *runtime, lap_graph *graph, lap_schedule *schedule, lap_fit *fit,
                           lap_error *error) {
    const lap_backend *device = runtime->targets.device, *cpu = runtime->targets.fallback,
                      *accelerator = runtime->targets.accelerator;
    LAP_TRY(lap_compile(graph, &runtime->targets, schedule, error));
    LAP_TRY(lap_measure(graph, schedule, device, 0, &fit->device, error));
    if (cpu) LAP_TRY(lap_measure(graph, schedule, cpu, 0, &fit->cpu, error));
    if (accelerator) LAP_TRY(lap_measure(graph, schedule, accelerator, 0, &fit->accelerator, error));
    fit->budget = budget_of(runtime, fit);
    fit->accelerator_bytes = accelerator ? resident_bytes(accelerator, &fit->accelerator) : 0;
    fit->device_bytes = resident_bytes(device, &fit->device);
    fit->cpu_bytes = cpu ? resident_bytes(cpu, &fit->cpu) : 0;
    fit->machine_bytes =
        fit->cpu_bytes + in_ram(device, fit->device_bytes) + in_ram(accelerator, fit->accelerator_bytes);
    fit->on_device = is_within(device, &fit->device, fit->budget);
    return LAP_OK;
}

// The first layer from which on the rest fits the device, or `count`.
static lap_status first_to_fit(const lap_backend *device, const lap_graph *graph,
                               const lap_schedule *schedule, lap_memory_budget budget,
                               const lap_layer_start *starts, size_t count, size_t *first, lap_error *error) {
    *first = 0;
    for (size_t end = count; *first < end;) {
        size_t middle = (*first + end) / 2;
        lap_footprint rest;
        LAP_TRY(lap_measure(graph, schedule, device, starts[middle].node, &rest, error));
        if (is_within(device, &rest, budget))
            end = middle;
        else
            *first = middle + 1;
    }
    return LAP_OK;
}

lap_status lap_fit_graph(lap_runtime *runtime, lap_graph *graph, lap_fit *fit, lap_error *error) {
    lap_targets *targets = &runtime->targets;
    lap_schedule schedule;
    *fit = (lap_fit){0};
    targets->offloads_part = false;
    targets->state_placements.count = 0;
    LAP_TRY(lap_fit_measure(runtime, graph, &schedule, fit, error));
    fit->whole = fit->device;
    if (fit->on_device || !targets->fallback) return LAP_OK;

    lap_layer_start *starts;
    size_t count, first;
    LAP_TRY(lap_find_layers(graph, &starts, &count, error));
    LAP_TRY(first_to_fit(targets->device, graph, &schedule, fit->budget, starts, count, &first, error));
    if (first == count) return LAP_OK;
    targets->offloads_part = true;
    targets->offload_boundary = *starts[first].weights;
    targets->state_placements.count = 0;
    size_t head = fit->whole.state + fit->accelerator.state > 0 && count > 1;
    fit->layers = count - head;
    fit->device_layers = count - head - first;
    return lap_fit_measure(runtime, graph, &schedule, fit, error);
}

static bool fits_free_memory(const lap_fit *fit) {
    return fit->on_device && fit->machine_bytes <= fit->budget.machine_free;
}

// Where the whole model does not fit with a useful context: the longest that takes only free memory, or else
// the longest of the short ones that the machine can hold at all.
static int second_best(const lap_fit fits[LEVELS]) {
    for (int level = 0; level < LEVELS; level++)
        if (fits_free_memory(&fits[level])) return level;
    for (int level = USEFUL_LEVELS - 1; level < LEVELS; level++)
        if (fits[level].on_device && fits[level].machine_bytes <= fits[level].budget.machine) return level;
    return LEVELS - 1;
}

lap_status lap_fit_search(lap_fit_attempt *attempt, void *user, lap_fit *fit, lap_error *error) {
    lap_fit fits[LEVELS];
    for (int level = 0; level < LEVELS; level++) {
        LAP_TRY(attempt(user, level, fit, error));
        if (level < USEFUL_LEVELS && fits_free_memory(fit) && !fit->layers) return LAP_OK;
        fits[level] = *fit;
    }
    return attempt(user, second_best(fits), fit, error);
}

// "a context of N tokens", or else "weights of up to N MiB".
static void say_what_fits(uint64_t needed, uint64_t weights, uint64_t budget, lap_context_cost cost,
                          char *text, size_t size) {
    uint64_t excess = needed - LAP_MIN(budget, needed), rest = needed - weights;
    uint64_t spare = cost.token_bytes * (uint64_t)LAP_MAX(cost.length - SHORTEST_CONTEXT, 0);
    if (cost.token_bytes && excess && excess <= spare) {
        uint64_t length = (uint64_t)cost.length - (excess + cost.token_bytes - 1) / cost.token_bytes;
        snprintf(text, size, "a context of %" PRIu64 " tokens would fit",
                 length / SHORTEST_CONTEXT * SHORTEST_CONTEXT);
    } else if (rest < budget) {
        snprintf(text, size, "weights of up to %llu MiB would fit, so use a smaller model or quantization",
                 lap_mib_down(budget - rest));
    } else {
        snprintf(text, size, "no weights would fit beside its %llu MiB of state and activations%s",
                 lap_mib_up(rest), cost.token_bytes ? ", so choose a shorter context" : "");
    }
}

static lap_status refuse(const char *where, uint64_t needed, uint64_t weights, uint64_t budget,
                         lap_context_cost cost, const char *more, lap_error *error) {
    char fits[160], context[48] = "";
    say_what_fits(needed, LAP_MIN(weights, needed), budget, cost, fits, sizeof fits);
    if (cost.length) snprintf(context, sizeof context, " with a context of %d tokens", cost.length);
    return LAP_FAIL(error, LAP_ERROR_MEMORY,
                    "the model needs %llu MiB (%" PRIu64 " bytes)%s, and %s has %llu MiB (%" PRIu64
                    " bytes) available" LAP_ADVICE "; %s%s",
                    lap_mib_up(needed), needed, context, where, lap_mib_down(budget), budget, fits, more);
}

lap_status lap_fit_accept(lap_device_policy *policy, lap_runtime *runtime, const lap_fit *fit,
                          lap_error *error) {
    lap_backend *device = runtime->targets.device;
    const lap_device_info *info = &device->device;
    uint64_t whole = resident_bytes(device, &fit->whole);
    if (!fit->on_device) device->fault = LAP_FAULT_DEVICE;
    if (!fit->on_device && whole <= fit->budget.device)
        return LAP_FAIL(error, LAP_ERROR_MEMORY,
                        "the activations need %llu MiB at once, and %s allocates at most %llu MiB" LAP_ADVICE
                        "; use a "
                        "smaller batch or the CPU",
                        lap_mib_up(fit->device.arena), info->id, lap_mib_down(info->max_allocation_bytes));
    if (!fit->on_device)
        return refuse(
            info->id, whole, fit->whole.constants, fit->budget.device, fit->cost,
            runtime->targets.fallback ? "" : "; if not strict, the layers that do not fit run on the CPU",
            error);
    if (fit->machine_bytes > fit->budget.machine) {
        uint64_t others =
            fit->cpu.state + fit->cpu.arena + in_ram(device, fit->device.state + fit->device.arena) +
            in_ram(runtime->targets.accelerator, fit->accelerator.state + fit->accelerator.arena);
        return refuse("the machine's RAM", fit->machine_bytes, fit->machine_bytes - others,
                      fit->budget.machine, fit->cost, "", error);
    }
    runtime->planned_bytes = fit->device_bytes;
    if (fit->layers)
        lap_policy_note(policy,
                        "%zu of %zu layers run on %s and the rest on the CPU: the model needs %llu MiB, and "
                        "the GPU has %llu MiB available",
                        fit->device_layers, fit->layers, info->id, lap_mib_up(whole),
                        lap_mib_down(fit->budget.device));
    if (lap_gpu_of(device) && !info->memory_bytes)
        lap_policy_note(policy,
                        "the limits state no heap, so any size counts as fitting; give the GPU's memory too");
    return LAP_OK;
}
