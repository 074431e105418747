// The real numbers that a tensor's elements stand for, whatever their type and quantization.
#ifndef LAP_CLI_PICTURES_ELEMENTS_H
#define LAP_CLI_PICTURES_ELEMENTS_H

#include "lapilli/module.h"

// Of an integer type, within 32 bits. False for floats.
bool lap_dtype_range(lap_dtype dtype, double *low, double *high);

// The little-endian bits of the nearest element.
uint64_t lap_element_from_real(lap_dtype dtype, const lap_annotation *annotation, double real);
double lap_element_to_real(const lap_array *array, const lap_annotation *annotation, size_t index);

#endif
