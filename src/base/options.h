// Reading the public option structs, which start with their size so that they can grow.
#ifndef LAP_BASE_OPTIONS_H
#define LAP_BASE_OPTIONS_H

#include "base/error.h"

// Copies the caller's struct, which may be NULL, older or newer than ours, and zeroes the fields that it
// lacks.
lap_status lap_options_read(const void *given, void *ours, size_t our_size, lap_error *error);

// The reverse, for a result: fills as much of the caller's struct as both know, and leaves its size alone.
lap_status lap_result_write(const void *ours, size_t our_size, void *theirs, lap_error *error);

#endif
