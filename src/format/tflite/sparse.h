// Sparse constants. Their axes, and then those of their blocks, are visited in a stated order, and each is
// dense or has compressed rows (CSR).
#ifndef LAP_FORMAT_TFLITE_SPARSE_H
#define LAP_FORMAT_TFLITE_SPARSE_H

#include "format/tflite/model.h"

// Puts the tensor's elements, of `width` bytes, in their places in zeroed row-major memory. False if its
// description is invalid.
bool lap_tflite_densify(const lap_tflite *model, const lap_tflite_tensor *tensor, size_t width, void *dense);

#endif
