#include "backend/gpu/gpu.h"

#include <stdlib.h>
#include <string.h>

#include "backend/gpu/device/submit.h"
#include "backend/gpu/dispatch/builders.h"
#include "backend/gpu/dispatch/layout.h"
#include "backend/gpu/record.h"
#include "backend/work.h"
#include "base/hash.h"
#include "graph/positions.h"

enum { MOBILE_SUBMIT_MS = 100 };
#define TRANSFER_BYTES LAP_MIB // at a time

typedef struct gpu_executable {
    lap_executable base;
    lap_command_list command_list;
    size_t generation; // of the back end's buffers, when it was recorded
} gpu_executable;

static lap_kernel_info kernel(const lap_backend *base, const lap_group *group) {
    lap_launches launches;
    return lap_gpu_choose((const lap_gpu_backend *)base, group, &launches) ? launches.kernel
                                                                           : (lap_kernel_info){0};
}

static lap_variant variant(const lap_backend *base, const lap_group *group) {
    lap_launches launches;
    return lap_gpu_choose((const lap_gpu_backend *)base, group, &launches) ? lap_launches_variant(&launches)
                                                                           : (lap_variant){0};
}

// Faster kernels suit only some sizes. So a node whose floor kernel is set aside leaves in every graph of a
// model, or its weights and its cache would be needed on both sides.
static bool lacks_floor(const lap_gpu_backend *backend, const lap_group *group) {
    lap_launches floor;
    return lap_verdicts_have_faults(backend->base.verdicts) &&
           lap_choose_kernel(group, &backend->gpu->description.limits, LAP_SET_REFERENCE, NULL,
                             (lap_tuning){0}, &floor) &&
           lap_verdicts_blocks(backend->base.verdicts, lap_launches_variant(&floor));
}

static const char *refuses(const lap_backend *base, const lap_node *node) {
    lap_group group = {.main = node};
    if (lacks_floor((const lap_gpu_backend *)base, &group))
        return "its plainest kernel has failed on this driver";
    if (kernel(base, &group).name) return NULL;
    if (node->op == LAP_OP_CACHE_WRITE && !lap_cache_is_writable(&node->output))
        return "the cache's rows do not lie in whole pairs";
    if (node->op == LAP_OP_ATTENTION || lap_is_per_token(node))
        return "its size is beyond the device's limits, so try a smaller batch";
    return "its lines are too long for the GPU's kernel";
}

static size_t matrix_bytes(const lap_backend *base, const lap_tensor *matrix) {
    (void)base;
    return lap_layout_bytes(matrix);
}

static lap_operand operand_of(const lap_backend *base, const lap_group *group, const lap_node *node,
                              int input) {
    lap_launches launches;
    if (node == group->main && input == 1 && (node->op == LAP_OP_LINEAR || node->op == LAP_OP_CONVOLUTION) &&
        lap_gpu_choose((const lap_gpu_backend *)base, group, &launches))
        for (size_t i = 0; i < LAP_MAX_BINDINGS; i++)
            if (launches.items[0].operands[i].filters_of) return launches.items[0].operands[i];
    return (lap_operand){node->inputs[input].storage, .is_matrix = input == lap_matrix_input(node)};
}

static bool is_loaded(const lap_backend *base, const lap_node *node, int input) {
    lap_operand constant = operand_of(base, &(lap_group){.main = node}, node, input);
    return lap_persistent_exists(&((const lap_gpu_backend *)base)->persistent, constant);
}

static size_t scratch_bytes(const lap_backend *base, const lap_group *group) {
    lap_launches launches;
    lap_gpu_choose((const lap_gpu_backend *)base, group, &launches);
    return launches.scratch_bytes;
}

static lap_status note_fault(lap_backend *base, lap_status status) {
    if (status == LAP_ERROR_MEMORY) base->fault = LAP_FAULT_MEMORY;
    if (status == LAP_ERROR_DEVICE && !base->fault) base->fault = LAP_FAULT_DEVICE;
    return status;
}

static void report(void *user, const lap_scheduled_command *command, double share, double start,
                   double seconds) {
    const lap_executable *executable = user;
    const lap_gpu_backend *backend = (const lap_gpu_backend *)executable->partition->backend;
    lap_event event = {.start = start, .seconds = seconds};
    if (command)
        event.kernel = command->group
                           ? backend->scheduler.pipelines.items[command->pipeline].specialization.shader->name
                           : "transfer";
    if (command && !command->group) event.bytes = (double)command->base.ranges[0].bytes;
    lap_report(executable, command ? command->group : NULL, command && !command->is_auxiliary ? share : 0,
               event);
}

