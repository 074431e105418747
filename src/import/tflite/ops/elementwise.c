// Functions of each element, and conversions.
#include <math.h>

#include "import/tflite/node.h"

static void unary(lap_tfl_node *node) {
    lap_tfl_give(node, LAP_TFL_ATEN(node, node->kind->aten, lap_tfl_input(node, 0)));
}

static void binary(lap_tfl_node *node) {
    lap_tfl_give(node, LAP_TFL_ATEN(node, node->kind->aten, lap_tfl_input(node, 0), lap_tfl_input(node, 1)));
}

static void divide(lap_tfl_node *node) {
    lap_arg mode = {lap_dtype_is_float(node->dtype) ? LAP_ARG_NONE : LAP_ARG_TEXT, .text = "trunc"};
    lap_tfl_give(node, LAP_TFL_ATEN(node, "aten::div", lap_tfl_input(node, 0), lap_tfl_input(node, 1), mode));
}

// LiteRT rounds the quotient and then takes its floor, where PyTorch takes the floor of the exact one.
static void floor_divide(lap_tfl_node *node) {
    if (!lap_dtype_is_float(node->dtype)) {
        binary(node);
        return;
    }
    lap_value quotient = LAP_TFL_ATEN(node, "aten::div", lap_tfl_input(node, 0), lap_tfl_input(node, 1));
    lap_tfl_give(node, lap_unary(node->call.graph, LAP_FN_FLOOR, quotient));
}

// (x), or (a, b) for the square of their difference.
static void square(lap_tfl_node *node) {
    lap_arg x = lap_tfl_input(node, 0);
    if (node->kind->aten)
        x = lap_tfl_arg(node, LAP_TFL_ATEN(node, node->kind->aten, x, lap_tfl_input(node, 1)));
    lap_tfl_give(node, LAP_TFL_ATEN(node, "aten::mul", x, x));
}

static void add_all(lap_tfl_node *node) {
    lap_value sum = lap_tfl_value(node, 0);
    for (size_t i = 1; i < node->call.count; i++)
        sum = LAP_TFL_ATEN(node, "aten::add", lap_tfl_arg(node, sum), lap_tfl_input(node, i));
    lap_tfl_give(node, sum);
}

// Clamping and rounding happen as the result is given.
static void give_between(lap_tfl_node *node, float low, float high) {
    node->low = low;
    node->high = high;
    lap_tfl_give(node, lap_tfl_value(node, 0));
}

static void relu(lap_tfl_node *node) {
    give_between(node, 0, INFINITY);
}

static void relu_6(lap_tfl_node *node) {
    give_between(node, 0, 6);
}

static void relu_0_to_1(lap_tfl_node *node) {
    give_between(node, 0, 1);
}

static void relu_minus_1_to_1(lap_tfl_node *node) {
    give_between(node, -1, 1);
}

static void quantize(lap_tfl_node *node) {
    give_between(node, -INFINITY, INFINITY);
}

// A weight stays as it is stored, for the layer that reads it.
static void pass_on(lap_tfl_node *node) {
    const lap_tflite_tensor *y = lap_tfl_declared_output(node, 0);
    lap_dtype dtype = lap_common_dtype(&node->call, 0, 1);
    lap_expect(&node->call,
               node->on_elements ? dtype == node->dtype
                                 : lap_dtype_is_float(dtype) && y->type == LAP_TFLITE_F32,
               "an input whose numbers its result can hold");
    lap_tfl_pass(node, *lap_arg_at(&node->call, 0));
}

static void cast(lap_tfl_node *node) {
    lap_tfl_give(node, lap_operand_arg(&node->call, 0, node->dtype));
}

// Training's simulated quantization. The range is moved so that 0 is one of its numbers.
static void fake_quant(lap_tfl_node *node) {
    enum { LOW, HIGH, BITS, IS_NARROW };
    int64_t bits = lap_tfl_int(node, BITS);
    float low = lap_tfl_float(node, LOW), high = lap_tfl_float(node, HIGH);
    if (!lap_expect(&node->call, bits >= 2 && bits <= 16 && low < high && !lap_tfl_byte(node, IS_NARROW),
                    "a range that is not narrow, and 2 to 16 bits"))
        return;
    float steps = ldexpf(1, (int)bits) - 1, scale = (high - low) / steps;
    float zero = fminf(fmaxf(roundf(-low / scale), 0), steps);
    lap_value x = lap_clamp(node->call.graph, lap_tfl_value(node, 0), -zero * scale, (steps - zero) * scale);
    lap_tfl_give(node, lap_fake_quantize(node->call.graph, x, scale));
}

static void leaky_relu(lap_tfl_node *node) {
    lap_tfl_give(node, LAP_TFL_ATEN(node, "aten::leaky_relu", lap_tfl_input(node, 0),
                                    lap_arg_real(lap_tfl_float(node, 0))));
}

static void gelu(lap_tfl_node *node) {
    lap_arg form = {LAP_ARG_TEXT, .text = lap_tfl_byte(node, 0) ? "tanh" : "none"};
    lap_tfl_give(node, LAP_TFL_ATEN(node, "aten::gelu", lap_tfl_input(node, 0), form));
}

