// Convolution in one to three dimensions.
#include "import/ops/aten/convolution.h"

#include <math.h>

#include "import/ops/aten/common.h"
#include "import/ops/aten/window.h"

enum { INPUT, WEIGHT, BIAS, STRIDE, PADDING, DILATION, TRANSPOSED, OUTPUT_PADDING, GROUPS };

// Kernels want a constant weight as [kd][kh][kw][C / groups][O] in memory. The importer folds the copy.
static lap_value arrange(lap_call *call, lap_value weight) {
    const int order[] = {2, 3, 4, 1, 0};
    if (!weight.storage || !lap_is_known(call, weight)) return weight;
    return lap_unpermute(call, lap_contiguous(call->graph, lap_permute(call->graph, weight, order)), order);
}

// [C, O / groups, ...] to [O, C / groups, ...], and back.
static lap_value swap_channels(lap_graph *graph, lap_value weight, int64_t groups) {
    const int64_t *size = weight.shape.size;
    lap_value split =
        lap_reshape(graph, weight, LAP_SHAPE(groups, size[0] / groups, size[1], size[2], size[3], size[4]));
    return lap_reshape(graph, lap_transpose(graph, split, 1, 2),
                       LAP_SHAPE(groups * size[1], size[0] / groups, size[2], size[3], size[4]));
}

static void count_transposed(lap_call *call, const lap_sliding *sliding, const lap_value *image,
                             int64_t sizes[LAP_SPATIAL_AXES]) {
    const lap_window *window = &sliding->window;
    int32_t extra[LAP_SPATIAL_AXES];
    lap_spatial_integers(call, sliding->axes, lap_integers_arg(call, OUTPUT_PADDING), 0, extra);
    for (int i = 0; i < LAP_SPATIAL_AXES; i++) {
        int64_t size = image->shape.size[2 + i];
        if (!lap_expect(call, size <= INT32_MAX, "sizes that fit 32 bits")) return;
        sizes[i] = (size - 1) * window->stride[i] + (int64_t)window->dilation[i] * (window->size[i] - 1) + 1 +
                   extra[i] - window->padding[i] - sliding->after[i];
        lap_expect(call, sizes[i] >= 1, "padding that leaves an output");
    }
}

static bool is_copy(const lap_node *node) {
    return node->op == LAP_OP_MAP && node->function == LAP_FN_COPY;
}

static bool is_zeros(const lap_value *x) {
    const lap_tensor *number = &x->storage->constant;
    return x->storage->kind == LAP_CONSTANT && number->data && number->type == LAP_F32 &&
           number->shape.rank == 0 && *(const float *)number->data == 0;
}

// If the graph's last two nodes made `x` by padding an image with zeros, gives that image, and adds the
// padding to the window's.
static lap_value absorb_padding(lap_call *call, lap_value x, lap_sliding *sliding) {
    const lap_graph *graph = call->graph;
    if (graph->nodes.count < 2) return x;
    const lap_node *fill = &graph->nodes.items[graph->nodes.count - 2], *copy = fill + 1;
    const lap_value *middle = &copy->output;
    if (!is_copy(fill) || !is_copy(copy) || !is_zeros(&fill->inputs[0]) ||
        !lap_value_is_same(&fill->output, &x) || middle->storage != x.storage ||
        middle->shape.rank != x.shape.rank)
        return x;
    lap_sliding wider = *sliding;
    int64_t offset = x.offset;
    for (int axis = 0, i = LAP_SPATIAL_AXES - x.shape.rank; axis < x.shape.rank; axis++, i++) {
        int64_t margins = x.shape.size[axis] - middle->shape.size[axis];
        if (middle->shape.size[axis] > 1 && middle->stride[axis] != x.stride[axis]) return x;
        if (margins == 0) continue;
        int64_t before = middle->offset / x.stride[axis] % x.shape.size[axis];
        if (axis < x.shape.rank - sliding->axes || before > margins || margins > INT16_MAX) return x;
        wider.window.padding[i] += (int32_t)before;
        wider.after[i] += (int32_t)(margins - before);
        offset += before * x.stride[axis];
    }
    if (offset != middle->offset) return x;
    *sliding = wider;
    return copy->inputs[0];
}

