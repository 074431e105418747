#include "backend/cpu/ops/filters.h"

#include <string.h>

#include "backend/constant_key.h"
#include "backend/cpu/ops/image.h"
#include "backend/cpu/pack/pages.h"
#include "os/file.h"

// All that the packed form depends on, with no padding between the fields.
typedef struct filters_key {
    lap_constant_key constant;
    const lap_cpu_kernel *kernel;
    uint64_t variant[LAP_FILTER_VARIANT];
    int64_t offset, size[LAP_MAX_RANK], stride[LAP_MAX_RANK];
    int64_t groups, phases[LAP_SPATIAL_AXES]; // the latter only if transposed
    lap_window window;
} filters_key;

struct lap_filters {
    lap_resource base;
    lap_pages pages;
};

static void free_pages(lap_resource *resource) {
    lap_pages_free(&((lap_filters *)resource)->pages);
}

static filters_key key_of(const lap_cpu_call *call, const uint64_t *variant) {
    const lap_value *weight = &call->node->inputs[1];
    const lap_convolution *c = &call->node->convolution;
    filters_key key = {lap_constant_key_of(&weight->storage->constant, call->isa->gemm.panel_columns),
                       call->kernel, .offset = weight->offset};
    memcpy(key.variant, variant, sizeof key.variant);
    memcpy(key.size, weight->shape.size, sizeof key.size);
    memcpy(key.stride, weight->stride, sizeof key.stride);
    if (call->node->op != LAP_OP_CONVOLUTION) return key;
    key.groups = c->groups;
    key.window = c->window;
    for (int i = 0; c->transposed && i < LAP_SPATIAL_AXES; i++)
        key.phases[i] = lap_phase_count(call->node, i);
    return key;
}

static lap_status fill(const lap_cpu_call *call, size_t bytes, lap_filter_packer *pack, const void *subject,
                       lap_error *error) {
    lap_pages *pages = &call->filters->pages;
    LAP_TRY(lap_pages_reserve(pages, bytes, LAP_PAGES_HUGE, error));
    if (!pack(call, subject, pages->data)) {
        lap_pages_free(pages);
        return LAP_NO_MEMORY(error);
    }
    const lap_tensor *weights = &call->node->inputs[1].storage->constant;
    if (weights->source) lap_tensor_release(weights, weights->shape.size[0]);
    if (weights->mapped) lap_file_release(weights->data, lap_tensor_bytes(weights));
    return LAP_OK;
}

lap_status lap_filters_pack(lap_cpu_call *call, const uint64_t variant[LAP_FILTER_VARIANT], size_t bytes,
                            lap_filter_packer *pack, const void *subject, lap_error *error) {
    static const lap_resource_kind kind = {sizeof(lap_filters), free_pages};
    filters_key key = key_of(call, variant);
    call->filters = lap_resource_acquire(call->shared, &kind, &key, sizeof key);
    if (!call->filters) return LAP_NO_MEMORY(error);
    lap_resource_lock(&call->filters->base);
    lap_status status = call->filters->pages.data ? LAP_OK : fill(call, bytes, pack, subject, error);
    lap_resource_unlock(&call->filters->base);
    return status;
}

void lap_filters_release(const lap_cpu_call *call) {
    lap_resource_release((lap_resource *)call->filters);
}

void *lap_filters_data(const lap_cpu_call *call) {
    return call->filters ? call->filters->pages.data : NULL;
}
