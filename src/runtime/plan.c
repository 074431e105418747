#include "runtime/plan.h"

#include <stdlib.h>

#include "backend/gpu/gpu.h"

struct lap_plan {
    lap_plan_info info;
    lap_choice choice; // its arena holds all that the plan points at
    lap_runtime runtime;
    lap_plan_node *nodes;
    lap_kernel_reports kernels;
};

static const char *keep(lap_plan *plan, const char *text) {
    return lap_arena_format(&plan->choice.arena, "%s", text ? text : "");
}

static bool link_nodes(lap_plan *plan, const lap_graph *graph) {
    size_t *writers = LAP_NEW(&plan->choice.arena, size_t, graph->storages.count); // counted from 1
    for (size_t n = 0; writers && n < graph->nodes.count; n++) {
        const lap_node *node = &graph->nodes.items[n];
        size_t *inputs = LAP_NEW(&plan->choice.arena, size_t, LAP_MAX_INPUTS + 1), count = 0;
        if (!inputs) return false;
        for (int i = 0; i <= node->input_count; i++) {
            size_t writer = writers[lap_node_operand(node, i)->storage->id];
            if (writer && (!count || inputs[count - 1] != writer - 1)) inputs[count++] = writer - 1;
        }
        writers[node->output.storage->id] = n + 1;
        plan->nodes[n].inputs = inputs;
        plan->nodes[n].input_count = count;
    }
    return writers != NULL;
}

static void number_partitions(lap_plan *plan, const lap_graph *graph, const lap_schedule *schedule) {
    for (size_t p = schedule->partition_count; p-- > 0;)
        for (size_t i = 0; i < schedule->partitions[p].group_count; i++)
            for (const lap_node *const *node = lap_group_nodes(&schedule->partitions[p].groups[i]); *node;
                 node++)
                plan->nodes[*node - graph->nodes.items].partition = p;
}

static lap_status list_nodes(lap_plan *plan, const lap_graph *graph, const lap_schedule *schedule,
                             lap_error *error) {
    plan->nodes = LAP_NEW(&plan->choice.arena, lap_plan_node, graph->nodes.count);
    if (!plan->nodes) return LAP_NO_MEMORY(error);
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const lap_placement *placement = &schedule->placements[i];
        lap_plan_node *node = &plan->nodes[i];
        *node = (lap_plan_node){
            .op = lap_node_op_name(&graph->nodes.items[i]),
            .name = keep(plan, graph->nodes.items[i].name),
            .device = keep(plan, placement->backend->device.id),
            .reason = keep(plan, placement->refusal ? placement->refusal : "the device supports it"),
            .kernel = placement->kernel ? keep(plan, placement->kernel) : NULL,
        };
        if (!node->name || !node->device || !node->reason) return LAP_NO_MEMORY(error);
    }
    plan->info.nodes = graph->nodes.count;
    plan->info.partitions = schedule->partition_count;
    number_partitions(plan, graph, schedule);
    return link_nodes(plan, graph) ? LAP_OK : LAP_NO_MEMORY(error);
}

static void raise_sizes(lap_plan_info *info, const lap_footprint *lead, uint64_t resident_bytes) {
    info->weight_bytes = LAP_MAX(info->weight_bytes, lead->constants);
    info->state_bytes = LAP_MAX(info->state_bytes, lead->state);
    info->activation_bytes = LAP_MAX(info->activation_bytes, lead->arena);
    info->largest_binding_bytes = LAP_MAX(info->largest_binding_bytes, lead->largest_binding);
    info->device_bytes = info->weight_bytes + info->state_bytes + info->activation_bytes;
    info->resident_bytes = LAP_MAX(info->resident_bytes, resident_bytes);
}

