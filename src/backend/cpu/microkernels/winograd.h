// The input and output transforms of Winograd's convolution, vectorized over channels. ops/winograd.c has the
// method, and the transform of the filters.
#ifndef LAP_BACKEND_CPU_MICROKERNELS_WINOGRAD_H
#define LAP_BACKEND_CPU_MICROKERNELS_WINOGRAD_H

#include "backend/cpu/microkernels/functions.h"

enum { MOST_POINTS = LAP_WINOGRAD_POINTS };

// Along one axis, in place. The points are in the order 0, a, -a, b, -b and infinity.
INLINE void to_points(size_t points, floats d[MOST_POINTS]) {
    if (points < MOST_POINTS) {
        floats first = d[1], second = d[2];
        d[0] = second - d[0], d[1] = second + first, d[2] = second - first, d[3] -= first;
        return;
    }
    const float a = LAP_WINOGRAD_A, b = LAP_WINOGRAD_B, aa = a * a, bb = b * b;
    floats even_a = d[4] - bb * d[2], odd_a = d[3] - bb * d[1], even_b = d[4] - aa * d[2],
           odd_b = d[3] - aa * d[1];
    d[0] = d[4] - (aa + bb) * d[2] + aa * bb * d[0];
    d[5] = d[5] - (aa + bb) * d[3] + aa * bb * d[1];
    d[1] = even_a + a * odd_a, d[2] = even_a - a * odd_a;
    d[3] = even_b + b * odd_b, d[4] = even_b - b * odd_b;
}

INLINE void from_points(size_t points, floats m[MOST_POINTS]) {
    floats even_a = m[1] + m[2], odd_a = m[1] - m[2];
    if (points < MOST_POINTS) {
        m[0] += even_a, m[1] = odd_a + m[3];
        return;
    }
    const float a = LAP_WINOGRAD_A, b = LAP_WINOGRAD_B;
    floats even_b = m[3] + m[4], odd_b = m[3] - m[4];
    m[0] += even_a + even_b;
    m[1] = a * odd_a + b * odd_b;
    m[2] = a * a * even_a + b * b * even_b;
    m[3] = m[5] + a * a * a * odd_a + b * b * b * odd_b;
}

// `count` channels from `at` on.
INLINE void transform_input(size_t points, const lap_winograd_tile *t, size_t at, size_t count) {
    floats rows[MOST_POINTS][MOST_POINTS], v[MOST_POINTS];
    for (size_t j = 0; j < points; j++) {
        UNROLLED for (size_t i = 0; i < points; i++) v[i] = load_part(t->pixels[i * points + j] + at, count);
        to_points(points, v);
        UNROLLED for (size_t i = 0; i < points; i++) rows[i][j] = v[i];
    }
    const size_t stride = t->stride;
    float *y = t->points + at;
    for (size_t i = 0; i < points; i++) {
        UNROLLED for (size_t j = 0; j < points; j++) v[j] = rows[i][j];
        to_points(points, v);
        UNROLLED for (size_t j = 0; j < points; j++, y += stride) store_floats(y, v[j]);
    }
}

INLINE void transform_output(size_t points, const lap_winograd_tile *t, size_t at, size_t count) {
    const size_t side = points - 2;
    floats rows[MOST_POINTS][MOST_POINTS], v[MOST_POINTS], bias = load_part(t->bias + at, count);
    for (size_t j = 0; j < points; j++) {
        UNROLLED for (size_t i = 0; i < points; i++) v[i] =
            load_part(t->points + (i * points + j) * t->stride + at, count);
        from_points(points, v);
        UNROLLED for (size_t i = 0; i < side; i++) rows[i][j] = v[i];
    }
    const float low = t->low, high = t->high;
    for (size_t i = 0; i < side; i++) {
        UNROLLED for (size_t j = 0; j < points; j++) v[j] = rows[i][j];
        from_points(points, v);
        UNROLLED for (size_t j = 0; j < side; j++)
            store_part(t->pixels[i * side + j] + at, clamp(v[j] + bias, low, high), count);
    }
}

#define FOR_CHANNELS(transform, points)                                                 \
    {                                                                                   \
        size_t at = 0;                                                                  \
        for (; at + LANES <= t->channels; at += LANES) transform(points, t, at, LANES); \
        if (at < t->channels) transform(points, t, at, t->channels % LANES);            \
    }

static void winograd_input(const lap_winograd_tile *t) {
    if (t->side + 2 == MOST_POINTS)
        FOR_CHANNELS(transform_input, MOST_POINTS)
    else
        FOR_CHANNELS(transform_input, MOST_POINTS - 2)
}

static void winograd_output(const lap_winograd_tile *t) {
    if (t->side + 2 == MOST_POINTS)
        FOR_CHANNELS(transform_output, MOST_POINTS)
    else
        FOR_CHANNELS(transform_output, MOST_POINTS - 2)
}

#endif
