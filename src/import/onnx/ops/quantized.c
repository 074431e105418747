// Static quantization. A QDQ model has a quantize and a dequantize around each float operator. A QLinear
// operator is lowered as just that, so both kinds of model give the same graph.
#include <string.h>

#include "import/onnx/operators.h"
#include "import/onnx/ops/windows.h"
#include "import/onnx/quantization.h"

static lap_onnx_quantization of_operator(lap_call *call) {
    lap_onnx_quantization q = lap_onnx_quantization_at(call, 1, lap_onnx_integer(call, "axis", 1));
    q.block = lap_onnx_integer(call, "block_size", 0);
    return q;
}

// The type that "output_dtype" names, or else that of an input.
static lap_onnx_type output_type(lap_call *call, size_t index) {
    lap_onnx_type type = lap_onnx_type_of(lap_onnx_integer(call, "output_dtype", 0));
    if (!type) type = lap_onnx_input_type(call, index);
    lap_onnx_set_type(call, type ? type : LAP_ONNX_UINT8);
    return lap_onnx_call_of(call)->type;
}

static void quantize(lap_call *call) {
    lap_onnx_type type = output_type(call, 2);
    lap_onnx_give_value(call, lap_onnx_quantize(call, lap_onnx_input(call, 0), of_operator(call), type));
}

static bool is_read_by_columns(lap_call *call) {
    const lap_onnx_node *reader = lap_onnx_result_usage(call)->reader;
    if (!reader || (strcmp(reader->op, "MatMul") != 0 && strcmp(reader->op, "Gemm") != 0)) return false;
    const lap_onnx_attribute *transposes = lap_onnx_find_attribute(reader, "transB");
    return !transposes || !transposes->integer;
}

static void dequantize(lap_call *call) {
    lap_onnx_quantization q = of_operator(call);
    q.by_columns = is_read_by_columns(call);
    output_type(call, 1);
    lap_onnx_give(call, lap_onnx_dequantize(call, lap_onnx_input(call, 0), q, call->dtypes[0]));
}

// Input `index`, which its scale and zero point follow.
static lap_arg real_input(lap_call *call, size_t index, int64_t axis, bool by_columns) {
    lap_onnx_quantization q = lap_onnx_quantization_at(call, index + 1, axis);
    q.by_columns = by_columns;
    return lap_onnx_dequantize(call, lap_onnx_input(call, index), q, LAP_DTYPE_F32);
}

// Lowers the target, and quantizes its result. Codes without a zero point have the type of input `like`.
static void give_quantized(lap_call *call, const lap_arg *args, size_t count, size_t like) {
    size_t index = (size_t)call->op->variant;
    lap_arg y = lap_onnx_lower(call, lap_onnx_call_of(call)->op->target, args, count);
    lap_onnx_type type = lap_onnx_input_type(call, lap_has_arg(call, index + 1) ? index + 1 : like);
    lap_onnx_give_value(call, lap_onnx_quantize(call, y, lap_onnx_quantization_at(call, index, 0), type));
}

enum { A, A_SCALE, B = 3, B_SCALE, AFTER_B = 6 };

// One or two inputs, as the place of the result's scale tells.
static void layer(lap_call *call) {
    lap_arg args[2] = {real_input(call, A, 0, false)};
    if (call->op->variant == AFTER_B) args[1] = real_input(call, B, 0, false);
    give_quantized(call, args, call->op->variant == AFTER_B ? 2 : 1, A);
}

static void softmax(lap_call *call) {
    lap_shape shape = lap_onnx_input_shape(call, A);
    int64_t opset = lap_onnx_integer(call, "opset", 13);
    lap_expect(call,
               (opset < 13) == (lap_onnx_opset(call) < 13) ||
                   lap_onnx_axis(call, -1, shape.rank) == shape.rank - 1,
               "the model's own opset");
    layer(call);
}

