// Operators that compute each element by itself.
#include <math.h>
#include <string.h>

#include "import/onnx/node.h"
#include "import/ops/aten/convolution.h"

static lap_arg text(const char *text) {
    return (lap_arg){.kind = LAP_ARG_TEXT, .text = text};
}

static lap_arg first(lap_call *call) {
    return lap_onnx_input(call, 0);
}

static lap_arg real(lap_call *call, const char *name, double fallback) {
    return lap_arg_real(lap_onnx_real(call, name, fallback));
}

// The target takes the same arguments. The variant is how many there may be.
static void direct(lap_call *call) {
    const lap_onnx_operator *op = lap_onnx_call_of(call)->op;
    if (!lap_expect(call, call->count <= (size_t)op->variant, "fewer inputs")) return;
    lap_dtype dtype = call->dtypes[0];
    lap_onnx_give(call, lap_onnx_shared(call, op->target, dtype, dtype, call->args, call->count).results[0]);
}

// Whether input `index` is a float convolution's result that nothing else reads, and the other has a constant
// for each of its channels.
static bool adjusts_convolution(lap_call *call, size_t index, lap_node *convolution) {
    const lap_onnx_call *onnx = lap_onnx_call_of(call);
    const lap_arg *x = lap_arg_at(call, index), *other = lap_arg_at(call, 1 - index);
    if (call->dtypes[0] != LAP_DTYPE_F32 || x->kind != LAP_ARG_TYPED || other->kind != LAP_ARG_STORED ||
        onnx->program->usages[onnx->node->inputs[index]].reads != 1)
        return false;
    const lap_shape *shape = &x->typed.value.shape, *own = &other->stored.shape;
    int channels = own->rank - shape->rank + 1;
    int64_t count = (int64_t)lap_shape_elements(own);
    return own->rank <= shape->rank &&
           (count == 1 || (channels >= 0 && own->size[channels] == count && count == shape->size[1])) &&
           lap_find_convolution(call, x->typed.value, convolution) &&
           !convolution->inputs[0].storage->quant.scale;
}

// Paddle and TensorFlow export a convolution's bias, and sometimes its batch norm, as nodes of their own.
static void add_or_multiply(lap_call *call) {
    lap_graph *g = call->graph;
    lap_node node;
    size_t index = 0;
    while (call->count == 2 && index < 2 && !adjusts_convolution(call, index, &node)) index++;
    if (call->count != 2 || index == 2) {
        direct(call);
        return;
    }
    lap_value bias = node.inputs[2], zero = lap_number(call, LAP_F32, 0);
    lap_value numbers = lap_expand(g, lap_flattened(call, lap_floats_arg(call, 1 - index)), bias.shape);
    lap_value y =
        strcmp(call->op->name, "Mul") == 0
            ? lap_convolve_scaled(call, &node, numbers, zero)
            : lap_convolve(g, node.inputs[0], node.inputs[1], lap_binary(g, LAP_FN_ADD, bias, numbers),
                           node.convolution, &node.output.shape.size[2]);
    lap_onnx_give_moved(call, lap_reshape(g, y, lap_onnx_input_shape(call, index)));
}

static void test(lap_call *call) {
    lap_onnx_set_type(call, LAP_ONNX_BOOL);
    direct(call);
}

static void where(lap_call *call) {
    lap_onnx_set_type(call, lap_onnx_input_type(call, 1));
    direct(call);
}

// Any number of inputs. The variant takes their mean.
static void fold(lap_call *call) {
    const lap_onnx_operator *op = lap_onnx_call_of(call)->op;
    lap_arg y = first(call);
    lap_expect(call, y.kind != LAP_ARG_NONE, "an input");
    for (size_t i = 1; i < call->count; i++) y = LAP_SHARED(call, op->target, y, call->args[i]);
    lap_onnx_give(call,
                  op->variant ? LAP_SHARED(call, "aten::div", y, lap_arg_integer((int64_t)call->count)) : y);
}

static void divide(lap_call *call) {
    lap_arg rounding = lap_dtype_is_float(call->dtypes[0]) ? (lap_arg){0} : text("trunc");
    lap_onnx_give(call, LAP_SHARED(call, "aten::div", first(call), lap_onnx_input(call, 1), rounding));
}

