#include "backend/cpu/ops/filters.h"

#include <stdatomic.h>
#include <string.h>

#include "backend/cpu/ops/image.h"
#include "backend/cpu/pack/pages.h"

// All that the packed order depends on, with no padding between the fields.
typedef struct filters_key {
    const void *data;
    const lap_cpu_kernel *kernel;
    int64_t panel_columns, offset, size[LAP_IMAGE_AXES], stride[LAP_IMAGE_AXES];
    int64_t groups, phases[LAP_SPATIAL_AXES]; // the latter only if transposed
    lap_window window;
} filters_key;

struct lap_filters {
    lap_resource base;
    lap_pages pages;
    atomic_bool is_packed; // after which a run reads the pages without the lock
};

static void free_pages(lap_resource *resource) {
    lap_pages_free(&((lap_filters *)resource)->pages);
}

static filters_key key_of(const lap_cpu_call *call) {
    const lap_value *weight = &call->node->inputs[1];
    const lap_convolution *c = &call->node->convolution;
    filters_key key = {.data = weight->storage->constant.data,
                       .kernel = call->kernel,
                       .panel_columns = (int64_t)call->isa->panel_columns,
                       .offset = weight->offset,
                       .groups = c->groups,
                       .window = c->window};
    memcpy(key.size, weight->shape.size, sizeof key.size);
    memcpy(key.stride, weight->stride, sizeof key.stride);
    for (int i = 0; c->transposed && i < LAP_SPATIAL_AXES; i++)
        key.phases[i] = lap_phase_count(call->node, i);
    return key;
}

lap_status lap_filters_acquire(lap_resource *shared, lap_cpu_call *call, lap_error *error) {
    static const lap_resource_kind kind = {sizeof(lap_filters), free_pages};
    const lap_node *node = call->node;
    if (!call->isa || node->op != LAP_OP_CONVOLUTION || node->inputs[1].storage->kind != LAP_CONSTANT)
        return LAP_OK;
    filters_key key = key_of(call);
    call->filters = lap_resource_acquire(shared, &kind, &key, sizeof key);
    return call->filters ? LAP_OK : LAP_NO_MEMORY(error);
}

void lap_filters_release(const lap_cpu_call *call) {
    lap_resource_release((lap_resource *)call->filters);
}

float *lap_filters_memory(const lap_cpu_call *call, size_t floats, bool *is_new) {
    lap_filters *filters = call->filters;
    *is_new = false;
    if (!filters || !floats) return NULL;
    if (filters->is_packed) return filters->pages.data;
    lap_resource_lock(&filters->base);
    *is_new = !filters->is_packed &&
              lap_pages_reserve(&filters->pages, floats * sizeof(float), LAP_PAGES_HUGE, NULL) == LAP_OK;
    float *memory = filters->pages.data;
    if (!*is_new) lap_resource_unlock(&filters->base);
    return memory;
}

void lap_filters_publish(const lap_cpu_call *call) {
    call->filters->is_packed = true;
    lap_resource_unlock(&call->filters->base);
}
