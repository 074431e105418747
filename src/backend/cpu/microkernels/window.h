// The microkernels of depthwise convolution and pooling, vectorized over channels.
#ifndef LAP_BACKEND_CPU_MICROKERNELS_WINDOW_H
#define LAP_BACKEND_CPU_MICROKERNELS_WINDOW_H

#include "backend/cpu/microkernels/functions.h"

enum { SLIDE_PIXELS = 4, SLIDE_VECTORS = 4 };

// The compile-time constants that one copy of the loop is specialized for.
typedef struct slide_form {
    lap_tap_rule rule;
    size_t pixels, width; // of a tile, the latter in vectors
} slide_form;

typedef floats slide_results[SLIDE_PIXELS][SLIDE_VECTORS];

// One row of the window.
INLINE void slide_taps(slide_form f, size_t count, const lap_window_run *s, const float *x, int64_t weight_at,
                       slide_results results) {
    for (int64_t w = 0; w < s->taps[2]; w++) UNROLLED for (size_t j = 0; j < f.width; j++) {
            floats weights = splat(1);
            if (f.rule == LAP_TAPS_WEIGHTED)
                weights = load_part(s->weights + weight_at + w * s->weight_steps[2] + j * LANES, count);
            UNROLLED for (int64_t i = 0; i < (int64_t)f.pixels; i++) {
                floats v = load_part(x + i * s->x.down + w * s->x_steps[2] + j * LANES, count);
                results[i][j] =
                    f.rule == LAP_TAPS_MAX ? maximum(results[i][j], v) : results[i][j] + v * weights;
            }
        }
}

// From pixel `first` and from `channel` on. Each vector has `count` channels.
INLINE void slide_tile(slide_form f, size_t count, const lap_window_run *s, size_t first, size_t channel) {
    const bool weighted = f.rule == LAP_TAPS_WEIGHTED;
    slide_results results;
    UNROLLED for (size_t j = 0; j < f.width; j++) {
        floats start = weighted ? load_part(s->bias + channel + j * LANES, count)
                                : splat(f.rule == LAP_TAPS_MAX ? -INFINITY : 0);
        UNROLLED for (size_t i = 0; i < f.pixels; i++) results[i][j] = start;
    }
    const float *corner = (const float *)s->x.data + (int64_t)first * s->x.down + channel;
    for (int64_t d = 0; d < s->taps[0]; d++)
        for (int64_t h = 0; h < s->taps[1]; h++)
            slide_taps(f, count, s, corner + d * s->x_steps[0] + h * s->x_steps[1],
                       d * s->weight_steps[0] + h * s->weight_steps[1] + (int64_t)channel, results);
    float *y = (float *)s->y.data + (int64_t)first * s->y.down + channel;
    UNROLLED for (size_t i = 0; i < f.pixels; i++) UNROLLED for (size_t j = 0; j < f.width; j++)
        store_part(y + (int64_t)i * s->y.down + j * LANES,
                   weighted ? clamp(results[i][j], s->low, s->high) : results[i][j], count);
}

// From channel `begin` up to `end`. The last tile of pixels overlaps the one before it.
INLINE void slide_pixels(slide_form f, const lap_window_run *s, size_t begin, size_t end) {
    for (size_t next = 0; begin < end && next < s->pixels; next += f.pixels)
        for (size_t channel = begin; channel < end; channel += f.width * LANES)
            slide_tile(f, f.width > 1 ? LANES : end - channel, s, LAP_MIN(next, s->pixels - f.pixels),
                       channel);
}

// Whole tiles of channels, and then the rest a vector at a time.
INLINE void slide_rule(lap_tap_rule rule, const lap_window_run *restrict s) {
    if (s->pixels < SLIDE_PIXELS) {
        size_t whole = s->channels - s->channels % ((size_t)SLIDE_VECTORS * LANES);
        slide_pixels((slide_form){rule, 1, SLIDE_VECTORS}, s, 0, whole);
        slide_pixels((slide_form){rule, 1, 1}, s, whole, s->channels);
        return;
    }
    size_t whole = s->channels - s->channels % ((size_t)2 * LANES);
    slide_pixels((slide_form){rule, SLIDE_PIXELS, 2}, s, 0, whole);
    slide_pixels((slide_form){rule, SLIDE_PIXELS, 1}, s, whole, s->channels);
}

static void slide(const lap_window_run *given) {
    const lap_window_run s = *given; // which no store can change
    switch (s.rule) {
    case LAP_TAPS_WEIGHTED: slide_rule(LAP_TAPS_WEIGHTED, &s); break;
    case LAP_TAPS_SUM: slide_rule(LAP_TAPS_SUM, &s); break;
    default: slide_rule(LAP_TAPS_MAX, &s);
    }
}

#endif
