// ExecuTorch's attention operators and their KV caches. Tensors are [batch, positions, heads, size].
//
// One sequence takes the fused operators, and a batch of several the primitives. So do several tokens with a
// mask that is not causal, for which matrix products are the faster. Either way the position stays data, so
// that one graph serves every position.
#include <math.h>

#include "base/arith.h"
#include "import/core/importer.h"
#include "import/core/wide.h"

enum { BATCH, POSITIONS, HEADS, SIZE, RANK };
enum { MASK, DROPOUT, CAUSAL, SCALE }; // the order of the arguments that say how to attend
enum { MIN_KV_LENGTH = 256 };
enum { MOST_HEAD_SIZE = 1024 }; // that every back end's fused attention takes

#define FITS_CACHE "its tokens to fit the KV cache; export with a larger --max_context_length"

static const lap_value none;

static int64_t size_of(lap_value x, int axis) {
    return x.shape.size[axis];
}

static bool expect_sequence(lap_call *call, lap_value x) {
    return lap_expect(call, x.shape.rank == RANK && lap_shape_elements(&x.shape) > 0,
                      "tensors of [batch, positions, heads, size]");
}

// The next power of two after the tokens that are fed, where their position is an input.
static int64_t kv_length_as_fed(lap_call *call, const lap_arg *start, int64_t tokens, int64_t length) {
    const lap_import_request *request = call->importer->request;
    if (start->kind != LAP_ARG_SYMBOL || start->integer || start->typed.value.type != LAP_I32 ||
        length <= MIN_KV_LENGTH)
        return length;
    lap_value position = start->typed.value;
    const lap_feed *feed = request->feeds, *end = feed + request->feed_count;
    while (feed < end && feed->input.storage != position.storage) feed++;
    lap_range_check *condition = feed < end ? LAP_NEW(&call->graph->arena, lap_range_check, 1) : NULL;
    if (!condition) return length;
    int64_t needed = ((const int32_t *)feed->data)[position.offset] + tokens;
    int64_t kv_length = (int64_t)lap_power_of_two(LAP_MAX(LAP_MIN(needed, length), MIN_KV_LENGTH));
    *condition = (lap_range_check){.index = position,
                                   .low = kv_length > MIN_KV_LENGTH ? kv_length / 2 - tokens + 1 : INT64_MIN,
                                   .end = kv_length < length ? kv_length - tokens + 1 : INT64_MAX,
                                   .next = call->importer->imported->conditions};
    call->importer->imported->conditions = condition;
    return LAP_MIN(kv_length, length);
}

// The caller's promise that no token lies further on keeps attention's work small.
static int64_t kv_length_of(lap_call *call, const lap_arg *start, int64_t tokens, lap_value cache) {
    int32_t kv_length = call->importer->request->kv_length;
    if (kv_length == LAP_KV_LENGTH_AS_FED)
        return kv_length_as_fed(call, start, tokens, size_of(cache, POSITIONS));
    return kv_length ? LAP_MIN(kv_length, size_of(cache, POSITIONS)) : size_of(cache, POSITIONS);
}

// An i32 [1] from which `tokens` fit into `length` positions.
static lap_value position_of(lap_call *call, const lap_arg *arg, int64_t tokens, int64_t length) {
    lap_graph *graph = call->graph;
    lap_value position = lap_as_typed(call, arg).value;
    bool is_integer = lap_type_is_integer(position.type) && lap_shape_elements(&position.shape) == 1;
    if (!lap_expect(call, is_integer, "an integer position") ||
        !lap_expect(call, tokens <= length, FITS_CACHE))
        return none;
    position = lap_reshape(graph, position, LAP_SHAPE(1));
    if (arg->kind == LAP_ARG_INTEGER)
        return lap_expect(call, arg->integer >= 0 && arg->integer <= length - tokens, FITS_CACHE) ? position
                                                                                                  : none;
    bool is_input = position.storage && position.storage->is_input && position.type == LAP_I32;
    lap_expect_range(call, position, 0, length - tokens + 1, FITS_CACHE);
    if (is_input) return position;
    // A computed position is checked only after the run, and the fused kernels trust it.
    position =
        lap_binary(graph, LAP_FN_MAX, lap_convert(graph, position, LAP_I32), lap_number(call, LAP_I32, 0));
    return lap_binary(graph, LAP_FN_MIN, position, lap_number(call, LAP_I32, (double)(length - tokens)));
}

