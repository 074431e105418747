// The other operators that ExecuTorch has for language models: rotary embeddings, the norm, and SpinQuant's
// rotation.
#include <math.h>

#include "base/arith.h"
#include "import/core/lowering.h"

static const lap_value none;

// The two elements of each pair that a rotary embedding turns, among the first `2 * count` of the last axis.
typedef struct pairs {
    lap_value first, second;
} pairs;

static pairs pairs_of(lap_graph *graph, lap_value x, int64_t count, lap_rope_pairs order) {
    int axis = x.shape.rank - 1;
    bool adjacent = order == LAP_PAIRS_ADJACENT;
    return (pairs){lap_slice_every(graph, x, axis, 0, count, adjacent ? 2 : 1),
                   lap_slice_every(graph, x, axis, adjacent ? 1 : count, count, adjacent ? 2 : 1)};
}

static int64_t last_size(lap_value x) {
    return x.shape.rank ? x.shape.size[x.shape.rank - 1] : 1;
}

// Spelled out as an exporter would, for the compiler to recognise. Elements past the pairs stay as they are.
static lap_value turn(lap_graph *graph, lap_value x, pairs cos, pairs sin, lap_rope_pairs order) {
    int64_t count = last_size(cos.first), rest = last_size(x) - 2 * count;
    lap_value y = lap_temporary(graph, LAP_F32, x.shape);
    pairs from = pairs_of(graph, x, count, order), to = pairs_of(graph, y, count, order);
    lap_value first_cos = lap_binary(graph, LAP_FN_MUL, from.first, cos.first);
    lap_value second_sin = lap_binary(graph, LAP_FN_MUL, from.second, sin.first);
    lap_value first = lap_binary(graph, LAP_FN_SUB, first_cos, second_sin);
    lap_value first_sin = lap_binary(graph, LAP_FN_MUL, from.first, sin.second);
    lap_value second_cos = lap_binary(graph, LAP_FN_MUL, from.second, cos.second);
    lap_value second = lap_binary(graph, LAP_FN_ADD, first_sin, second_cos);
    lap_copy_into(graph, to.first, first);
    lap_copy_into(graph, to.second, second);
    int axis = x.shape.rank - 1;
    lap_copy_into(graph, lap_slice(graph, y, axis, 2 * count, rest),
                  lap_slice(graph, x, axis, 2 * count, rest));
    return y;
}

// A table of [tokens, n] is the same for every head.
static lap_value for_heads(lap_graph *graph, lap_value table) {
    if (table.shape.rank != 2) return table;
    return lap_reshape(graph, table, LAP_SHAPE(table.shape.size[0], 1, table.shape.size[1]));
}

// Arguments 0 and 1 are the query and the key, as [batch, tokens, heads, size].
static void turn_query_and_key(lap_call *call, pairs cos, pairs sin, lap_rope_pairs order) {
    for (size_t i = 0; i < 2; i++) {
        lap_typed_value x = lap_typed_arg(call, i);
        lap_give(call, LAP_DTYPE_F32, turn(call->graph, x.value, cos, sin, order));
    }
}

// (query, key, cos [tokens, size / 2], sin)
static void rotary_adjacent(lap_call *call) {
    lap_value cos = for_heads(call->graph, lap_typed_arg(call, 2).value);
    lap_value sin = for_heads(call->graph, lap_typed_arg(call, 3).value);
    turn_query_and_key(call, (pairs){cos, cos}, (pairs){sin, sin}, LAP_PAIRS_ADJACENT);
}

static pairs halves_at_position(lap_call *call, size_t index) {
    lap_graph *graph = call->graph;
    int64_t tokens = lap_shape_of(call, lap_arg_at(call, 0)).size[1];
    lap_value table = lap_typed_arg(call, index).value, start = lap_typed_arg(call, 4).value;
    if (!lap_expect(call, table.shape.rank == 2 && last_size(table) % 2 == 0, "tables of [positions, size]"))
        return (pairs){none, none};
    lap_expect_range(call, start, 0, table.shape.size[0] - tokens + 1, "positions that its tables have");
    lap_value rows =
        lap_binary(graph, LAP_FN_ADD, lap_range(call, tokens), lap_convert(graph, start, LAP_I32));
    table = lap_gather(graph, table, 0, lap_reshape(graph, rows, LAP_SHAPE(tokens, 1)));
    return pairs_of(graph, for_heads(graph, table), last_size(table) / 2, LAP_PAIRS_HALVES);
}

