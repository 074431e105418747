// Reading the public option structs, which start with their size so that they can grow.
#ifndef LAP_BASE_OPTIONS_H
#define LAP_BASE_OPTIONS_H

#include "base/error.h"

// Copies the caller's struct, which may be NULL, older or newer than ours, and zeroes the fields that it
// lacks.
lap_status lap_options_read(const void *given, void *ours, size_t our_size, lap_error *error);

#endif
