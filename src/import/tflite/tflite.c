// The program format of LiteRT's models. Each signature is a method.
#include <stdio.h>
#include <string.h>

#include "base/arith.h"
#include "format/tflite/metadata.h"
#include "format/tflite/names.h"
#include "import/ops/operators.h"
#include "import/tflite/interpreter.h"

// Each file in ops/ has a table of lowerings.
#define TABLES(X)  \
    X(control)     \
    X(convolution) \
    X(detection)   \
    X(elementwise) \
    X(fourier)     \
    X(indexing) X(matrix) X(padding) X(pooling) X(recurrent) X(reduction) X(resize) X(shape) X(slice)

#define DECLARE(table) extern const lap_tfl_kind lap_tfl_##table##_kinds[];
TABLES(DECLARE)

static const lap_tfl_kind *find_kind(const lap_tflite_code *code) {
#define LIST(table) lap_tfl_##table##_kinds,
    static const lap_tfl_kind *const tables[] = {TABLES(LIST)};
    for (size_t i = 0; i < LAP_COUNT(tables); i++)
        for (const lap_tfl_kind *kind = tables[i]; kind->name; kind++)
            if (kind->is_custom == code->is_custom && strcmp(kind->name, code->name) == 0) return kind;
    return NULL;
}

// What keeps an operator from taking or giving the tensor, or NULL. Without a kind, what keeps a caller.
static const char *obstacle(const lap_tfl_kind *kind, const lap_tflite_tensor *tensor) {
    bool is_constant = lap_tflite_is_constant(tensor), suits = lap_tfl_has_dtype(tensor);
    if (tensor->type == LAP_TFLITE_RESOURCE) suits = kind && kind->role == LAP_TFL_RAW;
    if (tensor->type == LAP_TFLITE_COMPLEX)
        suits = kind && !is_constant && (kind->has_complex || kind->role == LAP_TFL_MOVES);
    if (tensor->type == LAP_TFLITE_I4 || tensor->type == LAP_TFLITE_I2) suits = is_constant;
    return suits ? tensor->unsupported : lap_tflite_type_name(tensor->type);
}

static void check_tensors(const lap_tfl_kind *kind, const lap_tflite_subgraph *subgraph,
                          lap_tflite_indices inputs, lap_tflite_indices outputs, lap_missing *missing) {
    for (size_t i = 0; i < inputs.count + outputs.count; i++) {
        int32_t index = i < inputs.count ? inputs.items[i] : outputs.items[i - inputs.count];
        const char *found = index == LAP_TFLITE_ABSENT ? NULL : obstacle(kind, &subgraph->tensors[index]);
        if (!found) continue;
        char name[LAP_MISSING_NAME_BYTES];
        snprintf(name, sizeof name, "%s with %s", kind ? kind->name : "an input or output", found);
        lap_missing_add(missing, name);
        return;
    }
}

// LiteRT's benchmarks add subgraphs for validation, which no method runs.
static void check_subgraph(const lap_tfl_program *program, const lap_tflite_subgraph *subgraph,
                           lap_missing *missing) {
    static const char prefix[] = "VALIDATION:";
    if (strncmp(subgraph->name, prefix, sizeof prefix - 1) == 0) return;
    for (size_t i = 0; i < subgraph->operator_count; i++) {
        const lap_tflite_operator *op = &subgraph->operators[i];
        const lap_tfl_kind *kind = program->kinds[op->code];
        if (kind)
            check_tensors(kind, subgraph, op->inputs, op->outputs, missing);
        else
            lap_missing_add(missing, program->model.codes[op->code].name);
    }
}

static lap_status check(const lap_program_file *file, lap_error *error) {
    const lap_tfl_program *program = file->contents;
    lap_missing missing = {0};
    for (size_t i = 0; i < program->model.subgraph_count; i++)
        check_subgraph(program, &program->model.subgraphs[i], &missing);
    for (size_t i = 0; i < file->method_count; i++) {
        const lap_tflite_subgraph *body = file->methods[i].body;
        check_tensors(NULL, body, body->inputs, body->outputs, &missing);
    }
    return lap_missing_status(&missing, error);
}

