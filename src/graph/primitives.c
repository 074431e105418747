// The primitives' rules for shapes and types.
#include "graph/check.h"

static const lap_value none;

const lap_function_info lap_functions[LAP_FN_COUNT] = {
#define X(function, name, inputs, types) {name, inputs, LAP_TYPES_##types},
    LAP_FUNCTIONS(X)
#undef X
};

static bool is_number(const lap_value *x) {
    return x->storage && lap_type_is_computed(x->type);
}

static bool is_float(const lap_value *x, int least_rank) {
    return is_number(x) && !lap_type_is_integer(x->type) && x->shape.rank >= least_rank;
}

// No element may be written twice at once.
static bool is_writable(const lap_value *target) {
    for (int axis = 0; axis < target->shape.rank; axis++)
        if (target->shape.size[axis] > 1 && target->stride[axis] == 0) return false;
    return is_number(target) && target->storage->kind != LAP_CONSTANT;
}

lap_value lap_temporary_like(lap_graph *graph, lap_type type, lap_shape shape, const lap_value *model) {
    lap_value y = lap_temporary(graph, type, shape);
    for (int axis = 0; axis < shape.rank; axis++)
        if (model->shape.size[axis] > 1 && model->stride[axis] == 0) return y; // a broadcast has no order
    if (lap_value_is_contiguous(model)) return y;
    for (int axis = 0; y.storage && axis < shape.rank; axis++) {
        y.stride[axis] = 1;
        for (int other = 0; other < shape.rank; other++)
            if (model->stride[other] < model->stride[axis] ||
                (model->stride[other] == model->stride[axis] && other > axis))
                y.stride[axis] *= shape.size[other];
    }
    return y;
}

// A conversion is wide if the node's output says so.
static bool find_result_type(const lap_node *node, lap_type *result) {
    const lap_function_info *info = &lap_functions[node->function];
    lap_type type = node->inputs[info->inputs - 1].type;
    for (int i = 0; i < LAP_MAX_INPUTS; i++) {
        lap_type wanted = node->function == LAP_FN_WHERE && i == 0 ? LAP_I32 : type;
        const lap_value *x = &node->inputs[i];
        if (i < info->inputs ? !is_number(x) || x->type != wanted : x->storage != NULL) return false;
    }
    *result = type;
    bool wide = lap_type_is_wide(node->output.type);
    switch (info->types) {
    case LAP_TYPES_FLOAT: return !lap_type_is_integer(type);
    case LAP_TYPES_F32: return type == LAP_F32;
    case LAP_TYPES_INT: return lap_type_is_integer(type);
    case LAP_TYPES_TEST: *result = LAP_I32; return true;
    case LAP_TYPES_TO_FLOAT: *result = wide ? LAP_F64 : LAP_F32; return type != *result;
    case LAP_TYPES_TO_INT: *result = wide ? LAP_I64 : LAP_I32; return type != *result;
    default: return true;
    }
}

static lap_value map(lap_graph *graph, lap_node node) {
    int count = lap_functions[node.function].inputs, largest = 0;
    lap_shape shape = {0};
    lap_type type = LAP_F32;
    node.op = LAP_OP_MAP;
    bool valid = find_result_type(&node, &type);
    for (int i = 0; valid && i < count; i++) {
        valid = lap_broadcast_shapes(&shape, &node.inputs[i].shape, &shape);
        if (lap_shape_elements(&node.inputs[i].shape) > lap_shape_elements(&node.inputs[largest].shape))
            largest = i;
    }
    if (!lap_node_require(graph, &node, valid, "inputs of its types, with shapes that broadcast"))
        return none;
    for (int i = 0; i < count; i++) node.inputs[i] = lap_expand(graph, node.inputs[i], shape);
    return lap_add_node(graph, &node, lap_temporary_like(graph, type, shape, &node.inputs[largest]));
}

