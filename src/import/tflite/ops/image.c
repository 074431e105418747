#include "import/tflite/ops/image.h"

#include "base/arith.h"

enum { MAX_SETTING = 1 << 24 };

lap_arg lap_tfl_image(lap_tfl_node *node, size_t index, int axes) {
    lap_value x = lap_tfl_value(node, index);
    if (!lap_expect(&node->call, x.shape.rank == axes + 2, "images with a batch and channels"))
        return lap_tfl_arg(node, (lap_value){0});
    return lap_tfl_arg(node, lap_permute(node->call.graph, x, (int[LAP_MAX_RANK]){0, axes + 1, 1, 2, 3}));
}

void lap_tfl_give_image(lap_tfl_node *node, lap_value image) {
    int rank = image.shape.rank;
    if (lap_expect(&node->call, rank >= 2, "images"))
        lap_tfl_give(node, lap_unpermute(&node->call, image, (int[LAP_MAX_RANK]){0, rank - 1, 1, 2, 3}));
}

lap_tfl_window lap_tfl_window_options(lap_tfl_node *node) {
    enum { PADDING, STRIDE_WIDTH, STRIDE_HEIGHT };
    enum { SAME, VALID };
    lap_expect(&node->call, lap_tfl_byte(node, PADDING) <= VALID, "the padding SAME or VALID");
    return (lap_tfl_window){lap_tfl_byte(node, PADDING) == SAME,
                            .stride =
                                LAP_SHAPE(lap_tfl_int(node, STRIDE_HEIGHT), lap_tfl_int(node, STRIDE_WIDTH))};
}

lap_tfl_window lap_tfl_window_struct(lap_tfl_node *node, lap_cursor *options) {
    enum { SAME = 1, VALID };
    *options = lap_cursor_at(node->op->custom_options.data, node->op->custom_options.size, 0);
    int64_t padding = lap_take_u32(options), width = lap_take_u32(options), height = lap_take_u32(options);
    lap_expect(&node->call, padding == SAME || padding == VALID, "the padding SAME or VALID");
    return (lap_tfl_window){padding == SAME, .stride = LAP_SHAPE(height, width)};
}

lap_shape lap_tfl_padding(lap_tfl_node *node, const lap_tfl_window *window, const lap_shape *image) {
    int axes = window->stride.rank;
    lap_shape padding = {.rank = 2 * axes};
    for (int i = 0; i < axes; i++) {
        int64_t size = window->size.size[i], stride = window->stride.size[i];
        int64_t dilation = window->dilation.rank ? window->dilation.size[i] : 1, length = image->size[2 + i];
        bool valid = LAP_MIN(size, LAP_MIN(stride, dilation)) >= 1 &&
                     LAP_MAX(size, LAP_MAX(stride, dilation)) <= MAX_SETTING;
        if (!lap_expect(&node->call, valid, "a window, strides and dilations from 1 to 16777216") || !valid ||
            !window->is_same)
            continue;
        int64_t total = LAP_MAX((size - 1) * dilation - (length - 1) % stride, 0);
        padding.size[i] = total / 2;
        padding.size[axes + i] = total - total / 2;
    }
    return padding;
}