// f32 would round an integer's power.
static void power(lap_call *call) {
    lap_arg exponent = lap_onnx_input(call, 1);
    if (!lap_dtype_is_float(call->dtypes[0]) && lap_dtype_is_float(lap_promote(call, &exponent, 1)))
        exponent = lap_arg_computed(lap_operand(call, &exponent, LAP_DTYPE_F64));
    lap_arg base = lap_promote(call, &exponent, 1) == LAP_DTYPE_F64
                       ? lap_arg_computed(lap_operand_arg(call, 0, LAP_DTYPE_F64))
                       : first(call);
    lap_onnx_give(call, LAP_SHARED(call, "aten::pow", base, exponent));
}

static void modulo(lap_call *call) {
    const char *name = lap_onnx_integer(call, "fmod", 0) ? "aten::fmod" : "aten::remainder";
    lap_onnx_give(call, LAP_SHARED(call, name, first(call), lap_onnx_input(call, 1)));
}

static void shift(lap_call *call) {
    const char *name = lap_onnx_choice(call, "direction") ? "aten::__rshift__" : "aten::__lshift__";
    lap_onnx_give(call, LAP_SHARED(call, name, first(call), lap_onnx_input(call, 1)));
}

static void is_infinite(lap_call *call) {
    lap_graph *g = call->graph;
    lap_value x = lap_floats_arg(call, 0), y = lap_expand(g, lap_integer(call, 0), x.shape);
    if (lap_onnx_integer(call, "detect_positive", 1)) y = lap_with_number(call, LAP_FN_EQUAL, x, INFINITY);
    if (lap_onnx_integer(call, "detect_negative", 1))
        y = lap_binary(g, LAP_FN_OR, y, lap_with_number(call, LAP_FN_EQUAL, x, -INFINITY));
    lap_onnx_set_type(call, LAP_ONNX_BOOL);
    lap_onnx_give_moved(call, y);
}

// From an attribute or an input. As a number, a clamp can join the layer before it.
static lap_arg bound(lap_call *call, const char *name, size_t index) {
    if (lap_onnx_attribute_of(call, name, LAP_ONNX_REAL)) return real(call, name, 0);
    lap_arg given = lap_onnx_stored(call, lap_onnx_input(call, index));
    return given.kind ? lap_onnx_reshaped(call, given, (lap_shape){0}) : given;
}

static void clip(lap_call *call) {
    lap_arg low = bound(call, "min", 1), high = bound(call, "max", 2);
    lap_onnx_give(call, LAP_SHARED(call, "aten::clamp", first(call), low, high));
}

static void cast(lap_call *call) {
    lap_onnx_type to =
        call->op->variant ? lap_onnx_input_type(call, 1) : lap_onnx_type_of(lap_onnx_integer(call, "to", 0));
    if (to == lap_onnx_input_type(call, 0))
        lap_onnx_give_value(call, lap_onnx_call_of(call)->inputs[0]);
    else
        lap_onnx_give_as(
            call, to, lap_onnx_convert(call, lap_arg_at(call, 0), to, lap_onnx_integer(call, "saturate", 1)));
}

static void leaky_relu(lap_call *call) {
    lap_onnx_give(call, LAP_SHARED(call, "aten::leaky_relu", first(call), real(call, "alpha", 0.01)));
}

static void parametric_relu(lap_call *call) {
    lap_arg x = first(call), scaled = LAP_SHARED(call, "aten::mul", x, lap_onnx_input(call, 1));
    lap_arg is_negative = LAP_SHARED_AS(call, LAP_DTYPE_BOOL, "aten::lt", x, lap_arg_integer(0));
    lap_onnx_give(call, LAP_SHARED(call, "aten::where", is_negative, scaled, x));
}

enum { ELU, SELU, CELU };

static void elu(lap_call *call) {
    int kind = call->op->variant;
    double alpha = lap_onnx_real(call, "alpha", kind == SELU ? 1.67326319 : 1);
    lap_arg scale = real(call, "gamma", kind == SELU ? 1.05070102 : 1);
    lap_onnx_give(call, LAP_SHARED(call, "aten::elu", first(call), lap_arg_real(alpha), scale,
                                   lap_arg_real(kind == CELU ? 1 / alpha : 1)));
}

