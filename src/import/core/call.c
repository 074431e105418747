// Calls of lowerings: how one reads its arguments and makes its results, and how it is called.
#include <string.h>

#include "base/arith.h"
#include "import/core/dtype.h"
#include "import/core/importer.h"
#include "import/core/wide.h"

void lap_refuse(lap_call *call, const char *rule) {
    lap_error *error = &call->graph->error;
    if (error->status == LAP_OK)
        lap_error_set(error, LAP_ERROR_ARGUMENT, "%s needs %s", call->op ? call->op->name : "the program",
                      rule);
}

const lap_arg *lap_arg_at(const lap_call *call, size_t index) {
    static const lap_arg none;
    return index < call->count ? &call->args[index] : &none;
}

bool lap_has_arg(const lap_call *call, size_t index) {
    return lap_arg_at(call, index)->kind != LAP_ARG_NONE;
}

// The one element of a tensor or a symbol.
static lap_scalar element_of(lap_call *call, const lap_arg *arg) {
    bool is_tensor = arg->kind == LAP_ARG_TYPED || arg->kind == LAP_ARG_STORED || arg->kind == LAP_ARG_SYMBOL;
    if (!lap_expect(call, is_tensor, "a number")) return (lap_scalar){0};
    lap_value x = arg->kind == LAP_ARG_STORED ? lap_stored_value(call, &arg->stored) : arg->typed.value;
    if (!lap_expect(call, lap_shape_elements(&x.shape) == 1, "a number, or a tensor of one element"))
        return (lap_scalar){0};
    const void *data = lap_evaluate(call, x);
    return data ? lap_element_load(x.type, data, 0) : (lap_scalar){0};
}

static bool is_float(const lap_arg *arg) {
    return arg->kind == LAP_ARG_REAL ||
           (arg->kind == LAP_ARG_TYPED && lap_dtype_is_float(arg->typed.dtype)) ||
           (arg->kind == LAP_ARG_STORED && lap_dtype_is_float(arg->stored.dtype));
}

int64_t lap_as_integer(lap_call *call, const lap_arg *arg) {
    if (arg->kind == LAP_ARG_INTEGER || arg->kind == LAP_ARG_BOOL) return arg->integer;
    if (!lap_expect(call, !is_float(arg), "an integer")) return 0;
    int64_t integer = element_of(call, arg).i;
    bool fits = arg->kind != LAP_ARG_SYMBOL || LAP_ADD(integer, arg->integer, &integer);
    return lap_expect(call, fits, "integers that fit 64 bits") ? integer : 0;
}

double lap_as_real(lap_call *call, const lap_arg *arg) {
    if (!is_float(arg)) return (double)lap_as_integer(call, arg);
    return arg->kind == LAP_ARG_REAL ? arg->real : element_of(call, arg).f;
}

lap_typed_value lap_as_held_typed(lap_call *call, const lap_arg *arg) {
    switch (arg->kind) {
    case LAP_ARG_TYPED: return arg->typed;
    case LAP_ARG_STORED: return (lap_typed_value){arg->stored.dtype, lap_stored_value(call, &arg->stored)};
    case LAP_ARG_BOOL: return (lap_typed_value){LAP_DTYPE_BOOL, lap_number(call, LAP_I32, arg->integer != 0)};
    case LAP_ARG_INTEGER: return (lap_typed_value){LAP_DTYPE_I64, lap_integer(call, arg->integer)};
    case LAP_ARG_REAL: return (lap_typed_value){LAP_DTYPE_F32, lap_number(call, LAP_F32, arg->real)};
    case LAP_ARG_SYMBOL:
        return (lap_typed_value){LAP_DTYPE_I64, lap_exact_shift(call, arg->typed.value, arg->integer)};
    default: lap_expect(call, false, "a tensor"); return (lap_typed_value){.dtype = LAP_DTYPE_F32};
    }
}

lap_typed_value lap_as_typed(lap_call *call, const lap_arg *arg) {
    lap_typed_value typed = lap_as_held_typed(call, arg);
    if (typed.dtype == LAP_DTYPE_F64) typed.value = lap_convert(call->graph, typed.value, LAP_F64);
    return typed;
}

lap_shape lap_shape_of(lap_call *call, const lap_arg *arg) {
    if (arg->kind == LAP_ARG_TYPED) return arg->typed.value.shape;
    if (arg->kind == LAP_ARG_STORED) return arg->stored.shape;
    lap_expect(call, arg->kind != LAP_ARG_NONE && arg->kind != LAP_ARG_TEXT && arg->kind != LAP_ARG_LIST,
               "a tensor");
    return (lap_shape){0};
}

int64_t lap_integer_arg(lap_call *call, size_t index, int64_t fallback) {
    return lap_has_arg(call, index) ? lap_as_integer(call, &call->args[index]) : fallback;
}

double lap_real_arg(lap_call *call, size_t index, double fallback) {
    return lap_has_arg(call, index) ? lap_as_real(call, &call->args[index]) : fallback;
}

