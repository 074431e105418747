// Attention and rotary embeddings, as opset 23 has them.
#include <math.h>

#include "import/onnx/node.h"

enum { QUERY, KEYS, VALUES, MASK, PAST_KEYS, PAST_VALUES, LENGTHS };
enum { BATCH, HEADS, TOKENS, SIZE };

// As [batch, heads, tokens, size], also if it comes as [batch, tokens, heads * size].
static lap_value by_heads(lap_call *call, size_t index, const char *count_name) {
    lap_value x = lap_floats_arg(call, index);
    const int64_t *size = x.shape.size, heads = lap_onnx_integer(call, count_name, 0);
    if (x.shape.rank == 4 ||
        !lap_expect(call, x.shape.rank == 3 && heads > 0, "four axes, or three and a number of heads"))
        return x;
    return lap_transpose(call->graph,
                         lap_reshape(call->graph, x, LAP_SHAPE(size[0], size[1], heads, size[2] / heads)),
                         HEADS, TOKENS);
}

// In the form of the first input.
static void give_like_input(lap_call *call, lap_value y) {
    const int64_t *size = y.shape.size;
    if (lap_onnx_input_shape(call, 0).rank == 3)
        y = lap_reshape(call->graph, lap_transpose(call->graph, y, HEADS, TOKENS),
                        LAP_SHAPE(size[BATCH], size[TOKENS], size[HEADS] * size[SIZE]));
    lap_onnx_give_computed(call, y);
}

static lap_value joined(lap_call *call, const lap_arg *pieces, size_t count, int axis) {
    lap_arg y = LAP_SHARED_AS(call, lap_layer_dtype(call), "aten::cat", lap_arg_list(call, pieces, count),
                              lap_arg_integer(axis));
    return lap_as_typed(call, &y).value;
}

static lap_value after_past(lap_call *call, size_t past, lap_value x) {
    if (!lap_has_arg(call, past)) return x;
    return joined(call, LAP_ARGS(lap_arg_computed(lap_floats_arg(call, past)), lap_arg_computed(x)), TOKENS);
}

// Neighbouring heads of `a` share one of `b`, so they can be the rows of one product.
static lap_value multiply_heads(lap_call *call, lap_value a, lap_value b) {
    lap_graph *g = call->graph;
    lap_shape shape = a.shape;
    int64_t shared = b.shape.size[HEADS];
    if (!lap_expect(call, shared > 0 && shape.size[HEADS] % shared == 0,
                    "heads of keys and values that divide those of the query"))
        return a;
    a = lap_reshape(g, a,
                    LAP_SHAPE(shape.size[BATCH], shared, shape.size[HEADS] / shared * shape.size[TOKENS],
                              shape.size[SIZE]));
    shape.size[SIZE] = b.shape.size[SIZE];
    return lap_reshape(g, lap_matmul(g, a, b), shape);
}

static lap_value only_where(lap_call *call, lap_value is_seen, lap_value scores) {
    return lap_where(call->graph, is_seen, scores, lap_number(call, scores.type, -INFINITY));
}

// A mask may be shorter than the keys, of which it then hides the rest.
static lap_value apply_mask(lap_call *call, lap_value scores) {
    lap_shape shape = lap_onnx_input_shape(call, MASK);
    bool is_bool = lap_onnx_input_type(call, MASK) == LAP_ONNX_BOOL;
    int64_t missing = shape.rank ? scores.shape.size[SIZE] - shape.size[shape.rank - 1] : 0;
    lap_dtype dtype = is_bool ? LAP_DTYPE_BOOL : lap_layer_dtype(call);
    lap_arg mask = lap_arg_of((lap_typed_value){dtype, lap_operand_arg(call, MASK, dtype)});
    if (missing > 0)
        mask = LAP_SHARED_AS(call, dtype, "aten::constant_pad_nd", mask,
                             lap_arg_integers(call, LAP_SHAPE(0, missing)),
                             lap_arg_real(is_bool ? 0 : -INFINITY));
    lap_value x = lap_as_typed(call, &mask).value;
    return is_bool ? only_where(call, x, scores) : lap_binary(call->graph, LAP_FN_ADD, scores, x);
}

// Hides the keys that are padding, or outside a token's window. The tokens follow the past, or else end where
// their sequence does.
static lap_value apply_positions(lap_call *call, lap_value scores) {
    lap_graph *g = call->graph;
    int64_t tokens = scores.shape.size[TOKENS], before = lap_onnx_integer(call, "left_window_size", -1);
    int64_t after =
        lap_onnx_integer(call, "is_causal", 0) ? 0 : lap_onnx_integer(call, "right_window_size", -1);
    lap_value key = lap_range(call, scores.shape.size[SIZE]);
    lap_value first = lap_integer(
        call, lap_has_arg(call, PAST_KEYS) ? lap_onnx_input_shape(call, PAST_KEYS).size[TOKENS] : 0);
    if (lap_has_arg(call, LENGTHS)) {
        lap_value lengths = lap_checked_index(call, lap_typed_arg(call, LENGTHS), INT32_MAX, false);
        lengths = lap_along_axis(call, lengths, BATCH, 4);
        scores = only_where(call, lap_binary(g, LAP_FN_LESS, key, lengths), scores);
        if (!lap_has_arg(call, PAST_KEYS)) first = lap_with_number(call, LAP_FN_SUB, lengths, (double)tokens);
    }
    lap_value position =
        lap_binary(g, LAP_FN_ADD, first, lap_along_axis(call, lap_range(call, tokens), TOKENS, 4));
    lap_value ahead = lap_binary(g, LAP_FN_SUB, key, position);
    if (after >= 0)
        scores = only_where(call, lap_binary(g, LAP_FN_LESS_EQUAL, ahead, lap_integer(call, after)), scores);
    if (before >= 0)
        scores =
            only_where(call, lap_binary(g, LAP_FN_LESS_EQUAL, lap_integer(call, -before), ahead), scores);
    return scores;
}

