#include "tensor/tensor.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/arith.h"
#include "os/file.h"

size_t lap_shape_elements(const lap_shape *shape) {
    size_t elements = 1;
    for (int i = 0; i < shape->rank; i++) elements *= (size_t)shape->size[i];
    return elements;
}

size_t lap_tensor_bytes(const lap_tensor *tensor) {
    return lap_type_bytes(tensor->type, lap_shape_elements(&tensor->shape));
}

bool lap_shape_equal(const lap_shape *a, const lap_shape *b) {
    return a->rank == b->rank && memcmp(a->size, b->size, (size_t)a->rank * sizeof a->size[0]) == 0;
}

lap_shape_text lap_shape_print(const lap_shape *shape) {
    lap_shape_text out = {"["};
    size_t length = 1;
    for (int i = 0; i < shape->rank; i++)
        length += (size_t)snprintf(out.text + length, sizeof out.text - length, "%s%" PRId64, i ? ", " : "",
                                   shape->size[i]);
    out.text[length] = ']';
    return out;
}

lap_tensor lap_tensor_rows(const lap_tensor *tensor, int64_t first, int64_t count) {
    lap_tensor rows = *tensor;
    rows.shape.size[0] = first;
    if (tensor->source)
        rows.first_row += (size_t)first;
    else
        rows.data = (const char *)tensor->data + lap_tensor_bytes(&rows);
    rows.shape.size[0] = count;
    return rows;
}

bool lap_tensor_is_same(const lap_tensor *a, const lap_tensor *b) {
    return a->data == b->data && a->source == b->source && a->first_row == b->first_row &&
           a->type == b->type && lap_shape_equal(&a->shape, &b->shape);
}

bool lap_tensor_span(const lap_tensor *matrix, size_t row, size_t column, lap_row_span *span) {
    size_t columns = (size_t)matrix->shape.size[1];
    if (column >= columns) return false;
    span->count = LAP_MIN(columns - column, LAP_SPAN);
    span->bytes = lap_type_bytes(matrix->type, span->count);
    if (matrix->source) {
        matrix->source->read(matrix->source, matrix->first_row + row, column, span->count, span->buffer);
        span->data = (const uint8_t *)span->buffer;
    } else {
        span->data = (const uint8_t *)matrix->data + lap_type_bytes(matrix->type, row * columns + column);
    }
    return true;
}

void lap_tensor_copy_row(const lap_tensor *matrix, size_t row, void *target) {
    lap_row_span span;
    for (size_t column = 0; lap_tensor_span(matrix, row, column, &span); column += LAP_SPAN)
        memcpy((char *)target + lap_type_bytes(matrix->type, column), span.data, span.bytes);
}

void lap_tensor_decode_row(const lap_tensor *matrix, size_t row, float *target) {
    lap_row_span span;
    for (size_t column = 0; lap_tensor_span(matrix, row, column, &span); column += LAP_SPAN)
        lap_type_decode(matrix->type, span.data, target + column, span.count);
}

void lap_tensor_release(const lap_tensor *tensor, int64_t rows) {
    lap_tensor done = lap_tensor_rows(tensor, 0, rows);
    if (tensor->source)
        tensor->source->release(tensor->source, tensor->first_row + (size_t)rows);
    else if (tensor->mapped)
        lap_file_release(done.data, lap_tensor_bytes(&done));
}
