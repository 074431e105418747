// Softmax, attention and gates.
#include <math.h>

#include "import/ops/aten/common.h"

static void softmax(lap_call *call) {
    lap_value x = lap_floats_arg(call, 0);
    int axis = lap_axis(call, lap_integer_arg(call, 1, -1), x.shape.rank);
    lap_value lines = lap_with_line(call, x);
    lap_give_computed(
        call, lap_reshape(call->graph, lap_softmax(call->graph, lines, axis, call->op->variant), x.shape));
}

static void glu(lap_call *call) {
    lap_graph *graph = call->graph;
    lap_value x = lap_floats_arg(call, 0);
    int axis = lap_axis(call, lap_integer_arg(call, 1, -1), x.shape.rank);
    int64_t half = x.shape.size[axis] / 2;
    lap_expect(call, x.shape.size[axis] % 2 == 0, "an axis of even size");
    lap_value gate = lap_unary(graph, LAP_FN_SIGMOID, lap_slice(graph, x, axis, half, half));
    lap_give_computed(call, lap_binary(graph, LAP_FN_MUL, lap_slice(graph, x, axis, 0, half), gate));
}

// Repeats each head of [..., heads, tokens, size] until there are `heads`.
static lap_value share_heads(lap_call *call, lap_value x, int64_t heads) {
    int axis = x.shape.rank - 3;
    if (!lap_expect(call, axis >= 0 && x.shape.size[axis] > 0 && heads % x.shape.size[axis] == 0,
                    "heads of keys and values that divide those of the query") ||
        x.shape.size[axis] == heads)
        return x;
    lap_value group = lap_number(call, LAP_I32, (double)heads / (double)x.shape.size[axis]);
    lap_value index = lap_binary(call->graph, LAP_FN_DIV, lap_range(call, heads), group);
    return lap_gather(call->graph, x, axis, lap_along_axis(call, index, axis, x.shape.rank));
}

static void attention(lap_call *call) {
    enum { QUERY, KEYS, VALUES, MASK, DROPOUT, CAUSAL, SCALE, SHARED_HEADS };
    lap_graph *graph = call->graph;
    lap_value query = lap_floats_arg(call, QUERY), keys = lap_floats_arg(call, KEYS),
              values = lap_floats_arg(call, VALUES);
    int last = query.shape.rank - 1;
    lap_expect(call, lap_real_arg(call, DROPOUT, 0) == 0,
               "no dropout; call eval() on the model before exporting it");
    if (!lap_expect(call, last >= 1 && keys.shape.rank == query.shape.rank,
                    "a query and keys [..., tokens, size]"))
        return;
    if (last >= 2 && lap_integer_arg(call, SHARED_HEADS, 0)) {
        keys = share_heads(call, keys, query.shape.size[last - 2]);
        values = share_heads(call, values, query.shape.size[last - 2]);
    }

    double scale = lap_real_arg(call, SCALE, 1 / sqrt((double)query.shape.size[last]));
    lap_value scores =
        lap_matmul(graph, lap_scaled(call, query, scale, 0), lap_transpose(graph, keys, last - 1, last));
    lap_value never = lap_number(call, query.type, -INFINITY);
    if (lap_integer_arg(call, CAUSAL, 0)) {
        lap_value rows = lap_along_axis(call, lap_range(call, query.shape.size[last - 1]), 0, 2);
        lap_value seen =
            lap_binary(graph, LAP_FN_LESS_EQUAL, lap_range(call, keys.shape.size[last - 1]), rows);
        scores = lap_where(graph, seen, scores, never);
    }
    if (lap_has_arg(call, MASK)) {
        lap_value mask = lap_typed_arg(call, MASK).value;
        scores = mask.type == LAP_I32
                     ? lap_where(graph, mask, scores, never)
                     : lap_binary(graph, LAP_FN_ADD, scores, lap_convert(graph, mask, scores.type));
    }
    lap_softmax_kind kind = lap_has_arg(call, MASK) ? LAP_SOFTMAX_SAFE : LAP_SOFTMAX_PLAIN;
    lap_give_computed(call,
                      lap_matmul(graph, lap_softmax(graph, scores, scores.shape.rank - 1, kind), values));
}

const lap_operator lap_attention_operators[] = {
    {"aten::_log_softmax", softmax, LAP_SOFTMAX_LOG},
    {"aten::_softmax", softmax, LAP_SOFTMAX_PLAIN},
    {"aten::glu", glu, 0},
    {"aten::scaled_dot_product_attention", attention, 0},
    {0},
};
