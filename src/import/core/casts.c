// PyTorch's rules for promoting and converting dtypes.
#include "import/core/dtype.h"
#include "import/core/wide.h"

bool lap_dtype_is_float(lap_dtype dtype) {
    return lap_dtype_type(dtype) != LAP_I32;
}

// Booleans, then integers, then floats.
static int category(lap_dtype dtype) {
    return lap_dtype_is_float(dtype) ? 2 : dtype != LAP_DTYPE_BOOL;
}

// The least dtype that stands for both.
static lap_dtype join(lap_dtype a, lap_dtype b) {
    if (category(a) != category(b)) return category(a) > category(b) ? a : b;
    if (lap_dtype_bytes(a) != lap_dtype_bytes(b)) return lap_dtype_bytes(a) > lap_dtype_bytes(b) ? a : b;
    return a == b ? a : lap_dtype_is_float(a) ? LAP_DTYPE_F32 : LAP_DTYPE_I16;
}

lap_dtype lap_promote(lap_call *call, const lap_arg *args, size_t count) {
    // PyTorch ranks tensors with axes above those without, and both above plain numbers. A lower tier counts
    // only if it is of a higher category.
    enum { WITH_AXES, WITHOUT_AXES, NUMBERS, TIERS };
    lap_dtype tiers[TIERS] = {LAP_DTYPE_BOOL, LAP_DTYPE_BOOL, LAP_DTYPE_BOOL};
    for (size_t i = 0; i < count; i++) {
        const lap_arg *arg = &args[i];
        if (arg->kind == LAP_ARG_TYPED || arg->kind == LAP_ARG_STORED) {
            lap_dtype *tier = &tiers[lap_shape_of(call, arg).rank ? WITH_AXES : WITHOUT_AXES];
            *tier = join(*tier, arg->kind == LAP_ARG_TYPED ? arg->typed.dtype : arg->stored.dtype);
        } else if (arg->kind != LAP_ARG_NONE && arg->kind != LAP_ARG_BOOL) {
            tiers[NUMBERS] = join(tiers[NUMBERS], arg->kind == LAP_ARG_REAL ? LAP_DTYPE_F32 : LAP_DTYPE_I64);
        }
    }
    lap_dtype result = LAP_DTYPE_BOOL;
    for (int tier = 0; tier < TIERS; tier++)
        if (category(tiers[tier]) > category(result)) result = tiers[tier];
    return result;
}

// Keeps the low bits of a signed integer.
static lap_value wrap(lap_call *call, lap_value x, int bits) {
    lap_value spare = lap_number(call, LAP_I32, 32 - bits);
    return lap_binary(call->graph, LAP_FN_SHIFT_RIGHT, lap_binary(call->graph, LAP_FN_SHIFT_LEFT, x, spare),
                      spare);
}

lap_value lap_narrow(lap_call *call, lap_value value, lap_dtype dtype) {
    lap_graph *graph = call->graph;
    if (dtype == LAP_DTYPE_BOOL)
        return lap_binary(graph, LAP_FN_NOT_EQUAL, value, lap_number(call, value.type, 0));
    if (dtype == LAP_DTYPE_I64) return lap_type_is_integer(value.type) ? value : lap_truncated(call, value);
    value = lap_convert(graph, value, lap_dtype_type(dtype));
    switch (dtype) {
    case LAP_DTYPE_F16: return lap_unary(graph, LAP_FN_ROUND_F16, value);
    case LAP_DTYPE_BF16: return lap_unary(graph, LAP_FN_ROUND_BF16, value);
    case LAP_DTYPE_U8: return lap_binary(graph, LAP_FN_AND, value, lap_number(call, LAP_I32, UINT8_MAX));
    case LAP_DTYPE_I8: return wrap(call, value, 8);
    case LAP_DTYPE_I16: return wrap(call, value, 16);
    default: return value;
    }
}

lap_value lap_cast(lap_call *call, lap_typed_value typed, lap_dtype dtype) {
    bool holds_all = typed.value.type == lap_dtype_type(dtype) && join(typed.dtype, dtype) == dtype;
    return holds_all ? typed.value : lap_narrow(call, typed.value, dtype);
}
