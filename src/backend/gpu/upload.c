// Moves constants to the GPU through a small staging buffer, dropping the file's pages as it goes, so that
// memory never holds the weights twice. The GPU copies one half of that buffer while the threads fill the
// other.
#include "backend/gpu/upload.h"

#include <stdlib.h>
#include <string.h>

#include "backend/gpu/device/submit.h"
#include "backend/gpu/dispatch/layout.h"
#include "base/arith.h"
#include "os/pool.h"

#define STAGING_BYTES (16 * LAP_MIB)
#define PIECE_BYTES \
    (128 * LAP_KIB) // for one thread; threads that meet in a page wait for each other's faults
#define ZEROED_BYTES (64 * LAP_MIB) // in one submission, which a watchdog must not mind

enum { STAGING_SHARE = 32 }; // of a small heap
// The first items of a job, which work on the ready half while the other items fill the second one.
enum { SEND, RELEASE, FIRST_PIECE };

// Some quads of a matrix, panels of filters, or bytes of another constant.
typedef struct piece {
    const lap_gpu_tensor *tensor;
    size_t first, units;
    uint8_t *target;
    int shift; // the tensor's; staging lowers it if the piece's scales need that
} piece;

// Half of the staging buffer, and the commands that send it.
typedef struct half {
    size_t start, staged, zeroed; // in the staging buffer, and so far
    LAP_LIST(piece) pieces;
    LAP_LIST(lap_gpu_command) commands;
} half;

typedef struct uploader {
    lap_gpu *gpu;
    const lap_backend *backend;
    size_t staged_bytes, total_bytes; // of the matrices, some of which are staged twice
    lap_pool *pool;
    lap_gpu_buffer *staging;
    half filling, ready;
    const lap_gpu_tensor *tensors;
    int *shifts;       // for each of them, the least of its pieces'
    lap_error failure; // of the ready half
    lap_status status;
} uploader;

size_t lap_gpu_tensor_bytes(const lap_gpu_tensor *tensor) {
    if (tensor->filters.groups) return lap_filters_bytes(&tensor->filters);
    return tensor->is_matrix ? lap_layout_bytes(&tensor->storage.constant) : tensor->storage.bytes;
}

// The smallest piece that can be staged.
static size_t unit_of(const lap_gpu_tensor *tensor) {
    if (tensor->filters.groups) return lap_filters_panel_bytes(&tensor->filters);
    return tensor->is_matrix ? lap_layout_quad_bytes(&tensor->storage.constant) : 1;
}

static void stage(piece *p) {
    const lap_tensor *source = &p->tensor->storage.constant;
    size_t unit = unit_of(p->tensor);
    const lap_filter_layout *filters = &p->tensor->filters;
    for (size_t i = 0; filters->groups && i < p->units; i++)
        lap_filters_pack_panel(filters, &p->tensor->storage, p->first + i, p->target + i * unit);
    if (unit == 1) memcpy(p->target, (const uint8_t *)source->data + p->first, p->units);
    for (size_t i = 0; p->tensor->is_matrix && i < p->units; i++) {
        int most = lap_layout_pack_quad(source, p->first + i, p->tensor->shift, p->target + i * unit);
        p->shift = LAP_MIN(p->shift, most);
    }
}

static void release_pages(const half *staged) {
    const piece *end = staged->pieces.items + staged->pieces.count;
    for (const piece *p = staged->pieces.items; p < end; p++) {
        const lap_tensor *source = &p->tensor->storage.constant;
        if (p->tensor->is_matrix && (p + 1 == end || p[1].tensor != p->tensor))
            lap_tensor_release(
                source, LAP_MIN((int64_t)(p->first + p->units) * LAP_QUAD_ROWS, source->shape.size[0]));
    }
}

static void do_item(void *job, size_t index, int thread) {
    (void)thread;
    uploader *up = job;
    const half *ready = &up->ready;
    if (index >= FIRST_PIECE)
        stage(&up->filling.pieces.items[index - FIRST_PIECE]);
    else if (index == SEND && ready->commands.count)
        up->status = lap_gpu_run_once(up->gpu, ready->commands.items, ready->commands.count,
                                      LAP_GPU_SHORT_WAIT, &up->failure);
    else if (index == RELEASE && ready->pieces.count)
        release_pages(ready);
}

// Sends the ready half, and makes the other one ready.
static lap_status advance(uploader *up, lap_error *error) {
    LAP_TRY(
        lap_go_on_loading(up->backend, LAP_MIN(up->staged_bytes, up->total_bytes), up->total_bytes, error));
    lap_pool_run(up->pool, do_item, up, FIRST_PIECE + up->filling.pieces.count);
    if (up->status != LAP_OK) return LAP_FAIL_AS(error, up->failure);
    for (size_t i = 0; i < up->filling.pieces.count; i++) {
        const piece *p = &up->filling.pieces.items[i];
        int *shift = &up->shifts[p->tensor - up->tensors];
        *shift = LAP_MIN(*shift, p->shift);
    }
    half spare = up->ready;
    spare.staged = spare.zeroed = spare.pieces.count = spare.commands.count = 0;
    up->ready = up->filling;
    up->filling = spare;
    return LAP_OK;
}

