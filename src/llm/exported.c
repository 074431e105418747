#include "llm/exported.h"

#include <string.h>

#include "base/arith.h"
#include "llm/logits.h"
#include "os/file.h"

enum {
    MAX_STOP_TOKENS = 256,
    UNSTATED_CONTEXT = 128, // export_llama's default
    MAX_SIZE = 1 << 24,
};

// The tensor of a method's inputs or outputs, or NULL.
static const lap_pte_tensor *tensor_at(const lap_pte_method *method, lap_indices list, size_t index) {
    const lap_pte_value *value = index < list.count ? &method->values[list.items[index]] : NULL;
    return value && value->kind == LAP_PTE_TENSOR ? value->tensor : NULL;
}

static int64_t last_size(const lap_pte_tensor *tensor) {
    return tensor->shape.size[tensor->shape.rank - 1];
}

// Whether it is of [n], [1, n] and so on, for a sensible n.
static bool is_row(const lap_pte_tensor *tensor, int rank) {
    return tensor && tensor->shape.rank == rank && (rank == 1 || tensor->shape.size[0] == 1) &&
           last_size(tensor) >= 1 && last_size(tensor) <= MAX_SIZE;
}

static bool is_integer_row(const lap_pte_tensor *tensor, int rank) {
    return is_row(tensor, rank) && (tensor->dtype == LAP_DTYPE_I64 || tensor->dtype == LAP_DTYPE_I32);
}

static bool has_signature(const lap_pte_method *method) {
    const lap_pte_tensor *logits = tensor_at(method, method->outputs, 0);
    return is_integer_row(tensor_at(method, method->inputs, 0), 2) &&
           (method->inputs.count == 1 ||
            (method->inputs.count == 2 && is_integer_row(tensor_at(method, method->inputs, 1), 1))) &&
           (is_row(logits, 2) || is_row(logits, 3)) && lap_dtype_is_float((lap_dtype)logits->dtype);
}

// A size that a constant method states, or 0.
static int32_t stated(const lap_module *module, const char *name) {
    int64_t size = 0;
    lap_import_metadata(&module->pte, name, &size, 1);
    return (int32_t)LAP_MIN(LAP_MAX(size, 0), MAX_SIZE);
}

bool lap_module_is_language_model(const lap_module *module) {
    const lap_pte_method *method;
    lap_error unused;
    return lap_module_find(module, NULL, &method, &unused) == LAP_OK && has_signature(method) &&
           stated(module, "get_max_seq_len");
}

static lap_status read_signature(lap_exported *exported, lap_error *error) {
    const lap_pte_method *method = exported->method;
    if (!has_signature(method))
        return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED,
                        "the method %s is no language model, which takes token ids [1, tokens] and perhaps "
                        "their position, and gives logits; `lapilli exec` runs any program",
                        method->name);
    const lap_pte_tensor *tokens = tensor_at(method, method->inputs, 0);
    const lap_pte_tensor *position = tensor_at(method, method->inputs, 1);
    exported->token_dtype = (lap_dtype)tokens->dtype;
    exported->most_tokens = (int32_t)last_size(tokens);
    exported->dynamic = tokens->dynamic;
    if (!position) return LAP_OK;
    exported->position_dtype = (lap_dtype)position->dtype;
    exported->positions = last_size(position) == 1 ? LAP_POSITIONS_FIRST : LAP_POSITIONS_EACH;
    if (exported->dynamic || exported->most_tokens == 1) return LAP_OK;
    return LAP_FAIL(
        error, LAP_ERROR_UNSUPPORTED,
        "the method %s takes exactly %d tokens, so it cannot decode one; export it for one token, "
        "or with dynamic shapes",
        method->name, exported->most_tokens);
}

// 0 if the program does not say.
static int32_t longest_context(const lap_exported *exported) {
    if (exported->positions == LAP_POSITIONS_NONE) return exported->most_tokens;
    int32_t length = stated(exported->module, "get_max_context_len");
    return length ? length : stated(exported->module, "get_max_seq_len");
}

static lap_status list_stop_tokens(lap_model *model, lap_error *error) {
    const lap_pte *pte = &model->exported->module->pte;
    int64_t ids[MAX_STOP_TOKENS];
    size_t count = lap_import_metadata(pte, "get_eos_ids", ids, MAX_STOP_TOKENS);
    if (!count) count = lap_import_metadata(pte, "get_eos_id", ids, MAX_STOP_TOKENS);
    int32_t *tokens = LAP_NEW(&model->arena, int32_t, MAX_STOP_TOKENS);
    if (!tokens) return LAP_NO_MEMORY(error);
    lap_model_info *info = &model->info;
    info->stop_tokens = tokens;
    for (size_t i = 0; i < LAP_MIN(count, MAX_STOP_TOKENS); i++)
        if (ids[i] >= 0 && ids[i] < info->vocabulary) tokens[info->stop_token_count++] = (int32_t)ids[i];
    return LAP_OK;
}