// (x, slopes)
static void prelu(lap_tfl_node *node) {
    lap_graph *g = node->call.graph;
    lap_value x = lap_tfl_value(node, 0), is_negative = lap_with_number(&node->call, LAP_FN_LESS, x, 0);
    lap_tfl_give(node, lap_where(g, is_negative, lap_binary(g, LAP_FN_MUL, x, lap_tfl_value(node, 1)), x));
}

static void give_chosen(lap_tfl_node *node, lap_value condition) {
    lap_tfl_give(node,
                 LAP_TFL_ATEN(node, "aten::where", lap_arg_of((lap_typed_value){LAP_DTYPE_BOOL, condition}),
                              lap_tfl_input(node, 1), lap_tfl_input(node, 2)));
}

// (condition, a, b)
static void choose(lap_tfl_node *node) {
    give_chosen(node, lap_tfl_value(node, 0));
}

// The older form, in which a vector of conditions lies along the first axis.
static void choose_rows(lap_tfl_node *node) {
    lap_value condition = lap_tfl_value(node, 0);
    int rank = lap_shape_of(&node->call, lap_arg_at(&node->call, 1)).rank;
    give_chosen(node,
                condition.shape.rank == 1 ? lap_along_axis(&node->call, condition, 0, rank) : condition);
}

const lap_tfl_kind lap_tfl_elementwise_kinds[] = {
    {"ABS", unary, .aten = "aten::abs"},
    {"ADD", binary, .aten = "aten::add", .options = 11, LAP_TFL_FUSED(0)},
    {"ADD_N", .lower = add_all},
    {"ATAN2", binary, .aten = "aten::atan2"},
    {"BITWISE_XOR", binary, LAP_TFL_RAW, .aten = "aten::bitwise_xor"},
    {"CAST", cast, .role = LAP_TFL_RAW},
    {"CEIL", unary, .aten = "aten::ceil"},
    {"COS", unary, .aten = "aten::cos"},
    {"DENSIFY", pass_on, .role = LAP_TFL_RAW},
    {"DEQUANTIZE", .lower = pass_on},
    {"DIV", divide, .options = 29, LAP_TFL_FUSED(0)},
    {"ELU", unary, .aten = "aten::elu"},
    {"EQUAL", binary, .aten = "aten::eq"},
    {"EXP", unary, .aten = "aten::exp"},
    {"FAKE_QUANT", fake_quant, .options = 58},
    {"FLOOR", unary, .aten = "aten::floor"},
    {"FLOOR_DIV", floor_divide, LAP_TFL_RAW, .aten = "aten::floor_divide"},
    {"FLOOR_MOD", binary, LAP_TFL_RAW, .aten = "aten::remainder"},
    {"GELU", gelu, .options = 116},
    {"GREATER", binary, .aten = "aten::gt"},
    {"GREATER_EQUAL", binary, .aten = "aten::ge"},
    {"HARD_SWISH", unary, .aten = "aten::hardswish"},
    {"LEAKY_RELU", leaky_relu, .options = 75},
    {"LESS", binary, .aten = "aten::lt"},
    {"LESS_EQUAL", binary, .aten = "aten::le"},
    {"LOG", unary, .aten = "aten::log"},
    {"LOGICAL_AND", binary, .aten = "aten::logical_and"},
    {"LOGICAL_NOT", unary, .aten = "aten::logical_not"},
    {"LOGICAL_OR", binary, .aten = "aten::logical_or"},
    {"LOGISTIC", unary, .aten = "aten::sigmoid"},
    {"MAXIMUM", binary, LAP_TFL_MOVES, .aten = "aten::maximum"},
    {"MINIMUM", binary, LAP_TFL_MOVES, .aten = "aten::minimum"},
    {"MUL", binary, .aten = "aten::mul", .options = 21, LAP_TFL_FUSED(0)},
    {"NEG", unary, .aten = "aten::neg"},
    {"NOT_EQUAL", binary, .aten = "aten::ne"},
    {"POW", binary, .aten = "aten::pow"},
    {"PRELU", .lower = prelu},
    {"QUANTIZE", .lower = quantize},
    {"RELU", .lower = relu},
    {"RELU6", .lower = relu_6},
    {"RELU_0_TO_1", .lower = relu_0_to_1},
    {"RELU_N1_TO_1", .lower = relu_minus_1_to_1},
    {"RIGHT_SHIFT", binary, LAP_TFL_RAW, .aten = "aten::bitwise_right_shift"},
    {"ROUND", unary, .aten = "aten::round"},
    {"RSQRT", unary, .aten = "aten::rsqrt"},
    {"SELECT", choose_rows, .role = LAP_TFL_MOVES},
    {"SELECT_V2", choose, .role = LAP_TFL_MOVES},
    {"SIGN", unary, .aten = "aten::sign"},
    {"SIN", unary, .aten = "aten::sin"},
    {"SQRT", unary, .aten = "aten::sqrt"},
    {"SQUARE", .lower = square},
    {"SQUARED_DIFFERENCE", square, .aten = "aten::sub"},
    {"SUB", binary, .aten = "aten::sub", .options = 28, LAP_TFL_FUSED(0)},
    {"TANH", unary, .aten = "aten::tanh"},
    {0},
};
