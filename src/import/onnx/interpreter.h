// Runs a model's nodes once, in order, for given input shapes. Each adds its part of the graph.
#ifndef LAP_IMPORT_ONNX_INTERPRETER_H
#define LAP_IMPORT_ONNX_INTERPRETER_H

#include "import/onnx/node.h"

// As lap_program_format's `import`.
lap_arg lap_onnx_import(lap_importer *importer, const lap_method *method, const lap_arg *inputs);

// Runs a graph within the call's node, whose outer values it sees, and gives its outputs. NULL after a
// failure.
const lap_onnx_value *lap_onnx_run_graph(lap_call *call, const lap_onnx_graph *graph,
                                         const lap_onnx_value *inputs, size_t count);

#endif