// The position of each token, as [tokens, 1].
static lap_value token_positions(lap_call *call, lap_value position, int64_t tokens) {
    lap_value steps = lap_reshape(call->graph, lap_range(call, tokens), LAP_SHAPE(tokens, 1));
    return lap_binary(call->graph, LAP_FN_ADD, steps, position);
}

// The one sequence of a batch, as the fused operators take it. Only they ever see an f16 cache, so that one
// is free to keep each head's positions together, which is the order that attention reads them in.
static lap_value sole_sequence(lap_graph *graph, lap_value x) {
    int64_t positions = size_of(x, POSITIONS), heads = size_of(x, HEADS), size = size_of(x, SIZE);
    if ((x.type == LAP_F16 || x.type == LAP_Q8_CACHE) && !x.storage->constant.data)
        return lap_transpose(graph, lap_reshape(graph, x, LAP_SHAPE(heads, positions, size)), 0, 1);
    return lap_reshape(graph, x, LAP_SHAPE(positions, heads, size));
}

static lap_value with_dense_rows(lap_graph *graph, lap_value x) {
    return x.stride[SIZE] == 1 ? x : lap_copy(graph, x);
}

static bool expect_cache_rows(lap_call *call, lap_typed_value rows, lap_typed_value cache) {
    lap_shape shape = rows.value.shape;
    shape.size[POSITIONS] = size_of(cache.value, POSITIONS);
    return expect_sequence(call, rows.value) && expect_sequence(call, cache.value) &&
           lap_expect(call, rows.dtype == cache.dtype && lap_shape_equal(&shape, &cache.value.shape),
                      "rows of its cache's shape and dtype");
}

// `places` is [batch or 1, tokens].
static void scatter_rows(lap_call *call, lap_value cache, lap_value places, lap_value rows) {
    lap_graph *graph = call->graph;
    lap_shape shape = LAP_SHAPE(size_of(places, 0), size_of(places, 1), 1, 1);
    lap_scatter(graph, cache, POSITIONS, lap_reshape(graph, places, shape),
                lap_fitted(call, rows, cache.type), false);
}

static void write_rows(lap_call *call, lap_typed_value rows, lap_typed_value cache, const lap_arg *start) {
    if (!expect_cache_rows(call, rows, cache)) return;
    lap_graph *graph = call->graph;
    int64_t tokens = size_of(rows.value, POSITIONS);
    lap_value position = position_of(call, start, tokens, size_of(cache.value, POSITIONS));
    // A GPU writes a cache in pairs, and an int8 cache's scales are rows of one.
    bool is_unpaired = cache.value.type == LAP_F32 && size_of(cache.value, SIZE) % 2 != 0;
    if (size_of(rows.value, BATCH) == 1 && rows.value.type == LAP_F32 && !is_unpaired &&
        lap_value_is_contiguous(&cache.value))
        lap_cache_write(graph, sole_sequence(graph, cache.value),
                        sole_sequence(graph, with_dense_rows(graph, rows.value)), position);
    else
        scatter_rows(call, cache.value, lap_transpose(graph, token_positions(call, position, tokens), 0, 1),
                     rows.value);
}

// (rows, cache, position)
static void update_cache(lap_call *call) {
    write_rows(call, lap_typed_arg(call, 0), lap_own(call, 1), lap_arg_at(call, 2));
}

// (rows, cache, an unused position, places [batch, tokens])
static void update_cache_with_indices(lap_call *call) {
    lap_typed_value rows = lap_typed_arg(call, 0), cache = lap_own(call, 1);
    lap_value places = lap_typed_arg(call, 3).value;
    lap_shape shape = LAP_SHAPE(size_of(rows.value, BATCH), size_of(rows.value, POSITIONS));
    if (!expect_cache_rows(call, rows, cache) ||
        !lap_expect(call, lap_shape_equal(&places.shape, &shape), "indices of [batch, tokens]"))
        return;
    lap_expect_range(call, places, 0, size_of(cache.value, POSITIONS), FITS_CACHE);
    scatter_rows(call, cache.value, lap_convert(call->graph, places, LAP_I32), rows.value);
}

typedef struct attention {
    lap_value query, keys, values;
    const lap_arg *start; // the position of the first query
    size_t settings;      // the index of the mask among the arguments
} attention;

