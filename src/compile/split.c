#include <stdlib.h>

#include "base/arith.h"
#include "compile/passes.h"
#include "graph/build.h"

// Parts start at multiples of this, which keeps the slices of their output aligned.
enum { ROW_STEP = 8 };

static bool fits(const lap_backend *device, const lap_tensor *matrix, int64_t rows) {
    lap_tensor part = lap_tensor_rows(matrix, 0, rows);
    return device->methods->matrix_bytes(device, &part) <= device->max_binding_bytes;
}

// Depends on the matrix alone, so that a tied embedding and head get the same parts and share them.
// 0 if the matrix fits whole, or if no split would help.
static int64_t rows_per_part(const lap_backend *device, const lap_tensor *matrix) {
    int64_t rows = matrix->shape.size[0];
    if (rows <= ROW_STEP || fits(device, matrix, rows) || !fits(device, matrix, ROW_STEP)) return 0;
    for (size_t parts = 2;; parts++) {
        int64_t each = (int64_t)lap_round_up(lap_div_up((size_t)rows, parts), ROW_STEP);
        if (fits(device, matrix, each)) return each;
    }
}

static lap_node part_of(lap_graph *graph, lap_node node, int64_t first, int64_t rows) {
    lap_value *matrix = &node.inputs[lap_matrix_input(&node)];
    lap_tensor part = lap_tensor_rows(&matrix->storage->constant, first, rows);
    *matrix = lap_constant(graph, &part);
    if (node.op == LAP_OP_EMBEDDING)
        node.first_row += first;
    else
        node.output = lap_slice(graph, node.output, 1, first, rows);
    return node;
}

static bool add_parts(lap_graph *graph, const lap_backend *device, const lap_node *node) {
    int index = lap_matrix_input(node);
    if (index < 0 || device->methods->refuses(device, node)) return LAP_PUSH(&graph->nodes, *node);
    const lap_tensor *matrix = &node->inputs[index].storage->constant;
    int64_t rows = matrix->shape.size[0], each = rows_per_part(device, matrix);
    if (!each) return LAP_PUSH(&graph->nodes, *node);
    for (int64_t first = 0; first < rows; first += each)
        if (!LAP_PUSH(&graph->nodes, part_of(graph, *node, first, LAP_MIN(each, rows - first)))) return false;
    return graph->error.status == LAP_OK;
}

lap_status lap_split(lap_graph *graph, const lap_backend *device, lap_error *error) {
    lap_node *whole = graph->nodes.items;
    size_t count = graph->nodes.count;
    graph->nodes.items = NULL;
    graph->nodes.count = graph->nodes.capacity = 0;
    bool ok = LAP_RESERVE(&graph->nodes, count);
    for (size_t i = 0; ok && i < count; i++) ok = add_parts(graph, device, &whole[i]);
    free(whole);
    return ok ? LAP_OK : LAP_NO_MEMORY(error);
}
