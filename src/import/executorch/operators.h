// The operators that a .pte may call: the shared ones, and those that only ExecuTorch has.
#ifndef LAP_IMPORT_EXECUTORCH_OPERATORS_H
#define LAP_IMPORT_EXECUTORCH_OPERATORS_H

#include "import/core/lowering.h"

extern const lap_operator lap_vulkan_operators[];

// Whether the name ends in one '_', as those of ATen's in-place operators do.
bool lap_is_in_place(const char *name);

// The lowering with exactly this name, or NULL.
const lap_operator *lap_find_exact_operator(const char *name);
// The same, but an in-place operator without a lowering of its own gets that of its functional form, whose
// result the interpreter then assigns.
const lap_operator *lap_find_executorch_operator(const char *name);

#endif
