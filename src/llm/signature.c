#include "llm/signature.h"

#include "base/arith.h"
#include "os/file.h"

enum {
    MAX_STOP_TOKENS = 256,
    UNSTATED_CONTEXT = 128, // export_llama's default
    MAX_SIZE = 1 << 24,
};

// Input or output `index` of the `count`, or NULL if that is no tensor.
static const lap_declaration *tensor_at(const lap_declaration *values, size_t count, size_t index) {
    return index < count && values[index].kind == LAP_ARG_TYPED ? &values[index] : NULL;
}

static int64_t last_size(const lap_declaration *tensor) {
    return tensor->shape.size[tensor->shape.rank - 1];
}

// Whether it is of [n], [1, n] and so on, for a sensible n.
static bool is_row(const lap_declaration *tensor, int rank) {
    return tensor && tensor->shape.rank == rank && (rank == 1 || tensor->shape.size[0] == 1) &&
           last_size(tensor) >= 1 && last_size(tensor) <= MAX_SIZE;
}

static bool is_integer_row(const lap_declaration *tensor, int rank) {
    return is_row(tensor, rank) && (tensor->dtype == LAP_DTYPE_I64 || tensor->dtype == LAP_DTYPE_I32);
}

static bool has_signature(const lap_method *method) {
    const lap_declaration *logits = tensor_at(method->outputs, method->output_count, 0);
    return is_integer_row(tensor_at(method->inputs, method->input_count, 0), 2) &&
           (method->input_count == 1 ||
            (method->input_count == 2 &&
             is_integer_row(tensor_at(method->inputs, method->input_count, 1), 1))) &&
           (is_row(logits, 2) || is_row(logits, 3)) && lap_dtype_is_float(logits->dtype);
}

// A size that the program's metadata states, or 0.
static int32_t stated(const lap_module *module, const char *name) {
    int64_t size = 0;
    lap_program_metadata(&module->file, name, &size, 1);
    return (int32_t)LAP_MIN(LAP_MAX(size, 0), MAX_SIZE);
}

bool lap_module_is_language_model(const lap_module *module) {
    const lap_method *method;
    lap_error unused;
    return lap_module_find(module, NULL, &method, &unused) == LAP_OK && has_signature(method) &&
           stated(module, "get_max_seq_len");
}

lap_status lap_signature_read(const lap_method *method, lap_signature *signature, lap_error *error) {
    signature->method = method;
    if (!has_signature(method))
        return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED,
                        "the method %s is no language model, which takes token ids [1, tokens] and perhaps "
                        "their position, and gives logits; `lapilli exec` runs any program",
                        method->name);
    const lap_declaration *tokens = tensor_at(method->inputs, method->input_count, 0);
    const lap_declaration *position = tensor_at(method->inputs, method->input_count, 1);
    signature->token_dtype = tokens->dtype;
    signature->most_tokens = (int32_t)last_size(tokens);
    signature->dynamic = tokens->dynamic;
    if (!position) return LAP_OK;
    signature->position_dtype = position->dtype;
    signature->positions = last_size(position) == 1 ? LAP_POSITIONS_FIRST : LAP_POSITIONS_EACH;
    if (signature->dynamic || signature->most_tokens == 1) return LAP_OK;
    return LAP_FAIL(
        error, LAP_ERROR_UNSUPPORTED,
        "the method %s takes exactly %d tokens, so it cannot decode one; export it for one token, "
        "or with dynamic shapes",
        method->name, signature->most_tokens);
}

// 0 if the program does not say.
static int32_t longest_context(const lap_signature *signature, const lap_module *module) {
    if (signature->positions == LAP_POSITIONS_NONE) return signature->most_tokens;
    int32_t length = stated(module, "get_max_context_len");
    return length ? length : stated(module, "get_max_seq_len");
}

static lap_status list_stop_tokens(const lap_program_file *file, lap_model *model, lap_error *error) {
    int64_t ids[MAX_STOP_TOKENS];
    size_t count = lap_program_metadata(file, "get_eos_ids", ids, MAX_STOP_TOKENS);
    if (!count) count = lap_program_metadata(file, "get_eos_id", ids, MAX_STOP_TOKENS);
    int32_t *tokens = LAP_NEW(&model->arena, int32_t, MAX_STOP_TOKENS);
    if (!tokens) return LAP_NO_MEMORY(error);
    lap_model_info *info = &model->info;
    info->stop_tokens = tokens;
    for (size_t i = 0; i < LAP_MIN(count, MAX_STOP_TOKENS); i++)
        if (ids[i] >= 0 && ids[i] < info->vocabulary) tokens[info->stop_token_count++] = (int32_t)ids[i];
    return LAP_OK;
}

lap_status lap_signature_describe(const lap_signature *signature, const lap_module *module, const char *path,
                                  lap_model *model, lap_error *error) {
    const char *name = lap_path_name(path);
    int32_t longest = longest_context(signature, module);
    model->info = (lap_model_info){
        .sampling = LAP_NO_SAMPLING_DEFAULTS,
        .name = lap_arena_string(&model->arena, name),
        .architecture = "program",
        .format = module->file.format->name,
        .layers = stated(module, "get_n_layers"),
        .vocabulary = (int32_t)last_size(&signature->method->outputs[0]),
        .trained_context = longest ? longest : UNSTATED_CONTEXT,
        .longest_context = longest,
    };
    for (size_t i = 0; i < module->file.files.count; i++)
        model->info.weight_bytes += module->file.files.items[i].size;
    return model->info.name ? list_stop_tokens(&module->file, model, error) : LAP_NO_MEMORY(error);
}
