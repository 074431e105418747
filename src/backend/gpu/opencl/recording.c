// OpenCL 1.2 cannot replay commands. So a recording is kernels that have their arguments, and each run queues
// them again. The queue keeps their order, which makes every command a barrier.
#include <math.h>
#include <stdlib.h>
#include <time.h>

#include "backend/gpu/opencl/internal.h"
#include "backend/gpu/opencl/translate/translate.h"
#include "os/clock.h"

enum { NAPS = 32 };       // a nap is this part of the time so far, and the most that a wait is prolonged by
#define SHORTEST_NAP 5e-5 // seconds

typedef struct entry {
    lap_gpu_command command;
    cl_kernel kernel;
    cl_event event; // from the last run, if it is timed or the last
} entry;

typedef struct recording {
    size_t count;
    bool is_timed;
    entry *entries;
} recording;

static cl_mem handle_of(const lap_gpu_range *range) {
    return ((const lap_cl_buffer *)range->buffer)->handle;
}

// An unused argument repeats the first buffer.
static cl_int bind(const lap_cl *cl, entry *e) {
    const lap_gpu_range *ranges = e->command.ranges;
    cl_mem first = handle_of(ranges);
    lap_cl_arguments arguments;
    cl_int result;
    e->kernel =
        cl->CreateKernel(((const lap_cl_program *)e->command.program)->handle, LAP_CL_KERNEL_NAME, &result);
    memcpy(arguments.push, e->command.push, sizeof arguments.push);
    for (cl_uint i = 0; result == CL_SUCCESS && i < LAP_COUNT(arguments.offsets); i++) {
        cl_mem buffer = ranges[i].buffer ? handle_of(&ranges[i]) : first;
        arguments.offsets[i] = (uint32_t)(ranges[i].offset / LAP_CL_OFFSET_BYTES);
        result = cl->SetKernelArg(e->kernel, 1 + i, sizeof(cl_mem), (const void *)&buffer);
    }
    return result == CL_SUCCESS ? cl->SetKernelArg(e->kernel, 0, sizeof arguments, &arguments) : result;
}

lap_status lap_cl_record(lap_gpu *gpu, const lap_gpu_command *commands, size_t count,
                         lap_gpu_recording **recorded, lap_error *error) {
    recording *made = calloc(1, sizeof *made);
    cl_int result =
        made && (made->entries = calloc(count, sizeof(entry))) ? CL_SUCCESS : CL_OUT_OF_HOST_MEMORY;
    for (size_t i = 0; result == CL_SUCCESS && i < count; i++) {
        made->entries[made->count++].command = commands[i];
        made->is_timed |= commands[i].stamp;
        if (commands[i].action == LAP_GPU_DISPATCH)
            result = bind(&((lap_cl_device *)gpu)->cl, &made->entries[i]);
    }
    if (result == CL_SUCCESS)
        *recorded = (lap_gpu_recording *)made;
    else
        lap_cl_free_recording(gpu, (lap_gpu_recording *)made);
    return lap_cl_check(result, "record commands", error);
}

static void forget_event(const lap_cl *cl, entry *e) {
    if (e->event) cl->ReleaseEvent(e->event);
    e->event = NULL;
}

void lap_cl_free_recording(lap_gpu *gpu, lap_gpu_recording *base) {
    const lap_cl *cl = &((lap_cl_device *)gpu)->cl;
    recording *r = (recording *)base;
    if (!r) return;
    for (size_t i = 0; i < r->count; i++) {
        forget_event(cl, &r->entries[i]);
        if (r->entries[i].kernel) cl->ReleaseKernel(r->entries[i].kernel);
    }
    free(r->entries);
    free(r);
}

