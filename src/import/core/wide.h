// Speculative narrowing of int64, which GPUs lack, and which in most programs holds only ids, positions,
// indices and counts.
//
// So an int64 is an i32 value until it needs more. A constant, and a result of constants, is i64 if it does
// not fit, and so is what is computed from an i64. Any other result that could outgrow 32 bits gets an
// overflow guard: a range check that fails the run if it has. The caller then imports the method again with
// `wide` in its request, which makes all such results i64, and needs no guards.
#ifndef LAP_IMPORT_WIDE_H
#define LAP_IMPORT_WIDE_H

#include "import/core/lowering.h"

// Adds a guard that the integers are in [low, end). False, with no guard, if the lowering must use i64
// instead: the import is wide, `x` is i64, or it is known to be outside.
bool lap_guard(lap_call *call, lap_value x, int64_t low, int64_t end);

// These are the builder's operators, but do not wrap around at 32 bits if `dtype` is int64. `b` may be none.
lap_value lap_exact_map(lap_call *call, lap_dtype dtype, lap_function function, lap_value a, lap_value b);
lap_value lap_exact_reduce(lap_call *call, lap_dtype dtype, lap_reduction reduction, lap_value x, int axis);
lap_value lap_exact_scan(lap_call *call, lap_dtype dtype, lap_value x, int axis);
// `target` is a view of what lap_copy_to_update gave.
void lap_exact_scatter(lap_call *call, lap_dtype dtype, lap_value target, int axis, lap_value index,
                       lap_value x, bool accumulate);

// A copy of the typed value that is wide enough to take `source`, or to have that added.
lap_value lap_copy_to_update(lap_call *call, lap_typed_value x, lap_value source, bool accumulate);

// x + shift, with a guard on `x` itself, which costs no node.
lap_value lap_exact_shift(lap_call *call, lap_value x, int64_t shift);

// Floats as an int64's value.
lap_value lap_truncated(lap_call *call, lap_value x);

// `x`, converted for a target whose type cannot change, such as state. An i64 gets a guard that it fits an
// i32.
lap_value lap_fitted(lap_call *call, lap_value x, lap_type type);

// An i64 that is known to fit becomes i32 again, so that what follows may run on any device.
lap_value lap_compacted(lap_call *call, lap_value x);

#endif
