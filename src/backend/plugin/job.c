#include "backend/plugin/job.h"

#include <stdlib.h>

#include "backend/plugin/view.h"
#include "backend/work.h"

typedef struct job {
    lap_executable base;
    lap_plugin_partition shown;
    lap_guest_buffers *buffers;
    lap_workspace *workspace;
    void *prepared;
    bool is_prepared;
    lap_arena arena;

    // During a run.
    size_t finished; // nodes
    double since;    // when the last of them did
    bool cancelled;
} job;

static bool is_among(const lap_storage *storage, const lap_storage *const *list, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (list[i] == storage) return true;
    return false;
}

// A check looks at any temporary.
static bool is_inner(const lap_partition *p, const lap_storage *storage) {
    return !p->is_probe && !is_among(storage, p->imports, p->import_count) &&
           !is_among(storage, p->exports, p->export_count);
}

static lap_status bind_node(job *j, const lap_node *node, lap_node_view *view, lap_error *error) {
    lap_view_node(node, view);
    for (int i = 0; i <= node->input_count; i++) {
        const lap_storage *storage = lap_node_operand(node, i)->storage;
        lap_plugin_tensor *tensor = &view->operands[i];
        if (storage->kind != LAP_TEMPORARY) {
            void *buffer;
            LAP_TRY(lap_guest_hold(j->buffers, storage, i == lap_matrix_input(node) ? tensor : NULL, &buffer,
                                   error));
            tensor->buffer = buffer;
            continue;
        }
        tensor->buffer = j->workspace->buffer;
        tensor->start = j->base.partition->offsets[storage->id];
        if (is_inner(j->base.partition, storage)) tensor->life = LAP_PLUGIN_INNER;
    }
    return LAP_OK;
}

static lap_status prepare(job *j, lap_error *error) {
    const lap_partition *partition = j->base.partition;
    lap_guest *guest = j->buffers->guest;
    lap_node_view *views = LAP_NEW(&j->arena, lap_node_view, partition->group_count);
    const lap_plugin_node **nodes = LAP_NEW(&j->arena, const lap_plugin_node *, partition->group_count);
    if (!views || !nodes) return LAP_NO_MEMORY(error);
    LAP_TRY(lap_workspace_take(j->buffers, partition->arena_bytes, &j->workspace, error));
    for (size_t i = 0; i < partition->group_count; i++) {
        LAP_TRY(bind_node(j, partition->groups[i].main, &views[i], error));
        nodes[i] = &views[i].node;
    }
    j->shown = (lap_plugin_partition){sizeof j->shown, partition->group_count, nodes};
    if (!guest->table.prepare) return LAP_OK;
    j->is_prepared = guest->table.prepare(guest->self, &j->shown, &j->prepared, &guest->said);
    return lap_guest_check(guest, j->is_prepared, "prepare a partition", error);
}

lap_status lap_job_prepare(lap_guest_buffers *buffers, const lap_partition *partition,
                           lap_executable **executable, lap_error *error) {
    job *j = malloc(sizeof *j);
    if (!j) return LAP_NO_MEMORY(error);
    *j = (job){.base = {.partition = partition, .dispatches = partition->group_count}, .buffers = buffers};
    lap_status status = prepare(j, error);
    if (status == LAP_OK)
        *executable = &j->base;
    else
        lap_job_release(partition->backend, &j->base);
    return status;
}

void lap_job_release(lap_backend *backend, lap_executable *executable) {
    (void)backend;
    job *j = (job *)executable;
    if (!j) return;
    lap_guest *guest = j->buffers->guest;
    if (j->is_prepared) guest->table.release(guest->self, j->prepared);
    lap_workspace_drop(j->buffers, j->workspace);
    lap_arena_free(&j->arena);
    free(j);
}

// Nodes that finish together cannot be timed apart, and are one event.
static void report(job *j, size_t count) {
    const lap_partition *partition = j->base.partition;
    const lap_group *first = &partition->groups[j->finished];
    lap_event event = {.kernel = "several", .start = j->since, .seconds = lap_seconds() - j->since};
    bool is_alone = count == j->finished + 1;
    if (is_alone) event.kernel = partition->backend->methods->kernel(partition->backend, first).name;
    for (const lap_group *group = first; !is_alone && group < partition->groups + count; group++)
        event.operations += lap_node_operations(group->main, j->base.position);
    lap_report(&j->base, is_alone ? first : NULL, 1, event);
    j->finished = count;
    j->since = lap_seconds();
}

bool lap_job_reached(const lap_plugin_partition *partition, size_t count) {
    job *j = (job *)((char *)partition - offsetof(job, shown));
    const lap_partition *ours = j->base.partition;
    if (lap_is_observed(ours) && count > j->finished && count <= ours->group_count) report(j, count);
    j->cancelled = j->cancelled || lap_go_on(&ours->backend->cancel, NULL) != LAP_OK;
    return !j->cancelled;
}

static lap_status move(job *j, const lap_storage *const *storages, size_t count, void *const *host,
                       lap_direction direction, lap_error *error) {
    for (size_t i = 0; i < count; i++) {
        size_t id = storages[i]->id;
        LAP_TRY(lap_guest_copy(j->buffers->guest, j->workspace->buffer, j->base.partition->offsets[id],
                               host[id], storages[i]->bytes, direction, error));
    }
    return LAP_OK;
}

lap_status lap_job_run(lap_backend *backend, lap_executable *executable, void *const *host,
                       lap_error *error) {
    job *j = (job *)executable;
    const lap_partition *partition = executable->partition;
    lap_guest *guest = j->buffers->guest;
    LAP_TRY(lap_go_on(&backend->cancel, error));
    LAP_TRY(move(j, partition->imports, partition->import_count, host, LAP_TO_DEVICE, error));
    j->finished = 0;
    j->cancelled = false;
    j->since = lap_seconds();
    bool done = guest->table.run(guest->self, &j->shown, j->prepared, &guest->said);
    LAP_TRY(lap_guest_check(guest, done || j->cancelled, "run a partition", error));
    if (!lap_job_reached(&j->shown, j->cancelled ? 0 : partition->group_count))
        return LAP_FAIL(error, LAP_ERROR_CANCELLED, "the run was cancelled");
    return move(j, partition->exports, partition->export_count, host, LAP_TO_HOST, error);
}
