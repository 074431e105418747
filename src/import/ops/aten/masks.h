#ifndef LAP_IMPORT_ATEN_MASKS_H
#define LAP_IMPORT_ATEN_MASKS_H

#include "import/core/lowering.h"

// The places of the elements that are not zero, as a constant i32 [count, rank]. It evaluates `x`.
lap_value lap_nonzero(lap_call *call, lap_value x);

#endif