static lap_status admit(lap_backend *base, const lap_partition *partition, lap_error *error) {
    lap_gpu_backend *backend = (lap_gpu_backend *)base;
    lap_upload_options options = {backend->threads, base->device.memory_bytes, base};
    return note_fault(base, lap_persistent_admit(&backend->persistent, &options, partition, error));
}

// A group may have another kernel than when it was last recorded, which wants its weights in another layout.
static lap_status record(lap_gpu_backend *backend, gpu_executable *executable, lap_error *error) {
    const lap_partition *partition = executable->base.partition;
    LAP_TRY(admit(&backend->base, partition, error));
    lap_command_list_free(&backend->scheduler, &executable->command_list);
    LAP_TRY(lap_gpu_record(backend, partition, &executable->command_list, error));
    if (lap_is_observed(partition)) executable->command_list.timer = (lap_command_timer){report, executable};
    executable->base.dispatches =
        executable->command_list.commands.count - partition->import_count - partition->export_count;
    executable->generation = backend->generation;
    return LAP_OK;
}

static void release(lap_backend *base, lap_executable *executable) {
    lap_command_list_free(&((lap_gpu_backend *)base)->scheduler,
                          &((gpu_executable *)executable)->command_list);
    free(executable);
}

static lap_status prepare(lap_backend *base, const lap_partition *partition, lap_executable **result,
                          lap_error *error) {
    lap_gpu_backend *backend = (lap_gpu_backend *)base;
    gpu_executable *executable = calloc(1, sizeof *executable);
    if (!executable) return LAP_NO_MEMORY(error);
    executable->base.partition = partition;
    lap_status status = note_fault(base, record(backend, executable, error));
    if (status == LAP_OK)
        *result = &executable->base;
    else
        release(base, &executable->base);
    return status;
}

static lap_status run(lap_backend *base, lap_executable *prepared, void *const *host, lap_error *error) {
    lap_gpu_backend *backend = (lap_gpu_backend *)base;
    gpu_executable *executable = (gpu_executable *)prepared;
    const lap_partition *partition = prepared->partition;
    if (executable->generation != backend->generation)
        LAP_TRY(note_fault(base, record(backend, executable, error)));

    uint8_t *io = backend->io_buffer->host;
    for (size_t i = 0; i < partition->import_count; i++) {
        memcpy(io, host[partition->imports[i]->id], partition->imports[i]->bytes);
        io += lap_io_bytes(partition->imports[i]);
    }
    LAP_TRY(note_fault(base, lap_command_list_run(&backend->scheduler, &executable->command_list, error)));
    for (size_t i = 0; i < partition->export_count; i++) {
        memcpy(host[partition->exports[i]->id], io, partition->exports[i]->bytes);
        io += lap_io_bytes(partition->exports[i]);
    }
    return LAP_OK;
}

static lap_status transfer(lap_backend *base, lap_extent extent, void *host, lap_direction direction,
                           lap_error *error) {
    lap_gpu_backend *backend = (lap_gpu_backend *)base;
    LAP_TRY(note_fault(
        base, lap_gpu_grow(backend, &backend->io_buffer, LAP_MIN(extent.bytes, TRANSFER_BYTES), error)));
    lap_gpu_range whole = {.buffer = backend->arena};
    if (extent.state)
        whole = lap_persistent_find(&backend->persistent, (lap_operand){.storage = extent.state})->range;
    bool to_host = direction == LAP_TO_HOST;
    for (size_t done = 0, bytes; done < extent.bytes; done += bytes) {
        bytes = LAP_MIN(extent.bytes - done, backend->io_buffer->bytes);
        lap_gpu_command copy = {.action = LAP_GPU_COPY};
        copy.ranges[to_host] = (lap_gpu_range){whole.buffer, whole.offset + extent.offset + done, bytes};
        copy.ranges[!to_host] = (lap_gpu_range){backend->io_buffer, 0, bytes};
        if (!to_host) memcpy(backend->io_buffer->host, (char *)host + done, bytes);
        LAP_TRY(note_fault(base, lap_gpu_run_once(backend->gpu, &copy, 1, LAP_GPU_SHORT_WAIT, error)));
        if (to_host) memcpy((char *)host + done, backend->io_buffer->host, bytes);
    }
    return LAP_OK;
}

static lap_status clear(lap_backend *base, const lap_storage *const *states, size_t count, lap_error *error) {
    lap_gpu_backend *backend = (lap_gpu_backend *)base;
    lap_gpu_command *commands = calloc(count, sizeof *commands);
    if (!commands) return LAP_NO_MEMORY(error);
    for (size_t i = 0; i < count; i++) {
        commands[i].action = LAP_GPU_ZERO;
        commands[i].ranges[0] =
            lap_persistent_find(&backend->persistent, (lap_operand){.storage = states[i]})->range;
    }
    lap_status status = lap_gpu_run_once(backend->gpu, commands, count, LAP_GPU_SHORT_WAIT, error);
    free(commands);
    return note_fault(base, status);
}

