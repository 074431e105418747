// RoPE: a tensor whose pairs are (a cos - b sin, a sin + b cos), with angles that all heads share.
#include "base/arith.h"
#include "compile/patterns/patterns.h"

enum { TOKENS, HEADS, PAIRS };

// sign * x * angle
typedef struct product {
    float sign;
    lap_value x, angle;
} product;

static bool find_product(const lap_usage *usages, const lap_value *view, float sign, int side,
                         product *found) {
    lap_origin origin = lap_trace(usages, view);
    if (!lap_comes_from_map(&origin, LAP_FN_MUL)) return false;
    lap_origin x = lap_trace(usages, &origin.inputs[side]);
    bool negated = lap_comes_from_map(&x, LAP_FN_NEG);
    found->sign = negated ? -sign : sign;
    found->x = negated ? lap_trace(usages, &x.inputs[0]).view : x.view;
    found->angle = lap_trace(usages, &origin.inputs[1 - side]).view;
    found->angle.shape.size[HEADS] = 1;
    return view->shape.size[HEADS] == 1 || found->angle.stride[HEADS] == 0;
}

// Finds the two terms of a sum or a difference, the one whose x lies first in memory first.
static bool find_terms(const lap_usage *usages, const lap_value *view, int side, product terms[2]) {
    lap_origin sum = lap_trace(usages, view);
    bool subtracts = lap_comes_from_map(&sum, LAP_FN_SUB);
    if ((!subtracts && !lap_comes_from_map(&sum, LAP_FN_ADD)) ||
        !find_product(usages, &sum.inputs[0], 1, side, &terms[0]) ||
        !find_product(usages, &sum.inputs[1], subtracts ? -1 : 1, side, &terms[1]))
        return false;
    if (terms[0].x.offset > terms[1].x.offset) {
        product first = terms[1];
        terms[1] = terms[0];
        terms[0] = first;
    }
    return true;
}

// The first or the second elements of the pairs of [tokens, heads, size].
static lap_value members(lap_value x, lap_rope_pairs pairs, int which) {
    x.shape.size[PAIRS] /= 2;
    x.stride[PAIRS] = pairs == LAP_PAIRS_ADJACENT ? 2 : 1;
    x.offset += which * (pairs == LAP_PAIRS_ADJACENT ? 1 : x.shape.size[PAIRS]);
    return x;
}

static lap_value table_of(const lap_rewriter *r, const lap_value *cos, const lap_value *sin) {
    lap_shared *shared = r->user;
    if (shared->table.storage && lap_same_numbers(r->usages, cos, &shared->cos) &&
        lap_same_numbers(r->usages, sin, &shared->sin))
        return shared->table;
    shared->cos = *cos;
    shared->sin = *sin;
    shared->table =
        lap_temporary(r->graph, LAP_F32, LAP_SHAPE(cos->shape.size[TOKENS], cos->shape.size[PAIRS], 2));
    lap_value columns = lap_transpose(r->graph, shared->table, HEADS, PAIRS);
    lap_copy_into(r->graph, lap_slice(r->graph, columns, HEADS, 0, 1), *cos);
    lap_copy_into(r->graph, lap_slice(r->graph, columns, HEADS, 1, 1), *sin);
    return shared->table;
}

// `side` says which factor of each product is x.
static bool rotate(const lap_rewriter *r, const lap_value *y, lap_rope_pairs pairs, int side) {
    product terms[2][2];
    for (int i = 0; i < 2; i++) {
        lap_value half = members(*y, pairs, i);
        if (!find_terms(r->usages, &half, side, terms[i])) return false;
    }
    lap_value x = terms[0][0].x;
    x.shape = y->shape;
    x.stride[PAIRS] = 1;
    for (int i = 0; i < 4; i++) {
        const product *term = &terms[i / 2][i % 2];
        lap_value half = members(x, pairs, i % 2);
        if (!lap_value_is_same(&term->x, &half) || (term->sign < 0) != (i == 1)) return false;
    }
    const lap_value *cos = &terms[0][0].angle, *sin = &terms[0][1].angle;
    if (!lap_same_numbers(r->usages, cos, &terms[1][1].angle) ||
        !lap_same_numbers(r->usages, sin, &terms[1][0].angle))
        return false;
    lap_node rope = {LAP_OP_ROPE, r->graph->scope, 2, {x, table_of(r, cos, sin)}, *y, .pairs = pairs};
    return lap_emit(r->graph, rope);
}

// The whole storage that the node writes to, as rows along two outer axes. False if it has more.
static bool as_heads(lap_graph *graph, const lap_value *part, lap_value *y) {
    *y = (lap_value){part->storage, LAP_F32, LAP_SHAPE(1, 1, 1), {0, 0, 1}, 0};
    int inner = -1, count = 0;
    for (int axis = 0; axis < part->shape.rank; axis++)
        if (part->shape.size[axis] > 1 && (inner < 0 || part->stride[axis] < part->stride[inner]))
            inner = axis;
    for (int axis = part->shape.rank - 1; axis >= 0; axis--) {
        if (part->shape.size[axis] == 1 || axis == inner) continue;
        if (count == 2) return false;
        y->shape.size[HEADS - count] = part->shape.size[axis];
        y->stride[HEADS - count++] = part->stride[axis];
    }
    int64_t rows = y->shape.size[TOKENS] * y->shape.size[HEADS],
            all = (int64_t)(part->storage->bytes / sizeof(float));
    int64_t size = y->shape.size[PAIRS] = all / rows;
    lap_value turned = lap_transpose(graph, *y, TOKENS, HEADS);
    return size % 2 == 0 && size * rows == all &&
           (lap_value_is_contiguous(y) || lap_value_is_contiguous(&turned));
}

bool lap_find_rotation(const lap_rewriter *r, const lap_node *node) {
    lap_value y;
    if (node->op != LAP_OP_MAP || (node->function != LAP_FN_COPY && node->function != LAP_FN_ADD) ||
        node->output.type != LAP_F32 || r->usages[node->output.storage->id].writer != node ||
        !as_heads(r->graph, &node->output, &y))
        return false;
    // Either outer axis may be the heads.
    for (int turn = 0; turn < 2; turn++, y = lap_transpose(r->graph, y, TOKENS, HEADS))
        for (int side = 0; side < 2; side++)
            if (rotate(r, &y, LAP_PAIRS_ADJACENT, side) || rotate(r, &y, LAP_PAIRS_HALVES, side)) return true;
    return false;
}
