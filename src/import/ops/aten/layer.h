// Shared by the lowerings of a neural network's layers.
#ifndef LAP_IMPORT_ATEN_LAYER_H
#define LAP_IMPORT_ATEN_LAYER_H

#include "import/ops/aten/operand.h"

// What a layer computes in: float64 if its first argument or its result is that, and otherwise float32.
lap_dtype lap_layer_dtype(lap_call *call);
// A tensor argument of any dtype, converted to that.
lap_value lap_floats_arg(lap_call *call, size_t index);
// The same, but as i64 if the first argument is int32 or int64, of which f32 holds too few.
lap_value lap_image_arg(lap_call *call, size_t index);
// A value with the dtype of its type, and such a result, which then takes the dtype that the file declares.
lap_arg lap_arg_computed(lap_value value);
void lap_give_computed(lap_call *call, lap_value value);

// Has the run fail unless the indices lie within an axis of `size`. If it `wraps`, negative ones count from
// the end, and the result has none. It is i32.
lap_value lap_checked_index(lap_call *call, lap_typed_value index, int64_t size, bool wraps);
// The entries of `axis` that the elements of `index` name. The result's axes lie in memory as those of `x`.
lap_value lap_select(lap_call *call, lap_value x, int axis, lap_value index);

// The number of elements in the axes [first, end).
int64_t lap_elements_between(const lap_shape *shape, int first, int end);
// Views a vector along `axis` of a value of `rank`.
lap_value lap_along_axis(lap_call *call, lap_value vector, int axis, int rank);
// Add or remove an axis of size 1.
lap_value lap_add_axis(lap_call *call, lap_value x, int axis);
lap_value lap_drop_axis(lap_call *call, lap_value x, int axis);
// Undoes lap_permute.
lap_value lap_unpermute(lap_call *call, lap_value x, const int *axes);
// `x` as [rows, n] with dense rows, n being the elements from `axis` on.
lap_value lap_dense_rows(lap_call *call, lap_value x, int axis);

#endif