static cl_int queue_copy(const lap_cl *cl, cl_command_queue queue, const lap_gpu_range *to,
                         const lap_gpu_range *from, cl_event *event) {
    if (from->buffer->host)
        return cl->EnqueueWriteBuffer(queue, handle_of(to), CL_FALSE, to->offset, to->bytes,
                                      from->buffer->host + from->offset, 0, NULL, event);
    if (to->buffer->host)
        return cl->EnqueueReadBuffer(queue, handle_of(from), CL_FALSE, from->offset, to->bytes,
                                     to->buffer->host + to->offset, 0, NULL, event);
    return cl->EnqueueCopyBuffer(queue, handle_of(from), handle_of(to), from->offset, to->offset, to->bytes,
                                 0, NULL, event);
}

static cl_int queue_entry(const lap_cl *cl, cl_command_queue queue, const entry *e, cl_event *event) {
    static const uint32_t zero = 0;
    const lap_gpu_range *to = e->command.ranges;
    if (e->command.action == LAP_GPU_COPY) return queue_copy(cl, queue, to, to + 1, event);
    if (e->command.action == LAP_GPU_ZERO)
        return cl->EnqueueFillBuffer(queue, handle_of(to), &zero, sizeof zero, to->offset, to->bytes, 0, NULL,
                                     event);
    size_t threads = ((const lap_cl_program *)e->command.program)->threads,
           all = threads * e->command.workgroups[0];
    return cl->EnqueueNDRangeKernel(queue, e->kernel, 1, NULL, &all, &threads, 0, NULL, event);
}

// OpenCL's own waits cannot time out, so this one looks: without pause if the run should be short.
static cl_int await(lap_cl_device *device, cl_event event, int timeout) {
    for (double start = lap_seconds();;) {
        cl_int state, result = device->cl.GetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state,
                                                       &state, NULL);
        double waited = lap_seconds() - start;
        bool soon = waited < LAP_GPU_POLL_SECONDS && !device->base.description.software;
        if (result != CL_SUCCESS || state <= CL_COMPLETE) {
            device->should_poll = soon;
            return result != CL_SUCCESS ? result : state;
        }
        if (waited > timeout) return LAP_CL_TIMEOUT;
        double nap = fmin(fmax(waited / NAPS, SHORTEST_NAP), 0.1);
        if (!soon || !device->should_poll) nanosleep(&(struct timespec){0, (long)(nap * 1e9)}, NULL);
    }
}

lap_status lap_cl_run(lap_gpu *gpu, const lap_gpu_recording *base, int timeout, lap_error *error) {
    lap_cl_device *device = (lap_cl_device *)gpu;
    const lap_cl *cl = &device->cl;
    const recording *r = (const recording *)base;
    cl_command_queue queue = r->is_timed ? device->timed_queue : device->queue;
    cl_int result = device->failure;
    entry *last = r->entries + r->count - 1;
    for (entry *e = r->entries; result == CL_SUCCESS && e <= last; e++) {
        forget_event(cl, e);
        result = queue_entry(cl, queue, e, r->is_timed || e == last ? &e->event : NULL);
    }
    if (result == CL_SUCCESS) result = cl->Flush(queue);
    if (result == CL_SUCCESS) result = await(device, last->event, timeout);
    // Only this makes sure that the host sees the results, and that no command outlives a failure.
    if (result != LAP_CL_TIMEOUT) (void)cl->Finish(queue);
    device->failure = result;
    return lap_cl_check(result, "run the model", error);
}

lap_status lap_cl_read_stamps(lap_gpu *gpu, const lap_gpu_recording *base, double *seconds,
                              lap_error *error) {
    const lap_cl *cl = &((lap_cl_device *)gpu)->cl;
    const recording *r = (const recording *)base;
    cl_ulong start = 0, end = 0; // nanoseconds
    cl_int result =
        cl->GetEventProfilingInfo(r->entries->event, CL_PROFILING_COMMAND_START, sizeof start, &start, NULL);
    for (const entry *e = r->entries; result == CL_SUCCESS && e < r->entries + r->count; e++) {
        if (!e->command.stamp) continue;
        result = cl->GetEventProfilingInfo(e->event, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL);
        *seconds++ = (double)(LAP_MAX(end, start) - start) * 1e-9;
    }
    return lap_cl_check(result, "read its timestamps", error);
}