static bool add_copy(uploader *up, const lap_gpu_tensor *tensor, size_t first, size_t units) {
    half *to = &up->filling;
    size_t unit = unit_of(tensor), offset = to->start + to->staged, each = lap_div_up(PIECE_BYTES, unit);
    for (size_t done = 0; done < units; done += each) {
        piece p = {tensor, first + done, LAP_MIN(each, units - done),
                   up->staging->host + offset + done * unit, tensor->shift};
        if (!LAP_PUSH(&to->pieces, p)) return false;
    }
    lap_gpu_range target = {tensor->range.buffer, tensor->range.offset + first * unit, units * unit};
    lap_gpu_command copy = {.action = LAP_GPU_COPY, .ranges = {target, {up->staging, offset, target.bytes}}};
    if (tensor->is_matrix) up->staged_bytes += target.bytes;
    to->staged += lap_round_up(target.bytes, LAP_GPU_ALIGNMENT);
    return LAP_PUSH(&to->commands, copy);
}

static lap_status send_constant(uploader *up, const lap_gpu_tensor *tensor, lap_error *error) {
    size_t unit = unit_of(tensor), capacity = up->staging->bytes / 2;
    size_t total =
        unit > 1 ? lap_gpu_tensor_bytes(tensor) / unit : lap_tensor_bytes(&tensor->storage.constant);
    for (size_t done = 0, units; done < total; done += units) {
        if (up->filling.staged + unit > capacity) LAP_TRY(advance(up, error));
        units = LAP_MIN(total - done, (capacity - up->filling.staged) / unit);
        if (!add_copy(up, tensor, done, units)) return LAP_NO_MEMORY(error);
    }
    return LAP_OK;
}

static lap_status send_zeros(uploader *up, lap_gpu_range range, lap_error *error) {
    while (range.bytes) {
        if (up->filling.zeroed == ZEROED_BYTES) LAP_TRY(advance(up, error));
        size_t bytes = LAP_MIN(range.bytes, ZEROED_BYTES - up->filling.zeroed);
        lap_gpu_command zero = {.action = LAP_GPU_ZERO, .ranges = {{range.buffer, range.offset, bytes}}};
        if (!LAP_PUSH(&up->filling.commands, zero)) return LAP_NO_MEMORY(error);
        up->filling.zeroed += bytes;
        range.offset += bytes;
        range.bytes -= bytes;
    }
    return LAP_OK;
}

static bool has_data(const lap_gpu_tensor *tensor) {
    return unit_of(tensor) > 1 || tensor->storage.constant.data;
}

// 0 if there is nothing to stage, as for a new KV cache.
static size_t half_bytes(const lap_gpu *gpu, uint64_t memory_bytes, const lap_gpu_tensor *tensors,
                         size_t count) {
    size_t bytes = 0, largest_unit = 0;
    for (size_t i = 0; i < count; i++) {
        if (!has_data(&tensors[i])) continue;
        bytes = LAP_MIN(bytes + tensors[i].range.bytes, STAGING_BYTES);
        largest_unit = LAP_MAX(largest_unit, unit_of(&tensors[i]));
    }
    bytes = LAP_MIN(bytes, LAP_MIN(memory_bytes / STAGING_SHARE, gpu->description.limits.allocation_bytes));
    return lap_round_up(LAP_MAX(bytes / 2 / LAP_GPU_ALIGNMENT * LAP_GPU_ALIGNMENT, largest_unit),
                        LAP_GPU_ALIGNMENT);
}

static lap_status send_all(uploader *up, const lap_upload_options *options, lap_gpu_tensor *tensors,
                           size_t count, lap_error *error) {
    size_t bytes = up->ready.start = half_bytes(up->gpu, options->memory_bytes, tensors, count);
    if (bytes) LAP_TRY(up->gpu->methods->create_buffer(up->gpu, 2 * bytes, true, &up->staging, error));
    LAP_TRY(lap_pool_create(2 * bytes > PIECE_BYTES ? options->threads : 1, &up->pool, error));
    for (size_t i = 0; i < count; i++)
        if (tensors[i].is_matrix) up->total_bytes += lap_layout_bytes(&tensors[i].storage.constant);
    for (size_t i = 0; i < count; i++) {
        up->shifts[i] = tensors[i].shift;
        if (has_data(&tensors[i]))
            LAP_TRY(send_constant(up, &tensors[i], error));
        else
            LAP_TRY(send_zeros(up, tensors[i].range, error));
    }
    LAP_TRY(advance(up, error));
    // Few matrices need a smaller shift, so sending those again is cheaper than reading them all twice.
    for (size_t i = 0; i < count; i++) {
        if (up->shifts[i] == tensors[i].shift) continue;
        tensors[i].shift = up->shifts[i];
        LAP_TRY(send_constant(up, &tensors[i], error));
    }
    LAP_TRY(advance(up, error));
    return advance(up, error);
}

static void free_half(half *h) {
    free(h->pieces.items);
    free(h->commands.items);
}

lap_status lap_upload(lap_gpu *gpu, const lap_upload_options *options, lap_gpu_tensor *tensors, size_t count,
                      lap_error *error) {
    uploader up = {
        .gpu = gpu, .backend = options->backend, .tensors = tensors, .shifts = calloc(count, sizeof(int))};
    lap_status status = up.shifts ? send_all(&up, options, tensors, count, error) : LAP_NO_MEMORY(error);
    free(up.shifts);
    free_half(&up.filling);
    free_half(&up.ready);
    lap_pool_free(up.pool);
    up.gpu->methods->free_buffer(up.gpu, up.staging);
    return status;
}
