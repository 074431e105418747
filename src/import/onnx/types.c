#include "import/onnx/types.h"

#include <math.h>
#include <string.h>

#include "base/arith.h"
#include "import/core/dtype.h"
#include "import/core/importer.h"
#include "import/ops/aten/common.h"

// A float of 8 bits or fewer.
typedef struct minifloat {
    int mantissa_bits, bias;
    float largest;
    enum { FINITE, HAS_NAN, HAS_INFINITY, NAN_FOR_MINUS_ZERO } specials;
} minifloat;

static const struct {
    lap_dtype dtype;
    bool is_unsigned;
    minifloat format;
} types[LAP_ONNX_UNKNOWN_TYPE + 1] = {
    [LAP_ONNX_BOOL] = {.dtype = LAP_DTYPE_BOOL, .is_unsigned = true},
    [LAP_ONNX_INT2] = {.dtype = LAP_DTYPE_I8},
    [LAP_ONNX_INT4] = {.dtype = LAP_DTYPE_I8},
    [LAP_ONNX_INT8] = {.dtype = LAP_DTYPE_I8},
    [LAP_ONNX_INT16] = {.dtype = LAP_DTYPE_I16},
    [LAP_ONNX_INT32] = {.dtype = LAP_DTYPE_I32},
    [LAP_ONNX_INT64] = {.dtype = LAP_DTYPE_I64},
    [LAP_ONNX_UINT2] = {LAP_DTYPE_U8, .is_unsigned = true},
    [LAP_ONNX_UINT4] = {LAP_DTYPE_U8, .is_unsigned = true},
    [LAP_ONNX_UINT8] = {LAP_DTYPE_U8, .is_unsigned = true},
    [LAP_ONNX_UINT16] = {LAP_DTYPE_I32, .is_unsigned = true},
    [LAP_ONNX_UINT32] = {LAP_DTYPE_I64, .is_unsigned = true},
    [LAP_ONNX_UINT64] = {LAP_DTYPE_I64, .is_unsigned = true},
    [LAP_ONNX_FLOAT4E2M1] = {LAP_DTYPE_F32, .format = {1, 1, 6, FINITE}},
    [LAP_ONNX_FLOAT8E4M3FN] = {LAP_DTYPE_F32, .format = {3, 7, 448, HAS_NAN}},
    [LAP_ONNX_FLOAT8E4M3FNUZ] = {LAP_DTYPE_F32, .format = {3, 8, 240, NAN_FOR_MINUS_ZERO}},
    [LAP_ONNX_FLOAT8E5M2] = {LAP_DTYPE_F32, .format = {2, 15, 57344, HAS_INFINITY}},
    [LAP_ONNX_FLOAT8E5M2FNUZ] = {LAP_DTYPE_F32, .format = {2, 16, 57344, NAN_FOR_MINUS_ZERO}},
    [LAP_ONNX_FLOAT16] = {.dtype = LAP_DTYPE_F16},
    [LAP_ONNX_BFLOAT16] = {.dtype = LAP_DTYPE_BF16},
    [LAP_ONNX_FLOAT] = {.dtype = LAP_DTYPE_F32},
    [LAP_ONNX_DOUBLE] = {.dtype = LAP_DTYPE_F64},
};

lap_dtype lap_onnx_dtype(lap_onnx_type type) {
    return types[type].dtype;
}

bool lap_onnx_is_widened(lap_onnx_type type) {
    return type == LAP_ONNX_UINT64 ||
           (size_t)lap_onnx_type_bits(type) != 8 * lap_dtype_bytes(types[type].dtype);
}

int64_t lap_onnx_highest(lap_onnx_type type) {
    int bits = lap_onnx_type_bits(type) - !types[type].is_unsigned;
    return bits >= 63 ? INT64_MAX : ((int64_t)1 << LAP_MAX(bits, 0)) - 1;
}

int64_t lap_onnx_lowest(lap_onnx_type type) {
    return types[type].is_unsigned ? 0 : -lap_onnx_highest(type) - 1;
}

static double decode(const minifloat *format, int bits, unsigned code) {
    unsigned sign = 1U << (bits - 1), unit = 1U << format->mantissa_bits;
    unsigned mantissa = code % unit, exponent = code % sign / unit;
    if (code == sign && format->specials == NAN_FOR_MINUS_ZERO) return NAN;
    double size = ldexp(mantissa + (exponent ? unit : 0),
                        (int)LAP_MAX(exponent, 1) - format->bias - format->mantissa_bits);
    if (size > format->largest) size = format->specials == HAS_INFINITY && !mantissa ? INFINITY : NAN;
    return code & sign ? -size : size;
}

double lap_onnx_element(const lap_onnx_tensor *tensor, size_t index) {
    lap_onnx_type type = tensor->type;
    size_t bits = (size_t)lap_onnx_type_bits(type);
    const uint8_t *bytes = tensor->bytes.data + (bits < 8 ? index * bits / 8 : index * (bits / 8));
    if (!lap_onnx_is_widened(type)) {
        lap_scalar x = lap_dtype_element(types[type].dtype, bytes);
        return lap_dtype_is_float(types[type].dtype) ? x.f : (double)x.i;
    }
    uint64_t code = 0;
    memcpy(&code, bytes, lap_div_up(bits, 8));
    if (bits < 8) code = code >> index * bits % 8 & ((1U << bits) - 1);
    if (types[type].format.largest) return decode(&types[type].format, (int)bits, (unsigned)code);
    bool is_negative = !types[type].is_unsigned && code > (uint64_t)lap_onnx_highest(type);
    return (double)code - (is_negative ? ldexp(1, (int)bits) : 0);
}

