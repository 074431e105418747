#include "backend/fusions.h"

#include <string.h>

#include "backend/quantized.h"
#include "graph/positions.h"
#include "graph/usage.h"

// Whether `value` is all of the node's result, perhaps reshaped.
static bool is_all_of(const lap_node *node, const lap_value *value) {
    const lap_value *result = &node->output;
    return value->storage == result->storage && value->offset == result->offset &&
           lap_value_is_contiguous(value) && lap_value_is_contiguous(result) &&
           lap_shape_elements(&value->shape) == lap_shape_elements(&result->shape);
}

// The same, token for token.
static bool is_result_of(const lap_node *node, const lap_value *value) {
    return is_all_of(node, value) && value->shape.size[0] == node->output.shape.size[0];
}

// The same, with each row of the result as one head of [tokens, heads, size].
static bool is_heads_of(const lap_node *node, const lap_value *value) {
    return is_all_of(node, value) && value->shape.size[2] == node->output.shape.size[1];
}

static bool is_op(const lap_node *node, lap_op op) {
    return node && node->op == op;
}

static bool is_map(const lap_node *node, lap_function function) {
    return is_op(node, LAP_OP_MAP) && node->function == function;
}

// Kernels compute a prologue on the way to main's input, so it cannot serve as a residual or a weight too. A
// second node like main shares that input.
static bool has_one_reader(const lap_group *group, const lap_node *prologue) {
    size_t reads = 0;
    for (const lap_node *const *node = lap_group_nodes(group); *node; node++)
        for (int i = *node != group->main && (*node)->op == group->main->op; i < (*node)->input_count; i++)
            reads += (*node)->inputs[i].storage == prologue->output.storage;
    return reads == 1;
}

static bool normalizes(const lap_node *norm, const lap_value *result) {
    return is_op(norm, LAP_OP_RMS_NORM) && is_result_of(norm, result);
}

static bool starts_with_norm(const lap_group *group) {
    return lap_group_count_prologues(group) == 1 && !group->stored &&
           normalizes(group->prologue, &group->main->inputs[0]);
}

static bool starts_with_post_norm(const lap_group *group) {
    if (lap_group_count_prologues(group) != 3) return false;
    const lap_node *const *nodes = lap_group_nodes(group), *first = nodes[0], *add = nodes[1],
                          *second = nodes[2];
    if (!is_map(add, LAP_FN_ADD) || (group->stored && group->stored != add)) return false;
    const lap_value *residual = lap_other_input(add, first);
    return normalizes(first, &add->inputs[residual == add->inputs]) && add->output.shape.rank == 2 &&
           residual->stride[1] == 1 && normalizes(second, &group->main->inputs[0]) &&
           is_result_of(add, &second->inputs[0]);
}

lap_head_steps lap_head_steps_of(const lap_group *group, const lap_value *input) {
    lap_head_steps steps = {.x = input};
    const lap_node *node = lap_group_producer(group, input);
    const lap_node **found[] = {&steps.write, &steps.rope, &steps.norm};
    static const lap_op ops[] = {LAP_OP_CACHE_WRITE, LAP_OP_ROPE, LAP_OP_RMS_NORM};
    for (size_t i = 0; i < LAP_COUNT(ops); i++) {
        if (!is_op(node, ops[i])) continue;
        *found[i] = node;
        steps.x = &node->inputs[0];
        node = lap_group_producer(group, steps.x);
    }
    return steps;
}

static bool has_positions_of(const lap_node *node, const lap_node *attention) {
    const lap_value *own = lap_position_input(node), *wanted = lap_position_input(attention);
    return own && wanted && lap_value_is_same(own, wanted);
}

// Whether the norm and RoPE, where there are any, give `heads` head for head.
static bool lead_to(lap_head_steps steps, const lap_value *heads, const lap_node *attention) {
    if (steps.rope &&
        !(lap_value_is_same(&steps.rope->output, heads) && has_positions_of(steps.rope, attention)))
        return false;
    return !steps.norm || is_heads_of(steps.norm, steps.rope ? &steps.rope->inputs[0] : heads);
}

