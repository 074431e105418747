// The microkernels that convert, arrange and pool 8-bit codes.
#ifndef LAP_BACKEND_CPU_MICROKERNELS_INT8_CODES_H
#define LAP_BACKEND_CPU_MICROKERNELS_INT8_CODES_H

#include "backend/cpu/microkernels/functions.h"

enum { VECTOR_BYTES = sizeof(octets) };

_Static_assert((size_t)VECTOR_BYTES <= LAP_CODES_SLACK, "a vector may start at the last code");

static void encode(lap_plane y, lap_coding coding, lap_plane x, size_t rows, size_t columns) {
    const float inverse = 1 / coding.scale;
    for (int64_t row = 0; row < (int64_t)rows; row++) {
        const float *from = (const float *)x.data + row * x.down;
        uint8_t *to = (uint8_t *)y.data + row * y.down;
        floats v[LAP_QUAD] = {0};
        size_t at = 0;
        for (; at + VECTOR_BYTES <= columns; at += VECTOR_BYTES) {
            UNROLLED for (size_t j = 0; j < LAP_QUAD; j++) v[j] =
                load_floats(from + at + j * LANES) * inverse;
            store_octets(to + at, to_codes(v, coding), VECTOR_BYTES);
        }
        if (at == columns) continue;
        UNROLLED for (size_t j = 0; j < LAP_QUAD; j++) if (at + j * LANES < columns) v[j] =
            load_part(from + at + j * LANES, columns - at - j * LANES) * inverse;
        store_octets(to + at, to_codes(v, coding), columns - at);
    }
}

static void decode(lap_plane y, lap_coding coding, lap_plane x, size_t rows, size_t columns) {
    if (x.down == (int64_t)columns && y.down == x.down) columns *= rows, rows = 1;
    for (int64_t row = 0; row < (int64_t)rows; row++) {
        const uint8_t *from = (const uint8_t *)x.data + row * x.down;
        float *to = (float *)y.data + row * y.down;
        size_t at = 0;
        for (; at + VECTOR_BYTES <= columns; at += VECTOR_BYTES) {
            ints v[LAP_QUAD];
            UNROLLED for (size_t j = 0; j < LAP_QUAD; j++) v[j] =
                load_codes(from + at + j * LANES) - coding.zero;
            UNROLLED for (size_t j = 0; j < LAP_QUAD; j++)
                store_floats(to + at + j * LANES, to_floats(v[j]) * coding.scale);
        }
        for (; at < columns; at += LANES)
            store_part(to + at, to_floats(load_codes(from + at) - coding.zero) * coding.scale, columns - at);
    }
}

static void look_up_codes(lap_plane y, const uint8_t table[LAP_BYTE_VALUES], lap_plane x, size_t rows,
                          size_t columns) {
    words entries[LAP_BYTE_VALUES / VECTOR_BYTES]; // which no store can change
    memcpy(entries, table, sizeof entries);
    if (x.down == (int64_t)columns && y.down == x.down) columns *= rows, rows = 1;
    for (int64_t row = 0; row < (int64_t)rows; row++) {
        const uint8_t *from = (const uint8_t *)x.data + row * x.down;
        uint8_t *to = (uint8_t *)y.data + row * y.down;
        size_t at = 0;
        for (; at + VECTOR_BYTES <= columns; at += VECTOR_BYTES)
            store_octets(to + at, look_up_bytes(entries, (octets)load_words(from + at)), VECTOR_BYTES);
        if (at < columns)
            store_octets(to + at, look_up_bytes(entries, (octets)load_words(from + at)), columns - at);
    }
}

static void interleave(uint8_t *y, const uint8_t *const rows[LAP_QUAD], size_t count) {
    const uint8_t *const x[LAP_QUAD] = {rows[0], rows[1], rows[2], rows[3]};
    for (size_t at = 0; at < count; at += VECTOR_BYTES) {
        words v[LAP_QUAD];
        UNROLLED for (size_t j = 0; j < LAP_QUAD; j++) v[j] = load_words(x[j] + at);
        interleave_bytes(v);
        UNROLLED for (size_t j = 0; j < LAP_QUAD; j++)
            store_floats(y + LAP_QUAD * at + j * VECTOR_BYTES, (floats)v[j]);
    }
}

// Four vectors of one pixel. Floats hold sums of LAP_MAX_INTEGER_TERMS codes exactly.
INLINE void pool_vectors(bool is_sum, const lap_window_run *s, const uint8_t *corner,
                         floats results[LAP_QUAD]) {
    UNROLLED for (size_t j = 0; j < LAP_QUAD; j++) results[j] = splat(is_sum ? 0 : -INFINITY);
    for (int64_t d = 0; d < s->taps[0]; d++)
        for (int64_t h = 0; h < s->taps[1]; h++)
            for (int64_t w = 0; w < s->taps[2]; w++) {
                const uint8_t *x = corner + d * s->x_steps[0] + h * s->x_steps[1] + w * s->x_steps[2];
                UNROLLED for (size_t j = 0; j < LAP_QUAD; j++) {
                    floats v = to_floats(load_codes(x + j * LANES));
                    results[j] = is_sum ? results[j] + v : at_least(results[j], v);
                }
            }
}

INLINE void pool_pixels(bool is_sum, const lap_window_run *s, lap_coding coding) {
    const float zero = (float)(coding.zero * (is_sum ? s->taps[0] * s->taps[1] * s->taps[2] : 1));
    for (int64_t pixel = 0; pixel < (int64_t)s->pixels; pixel++)
        for (size_t at = 0; at < s->channels; at += VECTOR_BYTES) {
            floats results[LAP_QUAD];
            pool_vectors(is_sum, s, (const uint8_t *)s->x.data + pixel * s->x.down + at, results);
            float *y = (float *)s->y.data + pixel * s->y.down + at;
            UNROLLED for (size_t j = 0; j < LAP_QUAD; j++) if (at + j * LANES < s->channels)
                store_part(y + j * LANES, (results[j] - zero) * coding.scale, s->channels - at - j * LANES);
        }
}

static void pool_codes(const lap_window_run *given, lap_coding coding) {
    const lap_window_run s = *given; // which no store can change
    if (s.rule == LAP_TAPS_SUM)
        pool_pixels(true, &s, coding);
    else
        pool_pixels(false, &s, coding);
}

#endif