static lap_status describe(lap_model *model, const char *path, lap_error *error) {
    const lap_exported *exported = model->exported;
    const lap_module *module = exported->module;
    const char *name = lap_path_name(path);
    int32_t longest = longest_context(exported);
    model->info = (lap_model_info){
        .sampling = LAP_NO_SAMPLING_DEFAULTS,
        .name = lap_arena_string(&model->arena, name),
        .architecture = "program",
        .format = "executorch",
        .layers = stated(module, "get_n_layers"),
        .vocabulary = (int32_t)last_size(tensor_at(exported->method, exported->method->outputs, 0)),
        .trained_context = longest ? longest : UNSTATED_CONTEXT,
        .longest_context = longest,
    };
    for (size_t i = 0; i < module->files.count; i++) model->info.weight_bytes += module->files.items[i].size;
    return model->info.name ? list_stop_tokens(model, error) : LAP_NO_MEMORY(error);
}

lap_status lap_exported_load(lap_model *model, const char *path, const lap_model_options *options,
                             lap_error *error) {
    lap_exported *exported = model->exported = LAP_NEW(&model->arena, lap_exported, 1);
    if (!exported) return LAP_NO_MEMORY(error);
    lap_module_options module = {sizeof module, options->data_paths, options->weights};
    LAP_TRY(lap_module_open(path, &module, &exported->module, error));
    lap_status status = lap_module_find(exported->module, options->method, &exported->method, error);
    if (status == LAP_OK) status = read_signature(exported, error);
    if (status == LAP_OK) return describe(model, path, error);
    lap_error_prefix(error, "%s", path);
    return status;
}

// Adds the step's inputs and the method's nodes. Tokens that a static shape takes beyond the step's own are
// zeros, which the step's own never look at.
static lap_status import(const lap_exported *exported, lap_engine *engine, lap_type cache_type,
                         lap_step_request request, lap_step_graph *built, lap_imported *imported,
                         lap_error *error) {
    lap_graph *graph = &built->graph;
    int32_t tokens = exported->dynamic ? request.step.tokens : exported->most_tokens;
    int32_t count = exported->positions == LAP_POSITIONS_EACH ? tokens : 1;
    int32_t *ids = LAP_NEW(&graph->arena, int32_t, (size_t)tokens);
    int32_t *positions = LAP_NEW(&graph->arena, int32_t, (size_t)count);
    if (!ids || !positions) return LAP_NO_MEMORY(error);
    if (request.ids) memcpy(ids, request.ids, (size_t)request.step.tokens * sizeof *ids);
    for (int32_t i = 0; i < count; i++) positions[i] = request.position + i;

    lap_transformer_ports *ports = &built->ports;
    ports->ids = lap_input(graph, LAP_I32, LAP_SHAPE(1, tokens));
    ports->position = lap_input(graph, LAP_I32, LAP_SHAPE(count));
    lap_import_request wanted = {
        .method = exported->method,
        .inputs = (lap_arg[]){lap_arg_of((lap_typed_value){exported->token_dtype, ports->ids}),
                              lap_arg_of((lap_typed_value){exported->position_dtype, ports->position})},
        .input_count = exported->method->inputs.count,
        .feeds = (lap_feed[]){{ports->ids, ids}, {ports->position, positions}},
        .feed_count = 2,
        .cache_type = cache_type,
        .visible = exported->positions == LAP_POSITIONS_NONE ? 0 : request.step.kv_length,
    };
    return lap_engine_import(engine, &wanted, graph, imported, error);
}

lap_status lap_exported_build(const lap_exported *exported, lap_engine *engine, lap_type cache_type,
                              lap_step_request request, lap_step_graph *built, lap_error *error) {
    lap_imported imported;
    LAP_TRY(import(exported, engine, cache_type, request, built, &imported, error));
    built->checks = imported.checks;
    built->single_use = imported.single_use;
    lap_batch step = request.step;
    if (step.rows == 0) return LAP_OK;

    const lap_arg *output = &imported.outputs[0];
    int64_t vocabulary = last_size(tensor_at(exported->method, exported->method->outputs, 0));
    lap_token_rows rows = {built->ports.ids.shape.size[1], step.tokens - step.rows, step.rows};
    lap_value logits = output->kind == LAP_ARG_TYPED ? output->typed.value : (lap_value){0};
    LAP_TRY(lap_pick_logits(&built->graph, &logits, vocabulary, rows, error));
    lap_transformer_add_results(&built->graph, logits, step, &built->ports);
    return LAP_OK;
}
