// Rows of a tensor, in the type and order that a GGUF file wants.
#ifndef LAP_EXPORT_CONVERT_H
#define LAP_EXPORT_CONVERT_H

#include "os/pool.h"
#include "tensor/tensor.h"

typedef struct lap_conversion {
    lap_tensor source; // a matrix
    lap_type type;
    size_t head_size; // unless 0, the rows are heads of this size, whose halves are to be interleaved
} lap_conversion;

// Makes `count` rows of the result, from row `first`. Fails on a weight that the type cannot hold.
lap_status lap_convert_rows(lap_pool *pool, const lap_conversion *conversion, size_t first, size_t count,
                            void *target, lap_error *error);

#endif