lap_typed_value lap_typed_arg(lap_call *call, size_t index) {
    return lap_as_typed(call, lap_arg_at(call, index));
}

lap_shape lap_integers_arg(lap_call *call, size_t index) {
    const lap_arg *arg = lap_arg_at(call, index);
    lap_shape integers = {0};
    if (arg->kind == LAP_ARG_NONE) return integers;
    if (arg->kind != LAP_ARG_LIST) return LAP_SHAPE(lap_as_integer(call, arg));
    if (!lap_expect(call, arg->count <= LAP_MAX_RANK, "at most 6 axes")) return integers;
    for (size_t i = 0; i < arg->count; i++)
        integers.size[integers.rank++] = lap_as_integer(call, &arg->items[i]);
    return integers;
}

int lap_axis(lap_call *call, int64_t axis, int rank) {
    rank = LAP_MAX(rank, 1); // PyTorch lets a tensor of rank 0 have the axes 0 and -1
    if (!lap_expect(call, axis >= -rank && axis < rank, "an axis that its tensor has")) return 0;
    return (int)(axis < 0 ? axis + rank : axis);
}

lap_arg lap_arg_of(lap_typed_value typed) {
    return (lap_arg){.kind = LAP_ARG_TYPED, .typed = typed};
}

lap_arg lap_arg_integer(int64_t integer) {
    return (lap_arg){.kind = LAP_ARG_INTEGER, .integer = integer};
}

lap_arg lap_arg_real(double real) {
    return (lap_arg){.kind = LAP_ARG_REAL, .real = real};
}

lap_arg lap_arg_list(lap_call *call, const lap_arg *items, size_t count) {
    lap_arg *copy = LAP_NEW(&call->graph->arena, lap_arg, count);
    if (!copy && call->graph->error.status == LAP_OK) (void)LAP_NO_MEMORY(&call->graph->error);
    if (copy && count) memcpy(copy, items, count * sizeof *items);
    return (lap_arg){.kind = LAP_ARG_LIST, .items = copy, .count = copy ? count : 0};
}

lap_arg lap_arg_integers(lap_call *call, lap_shape integers) {
    lap_arg items[LAP_MAX_RANK];
    for (int i = 0; i < LAP_MAX_RANK; i++) items[i] = lap_arg_integer(integers.size[i]);
    return lap_arg_list(call, items, integers.rank);
}

void lap_give(lap_call *call, lap_dtype dtype, lap_value value) {
    size_t next = 0;
    while (next < LAP_MAX_RESULTS - 1 && call->results[next].kind != LAP_ARG_NONE) next++;
    call->results[next] = lap_arg_of((lap_typed_value){dtype, value});
}

static const lap_operator *find_operator(const lap_call *call, const char *name) {
    return call->importer->source->file->format->find_operator(name);
}

lap_typed_value lap_lower(lap_call *call, const char *name, lap_dtype dtype, const lap_arg *args,
                          size_t count) {
    lap_call inner = {.importer = call->importer, .graph = call->graph, .args = args, .count = count};
    for (size_t i = 0; i < LAP_MAX_RESULTS; i++) inner.dtypes[i] = dtype;
    inner.op = find_operator(call, name);
    if (!lap_expect(call, inner.op != NULL, name) || !inner.op) return (lap_typed_value){.dtype = dtype};
    inner.op->lower(&inner);
    return (lap_typed_value){dtype, lap_cast(call, lap_as_typed(call, &inner.results[0]), dtype)};
}

static lap_arg cast_result(lap_call *call, lap_arg result, lap_dtype dtype) {
    bool differs = (result.kind == LAP_ARG_TYPED && result.typed.dtype != dtype) ||
                   (result.kind == LAP_ARG_STORED && result.stored.dtype != dtype);
    return differs
               ? lap_arg_of((lap_typed_value){dtype, lap_cast(call, lap_as_held_typed(call, &result), dtype)})
               : result;
}

void lap_call_operator(lap_call *call, const char *name) {
    memset(call->results, 0, sizeof call->results);
    call->op = find_operator(call, name);
    if (!call->op) {
        lap_import_fail(call->importer, LAP_ERROR_UNSUPPORTED, "the operator %.200s is not supported", name);
        return;
    }
    if (!lap_spend(call->importer, 1)) return;
    size_t nodes = call->graph->nodes.count;
    call->op->lower(call);
    for (size_t i = 0; i < LAP_MAX_RESULTS && lap_spend(call->importer, 0); i++) {
        lap_arg *result = &call->results[i];
        if (result->kind == LAP_ARG_LIST) {
            *result = lap_arg_list(call, result->items, result->count);
            for (size_t k = 0; k < result->count; k++)
                ((lap_arg *)result->items)[k] = cast_result(call, result->items[k], call->dtypes[i]);
        }
        *result = cast_result(call, *result, call->dtypes[i]);
        if (result->kind == LAP_ARG_TYPED && call->graph->nodes.count > nodes)
            result->typed.value = lap_compacted(call, result->typed.value);
    }
}
