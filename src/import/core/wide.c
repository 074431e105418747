#include "import/core/wide.h"

#include <math.h>

#include "import/core/evaluate.h"
#include "tensor/element.h"

#define I32_END ((int64_t)INT32_MAX + 1)

// An f32 sum of this many i32 terms errs by too little to hide a wrap around.
enum { FEW_TERMS = 8192, MOST_GAP = 1 << 30 };

static const lap_value none;

static bool is_wide(const lap_call *call, lap_value a, lap_value b) {
    return call->importer->request->wide || a.type == LAP_I64 || b.type == LAP_I64;
}

bool lap_guard(lap_call *call, lap_value x, int64_t low, int64_t end) {
    return !is_wide(call, x, none) && lap_add_guard(call, x, low, end);
}

static lap_value as(lap_call *call, lap_type type, lap_value x) {
    return x.storage ? lap_convert(call->graph, x, type) : x;
}

static bool guard_small(lap_call *call, lap_value x) {
    return lap_guard(call, as(call, LAP_I32, x), -MOST_GAP, MOST_GAP);
}

// A result that has wrapped around is a multiple of 2^32 away from the same one computed in f32.
static bool guard_against(lap_call *call, lap_value result, lap_value estimate) {
    return guard_small(call, lap_binary(call->graph, LAP_FN_SUB, estimate, as(call, LAP_F32, result)));
}

// `total` is the sum of the terms' magnitudes, which bounds the error of an estimate.
static bool guard_long_sum(lap_call *call, lap_value total, int64_t terms) {
    return guard_small(call, lap_affine(call->graph, total, (float)terms * 0x1p-24F, 0));
}

static lap_value magnitudes(lap_call *call, lap_value x) {
    return lap_unary(call->graph, LAP_FN_ABS, as(call, LAP_F32, x));
}

// Only INT32_MIN / -1 overflows.
static bool may_be_minus_one(const lap_value *x) {
    const lap_storage *storage = x->storage;
    return !storage || storage->kind != LAP_CONSTANT || !storage->constant.data || x->shape.rank > 0 ||
           lap_element_load(x->type, storage->constant.data, x->offset).i == -1;
}

static bool can_outgrow(lap_function function, const lap_value *b) {
    if (function == LAP_FN_DIV || function == LAP_FN_FLOOR_DIV) return may_be_minus_one(b);
    return function == LAP_FN_ADD || function == LAP_FN_SUB || function == LAP_FN_MUL ||
           function == LAP_FN_POW || function == LAP_FN_SHIFT_LEFT || function == LAP_FN_NEG ||
           function == LAP_FN_ABS;
}

static lap_value estimate_map(lap_call *call, lap_function function, lap_value a, lap_value b) {
    a = as(call, LAP_F32, a), b = as(call, LAP_F32, b);
    if (function != LAP_FN_SHIFT_LEFT) return lap_binary(call->graph, function, a, b);
    b = lap_binary(call->graph, LAP_FN_POW, lap_number(call, LAP_F32, 2), b);
    return lap_binary(call->graph, LAP_FN_MUL, a, b);
}

lap_value lap_exact_map(lap_call *call, lap_dtype dtype, lap_function function, lap_value a, lap_value b) {
    if (dtype != LAP_DTYPE_I64 || !can_outgrow(function, &b)) return lap_binary(call->graph, function, a, b);
    if (!is_wide(call, a, b)) {
        lap_value y = lap_binary(call->graph, function, a, b);
        if (b.storage ? guard_against(call, y, estimate_map(call, function, a, b))
                      : lap_guard(call, a, -INT32_MAX, I32_END))
            return y;
    }
    a = as(call, LAP_I64, a);
    return lap_binary(call->graph, function, a, as(call, LAP_I64, b));
}

// A reduction, or with LAP_OP_SCAN the running sums.
static lap_value along(lap_call *call, lap_op op, lap_reduction reduction, lap_value x, int axis) {
    return op == LAP_OP_SCAN ? lap_scan(call->graph, x, axis) : lap_reduce(call->graph, reduction, x, axis);
}

