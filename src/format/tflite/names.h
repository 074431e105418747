// The names that LiteRT's schema has for its numbers.
#ifndef LAP_FORMAT_TFLITE_NAMES_H
#define LAP_FORMAT_TFLITE_NAMES_H

#include <stddef.h>

// Such as "CONV_2D". NULL for a number that is newer than this table.
const char *lap_tflite_operator_name(size_t number);

// Such as "float32".
const char *lap_tflite_type_name(size_t number);

#endif
