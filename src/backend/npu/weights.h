// Gives a delegate a layer's weights as 8-bit codes, with the scales that the graph has for them, and its
// bias as 32-bit codes. No weight is quantized afresh.
#ifndef LAP_BACKEND_NPU_WEIGHTS_H
#define LAP_BACKEND_NPU_WEIGHTS_H

#include "backend/npu/translate.h"

typedef struct lap_filter {
    const float *weights;   // a row for each output channel
    lap_quant_params quant; // of the weights; any channels are the rows
    const float *bias;      // NULL for zeros
    int64_t bias_stride;
    size_t rows, columns;
    lap_shape shape; // of its tensor
    int axis;        // of the rows in that: the first or the last
} lap_filter;

// Adds its weights and its bias as the second and third inputs of an operator that has its first.
void lap_add_filter(lap_translation *t, const lap_filter *filter, lap_npu_operator *op);

#endif