static void hard_sigmoid(lap_call *call) {
    lap_value line = lap_scaled(call, lap_floats_arg(call, 0), lap_onnx_real(call, "alpha", 0.2),
                                lap_onnx_real(call, "beta", 0.5));
    lap_onnx_give_computed(call, lap_limited(call, line, 0, 1));
}

static void thresholded_relu(lap_call *call) {
    lap_arg passes = LAP_SHARED_AS(call, LAP_DTYPE_BOOL, "aten::gt", first(call), real(call, "alpha", 1));
    lap_onnx_give(call, LAP_SHARED(call, "aten::where", passes, first(call), lap_arg_integer(0)));
}

static void shrink(lap_call *call) {
    lap_graph *g = call->graph;
    lap_value x = lap_floats_arg(call, 0);
    lap_value is_small = lap_with_number(call, LAP_FN_LESS_EQUAL, lap_unary(g, LAP_FN_ABS, x),
                                         lap_onnx_real(call, "lambd", 0.5));
    lap_value bias = lap_scaled(call, lap_unary(g, LAP_FN_SIGN, x), lap_onnx_real(call, "bias", 0), 0);
    lap_value moved = lap_binary(g, LAP_FN_SUB, x, bias);
    lap_onnx_give_computed(call, lap_where(g, is_small, lap_number(call, x.type, 0), moved));
}

// log(1 + exp(x)), in a form that cannot overflow. The variant is Mish.
static void softplus(lap_call *call) {
    lap_graph *g = call->graph;
    lap_value x = lap_floats_arg(call, 0), y = lap_unary(g, LAP_FN_NEG, lap_unary(g, LAP_FN_ABS, x));
    y = lap_unary(g, LAP_FN_LOG1P, lap_unary(g, LAP_FN_EXP, y));
    y = lap_binary(g, LAP_FN_ADD, y, lap_limited(call, x, 0, INFINITY));
    lap_onnx_give_computed(
        call, call->op->variant ? lap_binary(g, LAP_FN_MUL, x, lap_unary(g, LAP_FN_TANH, y)) : y);
}

static void softsign(lap_call *call) {
    lap_value x = lap_floats_arg(call, 0);
    lap_value divisor = lap_scaled(call, lap_unary(call->graph, LAP_FN_ABS, x), 1, 1);
    lap_onnx_give_computed(call, lap_binary(call->graph, LAP_FN_DIV, x, divisor));
}

enum { GATED = 1, BIASED = 2, WITH_TANH = 4, QUICK = 8 };

static void give_gated(lap_call *call, lap_value y) {
    if (call->op->variant & GATED) y = lap_binary(call->graph, LAP_FN_MUL, y, lap_floats_arg(call, 1));
    lap_onnx_give_computed(call, y);
}

static void swish(lap_call *call) {
    lap_graph *g = call->graph;
    lap_value x = lap_floats_arg(call, 0);
    double alpha = lap_onnx_real(call, "alpha", call->op->variant & QUICK ? 1.702 : 1);
    give_gated(call, alpha == 1 ? lap_unary(g, LAP_FN_SILU, x)
                                : lap_binary(g, LAP_FN_MUL, x,
                                             lap_unary(g, LAP_FN_SIGMOID, lap_scaled(call, x, alpha, 0))));
}

static void gelu(lap_call *call) {
    lap_value x = lap_floats_arg(call, 0);
    if (call->op->variant & BIASED && lap_has_arg(call, 1))
        x = lap_binary(call->graph, LAP_FN_ADD, x, lap_floats_arg(call, 1));
    bool with_tanh = call->op->variant & WITH_TANH || lap_onnx_choice(call, "approximate");
    give_gated(call, lap_unary(call->graph, with_tanh ? LAP_FN_GELU_TANH : LAP_FN_GELU, x));
}

// clang-format off
#define UNARY(name, function) {name, direct, .target = "aten::" function, .variant = 1}
#define BINARY(name, function) {name, direct, .target = "aten::" function, .variant = 2}
#define TEST(name, function, inputs) {name, test, .target = "aten::" function, .variant = (inputs)}
// clang-format on

