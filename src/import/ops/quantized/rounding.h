// Looks through a quantization that a dequantization undoes, as exporters write both around every layer.
#ifndef LAP_IMPORT_QUANTIZED_ROUNDING_H
#define LAP_IMPORT_QUANTIZED_ROUNDING_H

#include "import/ops/quantized/affine.h"

// If lap_to_codes has just made the codes with this grid, of two constants: what they stand for, computed
// without them. Otherwise no value.
lap_value lap_rounded_directly(lap_call *call, lap_value codes, lap_grid grid);

// If `x` has just been rounded to 8 bits with scales chosen for it: what it was before. Otherwise `x`.
lap_value lap_unrounded(lap_call *call, lap_value x);

#endif
