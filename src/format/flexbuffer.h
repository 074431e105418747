// Reads numbers from a FlexBuffer, FlatBuffers' format without a schema, whose root is a map.
#ifndef LAP_FORMAT_FLEXBUFFER_H
#define LAP_FORMAT_FLEXBUFFER_H

#include "base/cursor.h"

// The integer, float or bool under a key, or `fallback` if there is no such key. NaN if the value is of
// another type, or the buffer is invalid.
double lap_flex_number(lap_region buffer, const char *key, double fallback);

#endif
