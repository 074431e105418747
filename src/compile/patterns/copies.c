// Copy elimination. Removes the copies that an export has because its operators are functional, and its
// tensors dense.
#include "compile/patterns/patterns.h"

static bool is_copy(const lap_node *node) {
    return node && node->op == LAP_OP_MAP && node->function == LAP_FN_COPY;
}

static bool has_like_strides(const lap_value *a, const lap_value *b) {
    for (int axis = 0; axis < a->shape.rank; axis++)
        if (a->shape.size[axis] > 1 && a->stride[axis] != b->stride[axis]) return false;
    return true;
}

// Only a copy takes other strides, since they may be slow or invalid for another operator.
bool lap_skip_copies(const lap_rewriter *r, const lap_node *node) {
    lap_node direct = *node;
    for (lap_value *x = direct.inputs; x < direct.inputs + node->input_count; x++) {
        lap_value source = lap_trace(r->usages, x).view;
        if (has_like_strides(x, &source)) {
            x->storage = source.storage;
            x->offset = source.offset;
        } else if (is_copy(node)) {
            *x = source;
        }
    }
    return lap_emit(r->graph, direct);
}

// A fake quantize keeps its own storage, which has the quantization parameters of the layer that it ends.
bool lap_absorb_copy(const lap_rewriter *r, const lap_node *node) {
    if (!is_copy(node)) return false;
    const lap_value *x = &node->inputs[0];
    lap_origin origin = lap_trace_step(r->usages, x);
    if (!lap_comes_from(&origin, LAP_OP_MAP) || r->usages[x->storage->id].reads > 1 ||
        x->storage->is_output || origin.node->function == LAP_FN_FAKE_QUANTIZE ||
        lap_shape_elements(&x->shape) > lap_shape_elements(&origin.node->output.shape))
        return false;
    lap_node map = *origin.node;
    map.output = node->output;
    for (int i = 0; i < map.input_count; i++) map.inputs[i] = origin.inputs[i];
    return lap_emit(r->graph, map);
}

static bool duplicates_storage(const lap_node *node) {
    if (!is_copy(node)) return false;
    const lap_value *x = &node->inputs[0], *y = &node->output;
    return lap_fills_storage(node) && x->storage->bytes == y->storage->bytes && has_like_strides(x, y);
}

// The state that a temporary starts as a copy of and ends up replacing, if nothing uses the state in between.
static lap_storage *state_behind(const lap_usage *usages, const lap_storage *storage) {
    const lap_usage *use = &usages[storage->id];
    const lap_node *load = use->first_writers[0];
    if (storage->kind != LAP_TEMPORARY || storage->is_input || storage->is_output ||
        !duplicates_storage(load))
        return NULL;
    lap_storage *state = load->inputs[0].storage;
    const lap_usage *kept = &usages[state->id];
    bool alone =
        state->kind == LAP_STATE && kept->reader == load && kept->writes == 1 && kept->writer > use->writer;
    return alone && duplicates_storage(kept->writer) && kept->writer->inputs[0].storage == storage ? state
                                                                                                   : NULL;
}

bool lap_update_in_place(const lap_rewriter *r, const lap_node *node) {
    lap_node direct = *node;
    for (int i = 0; i <= node->input_count; i++) {
        lap_value *operand = i < node->input_count ? &direct.inputs[i] : &direct.output;
        lap_storage *state = state_behind(r->usages, operand->storage);
        if (state) operand->storage = state;
    }
    return (is_copy(node) && lap_value_is_same(&direct.inputs[0], &direct.output)) ||
           lap_emit(r->graph, direct);
}

static bool is_narrow_state(const lap_value *x) {
    return x->storage->kind == LAP_STATE && !lap_type_is_wide(x->type);
}

// State lives on one back end. A wide node would take it to the CPU, with all the nodes that use it.
bool lap_buffer_state(const lap_rewriter *r, const lap_node *node) {
    if (!lap_node_is_wide(node)) return false;
    lap_node apart = *node;
    for (lap_value *x = apart.inputs; x < apart.inputs + node->input_count; x++)
        if (is_narrow_state(x)) *x = lap_copy(r->graph, *x);
    if (!is_narrow_state(&node->output)) return lap_emit(r->graph, apart);
    apart.output = lap_temporary(r->graph, node->output.type, node->output.shape);
    lap_emit(r->graph, apart);
    lap_copy_into(r->graph, node->output, apart.output);
    return true;
}
