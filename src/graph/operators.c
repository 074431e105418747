// Each operator's rules for shapes and types.
#include <string.h>

#include "base/arith.h"
#include "graph/check.h"

static const lap_value none;

static bool has_dense_rows(const lap_value *x, lap_type type, int rank) {
    return x->storage && x->type == type && x->shape.rank == rank &&
           (x->stride[rank - 1] == 1 || x->shape.size[rank - 1] == 1);
}

static bool is_activation(const lap_value *x, int rank) {
    return has_dense_rows(x, LAP_F32, rank);
}

static bool is_cache(const lap_value *x) {
    return has_dense_rows(x, LAP_F32, 3) || has_dense_rows(x, LAP_F16, 3);
}

static bool is_position(const lap_value *x) {
    return has_dense_rows(x, LAP_I32, 1) && x->shape.size[0] == 1;
}

static bool is_matrix(const lap_value *x) {
    return x->storage && x->storage->kind == LAP_CONSTANT && x->type != LAP_I32 && x->shape.rank == 2 &&
           lap_shape_equal(&x->shape, &x->storage->constant.shape) && lap_value_is_contiguous(x);
}

static bool require(lap_graph *graph, const lap_node *node, bool holds, const char *rule) {
    return lap_graph_require(graph, holds, lap_op_name(node->op), rule);
}

static lap_value add_node(lap_graph *graph, lap_node *node, lap_value output) {
    node->name = graph->scope ? graph->scope : lap_op_name(node->op);
    node->output = output;
    while (node->input_count < LAP_MAX_INPUTS && node->inputs[node->input_count].storage) node->input_count++;
    return lap_graph_allocated(graph, LAP_PUSH(&graph->nodes, *node)) ? output : none;
}

static lap_value add_float_node(lap_graph *graph, lap_node *node, lap_shape shape) {
    return add_node(graph, node, lap_temporary(graph, LAP_F32, shape));
}

// The size of `x` along an axis of a shape of `rank` axes, the last axes being aligned.
static int64_t aligned_size(const lap_value *x, int rank, int axis) {
    int own = axis - (rank - x->shape.rank);
    return own < 0 ? 1 : x->shape.size[own];
}

static bool broadcast(lap_value *x, const lap_shape *shape) {
    lap_value wide = {.storage = x->storage, .type = x->type, .shape = *shape, .offset = x->offset};
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t size = aligned_size(x, shape->rank, axis);
        if (size == 1) continue;
        if (size != shape->size[axis]) return false;
        wide.stride[axis] = x->stride[axis - (shape->rank - x->shape.rank)];
    }
    *x = wide;
    return true;
}

lap_value lap_binary_op(lap_graph *graph, lap_binary binary, lap_value a, lap_value b) {
    lap_shape shape = {.rank = LAP_MAX(a.shape.rank, b.shape.rank)};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.size[axis] = LAP_MAX(aligned_size(&a, shape.rank, axis), aligned_size(&b, shape.rank, axis));
    bool valid = a.storage && b.storage && a.type == LAP_F32 && b.type == LAP_F32 && broadcast(&a, &shape) &&
                 broadcast(&b, &shape);
    lap_node node = {.op = LAP_OP_BINARY, .inputs = {a, b}, .binary = binary};
    if (!require(graph, &node, valid, "two f32 values that broadcast")) return none;
    return add_float_node(graph, &node, shape);
}

lap_value lap_argmax(lap_graph *graph, lap_value x) {
    lap_node node = {.op = LAP_OP_ARGMAX, .inputs = {x}};
    if (!require(graph, &node, is_activation(&x, 2), "f32 [rows, n]")) return none;
    return add_node(graph, &node, lap_temporary(graph, LAP_I32, LAP_SHAPE(x.shape.size[0])));
}

lap_value lap_embedding(lap_graph *graph, lap_value matrix, lap_value ids) {
    lap_node node = {.op = LAP_OP_EMBEDDING, .inputs = {matrix, ids}};
    bool valid = is_matrix(&matrix) && has_dense_rows(&ids, LAP_I32, 1);
    if (!require(graph, &node, valid, "a constant matrix and i32 [tokens]")) return none;
    return add_float_node(graph, &node, LAP_SHAPE(ids.shape.size[0], matrix.shape.size[1]));
}

