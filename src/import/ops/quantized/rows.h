// The rows of a weight that a program stores in its own way, converted as they are read.
#ifndef LAP_IMPORT_QUANTIZED_ROWS_H
#define LAP_IMPORT_QUANTIZED_ROWS_H

#include "lapilli/module.h"
#include "tensor/tensor.h"

// A strided matrix: element (i, j) is at data + i * row_stride + j * stride. A stride of 0 broadcasts.
typedef struct lap_stored_plane {
    const uint8_t *data;
    size_t row_stride, stride;
    lap_dtype dtype;
    int32_t mapped; // in a file, so that its pages may be dropped
} lap_stored_plane;

// Element (row, column) as f32, or 0 if the plane has no data.
float lap_plane_number(const lap_stored_plane *plane, size_t row, size_t column);

// Floats, or codes as in lap_quantized. The struct has no padding, because equal ones are found by
// comparing their bytes.
typedef struct lap_stored_weight {
    lap_row_source source;
    lap_stored_plane elements, scales, zero_points; // floats have neither of the last two
    size_t rows, columns, group;
    lap_type type; // of the rows that it gives
    uint8_t bits, zero;
    bool high_first, adds_zero_points;
    int32_t keeps_codes; // rather than encoding the weights afresh
    int32_t shift;       // what is added to each code that is kept
} lap_stored_weight;

extern const lap_row_source lap_weight_source;

// Chooses a block type that holds the codes, with the scales rounded to f16, if there is one. It reads every
// scale and zero point, and codes of 8 bits until it meets some that need more than 4.
void lap_weight_keep_codes(lap_stored_weight *weight);

#endif
