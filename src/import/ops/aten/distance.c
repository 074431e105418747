// Distances between the rows of matrices.
#include <math.h>

#include "import/ops/aten/common.h"

// The p-norm of a - b along the last axis, which it keeps.
static lap_value distance(lap_call *call, lap_value a, lap_value b, double p) {
    lap_graph *graph = call->graph;
    lap_expect(call, p >= 0, "a p that is not negative");
    lap_value x = lap_unary(graph, LAP_FN_ABS, lap_binary(graph, LAP_FN_SUB, a, b));
    int last = x.shape.rank - 1;
    if (isinf(p)) return lap_reduce(graph, LAP_REDUCE_MAX, x, last);
    if (p == 0) return lap_reduce(graph, LAP_REDUCE_SUM, lap_unary(graph, LAP_FN_SIGN, x), last);
    x = lap_reduce(graph, LAP_REDUCE_SUM, lap_binary(graph, LAP_FN_POW, x, lap_number(call, x.type, p)),
                   last);
    return lap_binary(graph, LAP_FN_POW, x, lap_number(call, x.type, 1 / p));
}

static void cdist(lap_call *call) {
    lap_value a = lap_floats_arg(call, 0), b = lap_floats_arg(call, 1);
    if (!lap_expect(call,
                    a.shape.rank >= 2 && b.shape.rank >= 2 &&
                        a.shape.size[a.shape.rank - 1] == b.shape.size[b.shape.rank - 1],
                    "rows [..., m, k] and [..., n, k]"))
        return;
    a = lap_add_axis(call, a, a.shape.rank - 1);
    b = lap_add_axis(call, b, b.shape.rank - 2);
    lap_value y = distance(call, a, b, lap_real_arg(call, 2, 2));
    lap_give_computed(call, lap_drop_axis(call, y, y.shape.rank - 1));
}

static void pdist(lap_call *call) {
    lap_graph *graph = call->graph;
    lap_value x = lap_floats_arg(call, 0);
    int64_t rows = x.shape.size[0];
    if (!lap_expect(call, x.shape.rank == 2 && rows <= INT32_MAX, "a matrix")) return;
    lap_shape shape = LAP_SHAPE(2, rows * (rows - 1) / 2);
    int32_t *draft = lap_draft(call, LAP_I32, shape);
    for (int32_t a = 0, pair = 0; draft && a < rows; a++)
        for (int32_t b = a + 1; b < rows; b++, pair++) {
            draft[pair] = a;
            draft[shape.size[1] + pair] = b;
        }
    lap_value pairs = lap_transpose(graph, lap_keep(call, LAP_I32, shape, draft), 0, 1);
    lap_value first = lap_gather(graph, x, 0, lap_slice(graph, pairs, 1, 0, 1));
    lap_value second = lap_gather(graph, x, 0, lap_slice(graph, pairs, 1, 1, 1));
    lap_give_computed(call, lap_drop_axis(call, distance(call, first, second, lap_real_arg(call, 1, 2)), 1));
}

const lap_operator lap_distance_operators[] = {
    {"aten::_cdist_forward", cdist, 0},
    {"aten::_pdist_forward", pdist, 0},
    {0},
};
