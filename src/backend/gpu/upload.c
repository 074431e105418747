// Moves constants to the GPU through a small staging buffer, dropping the file's pages as it goes, so that
// memory never holds the weights twice.
#include <stdlib.h>
#include <string.h>

#include "backend/gpu/layout.h"
#include "backend/gpu/residents.h"
#include "base/arith.h"
#include "base/pool.h"

#define STAGING_BYTES (16 * LAP_MIB)
#define ZEROED_BYTES (64 * LAP_MIB) // in one submission, which a watchdog must not mind

enum { STAGING_SHARE = 32 }; // of a small heap

typedef struct uploader {
    lap_gpu *gpu;
    const lap_cancel *cancel;
    lap_pool *pool;
    lap_gpu_buffer *staging;
    size_t staged, zeroed;
    LAP_LIST(lap_gpu_command) pending;
} uploader;

typedef struct packing {
    lap_tensor rows;
    uint8_t *target;
} packing;

static lap_status flush(uploader *up, lap_error *error) {
    LAP_TRY(lap_go_on(up->cancel, error));
    lap_status status = lap_gpu_run_once(up->gpu, up->pending.items, up->pending.count, error);
    up->pending.count = up->staged = up->zeroed = 0;
    return status;
}

// The smallest piece that can be staged.
static size_t unit_of(const lap_resident *resident) {
    return resident->is_matrix ? lap_layout_quad_bytes(&resident->storage.constant) : 1;
}

static void pack_quad(void *job, size_t quad, int thread) {
    (void)thread;
    const packing *p = job;
    lap_layout_pack_quad(&p->rows, quad, p->target + quad * lap_layout_quad_bytes(&p->rows));
}

static void stage(uploader *up, const lap_resident *resident, size_t first, size_t units) {
    const lap_tensor *tensor = &resident->storage.constant;
    uint8_t *target = up->staging->host + up->staged;
    if (resident->is_matrix) {
        int64_t row = (int64_t)first * LAP_QUAD_ROWS;
        int64_t rows = LAP_MIN((int64_t)units * LAP_QUAD_ROWS, tensor->shape.size[0] - row);
        packing job = {lap_tensor_rows(tensor, row, rows), target};
        lap_pool_run(up->pool, pack_quad, &job, units);
        lap_tensor_release(tensor, row + rows);
    } else {
        memcpy(target, (const uint8_t *)tensor->data + first, units);
    }
}

static lap_status send_constant(uploader *up, const lap_resident *resident, lap_error *error) {
    size_t unit = unit_of(resident);
    size_t total = resident->is_matrix ? lap_layout_bytes(&resident->storage.constant) / unit
                                       : lap_tensor_bytes(&resident->storage.constant);
    for (size_t done = 0; done < total;) {
        if (up->staged + unit > up->staging->bytes) LAP_TRY(flush(up, error));
        size_t units = LAP_MIN(total - done, (up->staging->bytes - up->staged) / unit), bytes = units * unit;
        lap_gpu_range target = {resident->range.buffer, resident->range.offset + done * unit, bytes};
        lap_gpu_command copy = {.action = LAP_GPU_COPY, .ranges = {target, {up->staging, up->staged, bytes}}};
        if (!LAP_PUSH(&up->pending, copy)) return LAP_NO_MEMORY(error);
        stage(up, resident, done, units);
        up->staged += lap_round_up(bytes, LAP_GPU_ALIGNMENT);
        done += units;
    }
    return LAP_OK;
}

static lap_status send_zeros(uploader *up, lap_gpu_range range, lap_error *error) {
    while (range.bytes) {
        if (up->zeroed == ZEROED_BYTES) LAP_TRY(flush(up, error));
        size_t bytes = LAP_MIN(range.bytes, ZEROED_BYTES - up->zeroed);
        lap_gpu_command zero = {.action = LAP_GPU_ZERO, .ranges = {{range.buffer, range.offset, bytes}}};
        if (!LAP_PUSH(&up->pending, zero)) return LAP_NO_MEMORY(error);
        up->zeroed += bytes;
        range.offset += bytes;
        range.bytes -= bytes;
    }
    return LAP_OK;
}

static lap_status send_all(uploader *up, const lap_resident *items, size_t count, int threads,
                           lap_error *error) {
    size_t bytes = 0, largest_unit = 0;
    for (size_t i = 0; i < count; i++) {
        bytes = LAP_MIN(bytes + items[i].range.bytes, STAGING_BYTES);
        largest_unit = LAP_MAX(largest_unit, unit_of(&items[i]));
    }
    const lap_gpu_limits *limits = &up->gpu->description.limits;
    bytes = LAP_MIN(bytes, LAP_MIN(limits->memory_bytes / STAGING_SHARE, limits->allocation_bytes));
    bytes = lap_round_up(LAP_MAX(bytes, largest_unit), LAP_GPU_ALIGNMENT);
    LAP_TRY(up->gpu->methods->create_buffer(up->gpu, bytes, true, &up->staging, error));
    LAP_TRY(lap_pool_create(threads, &up->pool, error));
    for (size_t i = 0; i < count; i++) {
        if (items[i].is_matrix || items[i].storage.constant.data)
            LAP_TRY(send_constant(up, &items[i], error));
        else
            LAP_TRY(send_zeros(up, items[i].range, error));
    }
    return flush(up, error);
}

lap_status lap_upload(const lap_uplink *uplink, const lap_resident *items, size_t count, lap_error *error) {
    uploader up = {.gpu = uplink->gpu, .cancel = uplink->cancel};
    lap_status status = send_all(&up, items, count, uplink->threads, error);
    free(up.pending.items);
    lap_pool_free(up.pool);
    up.gpu->methods->free_buffer(up.gpu, up.staging);
    return status;
}
