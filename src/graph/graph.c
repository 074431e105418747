#include "graph/graph.h"

#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "base/text.h"

void lap_graph_free(lap_graph *graph) {
    free(graph->nodes.items);
    free(graph->storages.items);
    lap_arena_free(&graph->arena);
    *graph = (lap_graph){0};
}

const char *lap_node_op_name(const lap_node *node) {
    static const char *const names[LAP_OP_COUNT] = {
        [LAP_OP_REDUCE] = "reduce",       [LAP_OP_SCAN] = "scan",
        [LAP_OP_SOFTMAX] = "softmax",     [LAP_OP_ARGSORT] = "argsort",
        [LAP_OP_GATHER] = "gather",       [LAP_OP_SCATTER] = "scatter",
        [LAP_OP_MATMUL] = "matmul",       [LAP_OP_CONVOLUTION] = "convolution",
        [LAP_OP_POOL] = "pool",           [LAP_OP_ARGMAX] = "argmax",
        [LAP_OP_EMBEDDING] = "embedding", [LAP_OP_RMS_NORM] = "rms_norm",
        [LAP_OP_LINEAR] = "linear",       [LAP_OP_GATED] = "gated",
        [LAP_OP_ROPE] = "rope",           [LAP_OP_CACHE_WRITE] = "cache_write",
        [LAP_OP_ATTENTION] = "attention",
    };
    return node->op == LAP_OP_MAP ? lap_functions[node->function].name : names[node->op];
}

lap_operands_text lap_node_print_operands(const lap_node *node) {
    lap_operands_text out = {""};
    for (int i = 0; i <= node->input_count; i++) {
        const lap_value *x = lap_node_operand(node, i);
        LAP_APPEND(out.text, "%s%s%s",
                   i == node->input_count ? " -> "
                   : i                    ? ", "
                                          : "",
                   lap_types[x->type].name, lap_shape_print(&x->shape).text);
    }
    return out;
}

bool lap_node_is_wide(const lap_node *node) {
    for (int i = 0; i <= node->input_count; i++)
        if (lap_type_is_wide(lap_node_operand(node, i)->type)) return true;
    return false;
}

int lap_matrix_input(const lap_node *node) {
    switch (node->op) {
    case LAP_OP_EMBEDDING: return 0;
    case LAP_OP_LINEAR: return 1;
    default: return -1;
    }
}

bool lap_storage_is_same(const lap_storage *a, const lap_storage *b) {
    if (a->kind != b->kind) return false;
    if (a->kind == LAP_STATE) return a->slot == b->slot;
    return lap_tensor_is_same(&a->constant, &b->constant);
}

void lap_state_first_contents(const lap_storage *state, void *memory) {
    const lap_tensor *first = &state->constant;
    if (first->data) memcpy(memory, first->data, LAP_MIN(lap_tensor_bytes(first), state->bytes));
}

bool lap_is_one_number(const lap_value *value) {
    for (int axis = 0; axis < value->shape.rank; axis++)
        if (value->shape.size[axis] > 1 && value->stride[axis] != 0) return false;
    return true;
}

bool lap_value_is_contiguous(const lap_value *value) {
    int64_t expected = 1;
    for (int axis = value->shape.rank - 1; axis >= 0; axis--) {
        if (value->shape.size[axis] != 1 && value->stride[axis] != expected) return false;
        expected *= value->shape.size[axis];
    }
    return true;
}

bool lap_value_is_same(const lap_value *a, const lap_value *b) {
    if (a->storage != b->storage || a->offset != b->offset || !lap_shape_equal(&a->shape, &b->shape))
        return false;
    for (int axis = 0; axis < a->shape.rank; axis++)
        if (a->shape.size[axis] > 1 && a->stride[axis] != b->stride[axis]) return false;
    return true;
}
