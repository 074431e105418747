#include "import/ops/quantized/qdq.h"

#include <math.h>

#include "base/arith.h"

// How many nodes back a value's writer is sought. One that is missed only costs speed, and keeps its layers
// from an NPU. A skip connection may span a whole network.
enum { WINDOW = 4096 };

static const lap_value none;

lap_value lap_quantize_dequantize(lap_call *call, lap_value x, float scale, float zero,
                                  lap_code_range range) {
    lap_expect(call, isnormal(scale) && scale > 0, "a positive scale");
    // The clamp comes first, so that a convolution can fuse it.
    x = lap_clamp(call->graph, x, (range.low - zero) * scale, (range.high - zero) * scale);
    lap_value y = lap_fake_quantize(call->graph, x, scale);
    if (y.storage && fabsf(range.low) <= LAP_MAX_CODE && fabsf(range.high) <= LAP_MAX_CODE &&
        fabsf(zero) <= LAP_MAX_CODE)
        y.storage->quant =
            (lap_quant_params){scale, (int32_t)zero, (int32_t)range.low, .high = (int32_t)range.high};
    return y;
}

// The last node to write the storage, if it is recent and its first input has not changed since.
static const lap_node *writer_of(const lap_graph *g, const lap_storage *storage) {
    const lap_node *nodes = g->nodes.items;
    if (storage->kind == LAP_CONSTANT) return NULL;
    size_t count = g->nodes.count, first = count - LAP_MIN(count, WINDOW), after = count;
    while (after > first && nodes[after - 1].output.storage != storage) after--;
    if (after == first) return NULL;
    for (size_t i = after - 1; i < count; i++)
        if (nodes[i].output.storage == nodes[after - 1].inputs[0].storage) return NULL;
    return &nodes[after - 1];
}

// Whether `x` is all of the node's result, in the same order.
static bool is_result(const lap_value *x, const lap_node *node) {
    lap_value view;
    return lap_shape_elements(&x->shape) == lap_shape_elements(&node->output.shape) &&
           lap_view_as(x, node->output.shape, &view) && lap_value_is_same(&view, &node->output);
}

// Follows `x` back through maps of these functions, by their first inputs, and lists their nodes.
static bool trace(const lap_graph *g, const lap_value *x, const lap_function *functions, size_t count,
                  const lap_node **nodes) {
    for (size_t i = 0; i < count; i++) {
        const lap_node *node = nodes[i] = writer_of(g, x->storage);
        if (!node || node->op != LAP_OP_MAP || node->function != functions[i] || !is_result(x, node))
            return false;
        x = &node->inputs[0];
    }
    return true;
}

// The arguments of a lap_to_codes, with the scale and zero point broadcast.
typedef struct encoding {
    lap_value x;
    lap_quant_values quant;
    lap_code_range range;
} encoding;

static bool find_encoding(const lap_graph *g, const lap_value *codes, encoding *found) {
    static const lap_function functions[] = {LAP_FN_TO_INT, LAP_FN_CLAMP, LAP_FN_ADD, LAP_FN_ROUND,
                                             LAP_FN_MUL};
    const lap_node *nodes[LAP_COUNT(functions)];
    if (g->error.status != LAP_OK || !trace(g, codes, functions, LAP_COUNT(functions), nodes)) return false;
    const lap_node *clamp = nodes[1], *add = nodes[2], *multiply = nodes[4];
    const lap_node *inverse = writer_of(g, multiply->inputs[1].storage);
    if (!inverse || inverse->op != LAP_OP_MAP || inverse->function != LAP_FN_RECIPROCAL) return false;
    *found =
        (encoding){multiply->inputs[0], {inverse->inputs[0], add->inputs[1]}, {clamp->alpha, clamp->beta}};
    return true;
}

// NaN unless the value's storage is one constant.
static float constant_number(const lap_value *x) {
    const lap_storage *storage = x->storage;
    bool single =
        storage && storage->kind == LAP_CONSTANT && storage->constant.data && storage->bytes == sizeof(float);
    return single ? *(const float *)storage->constant.data : NAN;
}

static bool repeats(const lap_node *a, const lap_node *map) {
    return a->op == LAP_OP_MAP && a->function == map->function && a->alpha == map->alpha &&
           a->beta == map->beta;
}

// Common subexpression elimination, since exporters dequantize once for each reader. If the last two nodes, a
// clamp and a fake quantize, repeat two whose result still holds, this gives that result, and leaves the last
// two to be pruned.
static lap_value earlier_result(const lap_graph *g, lap_value rounded) {
    if (g->error.status != LAP_OK || g->nodes.count < 2) return rounded;
    const lap_node *nodes = g->nodes.items, *last = &nodes[g->nodes.count - 2];
    if (last[1].output.storage != rounded.storage) return rounded;
    for (size_t n = g->nodes.count - 2; n-- > 0 && g->nodes.count - n < WINDOW;) {
        if (nodes[n].output.storage == last->inputs[0].storage) break;
        if (repeats(&nodes[n], last) && lap_value_is_same(&nodes[n].inputs[0], &last->inputs[0]) &&
            repeats(&nodes[n + 1], &last[1]) && lap_value_is_same(&nodes[n + 1].inputs[0], &nodes[n].output))
            return writer_of(g, nodes[n + 1].output.storage) == &nodes[n + 1] ? nodes[n + 1].output : rounded;
    }
    return rounded;
}

lap_value lap_fuse_qdq(lap_call *call, lap_value codes, lap_quant_values quant) {
    float scale = constant_number(&quant.scale), zero = constant_number(&quant.zero);
    encoding e;
    if (!isnormal(scale) || scale < 0 || zero != truncf(zero) || !find_encoding(call->graph, &codes, &e) ||
        constant_number(&e.quant.scale) != scale || constant_number(&e.quant.zero) != zero)
        return none;
    lap_value rounded = lap_quantize_dequantize(call, e.x, scale, zero, e.range);
    return lap_reshape(call->graph, earlier_result(call->graph, rounded), codes.shape);
}

// Whether the scale spans the range of `x`, as the asymmetric choice in affine.c does.
static bool is_chosen_for(const lap_graph *g, const lap_value *scale, const lap_value *x) {
    static const lap_function functions[] = {LAP_FN_CLAMP, LAP_FN_DIV, LAP_FN_ADD, LAP_FN_CLAMP};
    const lap_node *nodes[LAP_COUNT(functions)];
    if (!trace(g, scale, functions, LAP_COUNT(functions), nodes)) return false;
    const lap_node *node = nodes[LAP_COUNT(functions) - 1];
    for (int axis = 0; axis < LAP_MAX_RANK && node->inputs[0].storage != x->storage; axis++) {
        node = writer_of(g, node->inputs[0].storage);
        if (!node || node->op != LAP_OP_REDUCE) return false;
    }
    return node->inputs[0].storage == x->storage;
}

lap_value lap_skip_dynamic_qdq(lap_call *call, lap_value x) {
    static const lap_function functions[] = {LAP_FN_MUL, LAP_FN_SUB, LAP_FN_TO_FLOAT};
    const lap_graph *g = call->graph;
    const lap_node *nodes[LAP_COUNT(functions)];
    encoding e;
    if (!trace(g, &x, functions, LAP_COUNT(functions), nodes) ||
        !find_encoding(g, &nodes[2]->inputs[0], &e) || e.range.high - e.range.low < UINT8_MAX - 1 ||
        nodes[0]->inputs[1].storage != e.quant.scale.storage || !is_chosen_for(g, &e.quant.scale, &e.x))
        return x;
    return lap_reshape(call->graph, e.x, x.shape);
}
