// Products of matrices.
#include "import/onnx/node.h"

enum { A, B, C };

// Floats of 16 bits are rounded once, at the end.
static lap_dtype working_dtype(lap_call *call) {
    return lap_dtype_is_float(call->dtypes[0]) ? lap_layer_dtype(call) : call->dtypes[0];
}

static lap_arg operand(lap_call *call, size_t index, const char *transposes) {
    lap_arg x = lap_onnx_input(call, index);
    bool is_transposed = lap_onnx_integer(call, transposes, 0) && lap_shape_of(call, &x).rank >= 2;
    return is_transposed ? lap_onnx_transposed(call, x, -2, -1) : x;
}

static lap_arg scaled(lap_call *call, lap_arg x, const char *factor) {
    double number = lap_onnx_real(call, factor, 1);
    if (number == 1) return x;
    lap_dtype dtype = lap_dtype_is_float(call->dtypes[0]) ? lap_layer_dtype(call) : LAP_DTYPE_F64;
    return lap_arg_computed(lap_scaled(call, lap_operand(call, &x, dtype), number, 0));
}

// As in NumPy, a vector is a row on the left and a column on the right.
static lap_arg multiply(lap_call *call) {
    lap_arg a = operand(call, A, "transA"), b = operand(call, B, "transB");
    lap_dtype dtype = working_dtype(call);
    bool is_row = lap_shape_of(call, &a).rank == 1, is_column = lap_shape_of(call, &b).rank == 1;
    if (is_row) a = LAP_SHARED(call, "aten::unsqueeze", a, lap_arg_integer(0));
    if (is_column) b = LAP_SHARED(call, "aten::unsqueeze", b, lap_arg_integer(1));
    lap_arg y = LAP_SHARED_AS(call, dtype, "aten::matmul", a, b);
    if (is_row) y = LAP_SHARED_AS(call, dtype, "aten::squeeze", y, lap_arg_integer(-2));
    if (is_column) y = LAP_SHARED_AS(call, dtype, "aten::squeeze", y, lap_arg_integer(-1));
    return scaled(call, y, "alpha");
}

static void matmul(lap_call *call) {
    lap_onnx_give(call, multiply(call));
}

static void gemm(lap_call *call) {
    lap_arg y = multiply(call);
    if (lap_has_arg(call, C) && lap_onnx_real(call, "beta", 1) != 0)
        y = LAP_SHARED(call, "aten::add", y, scaled(call, call->args[C], "beta"));
    lap_onnx_give(call, y);
}

const lap_onnx_operator lap_onnx_matmul_operators[] = {
    {"Gemm", gemm, .attributes = "alpha beta transA transB"},
    {"MatMul", matmul, .attributes = ""},
    {"com.microsoft.FusedMatMul", matmul, .attributes = "alpha transA transB transBatchA=0 transBatchB=0"},
    {0},
};
