#include "runtime/plan.h"

#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "base/memory.h"

// The driver, the tokenizer and the caller need one part in this many of the memory.
enum { MARGIN = 10 };

struct lap_plan {
    lap_plan_info info;
    lap_runtime runtime;
    lap_graph listed; // its arena holds the nodes and their text
    lap_plan_node *nodes;
};

static lap_status list_nodes(lap_plan *plan, lap_graph *graph, const lap_schedule *schedule,
                             lap_error *error) {
    plan->nodes = LAP_NEW(&graph->arena, lap_plan_node, graph->nodes.count);
    if (!plan->nodes) return LAP_NO_MEMORY(error);
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const lap_placement *placement = &schedule->placements[i];
        plan->nodes[i] = (lap_plan_node){
            .op = lap_node_op_name(&graph->nodes.items[i]),
            .name = graph->nodes.items[i].name,
            .device = placement->backend->device.id,
            .reason = placement->refusal ? placement->refusal : "the device supports it",
            .kernel = placement->kernel,
        };
    }
    plan->info.nodes = graph->nodes.count;
    plan->info.partitions = schedule->partition_count;
    plan->listed = *graph;
    *graph = (lap_graph){0};
    return LAP_OK;
}

static uint64_t available_bytes(const lap_device_info *device) {
    uint64_t bytes = device->discrete ? UINT64_MAX : lap_available_memory();
    if (device->memory_bytes) bytes = LAP_MIN(bytes, device->memory_bytes);
    return bytes - bytes / MARGIN;
}

static lap_status cover(lap_plan *plan, const lap_runtime *runtime, lap_graph *graph, lap_error *error) {
    lap_schedule schedule;
    LAP_TRY(lap_compile(graph, runtime->device, runtime->fallback, &schedule, error));
    lap_footprint footprint;
    LAP_TRY(lap_measure(graph, &schedule, runtime->device, &footprint, error));
    lap_plan_info *info = &plan->info;
    info->device = &runtime->device->device;
    info->weight_bytes = LAP_MAX(info->weight_bytes, footprint.constants);
    info->state_bytes = LAP_MAX(info->state_bytes, footprint.state);
    info->activation_bytes = LAP_MAX(info->activation_bytes, footprint.arena);
    info->largest_binding_bytes = LAP_MAX(info->largest_binding_bytes, footprint.largest_binding);
    info->device_bytes = info->weight_bytes + info->state_bytes + info->activation_bytes;
    bool on_cpu = strcmp(info->device->kind, "cpu") == 0;
    info->resident_bytes = info->device_bytes - (on_cpu ? footprint.tables : 0);
    info->available_bytes = available_bytes(info->device);
    return plan->nodes ? LAP_OK : list_nodes(plan, graph, &schedule, error);
}

lap_status lap_plan_cover(lap_plan *plan, const lap_runtime *runtime, lap_graph *graph, lap_error *error) {
    lap_status status = cover(plan, runtime, graph, error);
    lap_graph_free(graph);
    return status;
}

void lap_plan_adopt(lap_plan *plan, lap_runtime *runtime, int32_t context_length) {
    plan->runtime = *runtime;
    plan->info.context_length = context_length;
    *runtime = (lap_runtime){0};
}

lap_status lap_plan_build(lap_plan_filler *fill, const void *subject, const lap_context_options *options,
                          lap_plan **plan, lap_error *error) {
    *plan = calloc(1, sizeof **plan);
    if (!*plan) return LAP_NO_MEMORY(error);
    lap_status status = fill(*plan, subject, options, error);
    if (status != LAP_OK) {
        lap_plan_free(*plan);
        *plan = NULL;
    }
    return status;
}

void lap_plan_free(lap_plan *plan) {
    if (!plan) return;
    lap_graph_free(&plan->listed);
    lap_runtime_close(&plan->runtime);
    free(plan);
}

const lap_plan_info *lap_plan_describe(const lap_plan *plan) {
    return &plan->info;
}

const lap_plan_node *lap_plan_get(const lap_plan *plan, size_t index) {
    return index < plan->info.nodes ? &plan->nodes[index] : NULL;
}
