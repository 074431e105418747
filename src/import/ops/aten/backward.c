// The gradients that Core ATen keeps as operators.
#include "import/ops/aten/common.h"

enum { GRADIENT, INPUT };

static void max_pool_backward(lap_call *call) {
    enum { INDICES = 7 };
    lap_graph *graph = call->graph;
    lap_value gradient = lap_floats_arg(call, GRADIENT);
    lap_shape shape = lap_shape_of(call, lap_arg_at(call, INPUT));
    if (!lap_expect(call, shape.rank >= 3, "images [..., C, H, W]")) return;
    int axis = shape.rank - 2;
    lap_value y = lap_copy(graph, lap_expand(graph, lap_number(call, gradient.type, 0), shape));
    lap_value planes = lap_dense_rows(call, y, axis);
    lap_value index = lap_checked_index(call, lap_typed_arg(call, INDICES), planes.shape.size[1], false);
    index = lap_dense_rows(call, index, axis);
    lap_scatter(graph, planes, 1, index, lap_dense_rows(call, gradient, axis), true);
    lap_give_computed(call, y);
}

enum { WEIGHT = INPUT + 1, BIAS_SIZES, STRIDE, PADDING, DILATION, TRANSPOSED, OUTPUT_PADDING, GROUPS };

// Convolves with the call's padding and groups, and crops the spatial axes to those of `shape`.
static lap_value convolve(lap_call *call, lap_value x, lap_value weight, bool transposed, bool swap_stride,
                          const lap_shape *shape) {
    lap_arg stride = *lap_arg_at(call, swap_stride ? DILATION : STRIDE),
            dilation = *lap_arg_at(call, swap_stride ? STRIDE : DILATION);
    // Output padding of a whole stride reaches every input that the forward pass left over.
    lap_value y = LAP_LOWER(call, "aten::convolution", lap_layer_dtype(call), lap_arg_computed(x),
                            lap_arg_computed(weight), {0}, stride, *lap_arg_at(call, PADDING), dilation,
                            lap_arg_integer(transposed), stride, *lap_arg_at(call, GROUPS))
                      .value;
    for (int axis = 2; axis < shape->rank; axis++) y = lap_slice(call->graph, y, axis, 0, shape->size[axis]);
    return y;
}

// The weight's gradient is itself a convolution. That sums over the batch, so the batch changes places with
// each group's channels.
static lap_value weight_gradient(lap_call *call, lap_value large, lap_value small, const lap_shape *shape) {
    lap_graph *graph = call->graph;
    int64_t batch = large.shape.size[0], channels = shape->size[1], groups = large.shape.size[1] / channels;
    lap_shape swapped = large.shape;
    swapped.size[0] = channels;
    swapped.size[1] = groups * batch;
    large =
        lap_reshape(graph, large,
                    LAP_SHAPE(batch, groups, channels, lap_elements_between(&large.shape, 2, LAP_MAX_RANK)));
    large = lap_reshape(graph, lap_transpose(graph, large, 0, 2), swapped);
    return lap_transpose(graph, convolve(call, large, lap_transpose(graph, small, 0, 1), false, true, shape),
                         0, 1);
}

static void convolution_backward(lap_call *call) {
    lap_graph *graph = call->graph;
    lap_value gradient = lap_floats_arg(call, GRADIENT), x = lap_floats_arg(call, INPUT),
              weight = lap_floats_arg(call, WEIGHT);
    bool transposed = lap_integer_arg(call, TRANSPOSED, 0);
    bool alike =
        x.shape.rank >= 3 && gradient.shape.rank == x.shape.rank && weight.shape.rank == x.shape.rank;
    if (!lap_expect(call, alike && weight.shape.size[1] > 0,
                    "a gradient, an input and a weight [N, C, ...] of one rank"))
        return;
    lap_give_computed(call, convolve(call, gradient, weight, !transposed, false, &x.shape));
    lap_give_computed(
        call, weight_gradient(call, transposed ? gradient : x, transposed ? x : gradient, &weight.shape));
    lap_value channels = lap_dense_rows(call, lap_transpose(graph, gradient, 0, 1), 1);
    lap_give_computed(call, lap_drop_axis(call, lap_reduce(graph, LAP_REDUCE_SUM, channels, 1), 1));
}

const lap_operator lap_backward_operators[] = {
    {"aten::convolution_backward", convolution_backward, 0},
    {"aten::max_pool2d_with_indices_backward", max_pool_backward, 0},
    {0},
};
