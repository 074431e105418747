// An open ONNX model, and the steps that open it.
#ifndef LAP_IMPORT_ONNX_PROGRAM_H
#define LAP_IMPORT_ONNX_PROGRAM_H

#include "format/onnx/model.h"
#include "import/core/program_file.h"

// What the whole model does with one name. Graphs side by side may each have a value of that name.
typedef struct lap_onnx_usage {
    const lap_onnx_tensor *constant;      // an initializer of the main graph, or a Constant's value there
    const lap_onnx_node *writer, *reader; // the last of each
    size_t reads;                         // being a graph's output counts as one
} lap_onnx_usage;

typedef struct lap_onnx_program {
    lap_onnx_model model;
    lap_onnx_usage *usages; // by id
    lap_method method;
    const lap_onnx_port **inputs; // the method's: those of the graph that have no initializer
} lap_onnx_program;

// check.c: fills the usages, and fails with every operator, attribute and type that cannot be lowered.
lap_status lap_onnx_check(lap_onnx_program *program, lap_arena *arena, lap_error *error);

// external.c: maps the files that hold the model's external data, unless the caller has given them.
lap_status lap_onnx_map_external(lap_program_file *file, lap_onnx_model *model, lap_error *error);
// As lap_program_format's `list_data`.
lap_status lap_onnx_list_external(const lap_file *program, lap_name_visitor *visit, void *user,
                                  lap_error *error);

// declare.c: describes the graph as the one method.
lap_status lap_onnx_declare(lap_onnx_program *program, lap_arena *arena, lap_error *error);

// labels.c: sets the annotation's labels, if the metadata has any.
lap_status lap_onnx_read_labels(const lap_onnx_model *model, lap_arena *arena, lap_annotation *annotation,
                                lap_error *error);

#endif
