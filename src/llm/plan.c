#include "lapilli/plan.h"

#include <stdlib.h>

#include "base/arith.h"
#include "llm/setup.h"

struct lap_plan {
    lap_plan_info info;
    lap_setup setup;
    lap_graph decode; // its arena holds the nodes and their text
    lap_plan_node *nodes;
};

// Compiles a greedy step at the end of a full context, and raises the plan's sizes to cover it.
static lap_status cover(lap_plan *plan, int32_t tokens, lap_graph *graph, lap_schedule *schedule,
                        lap_error *error) {
    const lap_setup *setup = &plan->setup;
    lap_llama_step step = {.tokens = tokens, .visible = setup->llama.length, .rows = 1, .greedy = true};
    lap_llama_build(graph, &setup->llama, step);
    LAP_TRY(lap_compile(graph, setup->runtime.device, setup->runtime.fallback, schedule, error));
    lap_footprint footprint;
    LAP_TRY(lap_measure(graph, schedule, setup->runtime.device, &footprint, error));
    lap_plan_info *info = &plan->info;
    info->weight_bytes = LAP_MAX(info->weight_bytes, footprint.constants);
    info->state_bytes = LAP_MAX(info->state_bytes, footprint.state);
    info->activation_bytes = LAP_MAX(info->activation_bytes, footprint.arena);
    info->largest_binding_bytes = LAP_MAX(info->largest_binding_bytes, footprint.largest_binding);
    info->device_bytes = info->weight_bytes + info->state_bytes + info->activation_bytes;
    return LAP_OK;
}

static lap_status list_nodes(lap_plan *plan, const lap_schedule *schedule, lap_error *error) {
    lap_graph *graph = &plan->decode;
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
    return LAP_OK;
}

static lap_status work_out(lap_plan *plan, lap_error *error) {
    plan->info.device = &plan->setup.runtime.device->device;
    plan->info.context_length = plan->setup.llama.length;
    lap_schedule schedule;
    LAP_TRY(cover(plan, 1, &plan->decode, &schedule, error));
    LAP_TRY(list_nodes(plan, &schedule, error));
    lap_graph prefill = {0};
    lap_status status = cover(plan, plan->setup.batch, &prefill, &schedule, error);
    lap_graph_free(&prefill);
    return status;
}

lap_status lap_plan_create(const lap_model *model, const lap_context_options *options, lap_plan **plan,
                           lap_error *error) {
    *plan = NULL;
    lap_plan *made = calloc(1, sizeof *made);
    if (!made) return LAP_NO_MEMORY(error);
    lap_status status = lap_setup_open(model, options, &made->setup, error);
    if (status == LAP_OK) status = work_out(made, error);
    if (status == LAP_OK)
        *plan = made;
    else
        lap_plan_free(made);
    return status;
}

void lap_plan_free(lap_plan *plan) {
    if (!plan) return;
    lap_graph_free(&plan->decode);
    lap_runtime_close(&plan->setup.runtime);
    free(plan);
}

const lap_plan_info *lap_plan_describe(const lap_plan *plan) {
    return &plan->info;
}

const lap_plan_node *lap_plan_get(const lap_plan *plan, size_t index) {
    return index < plan->info.nodes ? &plan->nodes[index] : NULL;
}