lap_value lap_unary(lap_graph *graph, lap_function function, lap_value x) {
    return map(graph, (lap_node){.function = function, .inputs = {x}});
}

lap_value lap_convert(lap_graph *graph, lap_value x, lap_type type) {
    lap_function function = lap_type_is_integer(type) ? LAP_FN_TO_INT : LAP_FN_TO_FLOAT;
    return x.type == type ? x
                          : map(graph, (lap_node){.function = function, .inputs = {x}, .output.type = type});
}

static lap_value beside(lap_graph *graph, lap_value x, lap_type other) {
    return x.type == LAP_I32 && other == LAP_I64 ? lap_convert(graph, x, other) : x;
}

lap_value lap_binary(lap_graph *graph, lap_function function, lap_value a, lap_value b) {
    a = beside(graph, a, b.type);
    return map(graph, (lap_node){.function = function, .inputs = {a, beside(graph, b, a.type)}});
}

lap_value lap_where(lap_graph *graph, lap_value condition, lap_value a, lap_value b) {
    a = beside(graph, a, b.type);
    return map(graph,
               (lap_node){.function = LAP_FN_WHERE, .inputs = {condition, a, beside(graph, b, a.type)}});
}

lap_value lap_affine(lap_graph *graph, lap_value x, float scale, float shift) {
    return map(graph, (lap_node){.function = LAP_FN_AFFINE, .alpha = scale, .beta = shift, .inputs = {x}});
}

lap_value lap_fake_quantize(lap_graph *graph, lap_value x, float scale) {
    return map(
        graph,
        (lap_node){.function = LAP_FN_FAKE_QUANTIZE, .alpha = 1 / scale, .beta = scale, .inputs = {x}});
}

lap_value lap_clamp(lap_graph *graph, lap_value x, float low, float high) {
    return map(graph, (lap_node){.function = LAP_FN_CLAMP, .alpha = low, .beta = high, .inputs = {x}});
}

void lap_copy_into(lap_graph *graph, lap_value target, lap_value x) {
    lap_node node = {.op = LAP_OP_MAP, .function = LAP_FN_COPY};
    x = beside(graph, x, target.type);
    bool valid = is_writable(&target) && is_number(&x) && x.type == target.type;
    if (!lap_node_require(graph, &node, valid, "numbers, and a writable target of their type")) return;
    if (x.storage == target.storage) x = lap_copy(graph, x); // the two may overlap
    node.inputs[0] = lap_expand(graph, x, target.shape);
    lap_add_node(graph, &node, target);
}

lap_value lap_copy(lap_graph *graph, lap_value x) {
    lap_value y = lap_temporary(graph, x.type, x.shape);
    lap_copy_into(graph, y, x);
    return y;
}

// Swaps `axis` with the last, which is where nodes have their lines. Doing it again swaps them back.
static lap_value turn(lap_graph *graph, lap_value x, int axis) {
    return lap_transpose(graph, x, axis, x.shape.rank - 1);
}

// Adds a node whose output has lines of `size`, and is otherwise like its input `model`.
static lap_value add_line_node(lap_graph *graph, lap_node *node, int model, int axis, lap_type type,
                               int64_t size) {
    lap_value like = turn(graph, node->inputs[model], axis);
    if (!like.storage) return none;
    lap_shape shape = like.shape;
    shape.size[axis] = size;
    lap_value y = lap_temporary_like(graph, type, shape, &like);
    return turn(graph, lap_add_node(graph, node, turn(graph, y, axis)), axis);
}

static int64_t line_size(const lap_value *x) {
    return x->shape.rank ? x->shape.size[x->shape.rank - 1] : 0;
}

lap_value lap_reduce(lap_graph *graph, lap_reduction reduction, lap_value x, int axis) {
    lap_node node = {.op = LAP_OP_REDUCE, .inputs = {turn(graph, x, axis)}, .reduction = reduction};
    bool valid = is_number(&x) && (reduction <= LAP_REDUCE_PRODUCT || line_size(&node.inputs[0]) > 0);
    if (!lap_node_require(graph, &node, valid, "numbers, and some elements to pick from")) return none;
    return add_line_node(graph, &node, 0, axis, reduction >= LAP_REDUCE_ARGMAX ? LAP_I32 : x.type, 1);
}

