// Affine quantization, in which an integer code stands for (code - zero point) * scale. Codes are i32 values,
// and the rest is f32.
#ifndef LAP_IMPORT_QUANTIZED_AFFINE_H
#define LAP_IMPORT_QUANTIZED_AFFINE_H

#include "import/ops/quantized/qdq.h"

// A tensor or a number, as f32. No value for none.
lap_value lap_float_arg(lap_call *call, size_t index);

// The scale at `index` and the zero point after it, each a single number.
lap_quant_values lap_quant_values_arg(lap_call *call, size_t index);
// The lowest code at `index` and the highest after it. None means the limit of `dtype`.
lap_code_range lap_code_range_arg(lap_call *call, size_t index, lap_dtype dtype);

// Quantize and dequantize.
lap_value lap_to_codes(lap_call *call, lap_value x, lap_quant_values quant, lap_code_range range);
lap_value lap_from_codes(lap_call *call, lap_value codes, lap_quant_values quant);

#endif
