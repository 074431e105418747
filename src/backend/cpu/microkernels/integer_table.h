// Builds an instruction set's table of quantized microkernels, once its file has defined what vector.h lists.
#include "backend/cpu/microkernels/quantized_gemm.h"

const lap_integer_loops INTEGERS = {
    .takes_one_digit = takes_one_digit,
    .round_token = round_token,
    .round_into_microtile = round_into_microtile,
    .gemv = gemv,
    .gemm = gemm,
    .decode_panel_row = decode_panel_row,
};
