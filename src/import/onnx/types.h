// ONNX's element types in terms of lap_dtype. One that has no dtype of its own is held in a wider one, such
// as uint16 in int32, int4 in int8 and float8 in float32.
#ifndef LAP_IMPORT_ONNX_TYPES_H
#define LAP_IMPORT_ONNX_TYPES_H

#include "format/onnx/model.h"
#include "import/core/lowering.h"

lap_dtype lap_onnx_dtype(lap_onnx_type type);
// Whether it is held in a wider one.
bool lap_onnx_is_widened(lap_onnx_type type);

// Of an integer type, within those of int64.
int64_t lap_onnx_lowest(lap_onnx_type type);
int64_t lap_onnx_highest(lap_onnx_type type);

double lap_onnx_element(const lap_onnx_tensor *tensor, size_t index);
// It stays in its file, unless its type is widened.
lap_arg lap_onnx_constant(lap_call *call, const lap_onnx_tensor *tensor);

// Converts as Cast does. With `saturate`, what is too large for a float8 becomes its largest number.
lap_arg lap_onnx_convert(lap_call *call, const lap_arg *x, lap_onnx_type type, bool saturate);
// Takes an input of a widened type: an integer must be in its range, and a float is rounded.
lap_arg lap_onnx_admit(lap_call *call, const lap_arg *x, lap_onnx_type type);

#endif
