#include "runtime/fit.h"

#include <inttypes.h>
#include <stdio.h>

#include "backend/gpu/gpu.h"
#include "os/memory.h"

enum { MARGIN = 10, SHORTEST_CONTEXT = 64 };

static uint64_t less_margin(uint64_t bytes) {
    return bytes == UINT64_MAX ? bytes : bytes - bytes / MARGIN;
}

lap_room lap_runtime_room(const lap_runtime *runtime) {
    const lap_gpu *gpu = lap_gpu_of(runtime->targets.device);
    uint64_t heap =
        gpu && gpu->description.limits.memory_bytes ? gpu->description.limits.memory_bytes : UINT64_MAX;
    uint64_t machine = runtime->machine_bytes ? runtime->machine_bytes : UINT64_MAX;
    uint64_t total = runtime->on_paper ? machine : lap_total_memory(),
             now = runtime->on_paper ? machine : lap_available_memory();
    if (gpu) heap = LAP_MIN(heap, gpu->description.free_bytes);
    return (lap_room){less_margin(heap), less_margin(LAP_MIN(machine, total)),
                      less_margin(LAP_MIN(machine, now))};
}

// The CPU reads an embedding's rows from the file as it needs them.
static uint64_t resident_bytes(const lap_backend *backend, const lap_footprint *footprint) {
    return footprint->constants + footprint->state + footprint->arena -
           (lap_backend_is_cpu(backend) ? footprint->tables : 0);
}

static bool has_room(const lap_backend *device, const lap_footprint *footprint, lap_room room) {
    uint64_t allocation = device->device.max_allocation_bytes;
    return resident_bytes(device, footprint) <= room.device &&
           (!allocation || footprint->arena <= allocation);
}

// The part of some bytes on a back end, which may be NULL, that comes out of the machine's RAM.
static uint64_t in_ram(const lap_backend *backend, uint64_t bytes) {
    return backend && !backend->device.discrete ? bytes : 0;
}

lap_status lap_fit_measure(lap_runtime *runtime, lap_graph *graph, lap_schedule *schedule, lap_fit *fit,
                           lap_error *error) {
    const lap_backend *device = runtime->targets.device, *cpu = runtime->targets.fallback,
                      *accelerator = runtime->targets.accelerator;
    LAP_TRY(lap_compile(graph, &runtime->targets, schedule, error));
    LAP_TRY(lap_measure(graph, schedule, device, 0, &fit->device, error));
    if (cpu) LAP_TRY(lap_measure(graph, schedule, cpu, 0, &fit->cpu, error));
    if (accelerator) LAP_TRY(lap_measure(graph, schedule, accelerator, 0, &fit->accelerator, error));
    fit->room = lap_runtime_room(runtime);
    fit->accelerator_bytes = accelerator ? resident_bytes(accelerator, &fit->accelerator) : 0;
    fit->device_bytes = resident_bytes(device, &fit->device);
    fit->cpu_bytes = cpu ? resident_bytes(cpu, &fit->cpu) : 0;
    fit->machine_bytes =
        fit->cpu_bytes + in_ram(device, fit->device_bytes) + in_ram(accelerator, fit->accelerator_bytes);
    fit->on_device = has_room(device, &fit->device, fit->room);
    return LAP_OK;
}

