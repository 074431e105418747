#include <stdlib.h>

#include "backend/work.h"
#include "graph/positions.h"
#include "os/clock.h"
#include "runtime/runtime.h"

static bool give_host_memory(lap_program *program, const lap_storage *storage) {
    if (!program->host[storage->id]) program->host[storage->id] = calloc(1, storage->bytes);
    return program->host[storage->id] != NULL;
}

static bool allocate(lap_program *program) {
    lap_graph *graph = &program->graph;
    const lap_schedule *schedule = &program->schedule;
    program->host = LAP_NEW(&graph->arena, void *, graph->storages.count);
    program->executables = LAP_NEW(&graph->arena, lap_executable *, schedule->partition_count);
    bool ok = program->host && program->executables;
    for (size_t i = 0; ok && i < graph->storages.count; i++) {
        const lap_storage *storage = graph->storages.items[i];
        if (storage->is_input || storage->is_output) ok = give_host_memory(program, storage);
    }
    for (size_t p = 0; ok && p < schedule->partition_count; p++)
        for (size_t i = 0; ok && i < schedule->partitions[p].export_count; i++)
            ok = give_host_memory(program, schedule->partitions[p].exports[i]);
    return ok;
}

static void count_nodes(lap_program *program) {
    const lap_node *nodes = program->graph.nodes.items, *end = nodes + program->graph.nodes.count;
    for (const lap_node *node = nodes; node < end; node++) {
        const lap_placement *placement = &program->schedule.placements[node - nodes];
        bool on_gpu = !placement->refusal && !placement->backend->is_cpu;
        const lap_value *position = node->op == LAP_OP_ATTENTION ? lap_position_input(node) : NULL;
        bool follows = position && position->storage->is_input && !lap_is_per_token(node);
        double first = lap_node_operations(node, follows ? 0 : -1);
        lap_tally_node(&program->each_run, on_gpu, first);
        if (!follows) continue;
        program->position = position;
        lap_tally_node(&program->each_position, on_gpu, lap_node_operations(node, 1) - first);
    }
}

static void count_copies(lap_program *program, const lap_partition *partition) {
    if (partition->backend->is_cpu) return;
    for (size_t i = 0; i < partition->import_count; i++)
        program->each_run.copied_bytes += partition->imports[i]->bytes;
    for (size_t i = 0; i < partition->export_count; i++)
        program->each_run.copied_bytes += partition->exports[i]->bytes;
}

static lap_status prepare(lap_runtime *runtime, lap_program *program, lap_error *error) {
    LAP_TRY(lap_compile(&program->graph, &runtime->targets, &program->schedule, error));
    double start = lap_seconds();
    lap_status guarded = runtime->guard ? runtime->guard(program, runtime, error) : LAP_OK;
    if (runtime->monitor) runtime->monitor->tally.check_seconds += lap_seconds() - start;
    LAP_TRY(guarded);
    if (!allocate(program)) return LAP_NO_MEMORY(error);
    program->monitor = runtime->monitor;
    count_nodes(program);
    for (size_t p = 0; p < program->schedule.partition_count; p++) {
        const lap_partition *partition = &program->schedule.partitions[p];
        lap_executable *executable;
        LAP_TRY(partition->backend->methods->prepare(partition->backend, partition, &executable, error));
        program->executables[p] = executable;
        program->dispatches += executable->dispatches;
        count_copies(program, partition);
    }
    return LAP_OK;
}

lap_status lap_program_create(lap_runtime *runtime, lap_graph *graph, lap_program **program,
                              lap_error *error) {
    *program = calloc(1, sizeof **program);
    if (!*program) {
        lap_graph_free(graph);
        return LAP_NO_MEMORY(error);
    }
    (*program)->graph = *graph;
    *graph = (lap_graph){0};
    lap_status status = prepare(runtime, *program, error);
    if (status != LAP_OK) {
        lap_program_free(*program);
        *program = NULL;
    }
    return status;
}

void lap_program_free(lap_program *program) {
    if (!program) return;
    for (size_t p = 0; program->executables && p < program->schedule.partition_count; p++) {
        lap_backend *backend = program->schedule.partitions[p].backend;
        if (program->executables[p]) backend->methods->release(backend, program->executables[p]);
    }
    for (size_t i = 0; program->host && i < program->graph.storages.count; i++) free(program->host[i]);
    lap_graph_free(&program->graph);
    free(program);
}

void *lap_program_memory(const lap_program *program, const lap_value *value) {
    return program->host[value->storage->id];
}

static void count_run(const lap_program *program, int32_t position) {
    const lap_tally *run = &program->each_run, *slope = &program->each_position;
    lap_tally *tally = &program->monitor->tally;
    tally->nodes += run->nodes;
    tally->gpu_nodes += run->gpu_nodes;
    tally->operations += run->operations + slope->operations * position;
    tally->gpu_operations += run->gpu_operations + slope->gpu_operations * position;
    tally->copied_bytes += run->copied_bytes;
}

lap_status lap_program_run_partitions(lap_program *program, size_t count, lap_error *error) {
    const lap_value *input = program->position;
    int32_t position = input ? ((const int32_t *)lap_program_memory(program, input))[input->offset] : -1;
    for (size_t p = 0; p < count; p++) {
        lap_backend *backend = program->schedule.partitions[p].backend;
        program->executables[p]->position = position;
        LAP_TRY(backend->methods->run(backend, program->executables[p], program->host, error));
    }
    if (program->monitor && count == program->schedule.partition_count) count_run(program, position);
    return LAP_OK;
}

lap_status lap_program_run(lap_program *program, lap_error *error) {
    const lap_run_monitor *monitor = program->monitor;
    if (monitor && monitor->hook) return monitor->hook(monitor->hook_user, program, error);
    return lap_program_run_partitions(program, program->schedule.partition_count, error);
}
