// Quantized weights, as matrices for lap_linear and lap_embedding.
#ifndef LAP_IMPORT_QUANTIZED_MATRIX_H
#define LAP_IMPORT_QUANTIZED_MATRIX_H

#include "import/core/lowering.h"

// weight[i, j] = (code[i, j] - zero - zero_points[i, j / group]) * scales[i, j / group]
//
// The three tensors may have any strides. Those of more than one element must be the program's own, since
// their pages may get dropped.
typedef struct lap_quantized {
    lap_stored_tensor codes; // u8 or i8 [rows, bytes], whose rows may be longer than `columns` need
    int bits;                // 8, or 4 or 2 for unsigned codes that share a byte
    bool high_first;         // a byte's first code is in its highest bits
    int zero;
    int64_t columns;
    int64_t group; // 0 for a whole row
    // Of any dtype: [rows, groups], [rows] or a single number, and perhaps padded. Zero points may lack data.
    lap_stored_tensor scales, zero_points;
    bool transposed_scales; // both are [groups, rows]
    bool adds_zero_points;  // to the scaled codes, instead of subtracting them first
} lap_quantized;

// Checks the description, and gives the [rows, columns] matrix. Back ends convert its rows as they load them.
lap_value lap_quantized_matrix(lap_call *call, const lap_quantized *weight);

// The weight as ordinary f32 data. A linear layer or an embedding that is given it, or its transpose, gets
// the quantized matrix from lap_as_matrix, and then nothing computes the floats.
lap_value lap_dequantized(lap_call *call, const lap_quantized *weight);

// (x f32 [..., k], matrix [n, k]) -> [..., n], plus the first n elements of `bias` if that is a value.
// A quantized matrix gets x as it was before any dynamic quantization.
lap_value lap_apply_matrix(lap_call *call, lap_value x, lap_value matrix, lap_value bias);

#endif
