// What a model's graph takes and gives, as a method.
#include <stdlib.h>
#include <string.h>

#include "import/onnx/operators.h"
#include "import/onnx/quantization.h"

// A symbolic size has no bound, so plans and benchmarks need a stand-in until their caller gives a shape.
// These suit most models: one picture of three channels, or one sequence.
static int64_t stand_in(int axis, int rank) {
    enum { CHANNELS = 3, SIDE = 224, LENGTH = 128 };
    if (axis == 0) return 1;
    return rank != 4 ? LENGTH : axis == 1 ? CHANNELS : SIDE;
}

static void read_quantization(const lap_onnx_program *program, const lap_onnx_node *node, size_t index,
                              lap_annotation *annotation) {
    lap_onnx_value codes = lap_onnx_codes_at(program, node, index);
    annotation->scale = codes.scale;
    annotation->zero_point = codes.zero_point;
}

// An input's is what its reader dequantizes it with, and an output's what its writer quantizes it with.
static void annotate_codes(const lap_onnx_program *program, lap_onnx_id id, bool is_input,
                           lap_annotation *annotation) {
    const lap_onnx_node *node = is_input ? program->usages[id].reader : program->usages[id].writer;
    const lap_onnx_operator *op = node ? lap_onnx_find_operator(node->op) : NULL;
    if (!op) return;
    if (!is_input && op->gives_codes) read_quantization(program, node, (size_t)op->variant, annotation);
    for (size_t i = 0; is_input && op->takes_codes && i < node->input_count; i++)
        if (node->inputs[i] == id && !annotation->scale) read_quantization(program, node, i + 1, annotation);
}

static lap_status declare(const lap_onnx_program *program, const lap_onnx_port *port, bool is_input,
                          lap_declaration *declared, lap_error *error) {
    const char *name = program->model.names[port->id];
    *declared = (lap_declaration){LAP_ARG_TYPED, lap_onnx_dtype(port->type), port->shape,
                                  .open_axes = port->has_shape ? 0 : LAP_ANY_SHAPE, .annotation.name = name};
    for (int axis = 0; axis < port->shape.rank; axis++) {
        if (port->shape.size[axis] >= 0) continue;
        declared->open_axes |= 1U << axis;
        declared->shape.size[axis] = stand_in(axis, port->shape.rank);
    }
    if (!lap_dtype_is_float(declared->dtype))
        annotate_codes(program, port->id, is_input, &declared->annotation);
    return lap_check_shape(&(lap_tensor){.name = name, .type = LAP_I64, .shape = declared->shape}, error);
}

// Ultralytics' models all take pixels from 0 to 1, and state the size that they were trained at as "[640,
// 640]".
static void annotate_picture(const lap_onnx_model *model, lap_declaration *input) {
    enum { HEIGHT = 2, MAX_SIDE = 1 << 14 };
    static const float mean = 0, deviation = 255;
    const char *author = lap_onnx_find_metadata(model, "author");
    char *sides = (char *)lap_onnx_find_metadata(model, "imgsz");
    if (!author || strcmp(author, "Ultralytics") != 0 || input->shape.rank != 4) return;
    input->annotation.mean = &mean;
    input->annotation.deviation = &deviation;
    input->annotation.channels = 1;
    for (int axis = HEIGHT; sides && *sides && axis < input->shape.rank; axis++) {
        long side = strtol(sides + 1, &sides, 10);
        if (input->open_axes >> axis & 1 && side > 0 && side <= MAX_SIDE) input->shape.size[axis] = side;
    }
}

lap_status lap_onnx_declare(lap_onnx_program *program, lap_arena *arena, lap_error *error) {
    const lap_onnx_graph *graph = &program->model.graph;
    lap_declaration *inputs = LAP_NEW(arena, lap_declaration, graph->input_count);
    lap_declaration *outputs = LAP_NEW(arena, lap_declaration, graph->output_count);
    program->inputs = LAP_NEW(arena, const lap_onnx_port *, graph->input_count);
    if (!inputs || !outputs || !program->inputs) return LAP_NO_MEMORY(error);
    if (!graph->output_count) return LAP_DAMAGED(error, "its graph has no outputs");
    size_t count = 0;
    for (const lap_onnx_port *port = graph->inputs; port < graph->inputs + graph->input_count; port++) {
        if (program->usages[port->id].constant) continue;
        program->inputs[count] = port;
        LAP_TRY(declare(program, port, true, &inputs[count++], error));
    }
    for (size_t i = 0; i < graph->output_count; i++)
        LAP_TRY(declare(program, &graph->outputs[i], false, &outputs[i], error));
    program->method = (lap_method){"forward", inputs, outputs, count, graph->output_count, program};

    if (count) annotate_picture(&program->model, inputs);
    return lap_onnx_read_labels(&program->model, arena, &outputs->annotation, error);
}