static void close_backend(lap_backend *base) {
    lap_gpu_backend *backend = (lap_gpu_backend *)base;
    lap_gpu *gpu = backend->gpu;
    for (size_t i = 0; i < backend->scheduler.pipelines.count; i++)
        lap_resource_release(&backend->scheduler.pipelines.items[i].shared->base);
    free(backend->scheduler.pipelines.items);
    lap_tunings_close(&backend->tunings);
    lap_persistent_free(&backend->persistent);
    if (backend->arena) gpu->methods->free_buffer(gpu, backend->arena);
    if (backend->io_buffer) gpu->methods->free_buffer(gpu, backend->io_buffer);
    lap_resource_release(&backend->handle->base);
    free(backend);
}

static const lap_backend_methods methods = {.refuses = refuses,
                                            .kernel = kernel,
                                            .matrix_bytes = matrix_bytes,
                                            .is_loaded = is_loaded,
                                            .scratch_bytes = scratch_bytes,
                                            .variant = variant,
                                            .admit = admit,
                                            .prepare = prepare,
                                            .run = run,
                                            .transfer = transfer,
                                            .clear = clear,
                                            .measure = lap_gpu_measure,
                                            .release = release,
                                            .close = close_backend};

lap_device_info lap_gpu_describe(const lap_gpu_description *description) {
    const lap_gpu_limits *limits = &description->limits;
    return (lap_device_info){
        .id = description->id,
        .name = description->name,
        .kind = description->software ? "software" : "gpu",
        .driver = description->driver,
        .kernel_sets = lap_gpu_kernel_sets(limits),
        .memory_bytes = limits->memory_bytes,
        .max_binding_bytes = limits->binding_bytes,
        .max_allocation_bytes = limits->allocation_bytes,
        .shared_memory_bytes = limits->shared_bytes,
        .max_invocations = limits->invocations,
        .subgroup_size = limits->subgroup_size,
        .discrete = limits->discrete,
    };
}

lap_status lap_gpu_open(lap_gpu_handle *handle, const lap_context_options *options, lap_backend **result,
                        lap_error *error) {
    lap_gpu *gpu = handle->shared->gpu;
    lap_device_info device = lap_gpu_describe(&gpu->description);
    if (options->gpu_memory && (options->gpu_memory < device.memory_bytes || !device.memory_bytes))
        device.memory_bytes = options->gpu_memory;
    size_t set;
    lap_status status = lap_find_kernel_set(&device, options->kernels, &set, error);
    lap_gpu_backend *backend = status == LAP_OK ? malloc(sizeof *backend) : NULL;
    if (!backend) {
        lap_resource_release(&handle->base);
        return status == LAP_OK ? LAP_NO_MEMORY(error) : status;
    }
    if (!options->no_self_check) gpu->queue.must_compute = true;
    lap_backend base = {.methods = &methods,
                        .device = device,
                        .kernels = device.kernel_sets[set],
                        .is_reference = set == 0,
                        .multiplies_f16 =
                            set != 0 && gpu->description.limits.halves && lap_wants_f16(options),
                        .max_binding_bytes = (size_t)device.max_binding_bytes,
                        .identity = handle->shared->identity};
    *backend = (lap_gpu_backend){.base = base,
                                 .handle = handle,
                                 .gpu = gpu,
                                 .persistent = {.shared = handle->shared, .operand_of = operand_of},
                                 .set = lap_gpu_kernel_set(&gpu->description.limits, set),
                                 .threads = options->threads};
    if (base.multiplies_f16) backend->set = (lap_kernel_set)((unsigned)backend->set | LAP_GPU_F16_MODELS);
    int32_t bound = options->submit_ms ? options->submit_ms : device.discrete ? 0 : MOBILE_SUBMIT_MS;
    backend->scheduler =
        (lap_scheduler){.gpu = gpu, .cancel = &backend->base.cancel, .bound = LAP_MAX(bound, 0) / 1000.0};
    uint64_t bounds[] = {backend->set, device.shared_memory_bytes, device.max_invocations, device.discrete};
    lap_tunings_open(&backend->tunings, options->cache_folder,
                     lap_hash_tilings(lap_hash(base.identity, bounds, sizeof bounds)));
    *result = &backend->base;
    return LAP_OK;
}

lap_gpu *lap_gpu_of(const lap_backend *backend) {
    return backend->methods == &methods ? ((const lap_gpu_backend *)backend)->gpu : NULL;
}

uint64_t lap_gpu_available_bytes(const lap_backend *backend) {
    const lap_gpu *gpu = lap_gpu_of(backend);
    return gpu && gpu->methods->free_bytes ? gpu->methods->free_bytes(gpu) : UINT64_MAX;
}