static void count_memory(lap_plan_info *info, const lap_targets *targets, const lap_fit *fit) {
    uint64_t room = fit->room.device;
    info->cpu_bytes = LAP_MAX(info->cpu_bytes, fit->cpu_bytes);
    if (targets->accelerator) {
        uint64_t *rest = lap_backend_is_cpu(targets->device) ? &info->cpu_bytes : &info->gpu_bytes;
        *rest = LAP_MAX(*rest, fit->device_bytes);
        room = info->device->memory_bytes ? info->device->memory_bytes : UINT64_MAX;
        raise_sizes(info, &fit->accelerator, fit->accelerator_bytes);
    } else {
        raise_sizes(info, &fit->device, fit->device_bytes);
    }
    info->available_bytes = LAP_MIN(room, info->device->discrete ? UINT64_MAX : fit->room.machine_free);
}

static lap_status cover(lap_plan *plan, lap_runtime *runtime, lap_graph *graph, bool sample,
                        lap_error *error) {
    lap_schedule schedule;
    lap_fit fit = {0};
    lap_context_info described;
    if (!plan->info.device) {
        LAP_TRY(lap_choice_describe(&plan->choice, runtime, &described, error));
        plan->info.device = described.device;
    }
    LAP_TRY(lap_fit_measure(runtime, graph, &schedule, &fit, error));
    for (size_t p = 0; plan->choice.options.inspect && p < schedule.partition_count; p++)
        if (lap_gpu_of(schedule.partitions[p].backend))
            LAP_TRY(
                lap_gpu_inspect(&schedule.partitions[p], sample, &plan->choice.arena, &plan->kernels, error));
    if (sample) return LAP_OK;
    count_memory(&plan->info, &runtime->targets, &fit);
    return plan->nodes ? LAP_OK : list_nodes(plan, graph, &schedule, error);
}

lap_status lap_plan_cover(lap_plan *plan, lap_runtime *runtime, lap_graph *graph, bool sample,
                          lap_error *error) {
    lap_status status = cover(plan, runtime, graph, sample, error);
    lap_graph_free(graph);
    return status;
}

void lap_plan_end(lap_plan *plan, lap_runtime *runtime, const lap_fit *fit, int32_t context_length) {
    plan->runtime = *runtime;
    *runtime = (lap_runtime){0};
    plan->info.context_length = context_length;
    plan->info.layers = fit->layers;
    plan->info.device_layers = fit->device_layers;
}

// Where no layer fits a GPU, "auto" goes on to the CPU, as it does in a run.
static lap_status fill_and_recover(lap_plan *plan, lap_plan_filler *fill, const void *subject,
                                   lap_error *error) {
    lap_error failure;
    lap_status status;
    for (bool again = true; again; lap_runtime_close(&plan->runtime)) {
        status = fill(plan, subject, &plan->choice, &failure);
        again = status != LAP_OK && !plan->info.device &&
                lap_choice_recover(&plan->choice, &plan->runtime, &failure);
    }
    return status == LAP_OK ? LAP_OK : LAP_FAIL(error, status, "%s", failure.message);
}

lap_status lap_plan_build(lap_plan_filler *fill, const void *subject, const lap_context_options *options,
                          lap_plan **plan, lap_error *error) {
    *plan = NULL;
    lap_plan *made = calloc(1, sizeof *made);
    if (!made) return LAP_NO_MEMORY(error);
    lap_status status = lap_choice_open(options, &made->choice, error);
    made->choice.for_plan = true;
    made->info.notes = made->choice.notes;
    if (status == LAP_OK) status = fill_and_recover(made, fill, subject, error);
    if (status == LAP_OK)
        *plan = made;
    else
        lap_plan_free(made);
    return status;
}

void lap_plan_free(lap_plan *plan) {
    if (!plan) return;
    lap_choice_close(&plan->choice);
    free(plan->kernels.items);
    free(plan);
}

const lap_plan_info *lap_plan_describe(const lap_plan *plan) {
    return &plan->info;
}

const lap_plan_node *lap_plan_get(const lap_plan *plan, size_t index) {
    return index < plan->info.nodes ? &plan->nodes[index] : NULL;
}

const lap_kernel_report *lap_plan_kernel(const lap_plan *plan, size_t index) {
    return index < plan->kernels.count ? &plan->kernels.items[index] : NULL;
}