// The first layer from which on the rest fits the device, or `count`.
static lap_status first_to_fit(const lap_backend *device, const lap_graph *graph,
                               const lap_schedule *schedule, lap_room room, const lap_layer_start *starts,
                               size_t count, size_t *first, lap_error *error) {
    *first = 0;
    for (size_t end = count; *first < end;) {
        size_t middle = (*first + end) / 2;
        lap_footprint rest;
        LAP_TRY(lap_measure(graph, schedule, device, starts[middle].node, &rest, error));
        if (has_room(device, &rest, room))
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
    targets->cut = false;
    targets->homes.count = 0;
    LAP_TRY(lap_fit_measure(runtime, graph, &schedule, fit, error));
    fit->whole = fit->device;
    if (fit->on_device || !targets->fallback) return LAP_OK;

    lap_layer_start *starts;
    size_t count, first;
    LAP_TRY(lap_find_layers(graph, &starts, &count, error));
    LAP_TRY(first_to_fit(targets->device, graph, &schedule, fit->room, starts, count, &first, error));
    if (first == count) return LAP_OK;
    targets->cut = true;
    targets->border = *starts[first].border;
    targets->homes.count = 0;
    size_t head = fit->whole.state + fit->accelerator.state > 0 && count > 1;
    fit->layers = count - head;
    fit->device_layers = count - head - first;
    return lap_fit_measure(runtime, graph, &schedule, fit, error);
}

// "a context of N tokens", or else "weights of up to N MiB".
static void say_what_fits(uint64_t needed, uint64_t weights, uint64_t room, lap_slack slack, char *text,
                          size_t size) {
    uint64_t excess = needed - LAP_MIN(room, needed), rest = needed - weights;
    uint64_t spare = slack.bytes * (uint64_t)LAP_MAX(slack.length - SHORTEST_CONTEXT, 0);
    if (slack.bytes && excess && excess <= spare) {
        uint64_t length = (uint64_t)slack.length - (excess + slack.bytes - 1) / slack.bytes;
        snprintf(text, size, "a context of %" PRIu64 " tokens would fit",
                 length / SHORTEST_CONTEXT * SHORTEST_CONTEXT);
    } else if (rest < room) {
        snprintf(text, size, "weights of up to %llu MiB would fit, so use a smaller model or quantization",
                 lap_mib_down(room - rest));
    } else {
        snprintf(text, size, "no weights would fit beside its %llu MiB of state and activations%s",
                 lap_mib_up(rest), slack.bytes ? ", so choose a shorter context" : "");
    }
}

static lap_status refuse(const char *where, uint64_t needed, uint64_t weights, uint64_t room, lap_slack slack,
                         const char *more, lap_error *error) {
    char fits[160], context[48] = "";
    say_what_fits(needed, LAP_MIN(weights, needed), room, slack, fits, sizeof fits);
    if (slack.length) snprintf(context, sizeof context, " with a context of %d tokens", slack.length);
    return LAP_FAIL(error, LAP_ERROR_MEMORY,
                    "the model needs %llu MiB (%" PRIu64 " bytes)%s, and %s has %llu MiB (%" PRIu64
                    " bytes) available; %s%s",
                    lap_mib_up(needed), needed, context, where, lap_mib_down(room), room, fits, more);
}

lap_status lap_fit_accept(lap_choice *choice, lap_runtime *runtime, const lap_fit *fit, lap_slack slack,
                          lap_error *error) {
    lap_backend *device = runtime->targets.device;
    const lap_device_info *info = &device->device;
    uint64_t whole = resident_bytes(device, &fit->whole);
    if (!fit->on_device) device->fault = LAP_FAULT_DEVICE;
    if (!fit->on_device && whole <= fit->room.device)
        return LAP_FAIL(error, LAP_ERROR_MEMORY,
                        "the activations need %llu MiB at once, and %s allocates at most %llu MiB; use a "
                        "smaller batch or the CPU",
                        lap_mib_up(fit->device.arena), info->id, lap_mib_down(info->max_allocation_bytes));
    if (!fit->on_device)
        return refuse(
            info->id, whole, fit->whole.constants, fit->room.device, slack,
            runtime->targets.fallback ? "" : "; if not strict, the layers that do not fit run on the CPU",
            error);
    if (fit->machine_bytes > fit->room.machine) {
        uint64_t others =
            fit->cpu.state + fit->cpu.arena + in_ram(device, fit->device.state + fit->device.arena) +
            in_ram(runtime->targets.accelerator, fit->accelerator.state + fit->accelerator.arena);
        return refuse("the machine's RAM", fit->machine_bytes, fit->machine_bytes - others, fit->room.machine,
                      slack, "", error);
    }
    runtime->planned_bytes = fit->device_bytes;
    if (fit->layers)
        lap_choice_note(choice,
                        "%zu of %zu layers run on %s and the rest on the CPU: the model needs %llu MiB, and "
                        "the GPU has %llu MiB available",
                        fit->device_layers, fit->layers, info->id, lap_mib_up(whole),
                        lap_mib_down(fit->room.device));
    if (lap_gpu_of(device) && !info->memory_bytes)
        lap_choice_note(choice,
                        "the limits state no heap, so any size counts as fitting; give the GPU's memory too");
    return LAP_OK;
}
