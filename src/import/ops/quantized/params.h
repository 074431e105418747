// Gives dequantized weights the quantization parameters that their file has for them (see graph/quant.h).
#ifndef LAP_IMPORT_QUANTIZED_PARAMS_H
#define LAP_IMPORT_QUANTIZED_PARAMS_H

#include "import/core/lowering.h"
#include "import/ops/quantized/rows.h"

// The parameters of a matrix's rows, as its source gives them. None if a row has several scales, if the zero
// points differ, or if the source rounds the weights afresh.
lap_quant_params lap_matrix_quant_params(lap_call *call, const lap_stored_weight *w);

// Says that `weight`, which is its whole storage, is the dequantized form of the argument at `codes`. The
// scales and zero points are numbers, or lists along `axis`, which is -1 for one scale in all. It does
// nothing unless all are constants, the codes have 8 bits, and the zero points are equal.
void lap_set_weight_quant_params(lap_call *call, lap_value weight, int axis, const lap_arg *codes,
                                 const lap_arg *scales, const lap_arg *zero_points);

#endif
