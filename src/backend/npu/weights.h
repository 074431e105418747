// Finds the 8-bit codes and the scales behind dequantized weights. Each weight must be a whole multiple of
// its scale to within f32's rounding, so nothing is quantized afresh.
#ifndef LAP_BACKEND_NPU_WEIGHTS_H
#define LAP_BACKEND_NPU_WEIGHTS_H

#include "backend/npu/translate.h"

typedef struct lap_filter {
    const float *weights; // a row for each output channel
    const float *bias;    // NULL for zeros
    int64_t bias_stride;
    size_t rows, columns;
    lap_shape shape; // of its tensor
    int axis;        // of the rows in that: the first or the last
} lap_filter;

// Adds its weights and its bias as the second and third inputs of an operator that has its first.
void lap_add_filter(lap_translation *t, const lap_filter *filter, lap_npu_operator *op);

#endif
