#include "backend/gpu/record.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"

static_assert(sizeof(uint32_t) + sizeof((lap_launch *)0)->params <= LAP_GPU_PUSH_BYTES,
              "push constants must fit");
static_assert(LAP_ARENA_ALIGNMENT % LAP_GPU_ALIGNMENT == 0, "temporaries must be bindable");

typedef struct recorder {
    lap_gpu_backend *backend;
    const lap_partition *partition;
    lap_command_list *command_list;
    size_t last_barrier;
} recorder;

const char *lap_gpu_choose(const lap_gpu_backend *backend, const lap_group *group, lap_launches *launches) {
    return lap_choose_kernel(group, &backend->gpu->description.limits, backend->set, backend->base.verdicts,
                             lap_tunings_find(&backend->tunings, group), launches);
}

size_t lap_io_bytes(const lap_storage *storage) {
    return lap_round_up(storage->bytes, LAP_GPU_ALIGNMENT);
}

static bool overlaps(const lap_gpu_range *a, const lap_gpu_range *b) {
    return a->buffer == b->buffer && a->offset < b->offset + b->bytes && b->offset < a->offset + a->bytes;
}

static bool writes_into(const lap_gpu_command *writer, const lap_gpu_command *other) {
    for (size_t i = 0; i < LAP_COUNT(other->ranges); i++)
        if (overlaps(&writer->ranges[0], &other->ranges[i]) ||
            overlaps(&writer->ranges[writer->second_output], &other->ranges[i]))
            return true;
    return false;
}

// Commands run side by side until one touches memory that another writes.
static lap_status append(recorder *r, lap_scheduled_command added, lap_error *error) {
    lap_gpu_command *command = &added.base;
    for (size_t i = r->last_barrier; i < r->command_list->commands.count && !command->barrier; i++) {
        const lap_gpu_command *other = &r->command_list->commands.items[i].base;
        command->barrier = writes_into(command, other) || writes_into(other, command);
    }
    if (command->barrier) r->last_barrier = r->command_list->commands.count;
    return LAP_PUSH(&r->command_list->commands, added) ? LAP_OK : LAP_NO_MEMORY(error);
}

static lap_gpu_range locate(const recorder *r, lap_operand operand) {
    const lap_storage *storage = operand.storage;
    if (storage->kind != LAP_TEMPORARY) return lap_persistent_find(&r->backend->persistent, operand)->range;
    return (lap_gpu_range){r->backend->arena, r->partition->offsets[storage->id],
                           lap_round_up(lap_held_bytes(storage), LAP_GPU_ALIGNMENT)};
}

static lap_gpu_range locate_uniform(const recorder *r, const lap_launch *launch) {
    lap_gpu_range whole = locate(r, (lap_operand){.storage = launch->uniform});
    return (lap_gpu_range){whole.buffer, whole.offset + launch->uniform_offset, launch->uniform_bytes};
}

lap_status lap_gpu_find_pipeline(lap_gpu_backend *backend, const lap_specialization *wanted, size_t *index,
                                 lap_error *error) {
    lap_scheduler *scheduler = &backend->scheduler;
    for (*index = 0; *index < scheduler->pipelines.count; ++*index)
        if (lap_specialization_equal(&scheduler->pipelines.items[*index].specialization, wanted))
            return LAP_OK;
    lap_pipeline added = {.specialization = *wanted};
    bool is_new;
    LAP_TRY(lap_go_on(&backend->base.cancel, error));
    if (!LAP_RESERVE(&scheduler->pipelines, 1)) return LAP_NO_MEMORY(error);
    LAP_TRY(lap_pipeline_acquire(backend->handle->shared, wanted, &added.shared, &is_new, error));
    scheduler->pipelines.items[scheduler->pipelines.count++] = added;
    backend->has_new_pipelines |= is_new;
    return LAP_OK;
}

// A fusion group's work is in the launch that has its matrix or its keys, or else in the first.
static bool is_auxiliary(const lap_launches *plan, size_t index) {
    return index != (plan->count > 1 && plan->items[1].operands[2].storage);
}

static float unscale(const recorder *r, lap_operand operand) {
    return operand.is_matrix ? ldexpf(1, -lap_persistent_find(&r->backend->persistent, operand)->shift) : 1;
}

// A matrix's prescaling is settled only as it is uploaded, so no launch builder can know it.
static void fill_push_constants(const recorder *r, lap_launch launch, lap_gpu_command *command) {
    if (launch.operands[2].is_matrix) {
        launch.params.matrix.unscale = unscale(r, launch.operands[2]);
        launch.params.matrix.second_unscale = unscale(r, launch.operands[3]);
    }
    memcpy(command->push + sizeof(uint32_t), &launch.params, sizeof launch.params);
}

