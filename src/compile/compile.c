#include "compile/compile.h"

#include "compile/passes.h"
#include "graph/propagate.h"

lap_status lap_compile(lap_graph *graph, lap_targets *targets, lap_schedule *schedule, lap_error *error) {
    *schedule = (lap_schedule){0};
    if (graph->error.status != LAP_OK) return LAP_FAIL_AS(error, graph->error);
    // An earlier compilation's codes would restrict the choice of kernels.
    for (size_t id = 0; id < graph->storages.count; id++) graph->storages.items[id]->codes = LAP_NO_CODES;
    LAP_TRY(lap_prune(graph, error));
    LAP_TRY(lap_recognise(graph, error));
    LAP_TRY(lap_propagate_quant_params(graph, error));
    LAP_TRY(lap_split(graph, targets->device, error));
    if (targets->accelerator && targets->accelerator->methods->refuses)
        LAP_TRY(lap_split(graph, targets->accelerator, error));
    // C allows no arithmetic on NULL, which a method that only returns a constant would have as its nodes.
    if (!LAP_RESERVE(&graph->nodes, 1)) return LAP_NO_MEMORY(error);
    LAP_TRY(lap_place(graph, targets, schedule, error));

    size_t group_count;
    lap_group *groups = LAP_NEW(&graph->arena, lap_group, graph->nodes.count);
    if (!groups) return LAP_NO_MEMORY(error);
    LAP_TRY(lap_fuse(graph, schedule->placements, groups, &group_count, error));
    LAP_TRY(lap_partition_groups(graph, groups, group_count, schedule, error));
    lap_choose_codes(graph, schedule);
    for (size_t i = 0; i < schedule->partition_count; i++)
        LAP_TRY(lap_plan_memory(graph, &schedule->partitions[i], error));
    return LAP_OK;
}
