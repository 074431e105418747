// Builds an instruction set's table, once its file has defined what vector.h lists.
#include "backend/cpu/simd/floats.h"
#include "backend/cpu/simd/quantized.h"

const lap_cpu_isa ISA = {
    .lanes = LANES,
    .quantize = quantize,
    .multiply_panel = multiply_panel,
    .decode_panel_row = decode_panel_row,
    .dot_rows = dot_rows,
    .mix_rows = mix_rows,
    .exponentiate = exponentiate,
    .gate = gate,
};