// [batch, the caches' heads, the heads that share each, positions, size]
static lap_value by_head(lap_graph *graph, lap_value x, int64_t heads) {
    lap_shape shape = LAP_SHAPE(size_of(x, BATCH), size_of(x, POSITIONS), heads, size_of(x, HEADS) / heads,
                                size_of(x, SIZE));
    return lap_permute(graph, lap_reshape(graph, x, shape), (int[]){0, 2, 3, 1, 4});
}

// `mask` is [tokens, positions], and adds to the scores.
static lap_value attend_masked(lap_graph *graph, const attention *a, lap_value mask, float scale) {
    int64_t heads = size_of(a->keys, HEADS);
    lap_value keys = lap_transpose(graph, by_head(graph, a->keys, heads), 3, 4);
    lap_value scores = lap_affine(graph, lap_matmul(graph, by_head(graph, a->query, heads), keys), scale, 0);
    lap_value weights = lap_softmax(graph, lap_binary(graph, LAP_FN_ADD, scores, mask), 4, LAP_SOFTMAX_PLAIN);
    lap_value mixed = lap_matmul(graph, weights, by_head(graph, a->values, heads));
    return lap_reshape(graph, lap_permute(graph, mixed, (int[]){0, 3, 1, 2, 4}), a->query.shape);
}

// Hides the positions past each token's own if `causal`, and otherwise those past the last token's.
static lap_value position_mask(lap_call *call, const attention *a, lap_value position, bool causal) {
    lap_graph *graph = call->graph;
    int64_t tokens = size_of(a->query, POSITIONS);
    lap_value last = token_positions(call, position, tokens);
    if (!causal) last = lap_slice(graph, last, 0, tokens - 1, 1);
    lap_value hidden = lap_binary(graph, LAP_FN_LESS, last, lap_range(call, size_of(a->keys, POSITIONS)));
    return lap_where(graph, hidden, lap_number(call, LAP_F32, -INFINITY), lap_number(call, LAP_F32, 0));
}

// A cache of a narrower type is left to fail in the primitives, so that the program gets one of f32, which
// its longer batches need.
static bool is_decoding(const attention *a) {
    return size_of(a->query, BATCH) == 1 && size_of(a->query, POSITIONS) == 1 &&
           size_of(a->query, SIZE) <= MOST_HEAD_SIZE && a->query.type == LAP_F32 && a->keys.type == LAP_F32 &&
           a->values.type == LAP_F32;
}

// Over the first `rows` of the caches.
static lap_value attend_fused(lap_graph *graph, const attention *a, int64_t rows, float scale,
                              lap_mask mask) {
    lap_value query = sole_sequence(graph, with_dense_rows(graph, a->query));
    lap_value keys = lap_slice(graph, sole_sequence(graph, lap_contiguous(graph, a->keys)), 0, 0, rows);
    lap_value values = lap_slice(graph, sole_sequence(graph, lap_contiguous(graph, a->values)), 0, 0, rows);
    return lap_reshape(graph, lap_attention(graph, query, keys, values, scale, mask), a->query.shape);
}

static lap_value attend_with_bias(lap_graph *graph, const attention *a, lap_value bias, float scale) {
    int64_t tokens = size_of(a->query, POSITIONS), rows = size_of(a->keys, POSITIONS);
    if (!is_decoding(a) || bias.type != LAP_F32 || !lap_shape_equal(&bias.shape, &LAP_SHAPE(tokens, rows)) ||
        !lap_value_is_contiguous(&a->keys) || !lap_value_is_contiguous(&a->values))
        return attend_masked(graph, a, bias, scale);
    bias = lap_reshape(graph, lap_contiguous(graph, bias), LAP_SHAPE(tokens, 1, rows));
    bias = lap_expand(graph, bias, LAP_SHAPE(tokens, size_of(a->query, HEADS), rows));
    return attend_fused(graph, a, rows, scale, (lap_mask){LAP_MASK_EXPLICIT, .bias = bias});
}

static lap_value attend_from_position(lap_call *call, attention a, float scale) {
    lap_graph *graph = call->graph;
    int64_t kv_length = kv_length_of(call, a.start, size_of(a.query, POSITIONS), a.keys);
    lap_value position = position_of(call, a.start, size_of(a.query, POSITIONS), kv_length);
    bool causal = lap_integer_arg(call, a.settings + CAUSAL, false);
    if (causal ? size_of(a.query, BATCH) == 1 : is_decoding(&a))
        return attend_fused(graph, &a, kv_length, scale,
                            (lap_mask){causal ? LAP_MASK_CAUSAL : LAP_MASK_NONE, .positions = position});
    a.keys = lap_slice(graph, a.keys, POSITIONS, 0, kv_length);
    a.values = lap_slice(graph, a.values, POSITIONS, 0, kv_length);
    return attend_masked(graph, &a, position_mask(call, &a, position, causal), scale);
}

