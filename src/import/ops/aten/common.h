// What the lowerings of ATen's operators share: reading operands, scalar arithmetic, and handling axes.
//
// A comment such as "(x, axis?)" above a lowering lists its arguments, of which those with '?' are optional.
#ifndef LAP_IMPORT_ATEN_COMMON_H
#define LAP_IMPORT_ATEN_COMMON_H

#include "import/core/wide.h"

// PyTorch's result type for up to three arguments from `first` on.
lap_dtype lap_common_dtype(lap_call *call, size_t first, size_t count);
// The dtype itself if it is a float's, and otherwise float32.
lap_dtype lap_floating(lap_dtype dtype);

// Whether the argument is a number, or a constant of rank 0, which is how exporters write most numbers.
bool lap_is_fixed(const lap_arg *arg, double *number);
// What the number becomes in a tensor of a float `dtype`.
double lap_rounded(double number, lap_dtype dtype);
// A tensor or a number, converted to `dtype`.
lap_value lap_operand(lap_call *call, const lap_arg *arg, lap_dtype dtype);
lap_value lap_operand_arg(lap_call *call, size_t index, lap_dtype dtype);

// function(x, number), in the type of `x`.
lap_value lap_with_number(lap_call *call, lap_function function, lap_value x, double number);
// For floats, with numbers as precise as their type: x * scale + shift, x / count, and a clamp.
lap_value lap_scaled(lap_call *call, lap_value x, double scale, double shift);
lap_value lap_divided(lap_call *call, lap_value x, double count);
lap_value lap_limited(lap_call *call, lap_value x, double low, double high);
// Rounds or wraps a freshly computed value to `dtype`, and makes it the next result.
void lap_give_narrowed(lap_call *call, lap_dtype dtype, lap_value value);

// An axis of a tensor of this rank.
int lap_axis_arg(lap_call *call, size_t index, int64_t fallback, int rank);
// A list of axes, as a set of bits.
unsigned lap_axes_arg(lap_call *call, size_t index, int rank);

lap_shape lap_with_axis(lap_call *call, lap_shape shape, int axis, int64_t size);
lap_shape lap_without_axes(lap_shape shape, unsigned axes);

// A value of rank 0 as one of rank 1, so that it has the axis that PyTorch lets it name.
lap_value lap_with_line(lap_call *call, lap_value x);
lap_value lap_flattened(lap_call *call, lap_value x);

// Whether `end` is the symbol `start` plus a length that is not negative.
bool lap_symbols_span(const lap_arg *start, const lap_arg *end, int64_t *length);

// What a layer computes in: float64 if its first argument or its result is that, and otherwise float32.
lap_dtype lap_layer_dtype(lap_call *call);
// A tensor argument of any dtype, converted to that.
lap_value lap_floats_arg(lap_call *call, size_t index);
// The same, but as i64 if the first argument is int32 or int64, which f32 would round.
lap_value lap_image_arg(lap_call *call, size_t index);
// An argument, and the next result, whose dtype is simply the value's type: float32 for f32, and so on. The
// caller then casts a result to the dtype that the file declares.
lap_arg lap_arg_computed(lap_value value);
void lap_give_computed(lap_call *call, lap_value value);

// The indices as i32, with a range check that fails the run unless they lie within an axis of `size`. With
// `wraps`, negative ones count from the end, as in Python, and are made positive.
lap_value lap_checked_index(lap_call *call, lap_typed_value index, int64_t size, bool wraps);
// index_select: the entries of `axis` that the elements of `index` name. The result keeps the memory layout
// of `x`.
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

// Two rows of a table of lowerings: a view operator, and its "_copy" form.
// clang-format off
#define LAP_VIEW(name, lower) {name, lower, 0}, {name "_copy", lower, 0}
// clang-format on

#endif
