#include "base/arith.h"
#include "compile/passes.h"
#include "compile/rewrite.h"

// Parts start at multiples of this, which keeps the slices of their output aligned.
enum { ROW_MULTIPLE = 8 };

static bool fits(const lap_backend *device, const lap_tensor *matrix, int64_t rows) {
    lap_tensor part = lap_tensor_rows(matrix, 0, rows);
    return device->methods->matrix_bytes(device, &part) <= device->max_binding_bytes;
}

// Depends on the matrix alone, so that a tied embedding and head get the same parts and share them.
// 0 if the matrix fits whole, or if no split would help.
static int64_t rows_per_part(const lap_backend *device, const lap_tensor *matrix) {
    int64_t rows = matrix->shape.size[0];
    if (rows <= ROW_MULTIPLE || fits(device, matrix, rows) || !fits(device, matrix, ROW_MULTIPLE)) return 0;
    for (size_t parts = 2;; parts++) {
        int64_t each = (int64_t)lap_round_up(lap_div_up((size_t)rows, parts), ROW_MULTIPLE);
        if (fits(device, matrix, each)) return each;
    }
}

static lap_node part_of(lap_graph *graph, lap_node node, int64_t first, int64_t rows) {
    lap_value *matrix = &node.inputs[lap_matrix_input(&node)];
    lap_tensor part = lap_tensor_rows(&matrix->storage->constant, first, rows);
    lap_quant_params quant = lap_quant_rows(matrix->storage->quant, first, rows);
    *matrix = lap_constant(graph, &part);
    if (matrix->storage) matrix->storage->quant = quant;
    if (node.op == LAP_OP_EMBEDDING)
        node.first_row += first;
    else
        node.output = lap_slice(graph, node.output, 1, first, rows);
    return node;
}

static bool add_parts(const lap_rewriter *r, const lap_node *node) {
    const lap_backend *device = r->user;
    int index = lap_matrix_input(node);
    if (index < 0 || device->methods->refuses(device, node)) return false;
    const lap_tensor *matrix = &node->inputs[index].storage->constant;
    int64_t rows = matrix->shape.size[0], each = rows_per_part(device, matrix);
    for (int64_t first = 0; each && first < rows; first += each)
        lap_emit(r->graph, part_of(r->graph, *node, first, LAP_MIN(each, rows - first)));
    return each > 0;
}

lap_status lap_split(lap_graph *graph, lap_backend *device, lap_error *error) {
    return lap_rewrite(graph, add_parts, device, error);
}