static lap_status add_dispatch(recorder *r, const lap_group *group, const lap_launches *plan, size_t index,
                               lap_error *error) {
    const lap_launch *launch = &plan->items[index];
    lap_backend *base = &r->backend->base;
    size_t pipeline;
    lap_status status = lap_gpu_find_pipeline(r->backend, &launch->program, &pipeline, error);
    if (status == LAP_ERROR_DEVICE &&
        lap_verdicts_block(base->verdicts, lap_launches_variant(plan), LAP_UNCOMPILED))
        base->fault = LAP_FAULT_KERNEL;
    if (status != LAP_OK) return status;
    lap_gpu_command command = {.action = LAP_GPU_DISPATCH,
                               .second_output = launch->program.second_output,
                               .program = r->backend->scheduler.pipelines.items[pipeline].shared->program};
    lap_gpu_range scratch = {r->backend->arena, r->partition->arena_bytes, plan->scratch_bytes};
    for (uint32_t i = 0; i < launch->program.bindings; i++)
        command.ranges[i] = launch->operands[i].storage ? locate(r, launch->operands[i]) : scratch;
    if (launch->uniform) command.ranges[LAP_MAX_BINDINGS] = locate_uniform(r, launch);
    fill_push_constants(r, *launch, &command);
    return append(r,
                  (lap_scheduled_command){command, pipeline, launch->workgroups, (double)launch->depth, group,
                                          is_auxiliary(plan, index)},
                  error);
}

static lap_status add_copies(recorder *r, const lap_storage *const *storages, size_t count, bool to_host,
                             size_t *offset, lap_error *error) {
    for (size_t i = 0; i < count; i++) {
        lap_gpu_command copy = {.action = LAP_GPU_COPY};
        copy.ranges[to_host] = locate(r, (lap_operand){.storage = storages[i]});
        copy.ranges[!to_host] = (lap_gpu_range){r->backend->io_buffer, *offset, lap_io_bytes(storages[i])};
        *offset += lap_io_bytes(storages[i]);
        LAP_TRY(append(r, (lap_scheduled_command){.base = copy, .workgroups = 1}, error));
    }
    return LAP_OK;
}

static lap_status add_commands(recorder *r, const lap_launches *plans, lap_error *error) {
    const lap_partition *partition = r->partition;
    size_t offset = 0;
    LAP_TRY(add_copies(r, partition->imports, partition->import_count, false, &offset, error));
    for (const lap_launches *plan = plans; plan < plans + partition->group_count; plan++)
        for (size_t i = plan > plans && lap_launches_share_scratch(plan - 1, plan); i < plan->count; i++)
            LAP_TRY(add_dispatch(r, &partition->groups[plan - plans], plan, i, error));
    return add_copies(r, partition->exports, partition->export_count, true, &offset, error);
}

lap_status lap_gpu_grow(lap_gpu_backend *backend, lap_gpu_buffer **buffer, size_t bytes, lap_error *error) {
    bool for_host = buffer == &backend->io_buffer;
    if (*buffer && (*buffer)->bytes >= bytes) return LAP_OK;
    backend->generation++;
    if (*buffer) backend->gpu->methods->free_buffer(backend->gpu, *buffer);
    *buffer = NULL;
    LAP_TRY(backend->gpu->methods->create_buffer(backend->gpu, LAP_MAX(bytes, LAP_GPU_ALIGNMENT), for_host,
                                                 buffer, error));
    // New memory may hold old contents, which a driver that computes nothing would pass off as results.
    if (for_host) memset((*buffer)->host, 0, (*buffer)->bytes);
    return LAP_OK;
}

static lap_status grow_buffers(lap_gpu_backend *backend, const lap_partition *partition, size_t scratch_bytes,
                               lap_error *error) {
    size_t io = 0;
    for (size_t i = 0; i < partition->import_count; i++) io += lap_io_bytes(partition->imports[i]);
    for (size_t i = 0; i < partition->export_count; i++) io += lap_io_bytes(partition->exports[i]);
    LAP_TRY(lap_gpu_grow(backend, &backend->arena, partition->arena_bytes + scratch_bytes, error));
    return lap_gpu_grow(backend, &backend->io_buffer, io, error);
}

lap_status lap_gpu_record(lap_gpu_backend *backend, const lap_partition *partition,
                          lap_command_list *command_list, lap_error *error) {
    lap_launches *plans = calloc(partition->group_count, sizeof *plans);
    if (!plans) return LAP_NO_MEMORY(error);
    size_t scratch_bytes = 0;
    for (size_t i = 0; i < partition->group_count; i++) {
        if (!lap_gpu_choose(backend, &partition->groups[i], &plans[i])) {
            free(plans);
            backend->base.fault = LAP_FAULT_KERNEL;
            return LAP_FAIL(error, LAP_ERROR_DEVICE, "a kernel was set aside on %s while it was in use",
                            backend->base.device.id);
        }
        scratch_bytes = LAP_MAX(scratch_bytes, plans[i].scratch_bytes);
    }

    recorder r = {.backend = backend, .partition = partition, .command_list = command_list};
    lap_status status = grow_buffers(backend, partition, scratch_bytes, error);
    if (status == LAP_OK) status = add_commands(&r, plans, error);
    if (!partition->is_probe && backend->has_new_pipelines) {
        backend->gpu->methods->keep_programs(backend->gpu);
        backend->has_new_pipelines = false;
    }
    free(plans);
    return status;
}
