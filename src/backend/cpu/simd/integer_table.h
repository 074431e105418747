// Builds a table of integer loops, once its file has defined what vector.h lists.
#include "backend/cpu/simd/bands.h"

const lap_integer_loops INTEGERS = {
    .takes_one_digit = takes_one_digit,
    .round_token = round_token,
    .round_into_band = round_into_band,
    .multiply_token = multiply_token,
    .multiply_bands = multiply_bands,
    .decode_panel_row = decode_panel_row,
};