static void convolution(lap_call *call) {
    lap_graph *graph = call->graph;
    lap_value x = lap_image_arg(call, INPUT), weight = lap_image_arg(call, WEIGHT);
    int axes = weight.shape.rank - 2;
    int64_t groups = lap_integer_arg(call, GROUPS, 1);
    lap_expect(call, axes >= 1 && axes <= LAP_SPATIAL_AXES, "a weight with one to three spatial axes");
    if (!lap_expect(call,
                    groups >= 1 && groups <= INT32_MAX && groups <= weight.shape.size[0] &&
                        weight.shape.size[0] % groups == 0,
                    "groups that divide its channels"))
        return;

    lap_shape size = {.rank = axes};
    for (int i = 0; i < axes; i++) size.size[i] = weight.shape.size[2 + i];
    lap_sliding sliding = lap_sliding_of(call, axes, size, lap_integers_arg(call, STRIDE),
                                         lap_integers_arg(call, PADDING), lap_integers_arg(call, DILATION));
    bool transposed = lap_integer_arg(call, TRANSPOSED, 0);
    if (!transposed) x = absorb_padding(call, x, &sliding);
    lap_convolution settings = {sliding.window, (int32_t)groups, transposed, -INFINITY, INFINITY};
    lap_value image = lap_to_image(call, x, axes);
    weight = lap_to_image(call, weight, axes);

    int64_t sizes[LAP_SPATIAL_AXES] = {0};
    if (transposed) {
        weight = swap_channels(graph, weight, groups);
        count_transposed(call, &sliding, &image, sizes);
    } else {
        lap_count_windows(call, &sliding, &image, false, sizes);
    }
    lap_value bias = lap_has_arg(call, BIAS) ? lap_image_arg(call, BIAS)
                                             : lap_copy(graph, lap_expand(graph, lap_number(call, x.type, 0),
                                                                          LAP_SHAPE(weight.shape.size[0])));
    lap_value y = lap_convolve(graph, image, arrange(call, weight), bias, settings, sizes);
    lap_give_computed(call, lap_from_image(call, y, axes, x.shape.rank));
}

bool lap_find_convolution(lap_call *call, lap_value x, lap_node *node) {
    // Since an earlier node ran, its input may have been overwritten.
    const lap_graph *graph = call->graph;
    if (graph->nodes.count == 0) return false;
    *node = graph->nodes.items[graph->nodes.count - 1];
    int axes = x.shape.rank - 2;
    if (node->op != LAP_OP_CONVOLUTION || node->output.storage != x.storage || axes < 1 ||
        axes > LAP_SPATIAL_AXES)
        return false;
    lap_value image = lap_to_image(call, x, axes);
    bool same = lap_shape_equal(&image.shape, &node->output.shape) && image.offset == node->output.offset;
    for (int axis = 0; same && axis < image.shape.rank; axis++)
        same = image.shape.size[axis] == 1 || image.stride[axis] == node->output.stride[axis];
    return same && node->convolution.low == -INFINITY && node->convolution.high == INFINITY &&
           lap_is_known(call, node->inputs[WEIGHT]) && lap_is_known(call, node->inputs[BIAS]);
}

lap_value lap_convolve_scaled(lap_call *call, const lap_node *node, lap_value scale, lap_value shift) {
    lap_graph *graph = call->graph;
    lap_value weight = node->inputs[WEIGHT];
    weight = lap_binary(graph, LAP_FN_MUL, weight, lap_along_axis(call, scale, 0, weight.shape.rank));
    lap_value bias =
        lap_binary(graph, LAP_FN_ADD, lap_binary(graph, LAP_FN_MUL, node->inputs[BIAS], scale), shift);
    weight = arrange(call, weight);
    return lap_convolve(graph, node->inputs[INPUT], weight, bias, node->convolution,
                        &node->output.shape.size[2]);
}

const lap_operator lap_convolution_operators[] = {
    {"aten::convolution", convolution, 0},
    {0},
};