static void attend(lap_call *call, attention a) {
    if (!expect_sequence(call, a.query) || !expect_sequence(call, a.keys)) return;
    bool fit = lap_shape_equal(&a.keys.shape, &a.values.shape) &&
               size_of(a.query, BATCH) == size_of(a.keys, BATCH) &&
               size_of(a.query, HEADS) % size_of(a.keys, HEADS) == 0;
    if (!lap_expect(call, fit, "keys and values that fit its query")) return;
    float scale = (float)lap_real_arg(call, a.settings + SCALE, 1 / sqrt((double)size_of(a.query, SIZE)));
    if (!lap_has_arg(call, a.settings + MASK)) {
        lap_give(call, LAP_DTYPE_F32, attend_from_position(call, a, scale));
        return;
    }
    lap_value mask = lap_typed_arg(call, a.settings + MASK).value;
    lap_expect(call, !lap_integer_arg(call, a.settings + CAUSAL, false), "a mask or is_causal, but not both");
    lap_expect(call, mask.shape.rank == 2, "a mask of [tokens, positions]");
    lap_give(call, LAP_DTYPE_F32, attend_with_bias(call->graph, &a, mask, scale));
}

static lap_value value_arg(lap_call *call, size_t index) {
    return lap_typed_arg(call, index).value;
}

// (query, keys, values, position, mask, dropout, causal, scale)
static void custom_sdpa(lap_call *call) {
    attend(call,
           (attention){value_arg(call, 0), value_arg(call, 1), value_arg(call, 2), lap_arg_at(call, 3), 4});
}

// (query, new keys, new values, keys, values, position, an unused length, mask, dropout, causal, scale)
static void sdpa_with_kv_cache(lap_call *call) {
    lap_typed_value keys = lap_own(call, 3), values = lap_own(call, 4);
    const lap_arg *start = lap_arg_at(call, 5);
    write_rows(call, lap_typed_arg(call, 1), keys, start);
    write_rows(call, lap_typed_arg(call, 2), values, start);
    attend(call, (attention){value_arg(call, 0), keys.value, values.value, start, 7});
}

enum { GRIDS = 8, HEADS_FIRST = 14 }; // arguments of custom_quantized_sdpa

// Its query, keys or values in f32.
static lap_value dequantized(lap_call *call, size_t index) {
    lap_graph *graph = call->graph;
    lap_value codes = lap_cast(call, lap_typed_arg(call, index), LAP_DTYPE_F32);
    lap_value zero = lap_cast(call, lap_typed_arg(call, GRIDS + 2 * index), LAP_DTYPE_F32);
    lap_value scale =
        lap_cast(call, lap_as_held_typed(call, lap_arg_at(call, GRIDS + 2 * index + 1)), LAP_DTYPE_F32);
    lap_value x = lap_binary(graph, LAP_FN_MUL, lap_binary(graph, LAP_FN_SUB, codes, zero), scale);
    return lap_integer_arg(call, HEADS_FIRST, false) ? lap_transpose(graph, x, POSITIONS, HEADS) : x;
}

// custom_sdpa's arguments in int8, then a zero point and a scale for each of the three, and whether their
// heads come before their positions.
static void custom_quantized_sdpa(lap_call *call) {
    lap_value query = dequantized(call, 0), keys = dequantized(call, 1), values = dequantized(call, 2);
    attend(call, (attention){query, keys, values, lap_arg_at(call, 3), 4});
    lap_value *result = &call->results[0].typed.value;
    if (lap_integer_arg(call, HEADS_FIRST, false))
        *result = lap_transpose(call->graph, *result, POSITIONS, HEADS);
}

const lap_operator lap_llama_attention_operators[] = {
    {"llama::update_cache", update_cache, 0},
    {"llama::update_cache_with_indices", update_cache_with_indices, 0},
    {"llama::custom_sdpa", custom_sdpa, 0},
    {"llama::sdpa_with_kv_cache", sdpa_with_kv_cache, 0},
    {"llama::custom_quantized_sdpa", custom_quantized_sdpa, 0},
    {0},
};