static bool widen(lap_call *call, const void *subject, void *memory) {
    (void)call;
    const lap_onnx_tensor *tensor = subject;
    lap_dtype dtype = types[tensor->type].dtype;
    size_t width = lap_dtype_bytes(dtype);
    for (size_t i = 0, count = lap_shape_elements(&tensor->shape); i < count; i++) {
        double x = lap_onnx_element(tensor, i);
        if (dtype == LAP_DTYPE_F32)
            ((float *)memory)[i] = (float)x;
        else
            memcpy((char *)memory + i * width, &(int64_t){(int64_t)x}, width);
    }
    return true;
}

lap_arg lap_onnx_constant(lap_call *call, const lap_onnx_tensor *tensor) {
    lap_dtype dtype = types[tensor->type].dtype;
    lap_region bytes = tensor->bytes;
    if (lap_onnx_is_widened(tensor->type) && tensor->type != LAP_ONNX_UINT64) {
        bytes.size = lap_shape_elements(&tensor->shape) * lap_dtype_bytes(dtype);
        bytes.data = lap_shared_memo(call, tensor, bytes.size, widen);
        if (!bytes.data) return (lap_arg){0};
    }
    lap_arg stored = lap_arg_stored_unaligned(call->importer, bytes, dtype, tensor->shape);
    return tensor->type == LAP_ONNX_UINT64 ? lap_onnx_admit(call, &stored, tensor->type) : stored;
}

// To a multiple of the step between the format's numbers of that size, with ties to even.
static lap_value round_to(lap_call *call, lap_value x, const minifloat *format, bool saturate) {
    lap_graph *g = call->graph;
    x = lap_clamp(g, x, -2 * format->largest, 2 * format->largest);
    lap_value size = lap_clamp(g, lap_unary(g, LAP_FN_ABS, x), ldexpf(1, 1 - format->bias), INFINITY);
    lap_value exponent = lap_unary(g, LAP_FN_FLOOR, lap_unary(g, LAP_FN_LOG2, size));
    lap_value step = lap_binary(g, LAP_FN_POW, lap_number(call, LAP_F32, 2),
                                lap_affine(g, exponent, 1, (float)-format->mantissa_bits));
    lap_value y =
        lap_binary(g, LAP_FN_MUL, lap_unary(g, LAP_FN_ROUND, lap_binary(g, LAP_FN_DIV, x, step)), step);
    if (format->specials == FINITE)
        y = lap_where(g, lap_binary(g, LAP_FN_EQUAL, y, y), y, lap_number(call, LAP_F32, 0));
    if (saturate || format->specials == FINITE) return lap_clamp(g, y, -format->largest, format->largest);
    lap_value fits = lap_with_number(call, LAP_FN_LESS_EQUAL, lap_unary(g, LAP_FN_ABS, y), format->largest);
    return lap_where(g, fits, y,
                     lap_with_number(call, LAP_FN_MUL, y, format->specials == HAS_INFINITY ? INFINITY : NAN));
}

static void expect_in_range(lap_call *call, lap_value x, lap_onnx_type type) {
    int64_t highest = LAP_MIN(lap_onnx_highest(type), INT64_MAX - 1);
    lap_expect_range(call, x, lap_onnx_lowest(type), highest + 1,
                     "integers that their type and int64 both hold");
}

// Keeps the low bits. An int64 cannot hold all of a uint64's, so those are checked instead.
static lap_value wrap(lap_call *call, lap_value x, lap_onnx_type type) {
    if (type == LAP_ONNX_UINT64) return expect_in_range(call, x, type), x;
    int64_t lowest = lap_onnx_lowest(type);
    if (lowest) x = lap_with_number(call, LAP_FN_SUB, x, (double)lowest);
    x = lap_binary(call->graph, LAP_FN_AND, x, lap_integer(call, lap_onnx_highest(type) - lowest));
    return lowest ? lap_with_number(call, LAP_FN_ADD, x, (double)lowest) : x;
}

// ONNX leaves open what a float becomes that is too large for an integer of a few bits. Its reference gives
// 0.
static lap_value zero_outside(lap_call *call, const lap_arg *floats, lap_onnx_type type) {
    lap_graph *g = call->graph;
    lap_value x = lap_unary(g, LAP_FN_TRUNC, lap_operand(call, floats, LAP_DTYPE_F32));
    lap_value nearest = lap_clamp(g, x, (float)lap_onnx_lowest(type), (float)lap_onnx_highest(type));
    return lap_convert(
        g, lap_where(g, lap_binary(g, LAP_FN_EQUAL, x, nearest), x, lap_number(call, LAP_F32, 0)), LAP_I32);
}

lap_arg lap_onnx_convert(lap_call *call, const lap_arg *x, lap_onnx_type type, bool saturate) {
    lap_dtype dtype = types[type].dtype;
    if (!lap_expect(call, lap_onnx_type_bits(type) > 0, "an element type that Lapilli has"))
        return (lap_arg){0};
    lap_value y = lap_operand(call, x, dtype);
    if (types[type].format.largest)
        y = round_to(call, y, &types[type].format, saturate);
    else if (lap_onnx_type_bits(type) < 8 && lap_dtype_is_float(lap_promote(call, x, 1)))
        y = zero_outside(call, x, type);
    else if (lap_onnx_is_widened(type))
        y = wrap(call, y, type);
    return lap_arg_of((lap_typed_value){dtype, y});
}

lap_arg lap_onnx_admit(lap_call *call, const lap_arg *x, lap_onnx_type type) {
    if (!lap_onnx_is_widened(type)) return *x;
    if (types[type].format.largest) return lap_onnx_convert(call, x, type, false);
    expect_in_range(call, lap_as_typed(call, x).value, type);
    return *x;
}
