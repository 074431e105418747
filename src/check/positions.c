#include "check/positions.h"

#include <string.h>

#include "base/arith.h"

static int64_t rows_of(const lap_node *node) {
    return lap_positioned_rows(node)->shape.size[0];
}

int64_t lap_position_limit(const lap_node *node) {
    const lap_value *pages = lap_pages_input(node);
    int64_t tokens = node->inputs[0].shape.size[0];
    if (pages) return LAP_MIN(rows_of(node), pages->shape.size[1] * node->page_size);
    if (lap_is_per_token(node)) return rows_of(node);
    return (lap_ring_rows(node) ? INT32_MAX : rows_of(node)) - (tokens - 1);
}

static bool is_below(int64_t index, int64_t limit) {
    return index >= 0 && index < limit;
}

static bool has_keys(const lap_node *node, void *const *memory, size_t token, lap_token_place place) {
    const lap_shape *table = &lap_pages_input(node)->shape;
    int64_t last = node->mask == LAP_MASK_CAUSAL ? place.position : (int64_t)place.length - 1;
    if (!is_below(place.sequence, table->size[0]) || !is_below(last, table->size[1] * node->page_size))
        return false;
    lap_key_range keys = lap_keys_seen(node, memory, token);
    for (size_t position = keys.first; position < keys.end;) {
        lap_row_run run = lap_key_rows(&keys, position);
        if (!is_below(keys.pages[position / keys.period], rows_of(node)) ||
            run.first + run.count > (size_t)rows_of(node))
            return false;
        position += run.count;
    }
    return keys.end - keys.first <= (size_t)lap_most_keys(node);
}

static bool has_rows(const lap_node *node, void *const *memory, size_t token, lap_token_place place) {
    if (!lap_is_per_token(node)) return is_below(place.position, lap_position_limit(node));
    if (node->op == LAP_OP_ATTENTION) return has_keys(node, memory, token, place);
    return is_below(node->op == LAP_OP_ROPE ? place.position : place.slot, rows_of(node));
}

lap_status lap_check_positions(const lap_node *node, void *const *memory, lap_error *error) {
    const lap_value *positions = lap_position_input(node);
    for (size_t token = 0; positions && token < (size_t)positions->shape.size[0]; token++) {
        lap_token_place place = lap_place_of(node, memory, token);
        if (!has_rows(node, memory, token, place))
            return LAP_FAIL(error, LAP_ERROR_ARGUMENT, "%s in %s has no row for position %d",
                            lap_node_op_name(node), node->name, place.position);
    }
    return LAP_OK;
}

// Slots and pages run backwards, so that a kernel that takes a position for a row is found out.
void lap_fill_positions(const lap_node *node, int32_t position, int32_t *storage) {
    const lap_value *positions = lap_position_input(node), *pages = lap_pages_input(node);
    storage[positions->offset] = position;
    if (!lap_is_per_token(node)) return;
    int64_t rows = rows_of(node), tokens = positions->shape.size[0],
            sequences = pages ? pages->shape.size[0] : 1;
    for (int64_t t = 0; t < tokens; t++) {
        int32_t own = (int32_t)(position - position * t / tokens);
        lap_token_place place = {own, (int32_t)(rows - 1 - t), (int32_t)(t % sequences), own + 1};
        memcpy(storage + positions->offset + t * LAP_PLACE_WORDS, &place, sizeof place);
    }
    for (int64_t i = 0; pages && i < sequences * pages->shape.size[1]; i++) {
        int64_t whole_pages = LAP_MAX(rows / node->page_size, 1);
        storage[pages->offset + i] = (int32_t)((whole_pages - 1 - i % whole_pages) * node->page_size);
    }
}
