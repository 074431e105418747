// Walks a model once as it is opened, to find all that it needs and Lapilli lacks.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "import/onnx/operators.h"

// Before 7, operators broadcast by other rules. A later set than the last may change what any of them means.
enum { FIRST_OPSET = 7, LAST_OPSET = 29, MAX_ATTRIBUTES = 64 };

typedef struct checker {
    lap_onnx_program *program;
    lap_missing missing;
} checker;

static void check_type(checker *c, lap_onnx_type type) {
    if (lap_onnx_type_bits(type)) return;
    char name[LAP_MISSING_NAME_BYTES];
    snprintf(name, sizeof name, "any on tensors of %s", lap_onnx_type_name(type));
    lap_missing_add(&c->missing, name);
}

static void check_graph(checker *c, const lap_onnx_graph *graph);

// `op` is NULL where the operator is a function or is missing.
static void check_attributes(checker *c, const lap_onnx_node *node, const lap_onnx_operator *op) {
    if (node->attribute_count > MAX_ATTRIBUTES) lap_missing_add(&c->missing, "any with over 64 attributes");
    for (size_t i = 0; i < node->attribute_count; i++) {
        const lap_onnx_attribute *attribute = &node->attributes[i];
        char name[LAP_MISSING_NAME_BYTES];
        if (op && !lap_onnx_accepts(op, attribute, name, sizeof name)) lap_missing_add(&c->missing, name);
        if (op && attribute->kind == LAP_ONNX_INTEGER && !attribute->reference &&
            strcmp(attribute->name, "to") == 0)
            check_type(c, lap_onnx_type_of(attribute->integer));
        if (attribute->tensor) check_type(c, attribute->tensor->type);
        if (attribute->graph) check_graph(c, attribute->graph);
    }
}

static void check_graph(checker *c, const lap_onnx_graph *graph) {
    lap_onnx_usage *usages = c->program->usages;
    for (size_t i = 0; i < graph->initializer_count; i++) check_type(c, graph->initializers[i].type);
    for (size_t n = 0; n < graph->node_count; n++) {
        const lap_onnx_node *node = &graph->nodes[n];
        const lap_onnx_operator *op = lap_onnx_find_operator(node->op);
        if (!op && !lap_onnx_find_function(&c->program->model, node->op))
            lap_missing_add(&c->missing, node->op);
        if (op && !c->program->model.opset && !strchr(op->name, '.'))
            lap_missing_add(&c->missing, "any without an opset");
        check_attributes(c, node, op);
        for (size_t i = 0; i < node->input_count; i++) {
            usages[node->inputs[i]].reader = node;
            usages[node->inputs[i]].reads++;
        }
        for (size_t i = 0; i < node->output_count; i++) usages[node->outputs[i]].writer = node;
    }
    for (size_t i = 0; i < graph->output_count; i++) usages[graph->outputs[i].id].reads++;
}

static void check_ports(checker *c, const lap_onnx_port *ports, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (ports[i].type == LAP_ONNX_UNDEFINED)
            lap_missing_add(&c->missing, "any on inputs or outputs that are no tensors");
        else
            check_type(c, ports[i].type);
    }
}

static void find_constants(const lap_onnx_graph *graph, lap_onnx_usage *usages) {
    for (size_t i = 0; i < graph->initializer_count; i++)
        usages[graph->initializers[i].id].constant = &graph->initializers[i];
    for (const lap_onnx_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++)
        if (strcmp(node->op, "Constant") == 0 && node->output_count && node->attribute_count)
            usages[node->outputs[0]].constant = node->attributes[0].tensor;
    usages[0].constant = NULL;
}

lap_status lap_onnx_check(lap_onnx_program *program, lap_arena *arena, lap_error *error) {
    const lap_onnx_model *model = &program->model;
    if (model->opset && (model->opset < FIRST_OPSET || model->opset > LAST_OPSET))
        return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED,
                        "it has opset %" PRId64 ", and Lapilli reads %d to %d" LAP_ADVICE
                        "; export it again with one of those, or use onnx.version_converter",
                        model->opset, FIRST_OPSET, LAST_OPSET);
    program->usages = LAP_NEW(arena, lap_onnx_usage, model->name_count);
    checker *c = program->usages ? calloc(1, sizeof *c) : NULL;
    if (!c) return LAP_NO_MEMORY(error);
    c->program = program;
    for (size_t i = 0; i < model->function_count; i++) {
        check_attributes(c, &model->functions[i].signature, NULL);
        check_graph(c, &model->functions[i].body);
    }
    check_graph(c, &model->graph);
    check_ports(c, model->graph.inputs, model->graph.input_count);
    check_ports(c, model->graph.outputs, model->graph.output_count);
    find_constants(&model->graph, program->usages);
    lap_status status = lap_missing_status(&c->missing, error);
    free(c);
    return status;
}
