// Operators on statically quantized activations. Each dequantizes its inputs, computes in f32, and quantizes
// its result.
#include <math.h>
#include <string.h>

#include "base/arith.h"
#include "import/ops/quantized/affine.h"
#include "import/ops/quantized/matrix.h"
#include "import/ops/quantized/params.h"

// The arguments of linear layers and convolutions. Zero points follow the scales of activations.
enum {
    INPUT,
    INPUT_SCALE,
    WEIGHT = 3,
    WEIGHT_SUMS,
    WEIGHT_SCALES,
    OUTPUT_SCALE,
    BIAS = 8,
    KERNEL,
    STRIDE,
    PADDING
};

// Variants. An operator with a float result lacks the output's scale and zero point.
enum { PLAIN, DEPTHWISE, TRANSPOSED, FLOAT_RESULT };

static const lap_code_range int8_range = {INT8_MIN, INT8_MAX};

// Dequantizes an input. One that comes as floats is quantized first.
static lap_value activation(lap_call *call, size_t index, size_t scale_index) {
    lap_value x = lap_typed_arg(call, index).value;
    lap_quant_values quant = lap_quant_values_arg(call, scale_index);
    return lap_from_codes(call, x.type == LAP_F32 ? lap_to_codes(call, x, quant, int8_range) : x, quant);
}

static void give_codes(lap_call *call, lap_value y, size_t scale_index) {
    lap_give(call, LAP_DTYPE_I8, lap_to_codes(call, y, lap_quant_values_arg(call, scale_index), int8_range));
}

// Of an argument from the bias on.
static size_t place(const lap_call *call, size_t index) {
    return call->op->variant == FLOAT_RESULT ? index - 2 : index;
}

static void give_activated(lap_call *call, lap_value y, size_t name_index) {
    const lap_arg *name = lap_arg_at(call, name_index);
    if (name->kind == LAP_ARG_TEXT && strcmp(name->text, "none") != 0) {
        lap_expect(call, strcmp(name->text, "relu") == 0, "the activation none or relu");
        y = lap_clamp(call->graph, y, 0, INFINITY);
    }
    if (call->op->variant == FLOAT_RESULT)
        lap_give(call, LAP_DTYPE_F32, y);
    else
        give_codes(call, y, OUTPUT_SCALE);
}

static void linear(lap_call *call) {
    const lap_arg *codes = lap_arg_at(call, WEIGHT), *scales = lap_arg_at(call, WEIGHT_SCALES);
    lap_value x = activation(call, INPUT, INPUT_SCALE);
    if (!lap_expect(call, codes->kind == LAP_ARG_STORED && scales->kind == LAP_ARG_STORED && x.shape.rank > 0,
                    "an input with an axis, and a constant weight and scales"))
        return;
    lap_quantized weight = {.codes = codes->stored,
                            .bits = 8,
                            .columns = x.shape.size[x.shape.rank - 1],
                            .scales = scales->stored};
    lap_value bias = lap_float_arg(call, place(call, BIAS));
    give_activated(call, lap_apply_matrix(call, x, lap_quantized_matrix(call, &weight), bias),
                   place(call, BIAS + 1));
}

// As ATen has it. The file has [H, W, O] for a depthwise filter, and otherwise [O, H * W * C / groups],
// padded.
static lap_value filter(lap_call *call, int64_t channels, int64_t groups) {
    lap_graph *g = call->graph;
    lap_value w = lap_float_arg(call, WEIGHT), scales = lap_float_arg(call, WEIGHT_SCALES);
    if (call->op->variant == DEPTHWISE) {
        w = lap_binary(g, LAP_FN_MUL, w, lap_slice(g, scales, 0, 0, w.shape.size[2]));
        w = lap_reshape(g, w, LAP_SHAPE(1, w.shape.size[0], w.shape.size[1], w.shape.size[2]));
        return lap_permute(g, w, (int[LAP_MAX_RANK]){3, 0, 1, 2});
    }
    lap_shape kernel = lap_integers_arg(call, place(call, KERNEL));
    int64_t height = kernel.size[0], width = kernel.size[1], outputs = w.shape.size[0], taps;
    bool valid = groups > 0 && outputs % groups == 0 && LAP_MUL(height, width, &taps) &&
                 LAP_MUL(taps, channels / groups, &taps);
    if (!lap_expect(call, valid, "a kernel size and groups that suit its weight") || !valid)
        return (lap_value){0};
    lap_shape grouped = LAP_SHAPE(groups, outputs / groups, height, width, channels / groups);
    w = lap_reshape(g, lap_slice(g, w, 1, 0, taps), grouped);
    // The groups of a transposed convolution share their scales.
    bool transposed = call->op->variant == TRANSPOSED;
    lap_shape scale_shape = LAP_SHAPE(transposed ? 1 : groups, outputs / groups, 1, 1, 1);
    scales = lap_slice(g, scales, 0, 0, transposed ? outputs / groups : outputs);
    w = lap_binary(g, LAP_FN_MUL, w, lap_reshape(g, scales, scale_shape));
    if (transposed)
        return lap_reshape(g, lap_permute(g, w, (int[LAP_MAX_RANK]){0, 4, 1, 2, 3}),
                           LAP_SHAPE(channels, outputs / groups, height, width));
    return lap_reshape(g, lap_permute(g, w, (int[LAP_MAX_RANK]){0, 1, 4, 2, 3}),
                       LAP_SHAPE(outputs, channels / groups, height, width));
}

