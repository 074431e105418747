// Adds storages and nodes to a graph.
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/arith.h"
#include "graph/check.h"

// Far beyond any memory, and small enough that sums of sizes cannot overflow.
#define MAX_STORAGE_BYTES LAP_MIN((uint64_t)1 << 44, SIZE_MAX / 4)

static const lap_value none;

bool lap_graph_require(lap_graph *graph, bool holds, const char *what, const char *rule) {
    if (!holds && graph->error.status == LAP_OK)
        lap_error_set(&graph->error, LAP_ERROR_ARGUMENT, "%s in %s needs %s", what,
                      graph->scope ? graph->scope : "the graph", rule);
    return graph->error.status == LAP_OK;
}

bool lap_graph_allocated(lap_graph *graph, bool allocated) {
    if (!allocated && graph->error.status == LAP_OK) (void)LAP_NO_MEMORY(&graph->error);
    return allocated && graph->error.status == LAP_OK;
}

bool lap_shape_is_possible(lap_type type, const lap_shape *shape) {
    uint64_t elements = 1; // as if no size were 0, so that strides cannot overflow either
    if (shape->rank < 0 || shape->rank > LAP_MAX_RANK) return false;
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->size[axis] < 0 || !LAP_MUL(elements, LAP_MAX(shape->size[axis], 1), &elements))
            return false;
    const lap_type_info *info = &lap_types[type];
    return (shape->rank ? shape->size[shape->rank - 1] : 1) % info->block_elements == 0 &&
           elements / info->block_elements <= MAX_STORAGE_BYTES / info->block_bytes;
}

lap_value lap_lay_out(lap_value value, lap_shape shape) {
    value.shape = shape;
    memset(value.stride, 0, sizeof value.stride);
    int64_t stride = 1;
    for (int axis = shape.rank - 1; axis >= 0; axis--) {
        value.stride[axis] = stride;
        stride *= LAP_MAX(shape.size[axis], 1);
    }
    return value;
}

static lap_value add_storage(lap_graph *graph, lap_storage settings, lap_type type, lap_shape shape) {
    if (!lap_graph_require(graph, lap_shape_is_possible(type, &shape), "a tensor",
                           "a size that memory could hold"))
        return none;
    settings.id = graph->storages.count;
    // Never 0, so that a back end has something to bind.
    settings.bytes = LAP_MAX(lap_type_bytes(type, lap_shape_elements(&shape)), 1);
    lap_storage *storage = LAP_NEW(&graph->arena, lap_storage, 1);
    if (!lap_graph_allocated(graph, storage && LAP_PUSH(&graph->storages, storage))) return none;
    *storage = settings;
    return lap_lay_out((lap_value){.storage = storage, .type = type}, shape);
}

lap_value lap_temporary(lap_graph *graph, lap_type type, lap_shape shape) {
    return add_storage(graph, (lap_storage){.kind = LAP_TEMPORARY}, type, shape);
}

lap_value lap_input(lap_graph *graph, lap_type type, lap_shape shape) {
    return add_storage(graph, (lap_storage){.kind = LAP_TEMPORARY, .is_input = true}, type, shape);
}

lap_value lap_constant(lap_graph *graph, const lap_tensor *tensor) {
    lap_storage settings = {.kind = LAP_CONSTANT, .constant = *tensor};
    return add_storage(graph, settings, tensor->type, tensor->shape);
}

lap_value lap_state(lap_graph *graph, size_t slot, lap_state_kind kind, lap_type type, lap_shape shape) {
    return add_storage(graph, (lap_storage){.kind = LAP_STATE, .slot = slot, .state_kind = kind}, type,
                       shape);
}

void lap_output(lap_graph *graph, lap_value x) {
    bool temporary = x.storage && x.storage->kind == LAP_TEMPORARY;
    lap_graph_require(graph, temporary, "an output", "to be a temporary");
    if (temporary) x.storage->is_output = true;
}

lap_value lap_label(lap_value result, lap_composite composite) {
    if (result.storage) result.storage->composite = composite;
    return result;
}

void lap_scope(lap_graph *graph, const char *format, ...) {
    char name[128];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(name, sizeof name, format, arguments);
    va_end(arguments);
    graph->scope = lap_arena_string(&graph->arena, name);
    lap_graph_allocated(graph, graph->scope != NULL);
}

bool lap_node_require(lap_graph *graph, const lap_node *node, bool holds, const char *rule) {
    return lap_graph_require(graph, holds, lap_node_op_name(node), rule);
}

lap_value lap_add_node(lap_graph *graph, lap_node *node, lap_value output) {
    if (lap_shape_elements(&output.shape) == 0) return output;
    node->name = graph->scope ? graph->scope : lap_node_op_name(node);
    node->output = output;
    while (node->input_count < LAP_MAX_INPUTS && node->inputs[node->input_count].storage) node->input_count++;
    return lap_graph_allocated(graph, output.storage && LAP_PUSH(&graph->nodes, *node)) ? output : none;
}