// -> (the result, all keys, all values, the scores at one stage)
static void attention(lap_call *call) {
    enum { PRODUCTS, CAPPED, MASKED, WEIGHTS, STAGES };
    lap_graph *g = call->graph;
    lap_value query = by_heads(call, QUERY, "q_num_heads"), stages[STAGES];
    lap_value keys = after_past(call, PAST_KEYS, by_heads(call, KEYS, "kv_num_heads"));
    lap_value values = after_past(call, PAST_VALUES, by_heads(call, VALUES, "kv_num_heads"));
    double scale = lap_onnx_real(call, "scale", 1 / sqrt((double)query.shape.size[SIZE])),
           cap = lap_onnx_real(call, "softcap", 0);
    lap_value scores = stages[PRODUCTS] =
        multiply_heads(call, lap_scaled(call, query, scale, 0), lap_transpose(g, keys, TOKENS, SIZE));
    if (cap > 0) scores = lap_scaled(call, lap_unary(g, LAP_FN_TANH, lap_divided(call, scores, cap)), cap, 0);
    stages[CAPPED] = scores;
    stages[MASKED] = apply_positions(call, lap_has_arg(call, MASK) ? apply_mask(call, scores) : scores);
    stages[WEIGHTS] = lap_softmax(g, stages[MASKED], SIZE, LAP_SOFTMAX_SAFE);
    give_like_input(call, multiply_heads(call, stages[WEIGHTS], values));
    lap_onnx_give_computed(call, keys);
    lap_onnx_set_type(call, lap_onnx_input_type(call, VALUES));
    lap_onnx_give_computed(call, values);
    lap_onnx_set_type(call, lap_onnx_input_type(call, QUERY));
    lap_onnx_give_computed(call, stages[lap_onnx_integer(call, "qk_matmul_output_mode", 0) & WEIGHTS]);
}

// The cosines or sines of each token's angles, as [batch, 1, tokens, pairs].
static lap_value angles(lap_call *call, size_t index, int64_t pairs) {
    enum { POSITIONS = 3 };
    lap_arg table = lap_arg_computed(lap_floats_arg(call, index));
    if (lap_has_arg(call, POSITIONS))
        table = LAP_SHARED_AS(call, lap_layer_dtype(call), "aten::index", table,
                              lap_arg_list(call, &call->args[POSITIONS], 1));
    lap_value rows = lap_as_typed(call, &table).value;
    lap_expect(call, rows.shape.rank == 3, "angles for each token");
    return lap_add_axis(call, lap_slice(call->graph, rows, 2, 0, pairs), HEADS);
}

// (x, cosines, sines, positions?)
static void rotate(lap_call *call) {
    lap_graph *g = call->graph;
    lap_value x = by_heads(call, 0, "num_heads");
    int64_t width = lap_onnx_integer(call, "rotary_embedding_dim", 0),
            pairs = (width ? width : x.shape.size[SIZE]) / 2;
    bool interleaved = lap_onnx_integer(call, "interleaved", 0);
    int64_t step = interleaved ? 2 : 1, second = interleaved ? 1 : pairs;
    lap_value cosines = angles(call, 1, pairs), sines = angles(call, 2, pairs), y = lap_copy(g, x);
    lap_value a = lap_slice_every(g, x, SIZE, 0, pairs, step),
              b = lap_slice_every(g, x, SIZE, second, pairs, step);
    lap_copy_into(g, lap_slice_every(g, y, SIZE, 0, pairs, step),
                  lap_binary(g, LAP_FN_SUB, lap_binary(g, LAP_FN_MUL, a, cosines),
                             lap_binary(g, LAP_FN_MUL, b, sines)));
    lap_copy_into(g, lap_slice_every(g, y, SIZE, second, pairs, step),
                  lap_binary(g, LAP_FN_ADD, lap_binary(g, LAP_FN_MUL, a, sines),
                             lap_binary(g, LAP_FN_MUL, b, cosines)));
    give_like_input(call, y);
}

const lap_onnx_operator lap_onnx_attention_operators[] = {
    {"Attention", attention,
     .attributes = "is_causal kv_num_heads q_num_heads scale softcap softmax_precision "
                   "qk_matmul_output_mode=0|1|2|3 left_window_size right_window_size"},
    {"RotaryEmbedding", rotate, .attributes = "interleaved num_heads rotary_embedding_dim"},
    {0},
};
