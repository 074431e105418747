// Storages, and views of them.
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

static bool is_possible(lap_type type, const lap_shape *shape) {
    uint64_t elements = 1;
    if (shape->rank < 1 || shape->rank > LAP_MAX_RANK) return false;
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->size[axis] < 1 || !LAP_MUL(elements, shape->size[axis], &elements)) return false;
    const lap_type_info *info = &lap_types[type];
    return shape->size[shape->rank - 1] % info->block_elements == 0 &&
           elements / info->block_elements <= MAX_STORAGE_BYTES / info->block_bytes;
}

static lap_value lay_out(lap_value value, lap_shape shape) {
    value.shape = shape;
    memset(value.stride, 0, sizeof value.stride);
    int64_t stride = 1;
    for (int axis = shape.rank - 1; axis >= 0; axis--) {
        value.stride[axis] = stride;
        stride *= shape.size[axis];
    }
    return value;
}

static lap_value add_storage(lap_graph *graph, lap_storage settings, lap_type type, lap_shape shape) {
    if (!lap_graph_require(graph, is_possible(type, &shape), "a tensor", "a size that memory could hold"))
        return none;
    settings.id = graph->storages.count;
    settings.bytes = lap_type_bytes(type, lap_shape_elements(&shape));
    lap_storage *storage = LAP_NEW(&graph->arena, lap_storage, 1);
    if (!lap_graph_allocated(graph, storage && LAP_PUSH(&graph->storages, storage))) return none;
    *storage = settings;
    return lay_out((lap_value){.storage = storage, .type = type}, shape);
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

lap_value lap_state(lap_graph *graph, size_t slot, lap_type type, lap_shape shape) {
    return add_storage(graph, (lap_storage){.kind = LAP_STATE, .slot = slot}, type, shape);
}

void lap_output(lap_graph *graph, lap_value x) {
    bool temporary = x.storage && x.storage->kind == LAP_TEMPORARY;
    lap_graph_require(graph, temporary, "an output", "to be a temporary");
    if (temporary) x.storage->is_output = true;
}

void lap_scope(lap_graph *graph, const char *format, ...) {
    char name[128];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(name, sizeof name, format, arguments);
    va_end(arguments);
    graph->scope = lap_arena_text(&graph->arena, name, strlen(name));
    lap_graph_allocated(graph, graph->scope != NULL);
}

lap_value lap_reshape(lap_graph *graph, lap_value x, lap_shape shape) {
    bool fits = is_possible(x.type, &shape) && lap_shape_elements(&shape) == lap_shape_elements(&x.shape) &&
                lap_value_is_contiguous(&x);
    if (!lap_graph_require(graph, fits, "reshape", "a contiguous value with as many elements")) return none;
    return lay_out(x, shape);
}

static bool has_axis(const lap_value *x, int axis) {
    return axis >= 0 && axis < x->shape.rank;
}

lap_value lap_slice(lap_graph *graph, lap_value x, int axis, int64_t first, int64_t count) {
    bool inside = has_axis(&x, axis) && first >= 0 && count >= 1 && count <= x.shape.size[axis] - first;
    if (!lap_graph_require(graph, inside, "slice", "a range within an axis")) return none;
    x.offset += first * x.stride[axis];
    x.shape.size[axis] = count;
    return x;
}

lap_value lap_transpose(lap_graph *graph, lap_value x, int axis_a, int axis_b) {
    bool exist = has_axis(&x, axis_a) && has_axis(&x, axis_b);
    if (!lap_graph_require(graph, exist, "transpose", "two axes of its value")) return none;
    lap_value swapped = x;
    swapped.shape.size[axis_a] = x.shape.size[axis_b];
    swapped.shape.size[axis_b] = x.shape.size[axis_a];
    swapped.stride[axis_a] = x.stride[axis_b];
    swapped.stride[axis_b] = x.stride[axis_a];
    return swapped;
}
