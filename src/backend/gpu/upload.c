// Moves constants to the GPU through a small staging buffer, dropping the file's pages as it goes, so that
// memory never holds the weights twice. The GPU copies one half of that buffer while the threads fill the
// other.
#include <stdlib.h>
#include <string.h>

#include "backend/gpu/device/submit.h"
#include "backend/gpu/dispatch/layout.h"
#include "backend/gpu/persistent.h"
#include "base/arith.h"
#include "os/pool.h"

#define STAGING_BYTES (16 * LAP_MIB)
#define PIECE_BYTES \
    (128 * LAP_KIB) // for one thread; threads that meet in a page wait for each other's faults
#define ZEROED_BYTES (64 * LAP_MIB) // in one submission, which a watchdog must not mind

enum { STAGING_SHARE = 32 };    // of a small heap
enum { SEND, RELEASE, CHORES }; // what is done with the ready load while the other fills

// Some quads of a matrix, or bytes of another constant.
typedef struct piece {
    const lap_persistent *persistent;
    size_t first, units;
    uint8_t *target;
    int shift; // the persistent tensor's, or once it is staged less, if it allows only that
} piece;

typedef struct load {
    size_t start, staged, zeroed; // in the staging buffer, and so far
    LAP_LIST(piece) pieces;
    LAP_LIST(lap_gpu_command) commands;
} load;

typedef struct uploader {
    lap_gpu *gpu;
    const lap_cancel *cancel;
    lap_pool *pool;
    lap_gpu_buffer *staging;
    load filling, ready;
    const lap_persistent *items;
    int *shifts;       // for each of them, the least of its pieces'
    lap_error failure; // of the ready load
    lap_status status;
} uploader;

// The smallest piece that can be staged.
static size_t unit_of(const lap_persistent *persistent) {
    return persistent->is_matrix ? lap_layout_quad_bytes(&persistent->storage.constant) : 1;
}

static void stage(piece *p) {
    const lap_tensor *tensor = &p->persistent->storage.constant;
    size_t unit = unit_of(p->persistent);
    if (!p->persistent->is_matrix) memcpy(p->target, (const uint8_t *)tensor->data + p->first, p->units);
    for (size_t i = 0; p->persistent->is_matrix && i < p->units; i++) {
        int most = lap_layout_pack_quad(tensor, p->first + i, p->persistent->shift, p->target + i * unit);
        p->shift = LAP_MIN(p->shift, most);
    }
}

static void release_pages(const load *staged) {
    const piece *end = staged->pieces.items + staged->pieces.count;
    for (const piece *p = staged->pieces.items; p < end; p++) {
        const lap_tensor *tensor = &p->persistent->storage.constant;
        if (p->persistent->is_matrix && (p + 1 == end || p[1].persistent != p->persistent))
            lap_tensor_release(
                tensor, LAP_MIN((int64_t)(p->first + p->units) * LAP_QUAD_ROWS, tensor->shape.size[0]));
    }
}

static void do_item(void *job, size_t index, int thread) {
    (void)thread;
    uploader *up = job;
    const load *ready = &up->ready;
    if (index >= CHORES)
        stage(&up->filling.pieces.items[index - CHORES]);
    else if (index == SEND && ready->commands.count)
        up->status = lap_gpu_run_once(up->gpu, ready->commands.items, ready->commands.count,
                                      LAP_GPU_SHORT_WAIT, &up->failure);
    else if (index == RELEASE && ready->pieces.count)
        release_pages(ready);
}

// Sends the ready load, and makes the other one ready.
static lap_status advance(uploader *up, lap_error *error) {
    LAP_TRY(lap_go_on(up->cancel, error));
    lap_pool_run(up->pool, do_item, up, CHORES + up->filling.pieces.count);
    if (up->status != LAP_OK) return LAP_FAIL_AS(error, up->failure);
    for (size_t i = 0; i < up->filling.pieces.count; i++) {
        const piece *p = &up->filling.pieces.items[i];
        int *shift = &up->shifts[p->persistent - up->items];
        *shift = LAP_MIN(*shift, p->shift);
    }
    load spare = up->ready;
    spare.staged = spare.zeroed = spare.pieces.count = spare.commands.count = 0;
    up->ready = up->filling;
    up->filling = spare;
    return LAP_OK;
}

