// Reductions, and the normalizations that are built on them.
#include <math.h>

#include "base/arith.h"
#include "import/tflite/node.h"

static const lap_arg no = {.kind = LAP_ARG_BOOL}, yes = {.kind = LAP_ARG_BOOL, .integer = 1};
static const lap_arg last_axis = {.kind = LAP_ARG_INTEGER, .integer = -1};

// (x, axes). Unlike in ATen, no axes means none.
static void reduce(lap_tfl_node *node) {
    lap_shape axes = lap_tfl_sizes(node, 1);
    lap_tfl_give(node, axes.rank == 0 ? lap_tfl_value(node, 0)
                                      : LAP_TFL_ATEN(node, node->kind->aten, lap_tfl_input(node, 0),
                                                     lap_arg_integers(&node->call, axes),
                                                     lap_tfl_byte(node, 0) ? yes : no));
}

// (x, axis)
static void extreme_index(lap_tfl_node *node) {
    lap_tfl_give(node,
                 LAP_TFL_ATEN(node, node->kind->aten, lap_tfl_input(node, 0), lap_tfl_input(node, 1), no));
}

// (x, k)
static void top_k(lap_tfl_node *node) {
    lap_call inner = node->call;
    inner.dtypes[0] = node->dtype;
    inner.dtypes[1] = LAP_DTYPE_I32;
    inner.count = LAP_MIN(inner.count, 2);
    lap_call_operator(&inner, "aten::topk");
    for (int i = 0; i < 2; i++) lap_tfl_give(node, lap_as_typed(&node->call, &inner.results[i]).value);
}

// (x, axis)
static void cumsum(lap_tfl_node *node) {
    enum { IS_EXCLUSIVE, IS_REVERSED };
    lap_call *call = &node->call;
    lap_value x = lap_tfl_value(node, 0);
    int axis = lap_axis_arg(call, 1, 0, x.shape.rank);
    bool is_reversed = lap_tfl_byte(node, IS_REVERSED);
    if (is_reversed) x = LAP_TFL_ATEN(node, "aten::flip", lap_tfl_arg(node, x), lap_arg_integer(axis));
    lap_value y = LAP_TFL_ATEN(node, "aten::cumsum", lap_tfl_arg(node, x), lap_arg_integer(axis));
    int64_t kept = x.shape.size[axis] - 1;
    if (lap_tfl_byte(node, IS_EXCLUSIVE) && kept >= 0) {
        lap_value sums = y;
        y = lap_tfl_zeros(call, y.type, y.shape);
        lap_copy_into(call->graph, lap_slice(call->graph, y, axis, 1, kept),
                      lap_slice(call->graph, sums, axis, 0, kept));
    }
    if (is_reversed) y = LAP_TFL_ATEN(node, "aten::flip", lap_tfl_arg(node, y), lap_arg_integer(axis));
    lap_tfl_give(node, y);
}

static void softmax(lap_tfl_node *node) {
    lap_value x = lap_tfl_value(node, 0);
    float beta = lap_tfl_float(node, 0);
    if (beta != 1) x = lap_scaled(&node->call, x, beta, 0);
    lap_tfl_give(node, LAP_TFL_ATEN(node, "aten::_softmax", lap_tfl_arg(node, x), last_axis));
}

static void log_softmax(lap_tfl_node *node) {
    lap_tfl_give(node, LAP_TFL_ATEN(node, "aten::_log_softmax", lap_tfl_input(node, 0), last_axis));
}

static void l2_normalize(lap_tfl_node *node) {
    lap_graph *g = node->call.graph;
    lap_value x = lap_tfl_value(node, 0);
    lap_value sums = lap_reduce(g, LAP_REDUCE_SUM, lap_binary(g, LAP_FN_MUL, x, x), x.shape.rank - 1);
    lap_value norms = lap_clamp(g, lap_unary(g, LAP_FN_SQRT, sums), 1e-6F, INFINITY);
    lap_tfl_give(node, lap_binary(g, LAP_FN_DIV, x, norms));
}

// Each element is divided by a power of the sum of the squares in the channels around it.
static void normalize_locally(lap_tfl_node *node) {
    enum { RADIUS, BIAS, ALPHA, BETA };
    lap_call *call = &node->call;
    lap_graph *g = call->graph;
    lap_value x = lap_tfl_value(node, 0);
    lap_arg squares = lap_tfl_arg(node, lap_binary(g, LAP_FN_MUL, x, x));
    int64_t radius = lap_tfl_int(node, RADIUS);
    lap_value padded = LAP_TFL_ATEN(node, "aten::constant_pad_nd", squares,
                                    lap_arg_integers(call, LAP_SHAPE(radius, radius)));
    lap_value windows = LAP_TFL_ATEN(node, "aten::unfold", lap_tfl_arg(node, padded), last_axis,
                                     lap_arg_integer(2 * radius + 1));
    lap_value sums = LAP_TFL_ATEN(node, "aten::sum", lap_tfl_arg(node, windows), last_axis, no);
    sums = lap_scaled(call, sums, lap_tfl_float(node, ALPHA), lap_tfl_float(node, BIAS));
    lap_value factors = lap_with_number(call, LAP_FN_POW, sums, -lap_tfl_float(node, BETA));
    lap_tfl_give(node, lap_binary(g, LAP_FN_MUL, x, factors));
}

const lap_tfl_kind lap_tfl_reduction_kinds[] = {
    {"ARG_MAX", extreme_index, .aten = "aten::argmax"},
    {"ARG_MIN", extreme_index, .aten = "aten::argmin"},
    {"CUMSUM", cumsum, .options = 102},
    {"L2_NORMALIZATION", l2_normalize, .options = 12, LAP_TFL_FUSED(0)},
    {"LOCAL_RESPONSE_NORMALIZATION", normalize_locally, .options = 13},
    {"LOG_SOFTMAX", .lower = log_softmax},
    {"MEAN", reduce, .aten = "aten::mean", .options = 27},
    {"REDUCE_ALL", reduce, .aten = "aten::all", .options = 27},
    {"REDUCE_ANY", reduce, .aten = "aten::any", .options = 27},
    {"REDUCE_MAX", reduce, .aten = "aten::amax", .options = 27},
    {"REDUCE_MIN", reduce, .aten = "aten::amin", .options = 27},
    {"REDUCE_PROD", reduce, .aten = "aten::prod", .options = 27},
    {"SOFTMAX", softmax, .options = 9},
    {"SUM", reduce, .aten = "aten::sum", .options = 27},
    {"TOPK_V2", top_k, .role = LAP_TFL_MOVES},
    {0},
};