// A bias is in steps of the input's scale times the weight's.
static lap_arg real_bias(lap_call *call, size_t index, double factor) {
    if (!lap_has_arg(call, index)) return (lap_arg){0};
    lap_graph *g = call->graph;
    lap_value step =
        lap_binary(g, LAP_FN_MUL, lap_flattened(call, lap_operand_arg(call, A_SCALE, LAP_DTYPE_F32)),
                   lap_operand_arg(call, B_SCALE, LAP_DTYPE_F32));
    return lap_arg_computed(lap_binary(g, LAP_FN_MUL, lap_operand_arg(call, index, LAP_DTYPE_F32),
                                       lap_scaled(call, step, factor, 0)));
}

static void convolution(lap_call *call) {
    enum { BIAS = 8 };
    lap_arg x = real_input(call, A, 1, false), weight = real_input(call, B, 0, false);
    give_quantized(call, LAP_ARGS(x, weight, real_bias(call, BIAS, 1)), A);
}

static void matmul(lap_call *call) {
    lap_arg a = real_input(call, A, -2, false);
    give_quantized(call, LAP_ARGS(a, real_input(call, B, -1, true)), A);
}

// Its result is float if that has no scale.
static void gemm(lap_call *call) {
    bool by_rows = lap_onnx_integer(call, "transB", 0);
    lap_arg a = real_input(call, A, 0, false), weight = real_input(call, B, !by_rows, !by_rows);
    lap_arg args[] = {a, weight, real_bias(call, AFTER_B, lap_onnx_real(call, "alpha", 1))};
    if (lap_has_arg(call, (size_t)call->op->variant))
        give_quantized(call, args, 3, A);
    else
        lap_onnx_give_as(call, LAP_ONNX_FLOAT, lap_onnx_lower(call, "Gemm", args, 3));
}

// (the result's scale and zero point, and then each piece with its own)
static void concat(lap_call *call) {
    enum { FIRST = 2 };
    size_t count = call->count / 3;
    lap_arg *pieces = LAP_SCRATCH(call->importer, lap_arg, count);
    for (size_t i = 0; pieces && i < count; i++) pieces[i] = real_input(call, FIRST + 3 * i, 0, false);
    if (pieces) give_quantized(call, pieces, count, FIRST);
}

#define QUANTIZES "axis block_size output_dtype precision=0|1 saturate"
#define DEQUANTIZES "axis block_size output_dtype"
// clang-format off
#define QLINEAR(name, lower, attributes, target, scale) \
    {name, lower, attributes, target, scale, .takes_codes = true, .gives_codes = true}
// clang-format on

const lap_onnx_operator lap_onnx_quantized_operators[] = {
    {"DequantizeLinear", dequantize, DEQUANTIZES, .takes_codes = true},
    {"QuantizeLinear", quantize, QUANTIZES, .variant = 1, .gives_codes = true},
    {"com.microsoft.DequantizeLinear", dequantize, DEQUANTIZES, .takes_codes = true},
    {"com.microsoft.QuantizeLinear", quantize, QUANTIZES, .variant = 1, .gives_codes = true},
    QLINEAR("QLinearConv", convolution, LAP_ONNX_WINDOW " group", "Conv", AFTER_B),
    QLINEAR("QLinearMatMul", matmul, "", "MatMul", AFTER_B),
    QLINEAR("com.microsoft.QGemm", gemm, "alpha transA transB", "Gemm", AFTER_B + 1),
    QLINEAR("com.microsoft.QLinearAdd", layer, "", "Add", AFTER_B),
    QLINEAR("com.microsoft.QLinearAveragePool", layer,
            LAP_ONNX_WINDOW " ceil_mode channels_last=0 count_include_pad", "AveragePool", B),
    QLINEAR("com.microsoft.QLinearConcat", concat, "axis", "Concat", 0),
    QLINEAR("com.microsoft.QLinearGlobalAveragePool", layer, "channels_last=0", "GlobalAveragePool", B),
    QLINEAR("com.microsoft.QLinearLeakyRelu", layer, "alpha", "LeakyRelu", B),
    QLINEAR("com.microsoft.QLinearMul", layer, "", "Mul", AFTER_B),
    QLINEAR("com.microsoft.QLinearSigmoid", layer, "", "Sigmoid", B),
    QLINEAR("com.microsoft.QLinearSoftmax", softmax, "axis opset", "Softmax", B),
    {0},
};
