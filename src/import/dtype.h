// PyTorch's element types, and their conversion to and from the two that graphs compute in.
#ifndef LAP_IMPORT_DTYPE_H
#define LAP_IMPORT_DTYPE_H

#include "lapilli/module.h"
#include "tensor/type.h"

// LAP_F32 for the float dtypes, and LAP_I32 for the rest.
lap_type lap_dtype_type(lap_dtype dtype);

// Elements of `dtype` to those of its type. False if an int64 does not fit 32 bits. `source` needs no
// alignment.
bool lap_dtype_load(lap_dtype dtype, const void *source, void *target, size_t count);

// The other way. `target` needs no alignment.
void lap_dtype_store(lap_dtype dtype, const void *source, void *target, size_t count);

#endif