static bool writes_keys(const lap_node *write, const lap_node *attention) {
    lap_value seen = write->output;
    seen.shape.size[0] = attention->inputs[1].shape.size[0];
    return lap_value_is_same(&seen, &attention->inputs[1]) && seen.storage != attention->inputs[2].storage &&
           has_positions_of(write, attention) && lap_ring_rows(write) == lap_ring_rows(attention);
}

static bool rotate_alike(const lap_node *a, const lap_node *b) {
    return a->pairs == b->pairs && lap_value_is_same(&a->inputs[1], &b->inputs[1]);
}

static bool starts_with_query_and_keys(const lap_group *group) {
    const lap_node *attention = group->main;
    lap_head_steps query = lap_head_steps_of(group, &attention->inputs[0]);
    lap_head_steps keys = lap_head_steps_of(group, &attention->inputs[1]);
    size_t count = 1U + (query.norm != NULL);
    if (!query.rope || query.write || !lead_to(query, &attention->inputs[0], attention)) return false;
    if (keys.write) {
        if (!writes_keys(keys.write, attention) || !lead_to(keys, &keys.write->inputs[0], attention) ||
            (keys.rope && !rotate_alike(keys.rope, query.rope)))
            return false;
        count += 1U + (keys.rope != NULL) + (keys.norm != NULL);
    }
    return group->stored == keys.write && count == lap_group_count_prologues(group);
}

static bool starts_with_history(const lap_group *group) {
    const lap_node *history = *lap_group_nodes(group), *tokens = group->prologue;
    const lap_storage *whole = group->main->inputs[0].storage;
    return lap_group_count_prologues(group) == 2 && is_map(history, LAP_FN_COPY) &&
           (is_map(tokens, LAP_FN_COPY) || is_map(tokens, LAP_FN_MUL)) && history->output.storage == whole &&
           tokens->output.storage == whole;
}

static bool ends_in_gate(const lap_group *group) {
    const lap_node *gate = group->main, *up = group->epilogues[0], *gated = group->epilogues[1];
    return is_op(up, LAP_OP_LINEAR) && is_op(gated, LAP_OP_GATED) && !group->epilogues[2] &&
           lap_value_is_same(&up->inputs[0], &gate->inputs[0]) && is_result_of(gate, &gated->inputs[0]) &&
           is_result_of(up, &gated->inputs[1]);
}

static bool ends_in_residual(const lap_group *group) {
    const lap_node *add = group->epilogues[0];
    const lap_value *residual = lap_group_residual(group);
    return residual && !group->epilogues[1] &&
           is_result_of(group->main, &add->inputs[residual == &add->inputs[0]]) &&
           add->output.shape.rank == 2 && add->output.stride[1] == 1 && residual->stride[1] == 1;
}

static bool ends_in_rope_and_cache(const lap_group *group, bool by_heads) {
    const lap_node *const *next = group->epilogues;
    const lap_node *rope = is_op(*next, LAP_OP_ROPE) ? *next++ : NULL;
    const lap_node *write = is_op(*next, LAP_OP_CACHE_WRITE) ? *next++ : NULL;
    if (*next || !(by_heads ? is_heads_of : is_result_of)(group->main, &group->epilogues[0]->inputs[0]))
        return false;
    if (!rope || !write) return true;
    const lap_value *position = lap_position_input(rope);
    return is_result_of(rope, &write->inputs[0]) &&
           (!position || lap_value_is_same(position, lap_position_input(write)));
}

static bool is_activation(lap_function function) {
    return function == LAP_FN_CLAMP || function == LAP_FN_HARDSWISH || function == LAP_FN_SILU ||
           function == LAP_FN_GELU || function == LAP_FN_SIGMOID || function == LAP_FN_FAKE_QUANTIZE;
}

// Whether the node is a map that takes each element as it lies in memory, and does not work in place.
static bool is_pointwise(const lap_node *node) {
    if (node->op != LAP_OP_MAP) return false;
    for (int i = 0; i < node->input_count; i++)
        if (!lap_maps_in_order(node, i) || node->inputs[i].storage == node->output.storage) return false;
    return true;
}