static lap_value exact_lines(lap_call *call, lap_dtype dtype, lap_op op, lap_reduction reduction, lap_value x,
                             int axis) {
    if (dtype != LAP_DTYPE_I64 || reduction > LAP_REDUCE_PRODUCT) return along(call, op, reduction, x, axis);
    if (!is_wide(call, x, none)) {
        lap_value y = along(call, op, reduction, x, axis);
        int64_t terms = reduction == LAP_REDUCE_SUM ? x.shape.size[axis] : 0;
        if (guard_against(call, y, along(call, op, reduction, as(call, LAP_F32, x), axis)) &&
            (terms <= FEW_TERMS ||
             guard_long_sum(call, lap_reduce(call->graph, reduction, magnitudes(call, x), axis), terms)))
            return y;
    }
    return along(call, op, reduction, as(call, LAP_I64, x), axis);
}

lap_value lap_exact_reduce(lap_call *call, lap_dtype dtype, lap_reduction reduction, lap_value x, int axis) {
    return exact_lines(call, dtype, LAP_OP_REDUCE, reduction, x, axis);
}

lap_value lap_exact_scan(lap_call *call, lap_dtype dtype, lap_value x, int axis) {
    return exact_lines(call, dtype, LAP_OP_SCAN, LAP_REDUCE_SUM, x, axis);
}

lap_value lap_copy_to_update(lap_call *call, lap_typed_value x, lap_value source, bool accumulate) {
    bool widens =
        x.dtype == LAP_DTYPE_I64 && (accumulate ? is_wide(call, x.value, source) : source.type == LAP_I64);
    return lap_copy(call->graph, widens ? as(call, LAP_I64, x.value) : x.value);
}

void lap_exact_scatter(lap_call *call, lap_dtype dtype, lap_value target, int axis, lap_value index,
                       lap_value x, bool accumulate) {
    lap_graph *graph = call->graph;
    if (dtype != LAP_DTYPE_I64 || !accumulate || target.type != LAP_I32) {
        lap_scatter(graph, target, axis, index, x, accumulate);
        return;
    }
    lap_value estimate = as(call, LAP_F32, target);
    int64_t terms = index.shape.size[axis];
    bool holds = true;
    if (terms > FEW_TERMS) {
        lap_value total = magnitudes(call, estimate);
        lap_scatter(graph, total, axis, index, magnitudes(call, x), true);
        holds = guard_long_sum(call, total, terms);
    }
    lap_scatter(graph, target, axis, index, x, true);
    lap_scatter(graph, estimate, axis, index, as(call, LAP_F32, x), true);
    if (!holds || !guard_against(call, target, estimate)) lap_fail_as_overflow(call);
}

lap_value lap_exact_shift(lap_call *call, lap_value x, int64_t shift) {
    if (shift == 0) return x;
    lap_value number = lap_integer(call, shift);
    if (number.type == LAP_I32 && !lap_guard(call, x, INT32_MIN - shift, I32_END - shift))
        x = as(call, LAP_I64, x);
    return lap_binary(call->graph, LAP_FN_ADD, x, number);
}

static lap_value is_below(lap_call *call, lap_value x, double bound) {
    return lap_binary(call->graph, LAP_FN_LESS, x, lap_number(call, LAP_F32, bound));
}

// Infinities pass the guard. They have no integer in PyTorch either, and T5 converts some that it then
// ignores.
lap_value lap_truncated(lap_call *call, lap_value x) {
    if (x.type == LAP_F64 || call->importer->request->wide) return as(call, LAP_I64, x);
    lap_value size = magnitudes(call, x), is_finite = is_below(call, size, INFINITY);
    lap_value is_past = lap_binary(call->graph, LAP_FN_SUB, is_finite, is_below(call, size, 0x1p31));
    return as(call, lap_guard(call, is_past, 0, 1) ? LAP_I32 : LAP_I64, x);
}

lap_value lap_fitted(lap_call *call, lap_value x, lap_type type) {
    if (x.type == LAP_I64 && type == LAP_I32 && !lap_add_guard(call, x, INT32_MIN, I32_END))
        lap_fail_as_overflow(call);
    return lap_type_is_wide(x.type) || lap_type_is_wide(type) ? as(call, type, x) : x;
}

lap_value lap_compacted(lap_call *call, lap_value x) {
    bool fits = x.type == LAP_I64 && lap_is_known(call, x) && lap_add_guard(call, x, INT32_MIN, I32_END);
    return fits ? as(call, LAP_I32, x) : x;
}
