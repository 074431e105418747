#include "export/convert.h"

#include <float.h>
#include <math.h>
#include <stdatomic.h>

#include "base/arith.h"
#include "tensor/block.h"
#include "tensor/half.h"

enum { PIECE = 4 * LAP_BLOCK_MAX }; // weights held as floats at one time

typedef struct job {
    const lap_conversion *conversion;
    size_t first;
    uint8_t *target;
    atomic_bool not_finite, too_large;
} job;

static size_t source_row(const lap_conversion *conversion, size_t row) {
    const size_t size = conversion->head_size;
    if (size == 0) return row;
    const size_t in_head = row % size;
    return row - in_head + in_head % 2 * (size / 2) + in_head / 2;
}

static void check(job *j, const float *weights, size_t count, float limit) {
    for (size_t i = 0; i < count; i++) {
        if (fabsf(weights[i]) <= limit) continue;
        atomic_store(isfinite(weights[i]) ? &j->too_large : &j->not_finite, true);
    }
}

static void convert_row(void *context, size_t index, int thread) {
    (void)thread;
    job *j = context;
    const lap_tensor *tensor = &j->conversion->source;
    const lap_type from = tensor->type, to = j->conversion->type;
    const size_t width = (size_t)tensor->shape.size[1];
    const uint8_t *source =
        lap_tensor_rows(tensor, (int64_t)source_row(j->conversion, j->first + index), 1).data;
    uint8_t *target = j->target + index * lap_type_bytes(to, width);
    for (size_t done = 0; done < width; done += PIECE) {
        const size_t count = LAP_MIN((size_t)PIECE, width - done);
        float weights[PIECE];
        lap_type_decode(from, source + lap_type_bytes(from, done), weights, count);
        check(j, weights, count, from == to || to == LAP_F32 ? FLT_MAX : LAP_F16_MAX);
        if (from != to) lap_type_encode(to, weights, target + lap_type_bytes(to, done), count);
    }
    if (from == to) memcpy(target, source, lap_type_bytes(to, width));
}

lap_status lap_convert_rows(lap_pool *pool, const lap_conversion *conversion, size_t first, size_t count,
                            void *target, lap_error *error) {
    const char *name = conversion->source.name;
    job j = {.conversion = conversion, .first = first, .target = target};
    lap_pool_run(pool, convert_row, &j, count);
    if (j.not_finite)
        return LAP_FAIL(error, LAP_ERROR_FORMAT, "tensor %s holds NaN or infinity, so the model is damaged",
                        name);
    if (j.too_large)
        return LAP_FAIL(
            error, LAP_ERROR_UNSUPPORTED,
            "tensor %s holds a weight beyond %.0f, too large for %s; run the model from its own files", name,
            LAP_F16_MAX, lap_types[conversion->type].name);
    return LAP_OK;
}
