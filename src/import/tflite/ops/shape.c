// Operators that read shapes, make tensors of a shape, or rearrange axes.
#include "base/arith.h"
#include "import/tflite/node.h"

static lap_shape input_shape(lap_tfl_node *node) {
    return lap_shape_of(&node->call, lap_arg_at(&node->call, 0));
}

static void shape_of(lap_tfl_node *node) {
    lap_tfl_give(node, lap_tfl_constant(node, input_shape(node)));
}

static void rank_of(lap_tfl_node *node) {
    lap_tfl_give(node, lap_integer(&node->call, input_shape(node).rank));
}

// (a shape, another)
static void broadcast_shapes(lap_tfl_node *node) {
    lap_shape a = lap_tfl_sizes(node, 0), b = lap_tfl_sizes(node, 1), both = {0};
    lap_expect(&node->call, lap_broadcast_shapes(&a, &b, &both), "shapes that broadcast");
    lap_tfl_give(node, lap_tfl_constant(node, both));
}

// (shape, value)
static void fill(lap_tfl_node *node) {
    lap_tfl_give(node, lap_expand(node->call.graph, lap_tfl_value(node, 1), lap_tfl_sizes(node, 0)));
}

static void zeros_like(lap_tfl_node *node) {
    lap_tfl_give(node, LAP_TFL_ATEN(node, "aten::zeros_like", *lap_arg_at(&node->call, 0)));
}

// (start, end, step)
static void range(lap_tfl_node *node) {
    lap_tfl_give(node, LAP_TFL_ATEN(node, "aten::arange", lap_tfl_input(node, 0), lap_tfl_input(node, 1),
                                    lap_tfl_input(node, 2)));
}

static void give_with_list(lap_tfl_node *node, lap_shape list) {
    lap_tfl_give(node, LAP_TFL_ATEN(node, node->kind->aten, lap_tfl_input(node, 0),
                                    lap_arg_integers(&node->call, list)));
}

// (x, sizes or axes)
static void with_list(lap_tfl_node *node) {
    give_with_list(node, lap_tfl_sizes(node, 1));
}

// (x, shape?). Older files have the shape as an option, in which [0] means a scalar.
static void reshape(lap_tfl_node *node) {
    bool is_input =
        lap_has_arg(&node->call, 1) && lap_shape_of(&node->call, lap_arg_at(&node->call, 1)).rank == 1;
    lap_shape shape = is_input ? lap_tfl_sizes(node, 1) : lap_tfl_ints(node, 0);
    give_with_list(node, !is_input && lap_shape_equal(&shape, &LAP_SHAPE(0)) ? (lap_shape){0} : shape);
}

static void squeeze(lap_tfl_node *node) {
    lap_shape axes = lap_tfl_ints(node, 0);
    lap_tfl_give(node, LAP_TFL_ATEN(node, "aten::squeeze", lap_tfl_input(node, 0),
                                    axes.rank ? lap_arg_integers(&node->call, axes) : (lap_arg){0}));
}

// (x, axis)
static void expand_dims(lap_tfl_node *node) {
    lap_tfl_give(node, LAP_TFL_ATEN(node, "aten::unsqueeze", lap_tfl_input(node, 0), lap_tfl_input(node, 1)));
}

// Both of these swap the axes 2 and 3 of six.
static void give_regrouped(lap_tfl_node *node, lap_value x, lap_shape split, lap_shape result) {
    lap_graph *g = node->call.graph;
    lap_tfl_give(node, lap_reshape(g, lap_transpose(g, lap_reshape(g, x, split), 2, 3), result));
}

// 0 after a failure.
static int64_t block_size(lap_tfl_node *node, const lap_value *x) {
    int64_t r = lap_tfl_int(node, 0);
    bool valid = x->shape.rank == 4 && lap_shape_elements(&x->shape) > 0 && r >= 1 && r <= INT16_MAX;
    return lap_expect(&node->call, valid, "images, and a block size from 1 to 32767") ? r : 0;
}

static void depth_to_space(lap_tfl_node *node) {
    lap_value x = lap_tfl_value(node, 0);
    const int64_t *size = x.shape.size, r = block_size(node, &x);
    if (!r || !lap_expect(&node->call, size[3] % (r * r) == 0, "channels that its blocks divide")) return;
    int64_t channels = size[3] / (r * r);
    give_regrouped(node, x, LAP_SHAPE(size[0], size[1], size[2], r, r, channels),
                   LAP_SHAPE(size[0], size[1] * r, size[2] * r, channels));
}

static void space_to_depth(lap_tfl_node *node) {
    lap_value x = lap_tfl_value(node, 0);
    const int64_t *size = x.shape.size, r = block_size(node, &x);
    if (!r || !lap_expect(&node->call, size[1] % r == 0 && size[2] % r == 0, "sizes that its blocks divide"))
        return;
    give_regrouped(node, x, LAP_SHAPE(size[0], size[1] / r, r, size[2] / r, r, size[3]),
                   LAP_SHAPE(size[0], size[1] / r, size[2] / r, r * r * size[3]));
}

const lap_tfl_kind lap_tfl_shape_kinds[] = {
    {"BROADCAST_ARGS", .lower = broadcast_shapes},
    {"BROADCAST_TO", with_list, LAP_TFL_MOVES, .aten = "aten::expand"},
    {"DEPTH_TO_SPACE", depth_to_space, LAP_TFL_MOVES, .options = 94},
    {"EXPAND_DIMS", expand_dims, .role = LAP_TFL_MOVES},
    {"FILL", fill, .role = LAP_TFL_MOVES},
    {"RANGE", .lower = range},
    {"RANK", rank_of, .has_complex = true},
    {"RESHAPE", reshape, LAP_TFL_MOVES, .aten = "aten::view", .options = 17},
    {"REVERSE_V2", with_list, LAP_TFL_MOVES, .aten = "aten::flip"},
    {"SHAPE", shape_of, .has_complex = true},
    {"SPACE_TO_DEPTH", space_to_depth, LAP_TFL_MOVES, .options = 19},
    {"SQUEEZE", squeeze, LAP_TFL_MOVES, .options = 30},
    {"TILE", with_list, LAP_TFL_MOVES, .aten = "aten::repeat"},
    {"TRANSPOSE", with_list, LAP_TFL_MOVES, .aten = "aten::permute"},
    {"ZEROS_LIKE", zeros_like, .role = LAP_TFL_RAW},
    {0},
};