static lap_value along(lap_graph *graph, lap_node node, lap_value x, int axis, lap_type result) {
    if (!lap_node_require(graph, &node, is_number(&x), "numbers")) return none;
    node.inputs[0] = turn(graph, x, axis);
    return add_line_node(graph, &node, 0, axis, result, line_size(&node.inputs[0]));
}

lap_value lap_scan(lap_graph *graph, lap_value x, int axis) {
    return along(graph, (lap_node){.op = LAP_OP_SCAN}, x, axis, x.type);
}

lap_value lap_softmax(lap_graph *graph, lap_value x, int axis, lap_softmax_kind kind) {
    lap_node node = {.op = LAP_OP_SOFTMAX, .softmax = kind};
    return lap_node_require(graph, &node, is_float(&x, 1), "floats") ? along(graph, node, x, axis, x.type)
                                                                     : none;
}

lap_value lap_argsort(lap_graph *graph, lap_value x, int axis, bool descending) {
    return along(graph, (lap_node){.op = LAP_OP_ARGSORT, .descending = descending}, x, axis, LAP_I32);
}

// Broadcasts the first two inputs against each other, in all but their last `own` axes.
static bool broadcast_outer(lap_graph *graph, lap_node *node, int own) {
    lap_shape outer[2] = {node->inputs[0].shape, node->inputs[1].shape}, both;
    outer[0].rank -= own;
    outer[1].rank -= own;
    if (outer[0].rank < 0 || outer[1].rank < 0 || !lap_broadcast_shapes(&outer[0], &outer[1], &both))
        return false;
    for (int i = 0; i < 2; i++) {
        lap_shape shape = both;
        for (int k = 0; k < own; k++) shape.size[shape.rank++] = outer[i].size[outer[i].rank + k];
        node->inputs[i] = lap_expand(graph, node->inputs[i], shape);
    }
    return true;
}

static bool is_index_of(const lap_value *index, const lap_value *x) {
    return is_number(x) && index->storage && index->type == LAP_I32 && index->shape.rank == x->shape.rank &&
           (line_size(x) > 0 || lap_shape_elements(&index->shape) == 0);
}

lap_value lap_gather(lap_graph *graph, lap_value x, int axis, lap_value index) {
    lap_node node = {.op = LAP_OP_GATHER, .inputs = {turn(graph, x, axis), turn(graph, index, axis)}};
    bool valid = is_index_of(&node.inputs[1], &node.inputs[0]) && broadcast_outer(graph, &node, 1);
    if (!lap_node_require(graph, &node, valid, "numbers, and an i32 index that fits it")) return none;
    return add_line_node(graph, &node, 1, axis, x.type, line_size(&node.inputs[1]));
}

void lap_scatter(lap_graph *graph, lap_value target, int axis, lap_value index, lap_value x,
                 bool accumulate) {
    lap_node node = {.op = LAP_OP_SCATTER, .accumulate = accumulate};
    x = beside(graph, x, target.type);
    lap_value lines = turn(graph, target, axis), indices = turn(graph, index, axis);
    bool valid = is_writable(&lines) && is_index_of(&indices, &lines) && x.storage && x.type == target.type &&
                 x.storage != target.storage && index.storage != target.storage;
    if (!lap_node_require(graph, &node, valid,
                          "a writable target, and a separate index and values that fit it"))
        return;
    lap_shape shape = target.shape;
    shape.size[axis] = index.shape.size[axis];
    node.inputs[0] = turn(graph, lap_expand(graph, x, shape), axis);
    node.inputs[1] = turn(graph, lap_expand(graph, index, shape), axis);
    if (shape.size[axis] > 0) lap_add_node(graph, &node, lines);
}

