// PyTorch's element types, and their conversion to and from those that graphs compute in.
#ifndef LAP_IMPORT_DTYPE_H
#define LAP_IMPORT_DTYPE_H

#include "lapilli/module.h"
#include "tensor/element.h"

// LAP_F64 for float64, LAP_F32 for the other floats, and LAP_I32 for the rest, as far as an int64 fits that.
lap_type lap_dtype_type(lap_dtype dtype);

// Whether the elements can be held in 32 bits. Only those of an int64 are looked at.
bool lap_dtype_fits_i32(lap_dtype dtype, const void *source, size_t count);

// Elements of `dtype` to those of `type`, which is f32 or i32, or for a dtype of 64 bits also f64 or i64.
// `source` needs no alignment.
void lap_dtype_load(lap_dtype dtype, const void *source, lap_type type, void *target, size_t count);
lap_scalar lap_dtype_element(lap_dtype dtype, const void *source); // exactly

// The other way. `target` needs no alignment.
void lap_dtype_store(lap_type type, const void *source, lap_dtype dtype, void *target, size_t count);

#endif
