#include "format/tflite/sparse.h"

#include <string.h>

// The fields of the schema. Segments and indices are unions, of a type and a table with one vector.
enum { TRAVERSAL_ORDER, BLOCK_MAP, LEVELS };
enum { LEVEL_IS_SPARSE, LEVEL_SIZE, LEVEL_SEGMENTS, LEVEL_INDICES = 4 };

enum { WORD = 4, MAX_LEVELS = 2 * LAP_MAX_RANK };

// An axis, of the tensor's blocks or within one.
typedef struct level {
    size_t size, stride;
    bool is_sparse;
    lap_flat_vector segments, indices;
} level;

typedef struct traversal {
    level levels[MAX_LEVELS];
    size_t count, width;
    lap_cursor elements;
    uint8_t *dense;
} traversal;

static lap_flat_vector index_vector(lap_flat_table table, int field) {
    static const size_t widths[] = {4, 4, 2, 1};
    return lap_flat_numbers(lap_flat_child(table, field + 1), 0,
                            widths[lap_flat_unsigned(table, field, 1) & 3]);
}

static bool read_levels(lap_flat_table sparsity, const lap_shape *shape, traversal *t) {
    lap_flat_vector order = lap_flat_numbers(sparsity, TRAVERSAL_ORDER, WORD);
    lap_flat_vector blocked = lap_flat_numbers(sparsity, BLOCK_MAP, WORD);
    lap_flat_vector tables = lap_flat_tables(sparsity, LEVELS);
    size_t rank = (size_t)shape->rank;
    t->count = rank + blocked.count;
    if (blocked.count > rank || order.count != t->count || tables.count != t->count) return false;
    level *by_axis[MAX_LEVELS] = {0};
    for (size_t i = 0; i < t->count; i++) {
        lap_flat_table table = lap_flat_table_at(tables, i);
        uint64_t axis = lap_flat_unsigned_at(order, i);
        if (axis >= t->count || by_axis[axis]) return false;
        by_axis[axis] = &t->levels[i];
        t->levels[i] = (level){(size_t)lap_flat_unsigned(table, LEVEL_SIZE, WORD), 0,
                               lap_flat_unsigned(table, LEVEL_IS_SPARSE, 1),
                               index_vector(table, LEVEL_SEGMENTS), index_vector(table, LEVEL_INDICES)};
    }
    for (size_t axis = rank, stride = t->width; axis-- > 0; stride *= (size_t)shape->size[axis]) {
        by_axis[axis]->size = (size_t)shape->size[axis];
        by_axis[axis]->stride = stride;
    }
    for (size_t i = 0; i < blocked.count; i++) {
        uint64_t axis = lap_flat_unsigned_at(blocked, i);
        level *inner = by_axis[rank + i];
        if (axis >= rank || inner->size == 0 || by_axis[axis]->size % inner->size) return false;
        inner->stride = by_axis[axis]->stride;
        by_axis[axis]->size /= inner->size;
        by_axis[axis]->stride *= inner->size;
    }
    return true;
}

// `parent` counts the entries of the level above that are stored before this one.
static bool visit(traversal *t, size_t depth, size_t parent, size_t offset) {
    if (depth == t->count) {
        const uint8_t *element = lap_take(&t->elements, t->width);
        if (element) memcpy(t->dense + offset, element, t->width);
        return element != NULL;
    }
    const level *l = &t->levels[depth];
    size_t first = l->is_sparse ? (size_t)lap_flat_unsigned_at(l->segments, parent) : parent * l->size;
    size_t end = l->is_sparse ? (size_t)lap_flat_unsigned_at(l->segments, parent + 1) : first + l->size;
    if (end < first || end - first > l->size || l->segments.flat->failed) return false;
    for (size_t i = first; i < end; i++) {
        size_t index = l->is_sparse ? (size_t)lap_flat_unsigned_at(l->indices, i) : i - first;
        if (index >= l->size || !visit(t, depth + 1, i, offset + index * l->stride)) return false;
    }
    return true;
}

bool lap_tflite_densify(const lap_tflite *model, const lap_tflite_tensor *tensor, size_t width, void *dense) {
    if (lap_shape_elements(&tensor->shape) == 0) return true;
    lap_flat flat;
    traversal t = {
        .width = width, .elements = {tensor->data.data, .size = tensor->data.size}, .dense = dense};
    return read_levels(lap_tflite_table(model, &flat, tensor->sparsity), &tensor->shape, &t) &&
           visit(&t, 0, 0, 0) && !flat.failed;
}
