// Files that hold a tensor's elements and nothing else, in its dim order.
#ifndef LAP_RUNNER_RAW_H
#define LAP_RUNNER_RAW_H

#include "array.h"

// Gives the array, whose dtype and shape are set, its data. The file must be exactly that large.
lap_status lap_raw_read(lap_arena *arena, const char *path, const int *order, lap_array *array,
                        lap_error *error);
lap_status lap_raw_write(const char *path, const lap_array *array, lap_error *error);

#endif