// The metadata's name says most, and then the signature's.
static lap_declaration declare(const lap_tflite_tensor *tensor, const char *name, lap_annotation annotation) {
    if (!annotation.name) annotation.name = name ? name : tensor->name;
    if (lap_tfl_is_quantized(tensor) && tensor->quant.count == 1) {
        annotation.scale = tensor->quant.scale;
        annotation.zero_point = (int32_t)tensor->quant.zero_point;
    }
    return (lap_declaration){LAP_ARG_TYPED, lap_tfl_dtype(tensor), tensor->shape,
                             .open_axes = tensor->dynamic_axes, .annotation = annotation};
}

// `annotations` may be NULL.
static lap_status describe(lap_arena *arena, const lap_tflite_signature *signature,
                           const lap_annotation *annotations, lap_method *method, lap_error *error) {
    const lap_tflite_subgraph *body = signature->subgraph;
    size_t inputs = body->inputs.count, count = inputs + body->outputs.count;
    lap_declaration *ports = LAP_NEW(arena, lap_declaration, count);
    if (!ports) return LAP_NO_MEMORY(error);
    for (size_t i = 0; i < count; i++) {
        const char **names = i < inputs ? signature->input_names : signature->output_names;
        size_t place = i < inputs ? i : i - inputs;
        ports[i] = declare(&body->tensors[(i < inputs ? body->inputs : body->outputs).items[place]],
                           names ? names[place] : NULL, annotations ? annotations[i] : (lap_annotation){0});
    }
    *method = (lap_method){signature->name, ports, ports + inputs, inputs, count - inputs, body};
    return LAP_OK;
}

static lap_status open_model(lap_program_file *file, lap_region bytes, lap_error *error) {
    lap_tfl_program *program = file->contents;
    const lap_tflite *model = &program->model;
    LAP_TRY(lap_tflite_parse(&file->arena, bytes, &program->model, error));
    const lap_tflite_subgraph *first = model->subgraphs;
    const lap_tflite_signature forward = {"forward", .subgraph = first};
    size_t count = LAP_MAX(model->signature_count, 1);
    lap_method *methods = LAP_NEW(&file->arena, lap_method, count);
    lap_annotation *annotations =
        LAP_NEW(&file->arena, lap_annotation, first->inputs.count + first->outputs.count);
    program->kinds = LAP_NEW(&file->arena, const lap_tfl_kind *, model->code_count);
    if (!methods || !annotations || !program->kinds) return LAP_NO_MEMORY(error);
    for (size_t i = 0; i < model->code_count; i++) program->kinds[i] = find_kind(&model->codes[i]);
    LAP_TRY(lap_tflite_annotate(&file->arena, model, annotations, error));
    for (size_t i = 0; i < count; i++) {
        const lap_tflite_signature *signature = model->signature_count ? &model->signatures[i] : &forward;
        LAP_TRY(describe(&file->arena, signature, signature->subgraph == first ? annotations : NULL,
                         &methods[i], error));
    }
    file->methods = methods;
    file->method_count = count;
    return check(file, error);
}

static lap_arg import(lap_importer *importer, const lap_method *method, const lap_arg *inputs) {
    lap_tfl_run run = {importer, .program = importer->source->file->contents};
    return lap_tfl_interpret(&run, method->body, inputs, method->input_count);
}

const lap_program_format lap_tflite_format = {
    .name = "tflite",
    .advice = "convert it again with LiteRT's builtin operators only (TFLITE_BUILTINS), and without strings",
    .contents_size = sizeof(lap_tfl_program),
    .open = open_model,
    .find_operator = lap_find_shared_operator,
    .import = import,
};
