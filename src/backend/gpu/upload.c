// Moves constants to the GPU through a small staging buffer, dropping the file's pages as it goes, so that
// memory never holds the weights twice.
#include <stdlib.h>
#include <string.h>

#include "backend/gpu/layout.h"
#include "backend/gpu/residents.h"
#include "base/arith.h"
#include "base/pool.h"

#define STAGING_BYTES (16 * LAP_MIB)

typedef struct uploader {
    lap_gpu *gpu;
    lap_pool *pool;
    lap_gpu_buffer *staging;
    size_t staged;
    LAP_LIST(lap_gpu_command) pending;
} uploader;

typedef struct packing {
    lap_tensor rows;
    uint8_t *target;
} packing;

static lap_status flush(uploader *up, lap_error *error) {
    lap_gpu_recording *recording;
    LAP_TRY(up->gpu->methods->record(up->gpu, up->pending.items, up->pending.count, &recording, error));
    lap_status status = up->gpu->methods->run(up->gpu, recording, error);
    up->gpu->methods->free_recording(up->gpu, recording);
    up->pending.count = up->staged = 0;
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

static lap_status send_all(uploader *up, const lap_resident *items, size_t count, int threads,
                           lap_error *error) {
    size_t bytes = 0, largest_unit = 0;
    for (size_t i = 0; i < count; i++) {
        bytes = LAP_MIN(bytes + items[i].range.bytes, STAGING_BYTES);
        largest_unit = LAP_MAX(largest_unit, unit_of(&items[i]));
    }
    LAP_TRY(
        up->gpu->methods->create_buffer(up->gpu, LAP_MAX(bytes, largest_unit), true, &up->staging, error));
    LAP_TRY(lap_pool_create(threads, &up->pool, error));
    for (size_t i = 0; i < count; i++) {
        lap_gpu_command zero = {.action = LAP_GPU_ZERO, .ranges = {items[i].range}};
        if (items[i].is_matrix || items[i].storage.constant.data)
            LAP_TRY(send_constant(up, &items[i], error));
        else if (!LAP_PUSH(&up->pending, zero))
            return LAP_NO_MEMORY(error);
    }
    return flush(up, error);
}

lap_status lap_upload(lap_gpu *gpu, const lap_resident *items, size_t count, int threads, lap_error *error) {
    uploader up = {.gpu = gpu};
    lap_status status = send_all(&up, items, count, threads, error);
    free(up.pending.items);
    lap_pool_free(up.pool);
    gpu->methods->free_buffer(gpu, up.staging);
    return status;
}
