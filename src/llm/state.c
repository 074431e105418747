#include "llm/state.h"

#include "graph/build.h"

static bool writes_other_state(const lap_node *node) {
    return node->output.storage->kind == LAP_STATE && node->op != LAP_OP_CACHE_WRITE;
}

bool lap_state_rewinds(const lap_program *program) {
    for (size_t n = 0; n < program->graph.nodes.count; n++)
        if (writes_other_state(&program->graph.nodes.items[n])) return false;
    return true;
}

static void add_reset(lap_graph *graph, const lap_value *written) {
    static const int32_t zeros[2]; // of either type; a back end knows a constant by its address
    const lap_storage *storage = written->storage;
    lap_shape shape = LAP_SHAPE((int64_t)(storage->bytes / sizeof *zeros));
    lap_tensor zero = {.name = "zero",
                       .type = written->type,
                       .shape = LAP_SHAPE(1),
                       .data = &zeros[written->type == LAP_F32]};
    lap_value first = storage->constant.data
                          ? lap_reshape(graph, lap_constant(graph, &storage->constant), shape)
                          : lap_constant(graph, &zero);
    lap_copy_into(graph, lap_state(graph, storage->slot, written->type, shape), first);
}

static lap_status reset_on(lap_backend *backend, const lap_program *program, lap_error *error) {
    lap_graph graph = {0};
    bool *done = LAP_NEW(&graph.arena, bool, program->graph.storages.count);
    if (!done) return LAP_NO_MEMORY(error);
    for (size_t n = 0; n < program->graph.nodes.count; n++) {
        const lap_node *node = &program->graph.nodes.items[n];
        bool *seen = &done[node->output.storage->id];
        if (*seen || !writes_other_state(node) || program->schedule.placements[n].backend != backend)
            continue;
        *seen = true;
        add_reset(&graph, &node->output);
    }
    lap_program *reset;
    LAP_TRY(lap_program_create(&(lap_runtime){.targets.device = backend}, &graph, &reset, error));
    lap_status status = lap_program_run(reset, error);
    lap_program_free(reset);
    return status;
}

lap_status lap_state_reset(const lap_runtime *runtime, const lap_program *program, lap_error *error) {
    LAP_TRY(reset_on(runtime->targets.device, program, error));
    return runtime->targets.fallback ? reset_on(runtime->targets.fallback, program, error) : LAP_OK;
}
