#include "backend/gpu/tune.h"

#include <stdlib.h>

#include "backend/gpu/record.h"
#include "base/text.h"
#include "os/pool.h"

typedef struct compilation {
    lap_shared_gpu *shared;
    LAP_LIST(lap_pipeline) pipelines;
} compilation;

static bool runs_alike(const lap_launches *a, const lap_launches *b) {
    for (size_t i = 0; i < LAP_COUNT(a->items); i++)
        if (a->items[i].workgroups != b->items[i].workgroups ||
            !lap_specialization_equal(&a->items[i].program, &b->items[i].program))
            return false;
    return true;
}

static bool add_candidate(const lap_gpu_backend *backend, const lap_group *group, lap_tuning tuning,
                          lap_candidate_kernels *list) {
    lap_candidate_kernel candidate = {.tuning = tuning};
    if (!lap_choose_kernel(group, &backend->gpu->description.limits, backend->set, backend->base.verdicts,
                           tuning, &candidate.launches))
        return true;
    for (size_t i = 0; i < list->count; i++)
        if (runs_alike(&list->items[i].launches, &candidate.launches)) return true;
    return LAP_PUSH(list, candidate);
}

static bool is_among(const lap_pipeline *pipelines, size_t count, const lap_specialization *wanted) {
    for (size_t i = 0; i < count; i++)
        if (lap_specialization_equal(&pipelines[i].specialization, wanted)) return true;
    return false;
}

static void compile(void *job, size_t index, int thread) {
    (void)thread;
    compilation *c = job;
    lap_pipeline *pipeline = &c->pipelines.items[index];
    (void)lap_pipeline_acquire(c->shared, &pipeline->specialization, &pipeline->shared, &(bool){false}, NULL);
}

// A driver takes up to a second for each, so all the cores work on them.
static void compile_all(lap_gpu_backend *backend, const lap_candidate_kernels *list) {
    lap_scheduler *scheduler = &backend->scheduler;
    compilation c = {.shared = backend->handle->shared};
    for (const lap_candidate_kernel *k = list->items; k < list->items + list->count; k++)
        for (size_t i = 0; i < k->launches.count; i++) {
            lap_pipeline wanted = {.specialization = k->launches.items[i].program};
            if (!is_among(scheduler->pipelines.items, scheduler->pipelines.count, &wanted.specialization) &&
                !is_among(c.pipelines.items, c.pipelines.count, &wanted.specialization))
                (void)LAP_PUSH(&c.pipelines, wanted);
        }
    lap_pool *pool = NULL;
    if (LAP_RESERVE(&scheduler->pipelines, c.pipelines.count) &&
        lap_pool_create(backend->threads, &pool, NULL) == LAP_OK)
        lap_pool_run(pool, compile, &c, c.pipelines.count);
    for (size_t i = 0; i < c.pipelines.count; i++)
        if (c.pipelines.items[i].shared)
            scheduler->pipelines.items[scheduler->pipelines.count++] = c.pipelines.items[i];
    backend->has_new_pipelines |= c.pipelines.count > 0;
    lap_pool_free(pool);
    free(c.pipelines.items);
}

static bool is_compiled(const lap_scheduler *scheduler, const lap_launches *launches) {
    for (size_t i = 0; i < launches->count; i++)
        if (!is_among(scheduler->pipelines.items, scheduler->pipelines.count, &launches->items[i].program))
            return false;
    return true;
}

lap_status lap_gpu_list_candidates(lap_backend *base, const lap_group *group, lap_candidate_kernels *list,
                                   lap_error *error) {
    lap_gpu_backend *backend = (lap_gpu_backend *)base;
    lap_tuning tuning = {0};
    do
        if (!add_candidate(backend, group, tuning, list)) return LAP_NO_MEMORY(error);
    while (lap_next_tuning(group, &tuning));
    if (list->count < 2) return LAP_OK;
    compile_all(backend, list);
    size_t kept = 1;
    for (size_t i = 1; i < list->count; i++)
        if (is_compiled(&backend->scheduler, &list->items[i].launches)) list->items[kept++] = list->items[i];
    list->count = kept;
    return LAP_OK;
}

lap_tiling_text lap_tiling_print(lap_tiling t) {
    static const char *const names[] = {"threads", "rows", "tokens", "step", "ahead", "buffers"};
    const uint16_t values[] = {t.threads, t.rows, t.tokens, t.step, t.ahead, t.buffers};
    lap_tiling_text out = {""};
    for (size_t i = 0; i < LAP_COUNT(values); i++)
        if (values[i]) LAP_APPEND(out.text, "%s%s=%u", i ? " " : "", names[i], values[i]);
    return out;
}

lap_status lap_gpu_adopt(lap_backend *base, const lap_group *group, lap_tuning tuning, lap_error *error) {
    lap_gpu_backend *backend = (lap_gpu_backend *)base;
    backend->generation++;
    return lap_tunings_set(&backend->tunings, group, tuning) ? LAP_OK : LAP_NO_MEMORY(error);
}

void lap_gpu_prefer_tiling(lap_backend *base, uint32_t tiling) {
    ((lap_gpu_backend *)base)->tunings.otherwise.tiling = tiling;
}

bool lap_gpu_keep_tunings(lap_backend *base) {
    const lap_tunings *tunings = &((lap_gpu_backend *)base)->tunings;
    lap_tunings_save(tunings);
    return tunings->path != NULL;
}
