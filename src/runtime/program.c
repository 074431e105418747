#include <stdlib.h>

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

static lap_status prepare(lap_runtime *runtime, lap_program *program, lap_error *error) {
    LAP_TRY(lap_compile(&program->graph, &runtime->targets, &program->schedule, error));
    if (!allocate(program)) return LAP_NO_MEMORY(error);
    for (size_t p = 0; p < program->schedule.partition_count; p++) {
        const lap_partition *partition = &program->schedule.partitions[p];
        lap_executable *executable;
        LAP_TRY(partition->backend->methods->prepare(partition->backend, partition, &executable, error));
        program->executables[p] = executable;
        program->dispatches += executable->dispatches;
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

lap_status lap_program_run(lap_program *program, lap_error *error) {
    for (size_t p = 0; p < program->schedule.partition_count; p++) {
        lap_backend *backend = program->schedule.partitions[p].backend;
        LAP_TRY(backend->methods->run(backend, program->executables[p], program->host, error));
    }
    return LAP_OK;
}
