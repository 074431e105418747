#include "session/plan.h"

#include <stdlib.h>

#include "backend/gpu/gpu.h"
#include "session/session.h"

struct lap_plan {
    lap_plan_info info;
    lap_session *session; // stopped; its policy's arena holds all that the plan points at
    lap_arena *arena;     // that one
    lap_plan_node *nodes;
    lap_kernel_reports kernels;
};

static const char *keep(lap_plan *plan, const char *text) {
    return lap_arena_format(plan->arena, "%s", text ? text : "");
}

static bool link_nodes(lap_plan *plan, const lap_graph *graph) {
    size_t *writers = LAP_NEW(plan->arena, size_t, graph->storages.count); // counted from 1
    for (size_t n = 0; writers && n < graph->nodes.count; n++) {
        const lap_node *node = &graph->nodes.items[n];
        size_t *inputs = LAP_NEW(plan->arena, size_t, LAP_MAX_INPUTS + 1), count = 0;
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
    plan->nodes = LAP_NEW(plan->arena, lap_plan_node, graph->nodes.count);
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

static void raise_sizes(lap_plan_info *info, const lap_footprint *primary, uint64_t resident_bytes) {
    info->weight_bytes = LAP_MAX(info->weight_bytes, primary->constants);
    info->state_bytes = LAP_MAX(info->state_bytes, primary->state);
    info->activation_bytes = LAP_MAX(info->activation_bytes, primary->arena);
    info->largest_binding_bytes = LAP_MAX(info->largest_binding_bytes, primary->largest_binding);
    info->device_bytes = info->weight_bytes + info->state_bytes + info->activation_bytes;
    info->resident_bytes = LAP_MAX(info->resident_bytes, resident_bytes);
}

static void count_memory(lap_plan_info *info, const lap_targets *targets, const lap_fit *fit) {
    uint64_t budget = fit->budget.device;
    info->cpu_bytes = LAP_MAX(info->cpu_bytes, fit->cpu_bytes);
    if (targets->accelerator) {
        uint64_t *rest = targets->device->is_cpu ? &info->cpu_bytes : &info->gpu_bytes;
        *rest = LAP_MAX(*rest, fit->device_bytes);
        budget = info->device->memory_bytes ? info->device->memory_bytes : UINT64_MAX;
        raise_sizes(info, &fit->accelerator, fit->accelerator_bytes);
    } else {
        raise_sizes(info, &fit->device, fit->device_bytes);
    }
    info->available_bytes = LAP_MIN(budget, info->device->discrete ? UINT64_MAX : fit->budget.machine_free);
}

// Compiles the graph, and raises the plan's sizes to cover it.
static lap_status cover(lap_plan *plan, lap_graph *graph, lap_error *error) {
    lap_session *session = plan->session;
    bool inspect_only = session->source.methods->inspect_only;
    lap_schedule schedule;
    lap_fit fit = {0};
    LAP_TRY(lap_fit_measure(&session->runtime, graph, &schedule, &fit, error));
    for (size_t p = 0; session->policy.options.inspect && p < schedule.partition_count; p++)
        if (lap_gpu_of(schedule.partitions[p].backend))
            LAP_TRY(
                lap_gpu_inspect(&schedule.partitions[p], inspect_only, plan->arena, &plan->kernels, error));
    if (inspect_only) return LAP_OK;
    count_memory(&plan->info, &session->runtime.targets, &fit);
    return plan->nodes ? LAP_OK : list_nodes(plan, graph, &schedule, error);
}

// A lap_session_task.
static lap_status cover_samples(lap_session *session, void *user, lap_error *error) {
    lap_plan *plan = user;
    plan->info = (lap_plan_info){.device = session->info.device, .notes = session->policy.notes};
    plan->nodes = NULL;
    plan->kernels.count = 0;
    void *request;
    for (size_t i = 0; (request = session->source.methods->sample(session, i)) != NULL; i++) {
        lap_built_graph built;
        lap_status status = lap_session_build(session, request, &built, error);
        if (status == LAP_OK) status = cover(plan, &built.graph, error);
        lap_graph_free(&built.graph);
        LAP_TRY(status);
    }
    plan->info.context_length = session->info.length;
    plan->info.layers = session->fit.layers;
    plan->info.device_layers = session->fit.device_layers;
    return LAP_OK;
}

static lap_status fill(lap_plan *plan, const lap_graph_source *source, const lap_context_options *options,
                       lap_error *error) {
    LAP_TRY(lap_session_create(source, options, &plan->session, error));
    plan->session->policy.for_plan = true;
    plan->arena = &plan->session->policy.arena;
    LAP_TRY(lap_session_call(plan->session, cover_samples, plan, error));
    lap_session_stop(plan->session);
    return LAP_OK;
}

lap_status lap_plan_source(const lap_graph_source *source, const lap_context_options *options,
                           lap_plan **plan, lap_error *error) {
    *plan = NULL;
    lap_plan *made = calloc(1, sizeof *made);
    if (!made) return LAP_NO_MEMORY(error);
    lap_status status = fill(made, source, options, error);
    if (status == LAP_OK)
        *plan = made;
    else
        lap_plan_free(made);
    return status;
}

void lap_plan_free(lap_plan *plan) {
    if (!plan) return;
    lap_session_free(plan->session);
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
