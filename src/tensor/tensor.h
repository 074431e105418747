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

// Produces the rows of a matrix that its file stores in another form, so that no converted copy need exist
// but a back end's own. Any thread may call it, and its address is its identity.
typedef struct lap_row_source {
    // Writes a span of a row (see lap_tensor_span) in the matrix's type.
    void (*read)(const struct lap_row_source *source, size_t row, size_t column, size_t count, void *target);
    void (*release)(const struct lap_row_source *source, size_t rows); // as lap_tensor_release
} lap_row_source;

typedef struct lap_tensor {
    const char *name;
    lap_type type;
    lap_shape shape;
    const void *data;
    bool mapped;                  // `data` lies in a mapped file
    const lap_row_source *source; // instead of `data`, for a matrix
    size_t first_row;             // of the source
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

bool lap_tensor_is_same(const lap_tensor *a, const lap_tensor *b);

// Matrices are read in spans: pieces of a row that start at a multiple of this and are at most this long.
// It is a multiple of every type's block.
enum { LAP_SPAN = 256 };

typedef struct lap_row_span {
    const uint8_t *data; // in place, or in `buffer`
    size_t count, bytes;
    float buffer[LAP_SPAN];
} lap_row_span;

// Reads the span that starts at `column`. False past the row's end.
bool lap_tensor_span(const lap_tensor *matrix, size_t row, size_t column, lap_row_span *span);

// A whole row of a matrix, in its own type or as floats.
void lap_tensor_copy_row(const lap_tensor *matrix, size_t row, void *target);
void lap_tensor_decode_row(const lap_tensor *matrix, size_t row, float *target);

// Says that the first `rows` have been copied elsewhere, so that their file's pages need not stay in memory.
// It always starts at the first row, because reading a page also maps those around it again.
void lap_tensor_release(const lap_tensor *tensor, int64_t rows);

#endif
