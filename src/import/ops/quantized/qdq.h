// Q/DQ pairs. Exporters put a quantize and a dequantize around every layer of a quantized model. A pair with
// constant parameters becomes one fake quantize, and one whose parameters are chosen at run time is dropped.
#ifndef LAP_IMPORT_QUANTIZED_QDQ_H
#define LAP_IMPORT_QUANTIZED_QDQ_H

#include "import/core/lowering.h"

// Scales and zero points as f32 values of the graph, since a program may compute them as it runs. Both
// broadcast against the codes.
typedef struct lap_quant_values {
    lap_value scale, zero;
} lap_quant_values;

typedef struct lap_code_range {
    float low, high;
} lap_code_range;

// Quantizes and dequantizes f32 `x` without making its codes, and gives the result these parameters.
lap_value lap_quantize_dequantize(lap_call *call, lap_value x, float scale, float zero, lap_code_range range);

// If lap_to_codes has just made the codes, with the same constant scale and zero point: their dequantized
// form, by lap_quantize_dequantize. Otherwise no value.
lap_value lap_fuse_qdq(lap_call *call, lap_value codes, lap_quant_values quant);

// If `x` has just been through dynamic quantization to 8 bits: what it was before. Otherwise `x`.
lap_value lap_skip_dynamic_qdq(lap_call *call, lap_value x);

#endif
