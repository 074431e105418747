#include "graph/positions.h"

#include <string.h>

enum { AFTER_VALUES = 3 }; // attention's first operand after its query, keys and values

static const lap_value *input_at(const lap_node *node, int index) {
    return node->inputs[index].storage ? &node->inputs[index] : NULL;
}

const lap_value *lap_position_input(const lap_node *node) {
    switch (node->op) {
    case LAP_OP_ROPE: return input_at(node, 2);
    case LAP_OP_CACHE_WRITE: return input_at(node, 1);
    case LAP_OP_ATTENTION: return node->mask == LAP_MASK_EXPLICIT ? NULL : input_at(node, AFTER_VALUES);
    default: return NULL;
    }
}

const lap_value *lap_pages_input(const lap_node *node) {
    return node->op == LAP_OP_ATTENTION ? input_at(node, AFTER_VALUES + 1) : NULL;
}

const lap_value *lap_bias_input(const lap_node *node) {
    bool has = node->op == LAP_OP_ATTENTION && node->mask == LAP_MASK_EXPLICIT;
    return has ? &node->inputs[AFTER_VALUES] : NULL;
}

bool lap_is_per_token(const lap_node *node) {
    const lap_value *positions = lap_position_input(node);
    return positions && positions->shape.rank == 2;
}

const lap_value *lap_positioned_rows(const lap_node *node) {
    return node->op == LAP_OP_CACHE_WRITE ? &node->output : &node->inputs[1];
}

int64_t lap_ring_rows(const lap_node *node) {
    if (node->op == LAP_OP_ROPE || !lap_position_input(node) || lap_is_per_token(node)) return 0;
    const lap_value *cache = lap_positioned_rows(node);
    return cache->storage->state_kind == LAP_RING_CACHE ? cache->shape.size[0] : 0;
}

int64_t lap_most_keys(const lap_node *node) {
    const lap_value *pages = lap_pages_input(node);
    int64_t most = node->inputs[1].shape.size[0], together = pages ? 1 : node->output.shape.size[0];
    if (pages) most = LAP_MIN(most, pages->shape.size[1] * node->page_size);
    return node->sliding_window ? LAP_MIN(most, node->sliding_window + together - 1) : most;
}

static const int32_t *row_of(const lap_value *x, void *const *memory, size_t row) {
    return (const int32_t *)memory[x->storage->id] + x->offset + (int64_t)row * x->stride[0];
}

lap_token_place lap_place_of(const lap_node *node, void *const *memory, size_t token) {
    const lap_value *positions = lap_position_input(node);
    lap_token_place place;
    if (lap_is_per_token(node)) {
        memcpy(&place, row_of(positions, memory, token), sizeof place);
        return place;
    }
    int64_t first = positions ? *row_of(positions, memory, 0) : 0, ring = lap_ring_rows(node);
    int64_t position = first + (int64_t)token;
    return (lap_token_place){.position = (int32_t)position,
                             .slot = (int32_t)(ring ? position % ring : position),
                             .length = (int32_t)(first + node->inputs[0].shape.size[0])};
}

lap_key_range lap_keys_seen(const lap_node *node, void *const *memory, size_t token) {
    if (!lap_position_input(node)) return (lap_key_range){.end = (size_t)node->inputs[1].shape.size[0]};
    const lap_value *pages = lap_pages_input(node);
    lap_token_place place = lap_place_of(node, memory, token);
    size_t end = node->mask == LAP_MASK_CAUSAL ? (size_t)place.position + 1 : (size_t)place.length;
    if (!pages) return (lap_key_range){lap_window_start(node, end), end, NULL, (size_t)lap_ring_rows(node)};
    return (lap_key_range){lap_window_start(node, end), end, row_of(pages, memory, (size_t)place.sequence),
                           (size_t)node->page_size};
}
