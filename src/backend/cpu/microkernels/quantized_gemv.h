// Quantized GEMV, for decoding. Each sub-block of weights is unpacked into registers and used once, so the
// speed is that of memory.
#ifndef LAP_BACKEND_CPU_MICROKERNELS_QUANTIZED_GEMV_H
#define LAP_BACKEND_CPU_MICROKERNELS_QUANTIZED_GEMV_H

#include "backend/cpu/microkernels/unpack.h"

enum { PREFETCH_BYTES = 4096 };

// 32-bit partial sums (VNNI, dotprod) continue from the total. 16-bit ones (NARROW_SUMS) start from zero, and
// are widened and added to it after a run of quads, before they can overflow.
#if NARROW_SUMS
INLINE partial_sums begin_run(ints total) {
    (void)total;
    return (partial_sums){0};
}

INLINE ints end_run(ints total, partial_sums sums) {
    return total + widen(sums);
}
#else
INLINE partial_sums begin_run(ints total) {
    return (partial_sums)total;
}

INLINE ints end_run(ints total, partial_sums sums) {
    (void)total;
    return (ints)sums;
}
#endif

// How many quads a partial sum can take. Each adds two products of a code and up to 127 to a 16-bit sum.
INLINE size_t longest_run(lap_block_format format) {
    size_t quads = scales_halves(format) ? LAP_SUB_BLOCK_QUADS / 2 : LAP_SUB_BLOCK_QUADS;
    return !NARROW_SUMS ? quads : is_signed(format) ? 1 : LAP_MIN(quads, (size_t)128 >> format.bits);
}

INLINE ints next_digit(ints total) {
    return (ints)((words)total << LAP_DIGIT_BITS);
}

INLINE ints dot_digit(lap_block_format format, const weight_sub_block *w, const int8_t *x, size_t first,
                      size_t count) {
    const size_t run = longest_run(format);
    ints total = {0};
    UNROLLED for (size_t start = first; start < first + count; start += run) {
        partial_sums sums = begin_run(total);
        UNROLLED for (size_t q = start; q < start + run; q++) sums =
            multiply_quad(sums, w->quads[q], is_signed(format), x, q);
        total = end_run(total, sums);
    }
    return total;
}

// The dot product of a sub-block of each row with the activations, before the activations' scale.
INLINE floats dot_sub_block(lap_block_format format, size_t digits, const weight_sub_block *w,
                            const lap_activation_block *x) {
    const size_t parts = scales_halves(format) ? 2 : 1, quads = LAP_SUB_BLOCK_QUADS / parts;
    ints dots[2];
    UNROLLED for (size_t i = 0; i < parts; i++) dots[i] = dot_digit(format, w, x->high, i * quads, quads);
    if (__builtin_expect(digits == 2, true))
        UNROLLED for (size_t i = 0; i < parts; i++) dots[i] =
            next_digit(dots[i]) + dot_digit(format, w, x->low, i * quads, quads);
    floats result = {0};
    UNROLLED for (size_t i = 0; i < parts; i++) {
        float sum = parts == 2 ? x->half_sum[i] : x->sum;
        bool has_offset = lap_scaling_has_offset(format.scaling);
        floats dot = to_floats(dots[i]);
        if (!has_offset && !is_signed(format)) dot -= splat(zero_of(format)) * sum;
        result = i ? result + scale_of(w, i) * dot : scale_of(w, i) * dot;
        if (has_offset) result += w->offset[i] * sum;
    }
    return result;
}

INLINE void multiply_panels(lap_block_format format, const lap_panel_tile *tile,
                            const lap_activation_block *token, float *restrict out) {
    const uint8_t *block = tile->panels;
    for (size_t row = 0; row < tile->rows; row += LANES) {
        floats sums = {0};
        for (const lap_activation_block *x = token; x < token + tile->sub_blocks;
             block += block_bytes(format)) {
            block_head head = read_head(format, block);
            for (size_t sub_block = 0; sub_block < block_sub_blocks(format); sub_block++, x++) {
                weight_sub_block w;
                fetch_sub_block(format, &head, sub_block, PREFETCH_BYTES);
                unpack_sub_block(format, &head, sub_block, &w);
                sums += dot_sub_block(format, tile->digits, &w, x) * x->scale;
            }
        }
        store_floats(out + row, sums);
    }
}

static void gemv(const lap_panel_tile *tile, const lap_activation_block *x, float *out) {
    WITH_FORMAT(tile->type, multiply_panels, tile, x, out);
}

#endif
