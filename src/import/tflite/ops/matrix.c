// Products of matrices.
#include "import/tflite/node.h"

// (x, weight [n, k], bias?)
static void fully_connected(lap_tfl_node *node) {
    enum { WEIGHTS_FORMAT = 1, KEEPS_AXES };
    lap_call *call = &node->call;
    lap_value x = lap_tfl_value(node, 0);
    lap_arg weight = lap_tfl_weight(node, 1, 0);
    int64_t width = lap_shape_of(call, &weight).size[1], count = (int64_t)lap_shape_elements(&x.shape);
    lap_expect(call, !lap_tfl_byte(node, WEIGHTS_FORMAT), "weights that are not shuffled");
    lap_expect(call, lap_dtype_is_float(node->dtype), "tensors that are floats or quantized");
    if (!lap_expect(call, width > 0 && count % width == 0, "an input with rows as wide as its weight") ||
        !width)
        return;
    if (!lap_tfl_byte(node, KEEPS_AXES)) x = lap_reshape(call->graph, x, LAP_SHAPE(count / width, width));
    lap_tfl_give(
        node, LAP_TFL_ATEN(node, "aten::linear", lap_arg_computed(x), weight, lap_tfl_bias(node, 2, 0, 1)));
}

// A constant stays one through this view, so that it can become a linear layer's matrix.
static lap_arg transposed(lap_tfl_node *node, lap_arg x) {
    lap_arg args[] = {x, lap_arg_integer(-2), lap_arg_integer(-1)};
    lap_call inner = {
        node->call.importer, node->call.graph, NULL, args, 3, .dtypes = {lap_promote(&node->call, &x, 1)}};
    lap_call_operator(&inner, "aten::transpose");
    return inner.results[0];
}

// (a, b), either of which may be transposed.
static void batch_matmul(lap_tfl_node *node) {
    lap_arg operands[] = {lap_tfl_input(node, 0), lap_tfl_weight(node, 1, 0)};
    for (int i = 0; i < 2; i++)
        if (lap_tfl_byte(node, i)) operands[i] = transposed(node, operands[i]);
    lap_tfl_give(node, LAP_TFL_ATEN(node, "aten::matmul", operands[0], operands[1]));
}

const lap_tfl_kind lap_tfl_matrix_kinds[] = {
    {"BATCH_MATMUL", batch_matmul, .options = 101},
    {"FULLY_CONNECTED", fully_connected, .options = 8, LAP_TFL_FUSED(0)},
    {0},
};
