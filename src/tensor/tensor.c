#include "tensor/tensor.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"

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
    rows.data = (const char *)tensor->data + lap_tensor_bytes(&rows);
    rows.shape.size[0] = count;
    return rows;
}

void lap_tensor_release(const lap_tensor *tensor, int64_t rows) {
    lap_tensor done = lap_tensor_rows(tensor, 0, rows);
    if (tensor->mapped) lap_file_release(done.data, lap_tensor_bytes(&done));
}