lap_value lap_rms_norm(lap_graph *graph, lap_value x, lap_value weight, float epsilon) {
    lap_node node = {.op = LAP_OP_RMS_NORM, .inputs = {x, weight}, .epsilon = epsilon};
    bool valid = is_activation(&x, 2) && is_activation(&weight, 1) && x.shape.size[1] == weight.shape.size[0];
    if (!require(graph, &node, valid, "f32 [tokens, n] and f32 [n]")) return none;
    return add_float_node(graph, &node, x.shape);
}

lap_value lap_linear(lap_graph *graph, lap_value x, lap_value matrix) {
    lap_node node = {.op = LAP_OP_LINEAR, .inputs = {x, matrix}};
    bool valid = is_activation(&x, 2) && is_matrix(&matrix) && x.shape.size[1] == matrix.shape.size[1];
    if (!require(graph, &node, valid, "f32 [tokens, k] and a constant matrix [n, k]")) return none;
    return add_float_node(graph, &node, LAP_SHAPE(x.shape.size[0], matrix.shape.size[0]));
}

lap_value lap_gated(lap_graph *graph, lap_value gate, lap_value up) {
    lap_node node = {.op = LAP_OP_GATED, .inputs = {gate, up}};
    bool valid = is_activation(&gate, 2) && is_activation(&up, 2) && lap_shape_equal(&gate.shape, &up.shape);
    if (!require(graph, &node, valid, "two f32 [tokens, n]")) return none;
    return add_float_node(graph, &node, gate.shape);
}

lap_value lap_rope(lap_graph *graph, lap_value x, lap_value table, lap_value position, lap_rope_pairs pairs) {
    lap_node node = {.op = LAP_OP_ROPE, .inputs = {x, table, position}, .pairs = pairs};
    bool valid = is_activation(&x, 3) && is_activation(&table, 3) && lap_value_is_contiguous(&table) &&
                 table.shape.size[1] * 2 == x.shape.size[2] && table.shape.size[2] == 2 &&
                 is_position(&position);
    if (!require(graph, &node, valid,
                 "f32 [tokens, heads, size], a table [positions, size / 2, 2] and a position"))
        return none;
    return add_float_node(graph, &node, x.shape);
}

void lap_cache_write(lap_graph *graph, lap_value cache, lap_value x, lap_value position) {
    lap_node node = {.op = LAP_OP_CACHE_WRITE, .inputs = {x, position}};
    bool valid = is_activation(&x, 3) && is_cache(&cache) && cache.storage->kind != LAP_CONSTANT &&
                 x.shape.size[0] <= cache.shape.size[0] && x.shape.size[1] == cache.shape.size[1] &&
                 x.shape.size[2] == cache.shape.size[2] && is_position(&position);
    if (require(graph, &node, valid,
                "a cache [positions, heads, size], f32 [tokens, heads, size] and a position"))
        add_node(graph, &node, cache);
}

lap_value lap_attention(lap_graph *graph, lap_value query, lap_value keys, lap_value values,
                        lap_value position, float scale) {
    lap_node node = {.op = LAP_OP_ATTENTION, .inputs = {query, keys, values, position}, .scale = scale};
    bool alike = is_cache(&keys) && is_cache(&values) && keys.type == values.type &&
                 lap_shape_equal(&keys.shape, &values.shape) &&
                 memcmp(keys.stride, values.stride, sizeof keys.stride) == 0;
    bool valid = alike && is_activation(&query, 3) && query.shape.size[0] <= keys.shape.size[0] &&
                 query.shape.size[1] % keys.shape.size[1] == 0 && query.shape.size[2] == keys.shape.size[2] &&
                 is_position(&position);
    if (!require(graph, &node, valid,
                 "f32 [tokens, heads, size], two like caches that fit it, and a position"))
        return none;
    return add_float_node(graph, &node, query.shape);
}