lap_value lap_matmul(lap_graph *graph, lap_value a, lap_value b) {
    lap_node node = {.op = LAP_OP_MATMUL, .inputs = {a, b}};
    bool valid = is_float(&a, 2) && is_float(&b, 2) && a.type == b.type &&
                 line_size(&a) == b.shape.size[b.shape.rank - 2] && broadcast_outer(graph, &node, 2);
    if (!lap_node_require(graph, &node, valid, "floats of one type, [..., m, k] and [..., k, n]"))
        return none;
    lap_shape shape = node.inputs[0].shape;
    shape.size[shape.rank - 1] = line_size(&b);
    return lap_add_node(graph, &node, lap_temporary(graph, a.type, shape));
}

// The bound keeps every position that a kernel computes within 32 bits.
static bool is_window(const lap_window *window, const lap_value *x, const int64_t *sizes) {
    const int64_t most = 1 << 29;
    if (!is_number(x) || x->type == LAP_I32 || x->shape.rank != 2 + LAP_SPATIAL_AXES) return false;
    for (int i = 0; i < LAP_SPATIAL_AXES; i++)
        if (window->size[i] < 1 || window->stride[i] < 1 || window->dilation[i] < 1 ||
            window->padding[i] < 0 || window->padding[i] > most || x->shape.size[2 + i] < 1 ||
            x->shape.size[2 + i] > most || sizes[i] > most / window->stride[i] ||
            window->size[i] > most / window->dilation[i])
            return false;
    return true;
}

static lap_value add_image_node(lap_graph *graph, lap_node *node, lap_type type, int64_t channels,
                                const int64_t *sizes) {
    lap_shape shape = LAP_SHAPE(node->inputs[0].shape.size[0], sizes[0], sizes[1], sizes[2], channels);
    return lap_add_node(graph, node,
                        lap_permute(graph, lap_temporary(graph, type, shape), (int[]){0, 4, 1, 2, 3}));
}

lap_value lap_convolve(lap_graph *graph, lap_value x, lap_value weight, lap_value bias,
                       lap_convolution settings, const int64_t sizes[LAP_SPATIAL_AXES]) {
    lap_node node = {.op = LAP_OP_CONVOLUTION, .inputs = {x, weight, bias}, .convolution = settings};
    const int64_t *w = weight.shape.size;
    bool valid = is_window(&settings.window, &x, sizes) && weight.storage && weight.type == x.type &&
                 weight.shape.rank == x.shape.rank && bias.storage && bias.type == x.type &&
                 lap_shape_equal(&bias.shape, &LAP_SHAPE(w[0])) && settings.groups >= 1 &&
                 w[0] % settings.groups == 0 && w[1] >= 1 && x.shape.size[1] % settings.groups == 0 &&
                 x.shape.size[1] / settings.groups == w[1];
    for (int i = 0; valid && i < LAP_SPATIAL_AXES; i++) valid = w[2 + i] == settings.window.size[i];
    if (!lap_node_require(graph, &node, valid, "images, and a weight, a bias and a window that fit them"))
        return none;
    return add_image_node(graph, &node, x.type, w[0], sizes);
}

lap_value lap_pool_windows(lap_graph *graph, lap_reduction reduction, lap_value x, lap_window window,
                           const int64_t sizes[LAP_SPATIAL_AXES]) {
    lap_node node = {.op = LAP_OP_POOL, .inputs = {x}, .reduction = reduction, .window = window};
    bool known = reduction == LAP_REDUCE_SUM || reduction == LAP_REDUCE_MAX || reduction == LAP_REDUCE_ARGMAX;
    if (!lap_node_require(graph, &node, known && is_window(&window, &x, sizes), "images and a window"))
        return none;
    return add_image_node(graph, &node, reduction == LAP_REDUCE_ARGMAX ? LAP_I32 : x.type, x.shape.size[1],
                          sizes);
}
