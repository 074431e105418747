// Admits a node that comes whole from a file, by having the builder make one like it.
#include "base/arith.h"
#include "graph/check.h"

static bool lies_within(const lap_value *x) {
    const lap_storage *storage = x->storage;
    const lap_type_info *type = &lap_types[x->type];
    int64_t end = x->offset + 1, span;
    if (storage->kind == LAP_CONSTANT ? x->type != storage->constant.type
                                      : lap_type_is_quantized(x->type) && x->type != LAP_Q8_CACHE)
        return false;
    if (lap_shape_elements(&x->shape) == 0) return true;
    for (int axis = 0; axis < x->shape.rank; axis++)
        if (!LAP_MUL(x->shape.size[axis] - 1, x->stride[axis], &span) || !LAP_ADD(end, span, &end))
            return false;
    return (uint64_t)end <= storage->bytes / type->block_bytes * type->block_elements;
}

// With the strides in rising order, each axis must step past all of those before it.
static bool writes_each_once(const lap_value *y) {
    for (int axis = 0; axis < y->shape.rank; axis++) {
        int64_t reach = 0;
        for (int other = 0; other < y->shape.rank; other++)
            if (other != axis && y->stride[other] <= y->stride[axis])
                reach += (y->shape.size[other] - 1) * y->stride[other];
        if (y->shape.size[axis] > 1 && y->stride[axis] <= reach) return false;
    }
    return y->storage->kind != LAP_CONSTANT;
}

static lap_mask mask_of(const lap_node *node) {
    lap_mask mask = {.mode = node->mask,
                     .pages = node->inputs[4],
                     .sliding_window = node->sliding_window,
                     .page_size = node->page_size};
    *(node->mask == LAP_MASK_EXPLICIT ? &mask.bias : &mask.positions) = node->inputs[3];
    return mask;
}

static void build_like(lap_graph *g, const lap_node *node) {
    const lap_value *x = node->inputs, *y = &node->output;
    const int64_t *sizes = y->shape.size + 2;
    int last = x->shape.rank - 1;
    switch (node->op) {
    case LAP_OP_MAP:
        if (node->function == LAP_FN_WHERE)
            lap_where(g, x[0], x[1], x[2]);
        else if (node->function == (lap_type_is_integer(y->type) ? LAP_FN_TO_INT : LAP_FN_TO_FLOAT))
            lap_convert(g, x[0], y->type);
        else
            lap_binary(g, node->function, x[0], x[1]);
        break;
    case LAP_OP_REDUCE: lap_reduce(g, node->reduction, x[0], last); break;
    case LAP_OP_SCAN: lap_scan(g, x[0], last); break;
    case LAP_OP_SOFTMAX: lap_softmax(g, x[0], last, node->softmax); break;
    case LAP_OP_ARGSORT: lap_argsort(g, x[0], last, node->descending); break;
    case LAP_OP_GATHER: lap_gather(g, x[0], last, x[1]); break;
    case LAP_OP_SCATTER: lap_scatter(g, *y, last, x[1], x[0], node->accumulate); break;
    case LAP_OP_MATMUL: lap_matmul(g, x[0], x[1]); break;
    case LAP_OP_CONVOLUTION: lap_convolve(g, x[0], x[1], x[2], node->convolution, sizes); break;
    case LAP_OP_POOL: lap_pool_windows(g, node->reduction, x[0], node->window, sizes); break;
    case LAP_OP_ARGMAX: lap_argmax(g, x[0]); break;
    case LAP_OP_EMBEDDING: lap_embedding(g, x[0], x[1]); break;
    case LAP_OP_RMS_NORM: lap_rms_norm(g, x[0], x[1], node->epsilon); break;
    case LAP_OP_LINEAR: lap_linear(g, x[0], x[1]); break;
    case LAP_OP_GATED: lap_gated(g, x[0], x[1], node->activation); break;
    case LAP_OP_ROPE: lap_rope(g, x[0], x[1], x[2], node->pairs); break;
    case LAP_OP_CACHE_WRITE: lap_cache_write(g, *y, x[0], x[1]); break;
    default: lap_attention(g, x[0], x[1], x[2], node->scale, mask_of(node));
    }
}

static bool is_built_alike(const lap_graph *trial, const lap_node *node) {
    const lap_node *built = trial->nodes.items;
    bool alike = trial->nodes.count == 1 && built->input_count == node->input_count;
    for (int i = 0; alike && i <= node->input_count; i++) {
        const lap_value *a = lap_node_operand(built, i), *b = lap_node_operand(node, i);
        alike = a->type == b->type && lap_shape_equal(&a->shape, &b->shape);
    }
    int last = node->output.shape.rank - 1;
    return alike &&
           (node->op < LAP_OP_ARGMAX || node->output.stride[last] == 1 || node->output.shape.size[last] == 1);
}

void lap_restore_node(lap_graph *graph, lap_node *node) {
    bool within = true;
    for (int i = 0; i <= node->input_count; i++) within = within && lies_within(lap_node_operand(node, i));
    if (!lap_node_require(graph, node, within, "operands that lie within their storages") ||
        !lap_node_require(graph, node, writes_each_once(&node->output),
                          "an output whose elements can each be written"))
        return;
    lap_graph trial = {.scope = graph->scope};
    build_like(&trial, node);
    graph->error = trial.error;
    if (lap_node_require(graph, node, is_built_alike(&trial, node),
                         "operands of the shapes and types that it has in a graph"))
        lap_add_node(graph, node, node->output);
    lap_graph_free(&trial);
}
