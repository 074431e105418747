// The inner loops of depthwise convolutions and pools. Each lane has a channel.
#ifndef LAP_BACKEND_CPU_SIMD_SWEEP_H
#define LAP_BACKEND_CPU_SIMD_SWEEP_H

#include "backend/cpu/simd/functions.h"

enum { SWEEP_PIXELS = 4, SWEEP_VECTORS = 4 };

// `pixels` pixels from `first` on, and `width` vectors, each of `count` channels, from `channel` on.
INLINE void sweep_tile(lap_tap_rule rule, size_t pixels, size_t width, size_t count, const lap_sweep *s,
                       size_t first, size_t channel) {
    const bool weighted = rule == LAP_TAPS_WEIGHTED;
    const int64_t apart = s->x.down;
    floats results[SWEEP_PIXELS][SWEEP_VECTORS];
    UNROLLED for (size_t j = 0; j < width; j++) {
        floats start = weighted ? load_part(s->bias + channel + j * LANES, count)
                                : splat(rule == LAP_TAPS_MAX ? -INFINITY : 0);
        UNROLLED for (size_t i = 0; i < pixels; i++) results[i][j] = start;
    }
    const float *corner = (const float *)s->x.data + (int64_t)first * apart + channel;
    for (int64_t d = 0; d < s->taps[0]; d++)
        for (int64_t h = 0; h < s->taps[1]; h++) {
            int64_t at = d * s->x_steps[0] + h * s->x_steps[1];
            int64_t weight_at = d * s->weight_steps[0] + h * s->weight_steps[1] + (int64_t)channel;
            for (int64_t w = 0; w < s->taps[2]; w++, at += s->x_steps[2], weight_at += s->weight_steps[2])
                UNROLLED for (size_t j = 0; j < width; j++) {
                    floats weights =
                        weighted ? load_part(s->weights + weight_at + j * LANES, count) : splat(1);
                    UNROLLED for (size_t i = 0; i < pixels; i++) {
                        floats x = load_part(corner + at + (int64_t)i * apart + j * LANES, count);
                        results[i][j] =
                            rule == LAP_TAPS_MAX ? maximum(results[i][j], x) : results[i][j] + x * weights;
                    }
                }
        }
    float *y = (float *)s->y.data + (int64_t)first * s->y.down + channel;
    UNROLLED for (size_t i = 0; i < pixels; i++) UNROLLED for (size_t j = 0; j < width; j++)
        store_part(y + (int64_t)i * s->y.down + j * LANES,
                   weighted ? clamp(results[i][j], s->low, s->high) : results[i][j], count);
}

INLINE void sweep_channels(lap_tap_rule rule, size_t pixels, size_t width, const lap_sweep *s, size_t first) {
    size_t channel = 0;
    for (; channel + width * LANES <= s->channels; channel += width * LANES)
        sweep_tile(rule, pixels, width, LANES, s, first, channel);
    for (; channel < s->channels; channel += LANES)
        sweep_tile(rule, pixels, 1, s->channels - channel, s, first, channel);
}

// The last tile of pixels overlaps the one before it.
INLINE void sweep_rule(lap_tap_rule rule, const lap_sweep *restrict s) {
    if (s->pixels >= SWEEP_PIXELS)
        for (size_t first = 0; first < s->pixels; first += SWEEP_PIXELS)
            sweep_channels(rule, SWEEP_PIXELS, 2, s, LAP_MIN(first, s->pixels - SWEEP_PIXELS));
    else
        for (size_t first = 0; first < s->pixels; first++) sweep_channels(rule, 1, SWEEP_VECTORS, s, first);
}

static void sweep(const lap_sweep *given) {
    const lap_sweep s = *given; // which no store can change
    switch (s.rule) {
    case LAP_TAPS_WEIGHTED: sweep_rule(LAP_TAPS_WEIGHTED, &s); break;
    case LAP_TAPS_SUM: sweep_rule(LAP_TAPS_SUM, &s); break;
    default: sweep_rule(LAP_TAPS_MAX, &s);
    }
}

#endif
