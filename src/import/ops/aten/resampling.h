// The step that all resizing shares, for a format whose filters ATen lacks.
#ifndef LAP_IMPORT_ATEN_RESAMPLING_H
#define LAP_IMPORT_ATEN_RESAMPLING_H

#include "import/core/lowering.h"

// Resizes one axis: each output is the weighted sum of its taps. `index` and `weight` are [outputs, taps],
// and a single tap needs no weight.
lap_value lap_apply_taps(lap_call *call, lap_value x, int axis, lap_value index, lap_value weight);

#endif
