// NumPy's .npy files.
#ifndef LAP_TOOLS_NPY_H
#define LAP_TOOLS_NPY_H

#include "base/arena.h"
#include "base/error.h"
#include "lapilli/module.h"

// Reads versions 1 to 3, in either byte order and either layout. The array lives in the arena, row-major.
lap_status lap_npy_parse(lap_arena *arena, const uint8_t *data, size_t size, lap_array *array,
                         lap_error *error);
lap_status lap_npy_read(lap_arena *arena, const char *path, lap_array *array, lap_error *error);

// NumPy has no bfloat16, so that is written as float32. The file appears whole or not at all.
lap_status lap_npy_write(const char *path, const lap_array *array, lap_error *error);

#endif
