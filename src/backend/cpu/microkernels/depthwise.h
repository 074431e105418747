// The common depthwise convolution, 3x3 with a stride of 1 or 2. A few vectors of channels pass along a row
// with their weights in registers, and each input is loaded once and added to all the outputs that it meets.
#ifndef LAP_BACKEND_CPU_MICROKERNELS_DEPTHWISE_H
#define LAP_BACKEND_CPU_MICROKERNELS_DEPTHWISE_H

#include "backend/cpu/microkernels/functions.h"

enum { SIDE = LAP_DEPTHWISE_SIDE, ROW_VECTORS = REGISTERS / 16 };

#define FOR_WIDTH UNROLLED for (size_t j = 0; j < width; j++)

// The rows under the window, at the next column. One that the image lacks stays on some zeros.
typedef struct row_cursor {
    const float *x[SIDE];
    int64_t step[SIDE];
    floats weights[SIDE][SIDE][ROW_VECTORS];
} row_cursor;

// Adds the next column to the sums of the outputs that have it as their first, second or third. NULL for
// none.
INLINE void add_column(size_t width, size_t count, row_cursor *c, floats *const sums[SIDE]) {
    UNROLLED for (size_t i = 0; i < SIDE; i++) {
        FOR_WIDTH {
            floats x = in_register(load_part(c->x[i] + j * LANES, count));
            UNROLLED for (size_t tap = 0; tap < SIDE; tap++) if (sums[tap]) sums[tap][j] +=
                x * c->weights[i][tap][j];
        }
        c->x[i] += c->step[i];
    }
}

// `width` vectors of `count` channels each, from `channel` on.
INLINE void convolve_row(size_t stride, size_t width, size_t count, const lap_depthwise_row *r,
                         size_t channel) {
    static const float zeros[ROW_VECTORS * LANES];
    row_cursor c;
    floats bias[ROW_VECTORS], now[ROW_VECTORS], next[ROW_VECTORS], later[ROW_VECTORS];
    UNROLLED for (size_t i = 0; i < SIDE; i++) {
        c.x[i] = r->x[i] ? r->x[i] + channel : zeros;
        c.step[i] = r->x[i] ? r->x_step : 0;
        UNROLLED for (size_t tap = 0; tap < SIDE; tap++) FOR_WIDTH c.weights[i][tap][j] =
            load_part(r->weights + (i * SIDE + tap) * r->channels + channel + j * LANES, count);
    }
    FOR_WIDTH now[j] = next[j] = bias[j] = load_part(r->bias + channel + j * LANES, count);
    if (!r->lacks_first) add_column(width, count, &c, (floats *[]){now, NULL, NULL});
    if (stride == 1) add_column(width, count, &c, (floats *[]){next, now, NULL});
    float *y = r->y + channel;
    for (size_t left = r->pixels - r->lacks_last; left > 0; left--, y += r->y_step) {
        FOR_WIDTH later[j] = bias[j];
        if (stride == 2) add_column(width, count, &c, (floats *[]){NULL, now, NULL});
        add_column(width, count, &c, (floats *[]){later, stride == 1 ? next : NULL, now});
        FOR_WIDTH {
            store_part(y + j * LANES, clamp(now[j], r->low, r->high), count);
            now[j] = stride == 1 ? next[j] : later[j];
            next[j] = later[j];
        }
    }
    if (!r->lacks_last) return;
    if (stride == 2) add_column(width, count, &c, (floats *[]){NULL, now, NULL});
    FOR_WIDTH store_part(y + j * LANES, clamp(now[j], r->low, r->high), count);
}

INLINE void convolve_channels(size_t stride, const lap_depthwise_row *r) {
    size_t channel = 0;
    for (; channel + (size_t)ROW_VECTORS * LANES <= r->channels; channel += (size_t)ROW_VECTORS * LANES)
        convolve_row(stride, ROW_VECTORS, LANES, r, channel);
    for (; channel < r->channels; channel += LANES)
        convolve_row(stride, 1, r->channels - channel, r, channel);
}

static void depthwise_row(const lap_depthwise_row *given) {
    const lap_depthwise_row r = *given; // which no store can change
    if (r.stride == 1)
        convolve_channels(1, &r);
    else
        convolve_channels(2, &r);
}

#endif