static bool add_copy(uploader *up, const lap_persistent *persistent, size_t first, size_t units) {
    load *to = &up->filling;
    size_t unit = unit_of(persistent), offset = to->start + to->staged, step = lap_div_up(PIECE_BYTES, unit);
    for (size_t done = 0; done < units; done += step) {
        piece p = {persistent, first + done, LAP_MIN(step, units - done),
                   up->staging->host + offset + done * unit, persistent->shift};
        if (!LAP_PUSH(&to->pieces, p)) return false;
    }
    lap_gpu_range target = {persistent->range.buffer, persistent->range.offset + first * unit, units * unit};
    lap_gpu_command copy = {.action = LAP_GPU_COPY, .ranges = {target, {up->staging, offset, target.bytes}}};
    to->staged += lap_round_up(target.bytes, LAP_GPU_ALIGNMENT);
    return LAP_PUSH(&to->commands, copy);
}

static lap_status send_constant(uploader *up, const lap_persistent *persistent, lap_error *error) {
    size_t unit = unit_of(persistent), room = up->staging->bytes / 2;
    size_t total = persistent->is_matrix ? lap_layout_bytes(&persistent->storage.constant) / unit
                                         : lap_tensor_bytes(&persistent->storage.constant);
    for (size_t done = 0, units; done < total; done += units) {
        if (up->filling.staged + unit > room) LAP_TRY(advance(up, error));
        units = LAP_MIN(total - done, (room - up->filling.staged) / unit);
        if (!add_copy(up, persistent, done, units)) return LAP_NO_MEMORY(error);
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

static size_t load_bytes(const lap_gpu_limits *limits, const lap_persistent *items, size_t count) {
    size_t bytes = 0, largest_unit = 0;
    for (size_t i = 0; i < count; i++) {
        bytes = LAP_MIN(bytes + items[i].range.bytes, STAGING_BYTES);
        largest_unit = LAP_MAX(largest_unit, unit_of(&items[i]));
    }
    bytes = LAP_MIN(bytes, LAP_MIN(limits->memory_bytes / STAGING_SHARE, limits->allocation_bytes));
    return lap_round_up(LAP_MAX(bytes / 2 / LAP_GPU_ALIGNMENT * LAP_GPU_ALIGNMENT, largest_unit),
                        LAP_GPU_ALIGNMENT);
}

static lap_status send_all(uploader *up, lap_persistent *items, size_t count, int threads, lap_error *error) {
    up->ready.start = load_bytes(&up->gpu->description.limits, items, count);
    LAP_TRY(up->gpu->methods->create_buffer(up->gpu, 2 * up->ready.start, true, &up->staging, error));
    LAP_TRY(lap_pool_create(threads, &up->pool, error));
    for (size_t i = 0; i < count; i++) {
        up->shifts[i] = items[i].shift;
        if (items[i].is_matrix || items[i].storage.constant.data)
            LAP_TRY(send_constant(up, &items[i], error));
        else
            LAP_TRY(send_zeros(up, items[i].range, error));
    }
    LAP_TRY(advance(up, error));
    // Few matrices need a smaller shift, so sending those again is cheaper than reading them all twice.
    for (size_t i = 0; i < count; i++) {
        if (up->shifts[i] == items[i].shift) continue;
        items[i].shift = up->shifts[i];
        LAP_TRY(send_constant(up, &items[i], error));
    }
    LAP_TRY(advance(up, error));
    return advance(up, error);
}

static void free_load(load *l) {
    free(l->pieces.items);
    free(l->commands.items);
}

lap_status lap_upload(const lap_uplink *uplink, lap_persistent *items, size_t count, lap_error *error) {
    uploader up = {
        .gpu = uplink->gpu, .cancel = uplink->cancel, .items = items, .shifts = calloc(count, sizeof(int))};
    lap_status status =
        up.shifts ? send_all(&up, items, count, uplink->threads, error) : LAP_NO_MEMORY(error);
    free(up.shifts);
    free_load(&up.filling);
    free_load(&up.ready);
    lap_pool_free(up.pool);
    up.gpu->methods->free_buffer(up.gpu, up.staging);
    return status;
}
