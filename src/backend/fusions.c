#include "backend/fusions.h"

#include "graph/positions.h"

#include "graph/usage.h"

// Whether `value` is all of the node's result, perhaps reshaped.
static bool is_all_of(const lap_node *node, const lap_value *value) {
    const lap_value *result = &node->output;
    return value->storage == result->storage && lap_value_is_contiguous(value) &&
           lap_value_is_contiguous(result) &&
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

// Kernels normalize their input as they load it, so no residual can be the norm's result.
static bool has_norm(const lap_group *group) {
    const lap_node *norm = group->prologue;
    const lap_value *residual = lap_group_residual(group);
    return norm->op == LAP_OP_RMS_NORM && is_result_of(norm, &group->main->inputs[0]) &&
           !(residual && residual->storage == norm->output.storage);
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

bool lap_fusions_cover(unsigned fusions, const lap_group *group) {
    if (group->prologue && !(fusions & LAP_FUSE_NORM && has_norm(group))) return false;
    return !group->epilogues[0] || (fusions & LAP_FUSE_GATE && ends_in_gate(group)) ||
           (fusions & LAP_FUSE_RESIDUAL && ends_in_residual(group)) ||
           (fusions & LAP_FUSE_ROPE_AND_CACHE && ends_in_rope_and_cache(group, false)) ||
           (fusions & LAP_FUSE_HEAD_ROPE_AND_CACHE && ends_in_rope_and_cache(group, true)) ||
           (fusions & LAP_FUSE_POINTWISE && ends_pointwise(group));
}
