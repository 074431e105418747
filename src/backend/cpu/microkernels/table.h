// Builds an instruction set's table of float microkernels, once its file has defined what vector.h lists.
#include "backend/cpu/microkernels/ceilings.h"
#include "backend/cpu/microkernels/copy.h"
#include "backend/cpu/microkernels/depthwise.h"
#include "backend/cpu/microkernels/float_gemm.h"
#include "backend/cpu/microkernels/floats.h"
#include "backend/cpu/microkernels/lines.h"
#include "backend/cpu/microkernels/map.h"
#include "backend/cpu/microkernels/window.h"
#include "backend/cpu/microkernels/winograd.h"

const lap_cpu_isa ISA = {
    .lanes = LANES,
    .dot_rows = dot_rows,
    .mix_rows = mix_rows,
    .gemm = {PANEL_COLUMNS, PANEL_COLUMNS, copy, gemm_tile},
    .winograd_input = winograd_input,
    .winograd_output = winograd_output,
    .depthwise_row = depthwise_row,
    .slide = slide,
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
