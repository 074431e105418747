// Integers that stand for (code - zero) * scale. Codes are i32 values, and the rest is f32.
#ifndef LAP_IMPORT_QUANTIZED_AFFINE_H
#define LAP_IMPORT_QUANTIZED_AFFINE_H

#include "import/core/lowering.h"

// Both broadcast against the codes.
typedef struct lap_grid {
    lap_value scale, zero;
} lap_grid;

typedef struct lap_code_range {
    float low, high;
} lap_code_range;

// A tensor or a number, as f32. No value for none.
lap_value lap_float_arg(lap_call *call, size_t index);

// The scale at `index` and the zero point after it, each a single number.
lap_grid lap_grid_arg(lap_call *call, size_t index);
// The lowest code at `index` and the highest after it. None means the limit of `dtype`.
lap_code_range lap_code_range_arg(lap_call *call, size_t index, lap_dtype dtype);

lap_value lap_to_codes(lap_call *call, lap_value x, lap_grid grid, lap_code_range range);
lap_value lap_from_codes(lap_call *call, lap_value codes, lap_grid grid);

// The numbers that f32 `x` would stand for as codes of one scale and zero point.
lap_value lap_round_to_grid(lap_call *call, lap_value x, float scale, float zero, lap_code_range range);

#endif
