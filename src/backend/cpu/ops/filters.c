#include "backend/cpu/ops/filters.h"

#include <stdlib.h>
#include <string.h>

#include "backend/cpu/ops/image.h"
#include "backend/cpu/pack/pages.h"

// All that the order depends on, with no padding between the fields. While filters have a user, their
// constant exists, so its address cannot come to mean another.
typedef struct source {
    const void *data;
    const lap_cpu_kernel *kernel;
    int64_t offset, size[LAP_IMAGE_AXES], stride[LAP_IMAGE_AXES];
    int64_t groups, phases[LAP_SPATIAL_AXES]; // the latter only if transposed
    lap_window window;
} source;

struct lap_filters {
    lap_filters *next;
    size_t users;
    source source;
    lap_pages pages;
};

static source source_of(const lap_cpu_call *call) {
    const lap_value *weight = &call->node->inputs[1];
    const lap_convolution *c = &call->node->convolution;
    source s = {.data = weight->storage->constant.data,
                .kernel = call->kernel,
                .offset = weight->offset,
                .groups = c->groups,
                .window = c->window};
    memcpy(s.size, weight->shape.size, sizeof s.size);
    memcpy(s.stride, weight->stride, sizeof s.stride);
    for (int i = 0; c->transposed && i < LAP_SPATIAL_AXES; i++) s.phases[i] = lap_phase_count(call->node, i);
    return s;
}

lap_status lap_filters_join(lap_filters **list, lap_cpu_call *call, lap_error *error) {
    const lap_node *node = call->node;
    if (node->op != LAP_OP_CONVOLUTION || node->inputs[1].storage->kind != LAP_CONSTANT) return LAP_OK;
    source wanted = source_of(call);
    while (*list && memcmp(&(*list)->source, &wanted, sizeof wanted) != 0) list = &(*list)->next;
    if (!*list) *list = calloc(1, sizeof **list);
    if (!*list) return LAP_NO_MEMORY(error);
    call->filters = *list;
    call->filters->source = wanted;
    call->filters->users++;
    return LAP_OK;
}

void lap_filters_leave(lap_filters **list, const lap_cpu_call *call) {
    lap_filters *filters = call->filters;
    if (!filters || --filters->users > 0) return;
    while (*list != filters) list = &(*list)->next;
    *list = filters->next;
    lap_pages_free(&filters->pages);
    free(filters);
}

float *lap_filters_memory(const lap_cpu_call *call, size_t floats, bool *is_new) {
    lap_pages *pages = call->filters ? &call->filters->pages : NULL;
    *is_new = pages && !pages->data && floats > 0 &&
              lap_pages_reserve(pages, floats * sizeof(float), LAP_PAGES_HUGE, NULL) == LAP_OK;
    return pages ? pages->data : NULL;
}
