// Causal attention, softmax(query keys' * scale + mask) values, and the writes to its caches.
#include <string.h>

#include "compile/patterns/causal.h"
#include "compile/patterns/patterns.h"

// A match sees every operand as [heads of the keys, query heads that share one, rows, columns].
enum { KEY_HEADS, SHARERS, ROWS, COLUMNS };

enum {
    MOST_HEADS = 256,
    MOST_HEAD_SIZE = 1024,    // that every back end takes
    MOST_POSITIONS = 1 << 24, // that an f32 counts exactly
};

// The fused operators trust their position, so it is clamped. The program's own range checks report one that
// is not.
static lap_value position_within(const lap_rewriter *r, lap_position position, int64_t most) {
    static const int32_t zero[1];
    lap_shared *shared = r->user;
    lap_graph *graph = r->graph;
    lap_value start = position.start;
    if (!start.storage)
        start = lap_constant(graph, &(lap_tensor){.type = LAP_I32, .shape = LAP_SHAPE(1), .data = zero});
    if (!position.start.storage && position.base == 0) return start;
    if (position.start.storage && shared->start.storage && shared->base == position.base &&
        shared->most == most && lap_same_numbers(r->usages, &shared->start, &start))
        return shared->position;
    lap_value real = lap_unary(graph, LAP_FN_TO_FLOAT, start);
    if (position.base) real = lap_affine(graph, real, 1, (float)position.base);
    shared->start = position.start;
    shared->base = position.base;
    shared->most = most;
    return shared->position = lap_unary(graph, LAP_FN_TO_INT, lap_clamp(graph, real, 0, (float)most));
}

// A position that is data must be one in a cache, whose write has checked it.
static bool is_usable(const lap_rewriter *r, lap_position position, const lap_value *keys, int64_t most) {
    if (most < 0 || most > MOST_POSITIONS) return false;
    if (!position.start.storage) return position.base >= 0 && position.base <= most;
    return keys->storage->kind == LAP_STATE && position.start.storage->kind == LAP_TEMPORARY &&
           r->usages[position.start.storage->id].writes <= 1;
}

static bool as_grouped(const lap_value *x, const lap_shape *heads, lap_value *view) {
    const int64_t *own = x->shape.size + x->shape.rank - 2;
    lap_shape shape = LAP_SHAPE(heads->size[KEY_HEADS], heads->size[SHARERS], own[0], own[1]);
    return lap_shape_elements(&shape) == lap_shape_elements(&x->shape) && lap_view_as(x, shape, view);
}

// The operand before it was copied and scaled.
static bool find_operand(const lap_usage *usages, const lap_value *x, const lap_shape *heads, float *scale,
                         lap_value *operand) {
    float times, plus;
    if (!as_grouped(x, heads, operand)) return false;
    *operand = lap_trace_affine(usages, operand, &times, &plus).view;
    *scale *= times;
    return plus == 0;
}

// Whether `view` is all of the node's result.
static bool is_result(const lap_origin *origin, lap_op op, const lap_shape *heads) {
    lap_value result;
    return lap_comes_from(origin, op) && as_grouped(&origin->node->output, heads, &result) &&
           lap_value_is_same(&result, &origin->view);
}

static bool is_causal(const lap_usage *usages, const lap_value *mask, bool inverted, lap_position *position) {
    lap_value all = lap_trace(usages, mask).view, own = lap_unbroadcast(all);
    lap_value plane = {all.storage,
                       all.type,
                       LAP_SHAPE(all.shape.size[ROWS], all.shape.size[COLUMNS]),
                       {all.stride[ROWS], all.stride[COLUMNS]},
                       all.offset};
    return own.shape.size[KEY_HEADS] == 1 && own.shape.size[SHARERS] == 1 &&
           lap_is_causal(usages, &plane, inverted, position);
}

// Finds the scores from before a causal mask.
static bool unmask(const lap_usage *usages, const lap_value *masked, lap_value *scores,
                   lap_position *position) {
    lap_origin origin = lap_trace(usages, masked);
    for (int side = 0; side < 2; side++) {
        double filler;
        if (lap_comes_from_map(&origin, LAP_FN_ADD) &&
            is_causal(usages, &origin.inputs[1 - side], false, position)) {
            *scores = origin.inputs[side];
            return true;
        }
        if (lap_comes_from_map(&origin, LAP_FN_WHERE) &&
            lap_is_number(usages, &origin.inputs[2 - side], &filler) && lap_hides(filler) &&
            is_causal(usages, &origin.inputs[0], side, position)) {
            *scores = origin.inputs[1 + side];
            return true;
        }
    }
    return false;
}

// Views grouped keys or values as [positions, heads, size].
static bool as_cache(const lap_value *x, int positions, lap_value *cache) {
    int size = ROWS + COLUMNS - positions;
    const int64_t *sizes = x->shape.size;
    *cache = (lap_value){x->storage,
                         x->type,
                         LAP_SHAPE(sizes[positions], sizes[KEY_HEADS], sizes[size]),
                         {x->stride[positions], sizes[KEY_HEADS] > 1 ? x->stride[KEY_HEADS] : 0, 1},
                         x->offset};
    return x->stride[size] == 1 && (sizes[SHARERS] == 1 || x->stride[SHARERS] == 0);
}

