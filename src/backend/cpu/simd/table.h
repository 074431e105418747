// Builds an instruction set's table of float loops, once its file has defined what vector.h lists.
#include "backend/cpu/simd/ceilings.h"
#include "backend/cpu/simd/copy.h"
#include "backend/cpu/simd/floats.h"
#include "backend/cpu/simd/lines.h"
#include "backend/cpu/simd/map.h"
#include "backend/cpu/simd/patch.h"
#include "backend/cpu/simd/sweep.h"

const lap_cpu_isa ISA = {
    .lanes = LANES,
    .slab_columns = SLAB_COLUMNS,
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
