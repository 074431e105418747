#include "backend/cpu/pack/weights.h"

#include <stdlib.h>

#include "backend/cpu/pack/panels.h"
#include "base/arith.h"

enum { PANEL_ALIGNMENT = 64 };

static const lap_tensor *matrix_of(const lap_node *node) {
    int index = lap_matrix_input(node);
    return index < 0 ? NULL : &node->inputs[index].storage->constant;
}

static const lap_packed *find(const lap_cpu_weights *weights, const lap_tensor *matrix) {
    for (size_t i = 0; matrix && i < weights->matrices.count; i++)
        if (lap_tensor_is_same(&weights->matrices.items[i].matrix, matrix))
            return &weights->matrices.items[i];
    return NULL;
}

static bool is_read_in_place(const lap_tensor *matrix) {
    return !matrix->source && !lap_type_is_quantized(matrix->type);
}

static size_t aligned_bytes(const lap_tensor *matrix, size_t lanes) {
    return lap_round_up(lap_panels_bytes(matrix, lanes), PANEL_ALIGNMENT);
}

// Lists the new matrices, and maps one stretch of memory for them all, so that it can be made of huge pages.
static lap_status make_room(lap_cpu_weights *weights, const lap_partition *partition, size_t lanes,
                            lap_pages *pages, lap_error *error) {
    size_t bytes = 0;
    for (size_t i = 0; i < partition->group_count; i++)
        for (const lap_node *const *node = lap_group_nodes(&partition->groups[i]); *node; node++) {
            const lap_tensor *matrix = (*node)->op == LAP_OP_LINEAR ? matrix_of(*node) : NULL;
            if (!matrix || is_read_in_place(matrix) || find(weights, matrix)) continue;
            if (!LAP_ADD(bytes, aligned_bytes(matrix, lanes), &bytes) ||
                !LAP_PUSH(&weights->matrices, (lap_packed){*matrix, NULL}))
                return LAP_NO_MEMORY(error);
        }
    if (!LAP_RESERVE(&weights->memory, 1)) return LAP_NO_MEMORY(error);
    return lap_pages_reserve(pages, bytes, LAP_PAGES_HUGE, error);
}

lap_status lap_cpu_weights_add(lap_cpu_weights *weights, const lap_partition *partition, size_t lanes,
                               lap_pool *pool, lap_error *error) {
    size_t known = weights->matrices.count;
    lap_pages pages = {0};
    lap_status status = make_room(weights, partition, lanes, &pages, error);
    if (!pages.data) {
        weights->matrices.count = known;
        return status;
    }
    weights->memory.items[weights->memory.count++] = pages;
    char *next = pages.data;
    for (size_t i = known; i < weights->matrices.count; i++) {
        lap_packed *packed = &weights->matrices.items[i];
        packed->panels = next;
        lap_panels_pack(&packed->matrix, lanes, next, pool);
        next += aligned_bytes(&packed->matrix, lanes);
    }
    return LAP_OK;
}

const void *lap_cpu_weights_find(const lap_cpu_weights *weights, const lap_node *node) {
    const lap_packed *packed = find(weights, matrix_of(node));
    return packed && lap_type_is_quantized(packed->matrix.type) ? packed->panels : NULL;
}

const void *lap_cpu_weights_data(const lap_cpu_weights *weights, const lap_tensor *constant) {
    const lap_packed *packed = constant->source ? find(weights, constant) : NULL;
    return packed ? packed->panels : constant->data;
}

void lap_cpu_weights_free(lap_cpu_weights *weights) {
    for (size_t i = 0; i < weights->memory.count; i++) lap_pages_free(&weights->memory.items[i]);
    free(weights->memory.items);
    free(weights->matrices.items);
}