const lap_onnx_operator lap_onnx_elementwise_operators[] = {
    UNARY("Abs", "abs"),
    UNARY("Acos", "acos"),
    UNARY("Acosh", "acosh"),
    UNARY("Asin", "asin"),
    UNARY("Asinh", "asinh"),
    UNARY("Atan", "atan"),
    UNARY("Atanh", "atanh"),
    UNARY("BitwiseNot", "bitwise_not"),
    UNARY("Ceil", "ceil"),
    UNARY("Cos", "cos"),
    UNARY("Cosh", "cosh"),
    UNARY("Erf", "erf"),
    UNARY("Exp", "exp"),
    UNARY("Expm1", "expm1"),
    UNARY("Floor", "floor"),
    UNARY("HardSwish", "hardswish"),
    UNARY("Log", "log"),
    UNARY("Log1p", "log1p"),
    UNARY("Neg", "neg"),
    UNARY("Reciprocal", "reciprocal"),
    UNARY("Relu", "relu"),
    UNARY("Round", "round"),
    UNARY("Sigmoid", "sigmoid"),
    UNARY("Sign", "sign"),
    UNARY("Sin", "sin"),
    UNARY("Sinh", "sinh"),
    UNARY("Sqrt", "sqrt"),
    UNARY("Tan", "tan"),
    UNARY("Tanh", "tanh"),
    BINARY("BitwiseAnd", "bitwise_and"),
    BINARY("BitwiseOr", "bitwise_or"),
    BINARY("BitwiseXor", "bitwise_xor"),
    BINARY("Sub", "sub"),
    TEST("And", "logical_and", 2),
    TEST("Equal", "eq", 2),
    TEST("Greater", "gt", 2),
    TEST("GreaterOrEqual", "ge", 2),
    TEST("IsNaN", "isnan", 1),
    TEST("Less", "lt", 2),
    TEST("LessOrEqual", "le", 2),
    TEST("Not", "logical_not", 1),
    TEST("Or", "logical_or", 2),
    TEST("Xor", "logical_xor", 2),
    {"Add", add_or_multiply, .target = "aten::add", .variant = 2},
    {"BitShift", shift, .attributes = "direction=LEFT|RIGHT"},
    {"Cast", cast, .attributes = "to saturate round_mode"},
    {"CastLike", cast, "saturate round_mode", .variant = true},
    {"Celu", elu, "alpha", .variant = CELU},
    {"Clip", clip, .attributes = "min max"},
    {"Div", divide, .attributes = ""},
    {"Elu", elu, "alpha", .variant = ELU},
    {"GeGLU", gelu, "approximate=none|tanh", .variant = GATED},
    {"Gelu", gelu, .attributes = "approximate=none|tanh"},
    {"HardSigmoid", hard_sigmoid, .attributes = "alpha beta"},
    {"IsInf", is_infinite, .attributes = "detect_negative detect_positive"},
    {"LeakyRelu", leaky_relu, .attributes = "alpha"},
    {"Max", fold, .target = "aten::maximum"},
    {"Mean", fold, .target = "aten::add", .variant = true},
    {"Min", fold, .target = "aten::minimum"},
    {"Mish", softplus, .variant = true},
    {"Mod", modulo, .attributes = "fmod"},
    {"Mul", add_or_multiply, .target = "aten::mul", .variant = 2},
    {"PRelu", parametric_relu, .attributes = ""},
    {"Pow", power, .attributes = ""},
    {"Selu", elu, "alpha gamma", .variant = SELU},
    {"Shrink", shrink, .attributes = "bias lambd"},
    {"Softplus", softplus, .attributes = ""},
    {"Softsign", softsign, .attributes = ""},
    {"Sum", fold, .target = "aten::add"},
    {"SwiGLU", swish, "alpha", .variant = GATED},
    {"Swish", swish, .attributes = "alpha"},
    {"ThresholdedRelu", thresholded_relu, .attributes = "alpha"},
    {"Where", where, .target = "aten::where", .variant = 3},
    {"com.microsoft.BiasGelu", gelu, .variant = BIASED},
    {"com.microsoft.FastGelu", gelu, .variant = BIASED | WITH_TANH},
    {"com.microsoft.Gelu", gelu, .attributes = ""},
    {"com.microsoft.QuickGelu", swish, "alpha", .variant = QUICK},
    {0},
};
