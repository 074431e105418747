// Activations that take settings. The plain ones are in unary.c, and those that clamp in logic.c.
#include <string.h>

#include "import/ops/aten/common.h"

static lap_typed_value float_arg(lap_call *call) {
    lap_dtype dtype = lap_floating(lap_common_dtype(call, 0, 1));
    return (lap_typed_value){dtype, lap_operand_arg(call, 0, dtype)};
}

// (x, approximation)
static void gelu(lap_call *call) {
    lap_typed_value x = float_arg(call);
    const lap_arg *kind = lap_arg_at(call, 1);
    bool exact = kind->kind != LAP_ARG_TEXT || strcmp(kind->text, "none") == 0;
    lap_expect(call, exact || strcmp(kind->text, "tanh") == 0, "the approximation none or tanh");
    lap_give_narrowed(call, x.dtype, lap_unary(call->graph, exact ? LAP_FN_GELU : LAP_FN_GELU_TANH, x.value));
}

static void give_by_sign(lap_call *call, lap_typed_value x, lap_value negative, lap_value positive) {
    lap_value is_negative = lap_with_number(call, LAP_FN_LESS, x.value, 0);
    lap_give_narrowed(call, x.dtype, lap_where(call->graph, is_negative, negative, positive));
}

// (x, slope)
static void leaky_relu(lap_call *call) {
    lap_typed_value x = float_arg(call);
    give_by_sign(call, x, lap_scaled(call, x.value, lap_real_arg(call, 1, 0.01), 0), x.value);
}

// (x, alpha, scale, input scale)
static void elu(lap_call *call) {
    lap_graph *graph = call->graph;
    lap_typed_value x = float_arg(call);
    double alpha = lap_real_arg(call, 1, 1), scale = lap_real_arg(call, 2, 1);
    double input_scale = lap_real_arg(call, 3, 1);
    lap_value inner = input_scale == 1 ? x.value : lap_scaled(call, x.value, input_scale, 0);
    lap_value negative = lap_scaled(call, lap_unary(graph, LAP_FN_EXPM1, inner), alpha * scale, 0);
    give_by_sign(call, x, negative, scale == 1 ? x.value : lap_scaled(call, x.value, scale, 0));
}

// (x, threshold)
static void hardshrink(lap_call *call) {
    lap_typed_value x = float_arg(call);
    lap_value small = lap_with_number(call, LAP_FN_LESS_EQUAL, lap_unary(call->graph, LAP_FN_ABS, x.value),
                                      lap_rounded(lap_real_arg(call, 1, 0.5), x.dtype));
    lap_give(call, x.dtype, lap_where(call->graph, small, lap_number(call, x.value.type, 0), x.value));
}

static void hardsigmoid(lap_call *call) {
    lap_typed_value x = float_arg(call);
    lap_value line = lap_scaled(call, x.value, 1.0 / 6, 0.5);
    lap_give_narrowed(call, x.dtype, lap_limited(call, line, 0, 1));
}

const lap_operator lap_activation_operators[] = {
    {"aten::elu", elu, 0},
    {"aten::gelu", gelu, 0},
    {"aten::hardshrink", hardshrink, 0},
    {"aten::hardsigmoid", hardsigmoid, 0},
    {"aten::leaky_relu", leaky_relu, 0},
    {0},
};
