// Quantizing and dequantizing, by the lowerings that a quantized .pte has. So a pair around a layer becomes
// the same fake quantize, and a weight gets the same quant params.
#ifndef LAP_IMPORT_ONNX_QUANTIZATION_H
#define LAP_IMPORT_ONNX_QUANTIZATION_H

#include "import/onnx/node.h"

// A scale of one element serves the whole tensor. Otherwise there is one for each index of `axis`, or with a
// `block`, for each run of so many elements along it.
typedef struct lap_onnx_quantization {
    lap_arg scale, zero_point; // the latter may be none
    int64_t axis, block;
    bool by_columns; // the codes are the [k, n] weight of a matrix product
} lap_onnx_quantization;

// From the call's input at `index`, and the next.
lap_onnx_quantization lap_onnx_quantization_at(lap_call *call, size_t index, int64_t axis);

lap_onnx_value lap_onnx_quantize(lap_call *call, lap_arg x, lap_onnx_quantization q, lap_onnx_type type);
lap_arg lap_onnx_dequantize(lap_call *call, lap_arg codes, lap_onnx_quantization q, lap_dtype dtype);

// The same for codes whose value has their scale.
lap_onnx_value lap_onnx_dequantize_value(lap_call *call, const lap_onnx_value *codes);
lap_onnx_value lap_onnx_quantize_like(lap_call *call, lap_arg x, const lap_onnx_value *codes);

// Codes, without their elements, as a main graph's node's operand `index` and the next quantize them. They
// have no scale unless those are constants of one element.
lap_onnx_value lap_onnx_codes_at(const lap_onnx_program *program, const lap_onnx_node *node, size_t index);

// A piece of the call's concatenation. Integer kernels join only pieces with their result's parameters, which
// quantizers do not see to. So if the result is about to be quantized, a quantized piece gets that rounding
// now.
lap_arg lap_onnx_requantized_piece(lap_call *call, lap_arg piece);

#endif