static bool attend(const lap_rewriter *r, const lap_node *node, const lap_shape *heads) {
    const lap_usage *usages = r->usages;
    lap_value weights, scores, query, keys, values, key_cache, value_cache, y;
    lap_position position;
    float scale, shift, value_scale = 1;
    if (!as_grouped(&node->inputs[0], heads, &weights)) return false;
    lap_origin softmax = lap_trace(usages, &weights);
    if (!is_result(&softmax, LAP_OP_SOFTMAX, heads) || softmax.node->softmax == LAP_SOFTMAX_LOG ||
        !find_operand(usages, &node->inputs[1], heads, &value_scale, &values) || value_scale != 1 ||
        !as_cache(&values, ROWS, &value_cache) || !unmask(usages, &softmax.inputs[0], &scores, &position))
        return false;
    lap_origin product = lap_trace_affine(usages, &scores, &scale, &shift); // a shift changes no softmax
    if (!is_result(&product, LAP_OP_MATMUL, heads) ||
        !find_operand(usages, &product.node->inputs[0], heads, &scale, &query) ||
        !find_operand(usages, &product.node->inputs[1], heads, &scale, &keys) ||
        !as_cache(&keys, COLUMNS, &key_cache))
        return false;

    lap_shape shape =
        LAP_SHAPE((int64_t)lap_shape_elements(heads), query.shape.size[ROWS], query.shape.size[COLUMNS]);
    int64_t most = key_cache.shape.size[0] - query.shape.size[ROWS];
    if (!lap_shape_equal(&key_cache.shape, &value_cache.shape) ||
        memcmp(key_cache.stride, value_cache.stride, sizeof key_cache.stride) != 0 ||
        query.stride[COLUMNS] != 1 || query.shape.size[COLUMNS] > MOST_HEAD_SIZE ||
        !is_usable(r, position, &keys, most) || !lap_view_as(&query, shape, &query) ||
        !lap_view_as(&node->output, shape, &y))
        return false;
    lap_value result = lap_attention(r->graph, lap_transpose(r->graph, query, 0, 1), key_cache, value_cache,
                                     scale, (lap_mask){.positions = position_within(r, position, most)});
    lap_copy_into(r->graph, lap_transpose(r->graph, y, 0, 1), result);
    return true;
}

// Views the operands of a scatter, whose lines run along the positions, as [positions, heads, size].
static bool as_rows_of_heads(const lap_node *node, lap_value views[3]) {
    const lap_value *operands[] = {&node->output, &node->inputs[0], &node->inputs[1]}, *cache = operands[0];
    int last = cache->shape.rank - 1, axes[3] = {last, -1, -1};
    for (int axis = 0; axis < last; axis++) {
        int *role = &axes[cache->stride[axis] == 1 ? 2 : 1];
        if (cache->shape.size[axis] == 1) continue;
        if (*role >= 0) return false;
        *role = axis;
    }
    for (int i = 0; i < 3; i++) {
        views[i] = (lap_value){
            operands[i]->storage, operands[i]->type, LAP_SHAPE(1, 1, 1), {0}, operands[i]->offset};
        for (int k = 0; k < 3; k++) {
            if (axes[k] < 0) continue;
            views[i].shape.size[k] = operands[i]->shape.size[axes[k]];
            views[i].stride[k] = operands[i]->stride[axes[k]];
        }
    }
    return views[0].shape.size[2] % 2 == 0 && views[1].stride[2] == 1 && views[2].stride[1] == 0;
}

static bool write_cache(const lap_rewriter *r, const lap_node *node) {
    lap_value views[3], *cache = &views[0], *x = &views[1], *index = &views[2];
    if (node->accumulate || node->output.type != LAP_F32 || node->output.storage->kind != LAP_STATE ||
        !as_rows_of_heads(node, views))
        return false;
    lap_value rows = {index->storage,
                      LAP_I32,
                      LAP_SHAPE(index->shape.size[0], index->shape.size[2]),
                      {index->stride[0], index->stride[2]},
                      index->offset};
    int64_t most = cache->shape.size[0] - x->shape.size[0];
    lap_position position;
    if (!lap_counts_from(r->usages, &rows, &position) || !is_usable(r, position, cache, most)) return false;
    lap_cache_write(r->graph, *cache, *x, position_within(r, position, most));
    return true;
}

bool lap_find_attention(const lap_rewriter *r, const lap_node *node) {
    if (node->op == LAP_OP_SCATTER) return write_cache(r, node);
    if (node->op != LAP_OP_MATMUL || node->output.type != LAP_F32) return false;
    lap_shape batch = node->output.shape;
    batch.rank -= 2;
    int64_t heads = (int64_t)lap_shape_elements(&batch);
    for (int64_t sharers = heads; sharers > 0 && heads <= MOST_HEADS; sharers--)
        if (heads % sharers == 0 && attend(r, node, &LAP_SHAPE(heads / sharers, sharers))) return true;
    return false;
}
