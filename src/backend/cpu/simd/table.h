// Builds an instruction set's table, once its file has defined what vector.h lists.
#include "backend/cpu/simd/ceilings.h"
#include "backend/cpu/simd/copy.h"
#include "backend/cpu/simd/floats.h"
#include "backend/cpu/simd/lines.h"
#include "backend/cpu/simd/map.h"
#include "backend/cpu/simd/patch.h"
#include "backend/cpu/simd/quantized.h"
#include "backend/cpu/simd/sweep.h"

const lap_cpu_isa ISA = {
    .lanes = LANES,
    .slab_columns = SLAB_COLUMNS,
    .quantize = quantize,
    .multiply_panel = multiply_panel,
    .decode_panel_row = decode_panel_row,
    .dot_rows = dot_rows,
    .mix_rows = mix_rows,
    .multiply_patch = multiply_patch,
    .sweep = sweep,
    .copy = copy,
    .maps = maps,
    .map = map,
    .reduce = reduce,
    .exponentiate = exponentiate,
    .softmax = softmax,
    .rms_norm = rms_norm,
    .gate = gate,
    .stream = stream,
    .spin = spin,
};
