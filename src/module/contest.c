// Times a program for the device "auto": its first method, on inputs of zeros at their largest shapes.
#include "base/hash.h"
#include "module/executor.h"

typedef struct trial {
    lap_executor *executor;
    const lap_pte_method *method;
    const lap_array *inputs;
    size_t count;
} trial;

uint64_t lap_module_shape(const lap_module *module) {
    uint64_t hash = lap_hash(LAP_HASH_START, &module->weights, sizeof module->weights);
    for (size_t i = 0; i < module->files.count; i++)
        hash = lap_hash(hash, &module->files.items[i].size, sizeof(size_t));
    for (const lap_method_info *info = module->infos; info < module->infos + module->pte.method_count; info++)
        for (size_t i = 0; i < info->input_count; i++)
            hash = lap_hash(hash, info->inputs[i].shape, (size_t)info->inputs[i].rank * sizeof(int64_t));
    return hash;
}

static lap_array *zeros(const lap_method_info *info, lap_arena *arena) {
    lap_array *inputs = LAP_NEW(arena, lap_array, info->input_count);
    for (size_t i = 0; inputs && i < info->input_count; i++) {
        inputs[i] = info->inputs[i];
        inputs[i].data = lap_arena_alloc(arena, lap_array_bytes(&inputs[i]), 1);
        if (!inputs[i].data) return NULL;
    }
    return inputs;
}

static lap_status run(void *user, lap_error *error) {
    const trial *t = user;
    const lap_array *outputs;
    size_t count;
    return lap_executor_call(t->executor, t->method, t->inputs, t->count, &outputs, &count, error);
}

lap_status lap_time_method(const lap_module *module, const lap_pte_method *method, const lap_array *inputs,
                           size_t count, const lap_context_options *options, double *seconds,
                           lap_error *error) {
    lap_executor *executor;
    LAP_TRY(lap_executor_create(module, options, &executor, error));
    lap_status status = lap_time_runs(run, &(trial){executor, method, inputs, count}, seconds, error);
    lap_executor_free(executor);
    return status;
}

static lap_status time_module(const void *subject, const lap_context_options *options, double *seconds,
                              lap_error *error) {
    const lap_module *module = subject;
    const lap_pte_method *method;
    LAP_TRY(lap_module_find(module, NULL, &method, error));
    const lap_method_info *info = &module->infos[method - module->pte.methods];
    lap_arena arena = {0};
    const lap_array *inputs = zeros(info, &arena);
    lap_status status =
        inputs ? lap_time_method(module, method, inputs, info->input_count, options, seconds, error)
               : LAP_NO_MEMORY(error);
    lap_arena_free(&arena);
    return status;
}

lap_contest lap_module_contest(const lap_module *module) {
    return (lap_contest){module, lap_module_shape(module), time_module};
}