static bool ends_pointwise(const lap_group *group) {
    const lap_node *const *next = group->epilogues;
    if (*next && is_pointwise(*next) && (*next)->function == LAP_FN_ADD) next++;
    if (*next && is_pointwise(*next) && is_activation((*next)->function)) next++;
    return !*next;
}

static bool starts_with_expansion(const lap_group *group) {
    static const lap_window pointwise = {{1, 1, 1}, {1, 1, 1}, {0, 0, 0}, {1, 1, 1}};
    const lap_node *first = *lap_group_nodes(group), *last = group->prologue;
    if (group->stored || lap_group_count_prologues(group) > 2 || !first || first->op != LAP_OP_CONVOLUTION ||
        (last != first && !(is_pointwise(last) && is_activation(last->function))))
        return false;
    lap_value result = first->output;
    result.storage = last->output.storage;
    lap_shape same = first->inputs[0].shape;
    same.size[1] = result.shape.size[1];
    return first->convolution.groups == 1 &&
           memcmp(&first->convolution.window, &pointwise, sizeof pointwise) == 0 &&
           lap_shape_equal(&same, &result.shape) && lap_value_is_same(&result, &group->main->inputs[0]);
}

static bool is_arithmetic(lap_function function) {
    return function == LAP_FN_ADD || function == LAP_FN_SUB || function == LAP_FN_MUL ||
           function == LAP_FN_DIV || function == LAP_FN_AFFINE || function == LAP_FN_TANH ||
           function == LAP_FN_GELU_TANH;
}

static bool continues_chain(const lap_node *node, const lap_node *before) {
    if (node->op != LAP_OP_MAP || node->output.type != LAP_F32 ||
        !(is_activation(node->function) || is_arithmetic(node->function)))
        return false;
    int chained = 0;
    for (int i = 0; i < node->input_count; i++) {
        const lap_value *x = &node->inputs[i];
        bool is_chained = x->storage == before->output.storage;
        if (x->storage == node->output.storage ||
            !(lap_maps_in_order(node, i) || (!is_chained && lap_is_one_number(x))))
            return false;
        chained += is_chained;
    }
    return chained == 1;
}

static bool ends_in_chain(const lap_group *group) {
    const lap_node *const *node = group->slots + LAP_MAX_PROLOGUES + 1 + (lap_linear_bias(group) != NULL);
    while (*node && continues_chain(node[0], node[-1])) node++;
    return !*node && lap_fills_storage(group->main);
}

static bool ends_in_product(const lap_group *group) {
    return is_map(group->epilogues[0], LAP_FN_MUL) && !group->epilogues[1];
}

static bool covers_prologues(unsigned fusions, const lap_group *group) {
    for (const lap_node *const *node = lap_group_nodes(group); *node && *node != group->main; node++)
        if (!has_one_reader(group, *node)) return false;
    return (fusions & LAP_FUSE_NORM && starts_with_norm(group)) ||
           (fusions & LAP_FUSE_POST_NORM && starts_with_post_norm(group)) ||
           (fusions & LAP_FUSE_QUERY_AND_KEYS && starts_with_query_and_keys(group)) ||
           (fusions & LAP_FUSE_EXPANSION && starts_with_expansion(group)) ||
           (fusions & LAP_FUSE_HISTORY && starts_with_history(group));
}

static bool covers_epilogues(unsigned fusions, const lap_group *group) {
    return (fusions & LAP_FUSE_GATE && ends_in_gate(group)) ||
           (fusions & LAP_FUSE_RESIDUAL && ends_in_residual(group)) ||
           (fusions & LAP_FUSE_ROPE_AND_CACHE && ends_in_rope_and_cache(group, false)) ||
           (fusions & LAP_FUSE_HEAD_ROPE_AND_CACHE && ends_in_rope_and_cache(group, true)) ||
           (fusions & LAP_FUSE_POINTWISE && ends_pointwise(group)) ||
           (fusions & LAP_FUSE_CHAIN && ends_in_chain(group)) ||
           (fusions & LAP_FUSE_PRODUCT && ends_in_product(group));
}

bool lap_fusions_cover(unsigned fusions, const lap_group *group) {
    return (!group->prologue || covers_prologues(fusions, group)) &&
           (!group->epilogues[0] || covers_epilogues(fusions, group));
}
