// A context, its queues and its buffers.
#include <stdio.h>
#include <stdlib.h>

#include "backend/gpu/device/submit.h"
#include "backend/gpu/opencl/internal.h"
#include "os/gpu_files.h"

static cl_int allocate(const lap_cl_device *device, lap_cl_buffer *buffer, bool for_host) {
    size_t bytes = buffer->base.bytes;
    if (bytes > device->base.description.limits.allocation_bytes) return CL_INVALID_BUFFER_SIZE;
    cl_int result;
    cl_mem_flags flags = CL_MEM_READ_WRITE | (for_host ? CL_MEM_ALLOC_HOST_PTR : 0);
    buffer->handle = device->cl.CreateBuffer(device->context, flags, bytes, NULL, &result);
    if (result == CL_SUCCESS && for_host)
        buffer->base.host =
            device->cl.EnqueueMapBuffer(device->queue, buffer->handle, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0,
                                        bytes, 0, NULL, NULL, &result);
    return result == CL_OUT_OF_RESOURCES ? CL_MEM_OBJECT_ALLOCATION_FAILURE : result;
}

// Mapping and unmapping wait for the queue without a timeout, so they must not meet another thread's run.
lap_status lap_cl_create_buffer(lap_gpu *gpu, size_t bytes, bool for_host, lap_gpu_buffer **created,
                                lap_error *error) {
    const lap_cl_device *device = (const lap_cl_device *)gpu;
    lap_cl_buffer *buffer = calloc(1, sizeof *buffer);
    if (!buffer) return LAP_NO_MEMORY(error);
    buffer->base.bytes = bytes;
    lap_gpu_begin_turn(gpu);
    cl_int result = device->failure ? device->failure : allocate(device, buffer, for_host);
    lap_gpu_end_turn(gpu);
    if (result == CL_SUCCESS) {
        *created = &buffer->base;
        return LAP_OK;
    }
    lap_cl_free_buffer(gpu, &buffer->base);
    char do_what[48];
    snprintf(do_what, sizeof do_what, "allocate %zu MiB", lap_div_up(bytes, LAP_MIB));
    return lap_cl_check(result, do_what, error);
}

// A device that has stopped would never let go, so it keeps what it has.
static bool is_stuck(const lap_cl_device *device) {
    return device->failure == LAP_CL_TIMEOUT;
}

void lap_cl_free_buffer(lap_gpu *gpu, lap_gpu_buffer *base) {
    const lap_cl_device *device = (const lap_cl_device *)gpu;
    lap_cl_buffer *buffer = (lap_cl_buffer *)base;
    lap_gpu_begin_turn(gpu);
    if (buffer && buffer->handle && !is_stuck(device)) {
        if (base->host)
            device->cl.EnqueueUnmapMemObject(device->queue, buffer->handle, base->host, 0, NULL, NULL);
        device->cl.Finish(device->queue);
        device->cl.ReleaseMemObject(buffer->handle);
    }
    lap_gpu_end_turn(gpu);
    free(buffer);
}

static void close_device(lap_gpu *gpu) {
    lap_cl_device *device = (lap_cl_device *)gpu;
    if (device->context && !is_stuck(device)) {
        if (device->timed_queue) device->cl.ReleaseCommandQueue(device->timed_queue);
        if (device->queue) device->cl.ReleaseCommandQueue(device->queue);
        device->cl.ReleaseContext(device->context);
    }
    lap_arena_free(&device->arena);
    free(device);
}

// Each is kept as it is made.
static void keep_programs(lap_gpu *gpu) {
    (void)gpu;
}

static const lap_gpu_methods methods = {
    lap_cl_create_buffer, lap_cl_free_buffer, lap_cl_create_program, lap_cl_free_program,
    keep_programs,        lap_cl_inspect,     lap_cl_record,         lap_cl_free_recording,
    lap_cl_run,           lap_cl_read_stamps, close_device,          NULL,
};

// OpenCL's loader starts every driver before it can be asked what they are, and a software one brings a
// compiler, threads and a cache of its own into the process.
static bool may_be_hardware(void) {
    return !LAP_HAS_GPU_FILES || getenv("LAPILLI_OPENCL") || lap_gpu_files_visit(NULL, NULL);
}

static lap_status start(lap_cl_device *device, int index, const lap_gpu_request *request, lap_error *error) {
    lap_cl_adapters adapters;
    if (index == LAP_BEST_HARDWARE && !may_be_hardware())
        return LAP_FAIL(error, LAP_ERROR_DEVICE, "this machine has no GPU");
    LAP_TRY(lap_cl_find_adapters(&adapters, error));
    LAP_TRY(lap_gpu_pick(&lap_opencl, adapters.descriptions, adapters.count, &index, error));
    *device = (lap_cl_device){.base = {.methods = &methods, .description = adapters.descriptions[index]},
                              .cl = adapters.cl,
                              .handle = adapters.handles[index],
                              .inspect = request->inspect};
    device->dots = lap_cl_find_dots(&device->cl, device->handle, device->base.description.software).source;
    if (request->within) lap_gpu_limits_narrow(&device->base.description.limits, request->within);
    const char *folder = request->inspect ? "" : request->cache_folder;
    if (folder && !(device->cache_folder = lap_arena_string(&device->arena, folder)))
        return LAP_NO_MEMORY(error);

    const lap_cl *cl = &device->cl;
    cl_int result;
    device->context = cl->CreateContext(NULL, 1, &device->handle, NULL, NULL, &result);
    if (result == CL_SUCCESS)
        device->queue = cl->CreateCommandQueue(device->context, device->handle, 0, &result);
    // Mesa's drivers may offer timing and then refuse it.
    bool *timestamps = &device->base.description.limits.timestamps;
    if (result == CL_SUCCESS && *timestamps)
        device->timed_queue =
            cl->CreateCommandQueue(device->context, device->handle, CL_QUEUE_PROFILING_ENABLE, NULL);
    *timestamps = device->timed_queue != NULL;
    return lap_cl_check(result, "open the device", error);
}

static lap_status open_device(int index, const lap_gpu_request *request, lap_gpu **gpu, lap_error *error) {
    lap_cl_device *device = calloc(1, sizeof *device);
    if (!device) return LAP_NO_MEMORY(error);
    lap_status status = start(device, index, request, error);
    if (status == LAP_OK)
        *gpu = &device->base;
    else
        close_device(&device->base);
    return status;
}

static lap_status list_devices(lap_gpu_description descriptions[LAP_MAX_GPUS], size_t *count,
                               lap_error *error) {
    lap_cl_adapters adapters;
    lap_status status = lap_cl_find_adapters(&adapters, error);
    *count = adapters.count;
    memcpy(descriptions, adapters.descriptions, *count * sizeof *descriptions);
    return status;
}

const lap_gpu_api lap_opencl = {"opencl", "OpenCL", true, list_devices, open_device};
