// A dense, row-major tensor in host memory.
#ifndef LAP_TENSOR_TENSOR_H
#define LAP_TENSOR_TENSOR_H

#include "tensor/type.h"

enum { LAP_MAX_RANK = 6 };

typedef struct lap_shape {
    int rank;
    int64_t size[LAP_MAX_RANK]; // outermost first, as in PyTorch
} lap_shape;

#define LAP_SHAPE(...) ((lap_shape){(int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), {__VA_ARGS__}})

typedef struct lap_tensor {
    const char *name;
    lap_type type;
    lap_shape shape;
    const void *data;
    bool mapped; // `data` lies in a mapped file
} lap_tensor;

// Whoever reads a shape from a file checks that these cannot overflow.
size_t lap_shape_elements(const lap_shape *shape);
size_t lap_tensor_bytes(const lap_tensor *tensor);

bool lap_shape_equal(const lap_shape *a, const lap_shape *b);

// For messages: `lap_shape_print(&shape).text` is "[2, 3]".
typedef struct lap_shape_text {
    char text[LAP_MAX_RANK * 22 + 3];
} lap_shape_text;
lap_shape_text lap_shape_print(const lap_shape *shape);

// Some indices of the first axis, as a tensor that shares the data.
lap_tensor lap_tensor_rows(const lap_tensor *tensor, int64_t first, int64_t count);

// Says that the first `rows` have been copied elsewhere, so that their file's pages need not stay in memory.
// It always starts at the first row, because reading a page also maps those around it again.
void lap_tensor_release(const lap_tensor *tensor, int64_t rows);

#endif
