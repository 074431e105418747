// The tensors of a subgraph as it is imported.
//
// In LiteRT, quantization is a property of a tensor. So each has two forms: its elements, of the type that
// the file declares, and the numbers that those stand for. Operators compute on the numbers, in f32, and a
// fake quantize rounds each result. Either form is made from the other only when something asks for it.
#ifndef LAP_IMPORT_TFLITE_TENSORS_H
#define LAP_IMPORT_TFLITE_TENSORS_H

#include "format/tflite/model.h"
#include "import/core/importer.h"

typedef struct lap_tfl_slot {
    lap_arg elements, numbers; // none until they are known
    lap_arg imaginary;         // of a complex tensor, whose `numbers` are the real parts
} lap_tfl_slot;

typedef struct lap_tfl_tensors {
    const lap_tflite *model;
    const lap_tflite_subgraph *subgraph;
    lap_tfl_slot *slots; // by index
} lap_tfl_tensors;

// False for a type that Lapilli lacks. Packed integers are int8, and the parts of a complex number float32.
bool lap_tfl_has_dtype(const lap_tflite_tensor *tensor);
lap_dtype lap_tfl_dtype(const lap_tflite_tensor *tensor);
// The dtype of its numbers.
lap_dtype lap_tfl_number_dtype(const lap_tflite_tensor *tensor);

// Whether it has codes of at most 16 bits. Wider ones are biases, whose layers scale them.
bool lap_tfl_is_quantized(const lap_tflite_tensor *tensor);

// A constant, a variable, an input or an earlier result. A constant of 16-bit floats stays one in both forms.
lap_arg lap_tfl_elements(lap_call *call, lap_tfl_tensors *tensors, size_t index);
lap_arg lap_tfl_numbers(lap_call *call, lap_tfl_tensors *tensors, size_t index);

// The numbers that constant codes stand for.
lap_arg lap_tfl_dequantize(lap_call *call, lap_tfl_tensors *tensors, lap_tflite_quant quant, lap_arg codes);

// Clamps f32 numbers, and rounds them to those that a quantized tensor can hold.
lap_value lap_tfl_requantize(lap_call *call, const lap_tflite_tensor *tensor, lap_value x, float low,
                             float high);

#endif