static lap_arg floats(lap_value value) {
    return value.storage ? lap_arg_of((lap_typed_value){LAP_DTYPE_F32, value}) : (lap_arg){0};
}

// After the padding come a transposed convolution's output padding, the dilation, groups and the activation.
static void convolution(lap_call *call) {
    bool transposed = call->op->variant == TRANSPOSED;
    size_t padding = place(call, PADDING), dilation = padding + 1 + transposed;
    int64_t groups = lap_integer_arg(call, dilation + 1, 1);
    lap_value x = activation(call, INPUT, INPUT_SCALE), w = filter(call, x.shape.size[1], groups);
    lap_value bias = lap_float_arg(call, place(call, BIAS));
    if (!lap_expect(call, x.shape.rank == 4, "an input [N, C, H, W]")) return;
    if (!transposed)
        lap_set_weight_quant_params(call, w, 0, lap_arg_at(call, WEIGHT), lap_arg_at(call, WEIGHT_SCALES),
                                    &(lap_arg){0});
    if (bias.storage)
        bias = lap_slice(call->graph, bias, 0, 0, transposed ? w.shape.size[1] * groups : w.shape.size[0]);
    lap_arg output_padding =
        transposed ? *lap_arg_at(call, padding + 1) : lap_arg_integers(call, LAP_SHAPE(0, 0));
    lap_typed_value y = LAP_LOWER(call, "aten::convolution", LAP_DTYPE_F32, floats(x), floats(w),
                                  floats(bias), *lap_arg_at(call, place(call, STRIDE)),
                                  *lap_arg_at(call, padding), *lap_arg_at(call, dilation),
                                  lap_arg_integer(transposed), output_padding, lap_arg_integer(groups));
    give_activated(call, y.value, dilation + 2);
}

// (a, b, the scale and zero point of a, of b and of the result, alpha)
static void add(lap_call *call) {
    lap_value b = activation(call, 1, 4);
    float alpha = (float)lap_real_arg(call, 8, 1);
    if (alpha != 1) b = lap_affine(call->graph, b, alpha, 0);
    give_codes(call, lap_binary(call->graph, LAP_FN_ADD, activation(call, 0, 2), b), 6);
}

// (a, ..., b, ..., ...), where the dots are a scale, a zero point, and the lowest and highest code
static void add_in_range(lap_call *call) {
    lap_value a = activation(call, 0, 1),
              sum = lap_binary(call->graph, LAP_FN_ADD, a, activation(call, 5, 6));
    lap_quant_values quant = lap_quant_values_arg(call, 10);
    lap_give(call, call->dtypes[0],
             lap_to_codes(call, sum, quant, lap_code_range_arg(call, 12, call->dtypes[0])));
}

// (x, the scale and zero point of x and of the result)
static void relu(lap_call *call) {
    give_codes(call, lap_clamp(call->graph, activation(call, 0, 1), 0, INFINITY), 3);
}

// (x, its scale and zero point, the result's inverse scale and zero point, factor)
static void pixel_shuffle(lap_call *call) {
    lap_typed_value y = LAP_LOWER(call, "aten::pixel_shuffle", LAP_DTYPE_F32, floats(activation(call, 0, 1)),
                                  *lap_arg_at(call, 5));
    lap_quant_values quant = lap_quant_values_arg(call, 3);
    quant.scale = lap_unary(call->graph, LAP_FN_RECIPROCAL, quant.scale);
    lap_give(call, LAP_DTYPE_I8, lap_to_codes(call, y.value, quant, int8_range));
}

const lap_operator lap_static_operators[] = {
    {"et_vk::linear_q8ta_q8csw", linear, FLOAT_RESULT},
    {"et_vk::q8ta_linear", linear, PLAIN},
    {"et_vk::q8ta_linear_gemv", linear, PLAIN},
    {"et_vk::conv2d_q8ta_q8csw", convolution, FLOAT_RESULT},
    {"et_vk::q8ta_conv2d", convolution, PLAIN},
    {"et_vk::q8ta_conv2d_pw", convolution, PLAIN},
    {"et_vk::q8ta_conv2d_dw", convolution, DEPTHWISE},
    {"et_vk::q8ta_conv2d_transposed", convolution, TRANSPOSED},
    {"et_vk::q8ta_add", add, 0},
    {"et_vk::q8ta_relu", relu, 0},
    {"et_vk::q8ta_pixel_shuffle", pixel_shuffle, 0},
    {"quantized_decomposed::add", add_in_range, 0},
    {0},
};
