// The Fourier transform that audio models start with, as products with its matrix, and what reads its result.
#include <math.h>

#include "base/arith.h"
#include "import/tflite/node.h"

enum { MAX_LENGTH = 4096 };

// A part of exp(-2 pi i j k / length), as [rows, columns].
static lap_value waves(lap_call *call, int64_t rows, int64_t columns, int64_t length, bool imaginary) {
    float *turn = LAP_SCRATCH(call->importer, float, (size_t)length);
    float *table = lap_draft(call, LAP_F32, LAP_SHAPE(rows, columns));
    if (!turn || !table || !lap_spend(call->importer, (uint64_t)(length + rows * columns / 8)))
        return (lap_value){0};
    for (int64_t i = 0; i < length; i++)
        turn[i] = (float)(imaginary ? sin : cos)(-2 * M_PI * (double)i / (double)length);
    for (int64_t j = 0; j < rows; j++)
        for (int64_t k = 0; k < columns; k++) table[j * columns + k] = turn[j * k % length];
    return lap_keep(call, LAP_F32, LAP_SHAPE(rows, columns), table);
}

// A part of the transform of each row. Rows that are too long are cut, and short ones count as padded.
static lap_value along_rows(lap_tfl_node *node, lap_value x, int64_t length, bool imaginary) {
    lap_call *call = &node->call;
    int last = x.shape.rank - 1;
    int64_t used = LAP_MIN(x.shape.size[last], length);
    lap_value matrix = waves(call, used, length / 2 + 1, length, imaginary);
    x = lap_slice(call->graph, x, last, 0, used);
    lap_value y = lap_matmul(call->graph, lap_dense_rows(call, x, last), matrix);
    x.shape.size[last] = length / 2 + 1;
    return lap_reshape(call->graph, y, x.shape);
}

// (x [..., height, width], the two lengths). It is lowered once for each part of its result.
static void real_fft(lap_tfl_node *node) {
    lap_call *call = &node->call;
    lap_graph *g = call->graph;
    lap_value x = lap_tfl_value(node, 0);
    lap_shape lengths = lap_tfl_sizes(node, 1);
    int64_t height = lengths.size[0], width = lengths.size[1];
    if (!lap_expect(call,
                    x.shape.rank >= 2 && lengths.rank == 2 && LAP_MIN(height, width) >= 1 &&
                        LAP_MAX(height, width) <= MAX_LENGTH,
                    "matrices, and two lengths from 1 to 4096"))
        return;
    int64_t used = LAP_MIN(x.shape.size[x.shape.rank - 2], height);
    x = lap_slice(g, x, x.shape.rank - 2, 0, used);
    if (!x.storage) return;
    lap_value y = along_rows(node, x, width, node->is_imaginary);
    if (height > 1) {
        lap_value other = along_rows(node, x, width, !node->is_imaginary);
        y = lap_binary(g, node->is_imaginary ? LAP_FN_ADD : LAP_FN_SUB,
                       lap_matmul(g, waves(call, height, used, height, false), y),
                       lap_matmul(g, waves(call, height, used, height, true), other));
    }
    lap_tfl_give(node, y);
}

static lap_value imaginary_part(lap_tfl_node *node) {
    if (!lap_expect(&node->call, lap_tfl_declared_input(node, 0)->type == LAP_TFLITE_COMPLEX,
                    "complex numbers"))
        return (lap_value){0};
    return lap_as_typed(&node->call, &node->tensors->slots[node->op->inputs.items[0]].imaginary).value;
}

static void real(lap_tfl_node *node) {
    lap_tfl_give(node, lap_tfl_value(node, 0));
}

static void imaginary(lap_tfl_node *node) {
    lap_tfl_give(node, imaginary_part(node));
}

static void magnitude(lap_tfl_node *node) {
    lap_graph *g = node->call.graph;
    lap_value a = lap_tfl_value(node, 0), b = imaginary_part(node);
    lap_value power =
        lap_binary(g, LAP_FN_ADD, lap_binary(g, LAP_FN_MUL, a, a), lap_binary(g, LAP_FN_MUL, b, b));
    lap_tfl_give(node, lap_unary(g, LAP_FN_SQRT, power));
}

const lap_tfl_kind lap_tfl_fourier_kinds[] = {
    {"COMPLEX_ABS", magnitude, .has_complex = true},
    {"IMAG", imaginary, .has_complex = true},
    {"REAL", real, .has_complex = true},
    {"RFFT2D", real_fft, .has_complex = true},
    {0},
};