// (query, key, cos [positions, the turned part of size], sin, position)
static void rotary_halves(lap_call *call) {
    pairs cos = halves_at_position(call, 2), sin = halves_at_position(call, 3);
    turn_query_and_key(call, cos, sin, LAP_PAIRS_HALVES);
}

// (x [batch, tokens, size], a table that has a cos and a sin for each pair of each token)
static void rotary_interleaved(lap_call *call) {
    lap_graph *graph = call->graph;
    lap_value x = lap_typed_arg(call, 0).value;
    if (!lap_expect(call, x.shape.rank == 3 && last_size(x) % 2 == 0,
                    "a tensor of [batch, tokens, pairs * 2]"))
        return;
    lap_value table =
        lap_reshape(graph, lap_typed_arg(call, 1).value, LAP_SHAPE(x.shape.size[1], last_size(x)));
    pairs both = pairs_of(graph, table, last_size(x) / 2, LAP_PAIRS_ADJACENT);
    lap_give(call, LAP_DTYPE_F32,
             turn(graph, x, (pairs){both.first, both.first}, (pairs){both.second, both.second},
                  LAP_PAIRS_ADJACENT));
}

// The lines along the last axis, as dense rows.
static lap_value rows_of(lap_call *call, lap_value x) {
    int64_t elements = (int64_t)lap_shape_elements(&x.shape), n = last_size(x);
    if (!lap_expect(call, elements > 0, "a tensor with elements")) return none;
    return lap_reshape(call->graph, lap_contiguous(call->graph, x), LAP_SHAPE(elements / n, n));
}

// (x, weight, epsilon)
static void rms_norm(lap_call *call) {
    lap_graph *graph = call->graph;
    lap_value x = lap_typed_arg(call, 0).value;
    lap_value weight =
        lap_reshape(graph, rows_of(call, lap_typed_arg(call, 1).value), LAP_SHAPE(last_size(x)));
    lap_value y = lap_rms_norm(graph, rows_of(call, x), weight, (float)lap_real_arg(call, 2, 0));
    lap_give(call, LAP_DTYPE_F32, lap_reshape(graph, y, x.shape));
}

// Sylvester's matrix, made orthonormal.
static lap_value hadamard_matrix(lap_call *call, int64_t n) {
    float *matrix = lap_draft(call, LAP_F32, LAP_SHAPE(n, n)), scale = 1 / sqrtf((float)n);
    for (int64_t i = 0; matrix && i < n * n; i++)
        matrix[i] = __builtin_parityll((uint64_t)((i / n) & (i % n))) ? -scale : scale;
    return lap_keep(call, LAP_F32, LAP_SHAPE(n, n), matrix);
}

// A transform of a * b elements is one of a along the columns of an [a, b] table, and one of b along its
// rows.
static void hadamard(lap_call *call) {
    lap_graph *graph = call->graph;
    lap_value x = lap_typed_arg(call, 0).value, rows = rows_of(call, x);
    int64_t n = last_size(x), a = 1;
    if (!lap_expect(call, (n & (n - 1)) == 0, "a size that is a power of two")) return;
    while (a * a < n) a *= 2;
    lap_value tables = lap_reshape(graph, rows, LAP_SHAPE(rows.shape.size[0], a, n / a));
    tables = lap_matmul(graph, tables, hadamard_matrix(call, n / a));
    tables = lap_matmul(graph, hadamard_matrix(call, a), tables);
    lap_give(call, LAP_DTYPE_F32, lap_reshape(graph, tables, x.shape));
}

const lap_operator lap_llama_layer_operators[] = {
    {"et_vk::apply_rotary_emb", rotary_adjacent, 0},
    {"et_vk::apply_rotary_emb_hf", rotary_halves, 0},
    {"et_vk::apply_rotary_emb_interleaved", rotary_interleaved, 0},
    {"et_vk::rms_norm", rms_norm, 0},
    {"llama::fast_hadamard_transform", hadamard, 0},
    {0},
};
