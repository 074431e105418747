// ONNX's operators. Each file in ops/ has a table of them, and turns each into calls of the shared lowerings
// or a few primitives.
#ifndef LAP_IMPORT_ONNX_OPERATORS_H
#define LAP_IMPORT_ONNX_OPERATORS_H

#include "import/onnx/node.h"

// NULL if there is none.
const lap_onnx_operator *lap_onnx_find_operator(const char *name);

// Whether the operator's row allows the attribute and its value. If not, describes it as "Pad (mode=mirror)".
bool lap_onnx_accepts(const lap_onnx_operator *op, const lap_onnx_attribute *attribute, char *description,
                      size_t size);

// Lowers another operator on these floats, with the call's attributes, and gives its first result.
lap_arg lap_onnx_lower(lap_call *call, const char *name, const lap_arg *args, size_t count);

#endif
