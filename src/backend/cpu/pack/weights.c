#include "backend/cpu/pack/weights.h"

#include <stdlib.h>

#include "backend/constant_key.h"
#include "backend/cpu/pack/pages.h"
#include "backend/cpu/pack/panels.h"
#include "base/arith.h"

enum { PANEL_ALIGNMENT = 64 };

// The matrices that are packed together lie in one mapping, so that it can be made of huge pages.
typedef struct mapping {
    lap_resource base;
    lap_pages pages;
} mapping;

// It never changes once it has panels.
typedef struct lap_packed_copy {
    lap_resource base;
    mapping *mapping;
    void *panels;
    size_t bytes;
} lap_packed_copy;

static void unmap(lap_resource *resource) {
    lap_pages_free(&((mapping *)resource)->pages);
}

// The mapping may stay for other matrices, such as those of the layers that another context has on the CPU.
static void discard(lap_resource *resource) {
    lap_packed_copy *copy = (lap_packed_copy *)resource;
    if (!copy->mapping) return;
    lap_pages_discard(copy->panels, copy->bytes);
    lap_resource_release(&copy->mapping->base);
}

static const lap_resource_kind cpu_kind = {sizeof(lap_resource), NULL},
                               mapping_kind = {sizeof(mapping), unmap},
                               copy_kind = {sizeof(lap_packed_copy), discard};

bool lap_cpu_weights_open(lap_resource *owner, size_t lanes, lap_cpu_weights *weights) {
    *weights = (lap_cpu_weights){.shared = lap_resource_acquire(owner, &cpu_kind, "", 0), .lanes = lanes};
    return weights->shared != NULL;
}

static void keep_first(lap_cpu_weights *weights, size_t count) {
    while (weights->matrices.count > count)
        lap_resource_release(&weights->matrices.items[--weights->matrices.count].copy->base);
}

void lap_cpu_weights_close(lap_cpu_weights *weights) {
    keep_first(weights, 0);
    free(weights->matrices.items);
    lap_resource_release(weights->shared);
}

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

// Plain rows serve every kernel set.
static lap_constant_key key_of(const lap_cpu_weights *weights, const lap_tensor *matrix) {
    return lap_constant_key_of(matrix, lap_type_is_quantized(matrix->type) ? weights->lanes : 0);
}

static bool hold(lap_cpu_weights *weights, const lap_node *node) {
    const lap_tensor *matrix = node->op == LAP_OP_LINEAR ? matrix_of(node) : NULL;
    if (!matrix || is_read_in_place(matrix) || find(weights, matrix)) return true;
    if (!LAP_RESERVE(&weights->matrices, 1)) return false;
    lap_constant_key key = key_of(weights, matrix);
    lap_packed_copy *copy = lap_resource_acquire(weights->shared, &copy_kind, &key, sizeof key);
    if (copy) weights->matrices.items[weights->matrices.count++] = (lap_packed){*matrix, copy};
    return copy != NULL;
}

// Packs those of the matrices from `first` on that have no panels yet. The caller has the lock.
static lap_status pack_missing(const lap_cpu_weights *weights, size_t first, const lap_backend *backend,
                               lap_pool *pool, lap_error *error) {
    const lap_packed *start = weights->matrices.items + first,
                     *end = weights->matrices.items + weights->matrices.count;
    size_t bytes = 0;
    for (const lap_packed *p = start; p < end; p++) {
        if (p->copy->panels) continue;
        p->copy->bytes = lap_round_up(lap_panels_bytes(&p->matrix, weights->lanes), PANEL_ALIGNMENT);
        if (!LAP_ADD(bytes, p->copy->bytes, &bytes)) return LAP_NO_MEMORY(error);
    }
    if (!bytes) return LAP_OK;
    mapping *memory = lap_resource_acquire(NULL, &mapping_kind, NULL, 0);
    if (!memory) return LAP_NO_MEMORY(error);
    lap_status status = lap_pages_reserve(&memory->pages, bytes, LAP_PAGES_HUGE, error);
    char *next = memory->pages.data;
    for (const lap_packed *p = start; status == LAP_OK && p < end; p++) {
        if (p->copy->panels) continue;
        lap_panels_pack(&p->matrix, weights->lanes, next, pool);
        lap_resource_retain(&memory->base);
        p->copy->mapping = memory;
        p->copy->panels = next;
        next += p->copy->bytes;
        status = lap_go_on_loading(backend, (size_t)(next - (char *)memory->pages.data), bytes, error);
    }
    lap_resource_release(&memory->base);
    return status;
}

// A back end that holds all it needs takes no lock, so one that packs never stalls one that decodes.
static lap_status add(lap_cpu_weights *weights, const lap_partition *partition, lap_pool *pool,
                      lap_error *error) {
    size_t first = weights->matrices.count;
    const lap_backend *backend = partition->backend;
    for (const lap_group *group = partition->groups; group < partition->groups + partition->group_count;
         group++) {
        if (backend->methods->kernel(backend, group).codes) continue; // such a kernel packs its own
        for (const lap_node *const *node = lap_group_nodes(group); *node; node++)
            if (!hold(weights, *node)) return LAP_NO_MEMORY(error);
    }
    if (weights->matrices.count == first) return LAP_OK;
    LAP_TRY(lap_resource_lock_or_cancel(weights->shared, &backend->cancel, error));
    lap_status status = pack_missing(weights, first, backend, pool, error);
    lap_resource_unlock(weights->shared);
    return status;
}

lap_status lap_cpu_weights_add(lap_cpu_weights *weights, const lap_partition *partition, lap_pool *pool,
                               lap_error *error) {
    size_t count = weights->matrices.count;
    lap_status status = add(weights, partition, pool, error);
    if (status != LAP_OK) keep_first(weights, count);
    return status;
}

bool lap_cpu_weights_exist(const lap_cpu_weights *weights, const lap_tensor *matrix) {
    lap_constant_key key = key_of(weights, matrix);
    return lap_resource_exists(weights->shared, &copy_kind, &key, sizeof key);
}

const void *lap_cpu_weights_find(const lap_cpu_weights *weights, const lap_node *node) {
    const lap_packed *packed = find(weights, matrix_of(node));
    return packed && lap_type_is_quantized(packed->matrix.type) ? packed->copy->panels : NULL;
}

const void *lap_cpu_weights_data(const lap_cpu_weights *weights, const lap_tensor *constant) {
    const lap_packed *packed = constant->source ? find(weights, constant) : NULL;
    return packed ? packed->copy->panels : constant->data;
}
