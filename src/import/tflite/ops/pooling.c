// Pooling, and MediaPipe's pair that remembers where the maxima were.
#include "import/tflite/ops/image.h"

static const lap_arg none, no = {.kind = LAP_ARG_BOOL}, yes = {.kind = LAP_ARG_BOOL, .integer = 1};

static lap_tfl_window window_options(lap_tfl_node *node) {
    enum { WIDTH = 3, HEIGHT };
    lap_tfl_window window = lap_tfl_window_options(node);
    window.size = LAP_SHAPE(lap_tfl_int(node, HEIGHT), lap_tfl_int(node, WIDTH));
    return window;
}

// The last two arguments suit both operators: no dilation or ceil mode, and padding does not count.
static lap_value pooled(lap_tfl_node *node, const char *name, lap_arg x, const lap_tfl_window *window) {
    lap_call *call = &node->call;
    return LAP_TFL_ATEN(
        node, name, x, lap_arg_integers(call, window->size), lap_arg_integers(call, window->stride),
        lap_arg_integers(call, lap_tfl_padding(node, window, &x.typed.value.shape)), none, no);
}

// A window that is the whole image makes a mean, whose kernels suit long sums better.
static void average_pool(lap_tfl_node *node) {
    lap_tfl_window window = window_options(node);
    lap_arg x = lap_tfl_image(node, 0, 2), axes = lap_arg_integers(&node->call, LAP_SHAPE(2, 3));
    lap_shape plane = lap_without_axes(x.typed.value.shape, 3);
    bool is_whole =
        lap_shape_equal(&window.size, &plane) && (!window.is_same || lap_shape_equal(&window.stride, &plane));
    lap_tfl_give_image(node, is_whole ? LAP_TFL_ATEN(node, "aten::mean", x, axes, yes)
                                      : pooled(node, "aten::avg_pool2d", x, &window));
}

static void max_pool(lap_tfl_node *node) {
    lap_tfl_window window = window_options(node);
    lap_tfl_give_image(node, pooled(node, "aten::max_pool2d", lap_tfl_image(node, 0, 2), &window));
}

static void l2_pool(lap_tfl_node *node) {
    lap_tfl_window window = window_options(node);
    lap_arg x = lap_tfl_image(node, 0, 2), squares = lap_tfl_arg(node, LAP_TFL_ATEN(node, "aten::mul", x, x));
    lap_value means = pooled(node, "aten::avg_pool2d", squares, &window);
    lap_tfl_give_image(node, lap_unary(node->call.graph, LAP_FN_SQRT, means));
}

static lap_tfl_window window_struct(lap_tfl_node *node, int *activation) {
    lap_cursor options;
    lap_tfl_window window = lap_tfl_window_struct(node, &options);
    int64_t width = lap_take_u32(&options), height = lap_take_u32(&options);
    window.size = LAP_SHAPE(height, width);
    *activation = lap_take_u8(&options);
    return window;
}

// Where each maximum is within its window along one axis of the result, given where it is in the image.
static lap_value within_window(lap_call *call, lap_value place, int axis, int64_t stride, int64_t padding) {
    lap_value starts = lap_convert(call->graph, lap_range(call, place.shape.size[axis]), LAP_F32);
    starts = lap_along_axis(call, lap_scaled(call, starts, (double)stride, (double)-padding), axis, 4);
    return lap_binary(call->graph, LAP_FN_SUB, lap_convert(call->graph, place, LAP_F32), starts);
}

// The second result counts through each window's rows, in floats. MediaPipe adds 0.1, so that a GPU which
// rounds them still truncates to the same.
static void max_pool_with_places(lap_tfl_node *node) {
    lap_call *call = &node->call;
    int activation;
    lap_tfl_window window = window_struct(node, &activation);
    lap_arg x = lap_tfl_image(node, 0, 2);
    lap_shape padding = lap_tfl_padding(node, &window, &x.typed.value.shape);
    lap_arg args[] = {x, lap_arg_integers(call, window.size), lap_arg_integers(call, window.stride),
                      lap_arg_integers(call, padding)};
    lap_call inner = {call->importer, call->graph, NULL, args, 4, .dtypes = {LAP_DTYPE_F32, LAP_DTYPE_I32}};
    lap_call_operator(&inner, "aten::max_pool2d_with_indices");
    lap_tfl_fuse(node, activation);
    lap_tfl_give_image(node, lap_as_typed(call, &inner.results[0]).value);
    lap_tfl_fuse(node, LAP_TFL_NO_ACTIVATION);

    lap_value flat = lap_as_typed(call, &inner.results[1]).value;
    double width = (double)x.typed.value.shape.size[3];
    lap_value row = within_window(call, lap_with_number(call, LAP_FN_DIV, flat, width), 2,
                                  window.stride.size[0], padding.size[0]);
    lap_value column = within_window(call, lap_with_number(call, LAP_FN_REMAINDER, flat, width), 3,
                                     window.stride.size[1], padding.size[1]);
    row = lap_scaled(call, row, (double)window.size.size[1], 0.1);
    lap_tfl_give_image(node, lap_binary(call->graph, LAP_FN_ADD, row, column));
}

// (maxima, their places)
static void max_unpool(lap_tfl_node *node) {
    lap_call *call = &node->call;
    lap_graph *g = call->graph;
    int activation;
    lap_tfl_window window = window_struct(node, &activation);
    lap_value x = lap_tfl_value(node, 0), places = lap_convert(g, lap_tfl_value(node, 1), LAP_I32);
    const int64_t *size = x.shape.size, height = window.size.size[0], width = window.size.size[1];
    lap_tfl_padding(node, &window, &x.shape); // checks the window
    if (!lap_expect(call, x.shape.rank == 4 && lap_shape_equal(&window.size, &window.stride),
                    "images, and strides of the size of its window"))
        return;
    lap_shape spread = LAP_SHAPE(size[0], size[1], 1, size[2], 1, size[3]);
    lap_value taps = lap_reshape(g, lap_range(call, height * width), LAP_SHAPE(height, 1, width, 1));
    lap_value y = lap_where(g, lap_binary(g, LAP_FN_EQUAL, lap_reshape(g, places, spread), taps),
                            lap_reshape(g, x, spread), lap_number(call, x.type, 0));
    if (y.storage)
        lap_tfl_give(node, lap_reshape(g, y, LAP_SHAPE(size[0], size[1] * height, size[2] * width, size[3])));
}

const lap_tfl_kind lap_tfl_pooling_kinds[] = {
    {"AVERAGE_POOL_2D", average_pool, .options = 5, LAP_TFL_FUSED(5)},
    {"L2_POOL_2D", l2_pool, .options = 5, LAP_TFL_FUSED(5)},
    {"MAX_POOL_2D", max_pool, LAP_TFL_JOINS, .options = 5, LAP_TFL_FUSED(5)},
    {"MaxPoolingWithArgmax2D", max_pool_with_places, .is_custom = true},
    {"MaxUnpooling2D", max_unpool, .is_custom = true},
    {0},
};
