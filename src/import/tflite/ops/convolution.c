// Convolutions. Each lowering turns its filter into ATen's, which is [O, C / groups, ...], or [C, O, ...] if
// it is transposed.
#include "base/arith.h"
#include "import/tflite/ops/image.h"

typedef struct convolution {
    lap_arg x, bias;
    lap_value filter;
    lap_tfl_window window;
} convolution;

static convolution read_layer(lap_tfl_node *node, size_t input, size_t bias, lap_tfl_window window,
                              const int *filter_axes) {
    enum { FILTER = 1 };
    lap_call *call = &node->call;
    int axes = window.stride.rank;
    lap_arg weight = lap_tfl_weight(node, FILTER, input);
    convolution c = {lap_tfl_image(node, input, axes), lap_tfl_bias(node, bias, input, FILTER),
                     lap_as_typed(call, &weight).value, window};
    lap_expect(call, lap_dtype_is_float(node->dtype), "tensors that are floats or quantized");
    if (lap_expect(call, c.filter.shape.rank == axes + 2, "a filter with as many axes as its input"))
        c.filter = lap_permute(call->graph, c.filter, filter_axes);
    c.window.size = lap_without_axes(c.filter.shape, 3);
    return c;
}

static void give_convolved(lap_tfl_node *node, const convolution *c, lap_shape padding, bool transposed,
                           lap_shape output_padding) {
    lap_call *call = &node->call;
    int64_t channels = c->x.typed.value.shape.size[1], each = c->filter.shape.size[1];
    lap_tfl_give_image(node,
                       LAP_TFL_ATEN(node, "aten::convolution", c->x, lap_arg_computed(c->filter), c->bias,
                                    lap_arg_integers(call, c->window.stride), lap_arg_integers(call, padding),
                                    lap_arg_integers(call, c->window.dilation), lap_arg_integer(transposed),
                                    lap_arg_integers(call, output_padding),
                                    lap_arg_integer(transposed ? 1 : channels / LAP_MAX(each, 1))));
}

// (x, filter, bias?)
static void convolve(lap_tfl_node *node, lap_tfl_window window, const int *filter_axes) {
    convolution c = read_layer(node, 0, 2, window, filter_axes);
    give_convolved(node, &c, lap_tfl_padding(node, &c.window, &c.x.typed.value.shape), false, (lap_shape){0});
}

static int64_t dilation(lap_tfl_node *node, int option) {
    return lap_flat_has(node->options, option) ? lap_tfl_int(node, option) : 1;
}

static lap_tfl_window dilated_window(lap_tfl_node *node, int width_option) {
    lap_tfl_window window = lap_tfl_window_options(node);
    window.dilation = LAP_SHAPE(dilation(node, width_option + 1), dilation(node, width_option));
    return window;
}

// The filter is [O, H, W, C / groups].
static void conv_2d(lap_tfl_node *node) {
    convolve(node, dilated_window(node, 4), (int[]){0, 3, 1, 2});
}

// The filter is [1, H, W, O].
static void depthwise(lap_tfl_node *node) {
    convolve(node, dilated_window(node, 5), (int[]){3, 0, 1, 2});
}

static lap_tfl_window window_3d(lap_tfl_node *node) {
    enum { DEPTH = 1, WIDTH, HEIGHT, DILATIONS = 4 };
    lap_tfl_window window = lap_tfl_window_options(node);
    window.stride = LAP_SHAPE(lap_tfl_int(node, DEPTH), lap_tfl_int(node, HEIGHT), lap_tfl_int(node, WIDTH));
    window.dilation = LAP_SHAPE(dilation(node, DILATIONS + DEPTH), dilation(node, DILATIONS + HEIGHT),
                                dilation(node, DILATIONS + WIDTH));
    return window;
}

// The filter is [D, H, W, C, O].
static void conv_3d(lap_tfl_node *node) {
    convolve(node, window_3d(node), (int[]){4, 3, 0, 1, 2});
}

// (the result's shape, filter, x, bias?). It undoes the convolution whose input has that shape.
static void deconvolve(lap_tfl_node *node, lap_tfl_window window, const int *filter_axes) {
    convolution c = read_layer(node, 2, 3, window, filter_axes);
    int axes = window.stride.rank;
    lap_shape wanted = lap_tfl_sizes(node, 0), extra = {.rank = axes};
    if (!lap_expect(&node->call, wanted.rank == axes + 2, "a size for each axis of its result")) return;
    wanted = lap_with_axis(&node->call, wanted, 1, 0); // the spatial axes then start at 2
    lap_shape padding = lap_tfl_padding(node, &c.window, &wanted);
    for (int i = 0; i < axes; i++) {
        int64_t length = c.x.typed.value.shape.size[2 + i];
        if (!lap_expect(&node->call, length <= INT32_MAX, "sizes that fit 32 bits")) return;
        int64_t reach =
            (c.window.size.size[i] - 1) * (window.dilation.rank ? window.dilation.size[i] : 1) + 1;
        int64_t spare = (length - 1) * window.stride.size[i] + reach - padding.size[i] - wanted.size[2 + i];
        padding.size[axes + i] = LAP_MAX(spare, 0);
        extra.size[i] = LAP_MAX(-spare, 0);
    }
    give_convolved(node, &c, padding, true, extra);
}

// The filter is [O, H, W, C].
static void transpose_conv(lap_tfl_node *node) {
    deconvolve(node, lap_tfl_window_options(node), (int[]){3, 0, 1, 2});
}

// The filter is [D, H, W, O, C].
static void transpose_conv_3d(lap_tfl_node *node) {
    deconvolve(node, window_3d(node), (int[]){4, 3, 0, 1, 2});
}

// (x, filter [O, H, W, C], bias). MediaPipe's SAME crops what a convolution would add to `x`, not to the
// result.
static void transpose_conv_with_bias(lap_tfl_node *node) {
    lap_cursor options;
    convolution c = read_layer(node, 0, 2, lap_tfl_window_struct(node, &options), (int[]){3, 0, 1, 2});
    give_convolved(node, &c, lap_tfl_padding(node, &c.window, &c.x.typed.value.shape), true, (lap_shape){0});
}

const lap_tfl_kind lap_tfl_convolution_kinds[] = {
    {"CONV_2D", conv_2d, .options = 1, LAP_TFL_FUSED(3)},
    {"CONV_3D", conv_3d, .options = 106, LAP_TFL_FUSED(4)},
    {"CONV_3D_TRANSPOSE", transpose_conv_3d, .options = 106, LAP_TFL_FUSED(4)},
    {"DEPTHWISE_CONV_2D", depthwise, .options = 2, LAP_TFL_FUSED(4)},
    {"TRANSPOSE_CONV", transpose_conv, .options = 49, LAP_TFL_FUSED(3)},
    {"Convolution2DTransposeBias", transpose_conv_with_bias, .is_custom = true},
    {0},
};
