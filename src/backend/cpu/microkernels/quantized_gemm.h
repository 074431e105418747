// Quantized GEMM, for prefill. Unpacks a chunk of a weight tile into the L1 cache once, in a form that no
// longer depends on its type, and then multiplies it by one microtile of four tokens at a time.
//
// A "dot" is an integer dot product over one sub-block, and a "sum" is a float accumulator that scaled dots
// are added to. "Whole" products take the activations as int16, and not as two int8 digits.
#ifndef LAP_BACKEND_CPU_MICROKERNELS_QUANTIZED_GEMM_H
#define LAP_BACKEND_CPU_MICROKERNELS_QUANTIZED_GEMM_H

#include "backend/cpu/microkernels/quantized_gemv.h"
#include "backend/cpu/microkernels/round.h"

enum {
    SUB_BLOCK_WORDS = WHOLE_PRODUCTS ? LAP_SUB_BLOCK / 2 : LAP_SUB_BLOCK_QUADS,
    CHUNK_SUB_BLOCKS = 64 / SUB_BLOCK_WORDS, // of a tile, they take about 20 KiB
    GROUP_ROWS = GROUP_PANELS * LANES,
};

#define FOR_GROUP                                      \
    UNROLLED for (size_t p = 0; p < GROUP_PANELS; p++) \
        UNROLLED for (size_t t = 0; t < LAP_MICROTILE_TOKENS; t++)

// An unpacked sub-block of a panel. In each half of it, weight = scale * code + base.
typedef struct unpacked_sub_block {
    words codes[SUB_BLOCK_WORDS];
    floats scale[2], base[2];
} unpacked_sub_block;

// The panels that the innermost loop multiplies by one microtile together.
typedef unpacked_sub_block panel_group[CHUNK_SUB_BLOCKS][GROUP_PANELS];
typedef ints group_dots[GROUP_PANELS][LAP_MICROTILE_TOKENS];

typedef floats sum_row[LAP_TILE_ROWS / LANES];

typedef struct chunk chunk;
typedef void group_loop(const chunk *c, const panel_group group, const lap_activation_tile *x, sum_row *out);

struct chunk {
    panel_group groups[LAP_TILE_ROWS / GROUP_ROWS];
    size_t sub_blocks, digits;
    size_t bases; // of a sub-block: none, one, or one for each half
    group_loop *loop;
};

#ifndef MATRIX_PRODUCTS
// An instruction set with matrix multiplies (i8mm) has its own versions of these three, for its operand
// order.
INLINE void arrange_codes(words quads[LAP_SUB_BLOCK_QUADS]) {
    (void)quads;
}

INLINE void arrange_dots(ints dots[LAP_MICROTILE_TOKENS]) {
    (void)dots;
}

INLINE void multiply_quads(partial_sums sums[LAP_MICROTILE_TOKENS], const words *codes, bool is_signed,
                           const int8_t *x, size_t quad) {
    UNROLLED for (size_t t = 0; t < LAP_MICROTILE_TOKENS; t++) sums[t] = multiply_quad(
        sums[t], codes[quad], is_signed, x, (quad / 2 * LAP_MICROTILE_TOKENS + t) * 2 + quad % 2);
}
#endif

// Unpacks codes to bytes. The zero point is subtracted here if signed codes are as cheap to multiply, and
// otherwise goes into the base.
INLINE void unpack_to_bytes(lap_block_format format, const weight_sub_block *w, unpacked_sub_block *out) {
    uint8_t zero = zero_of(format);
    UNROLLED for (size_t q = 0; q < LAP_SUB_BLOCK_QUADS; q++) out->codes[q] =
        FREE_SIGNS ? (words)((octets)w->quads[q] - zero) : w->quads[q];
    arrange_codes(out->codes);
    UNROLLED for (size_t half = 0; half < 2; half++) {
        out->scale[half] = scale_of(w, half);
        out->base[half] = FREE_SIGNS ? w->offset[half] : w->offset[half] - out->scale[half] * (float)zero;
    }
}

INLINE void add_digits(lap_block_format format, group_dots dots, const unpacked_sub_block *w, const int8_t *x,
                       size_t first, size_t count) {
    const size_t run = longest_run(format);
    UNROLLED for (size_t start = first; start < first + count; start += run) {
        partial_sums sums[GROUP_PANELS][LAP_MICROTILE_TOKENS];
        FOR_GROUP sums[p][t] = begin_run(dots[p][t]);
        UNROLLED for (size_t q = 0; q < run; q++) UNROLLED for (size_t p = 0; p < GROUP_PANELS; p++)
            multiply_quads(sums[p], w[p].codes, is_signed(format), x, start + q);
        FOR_GROUP dots[p][t] = end_run(dots[p][t], sums[p][t]);
    }
}

INLINE void dot_bytes(lap_block_format format, size_t digits, group_dots dots, const unpacked_sub_block *w,
                      const lap_activation_tile *x, size_t first, size_t count) {
    for (size_t digit = 0; digit == 0 || (!WHOLE_PRODUCTS && digit < digits); digit++) {
        __asm__ volatile("" : "+r"(w)); // so that codes are loaded again, and not kept in the sums' registers
        if (digit) FOR_GROUP dots[p][t] = next_digit(dots[p][t]);
        add_digits(format, dots, w, x->digits[digit][0][0], first, count);
    }
    UNROLLED for (size_t p = 0; p < GROUP_PANELS; p++) arrange_dots(dots[p]);
}

// Unpacks codes to int16, times the sub-scale where each half has its own. The dot product of a sub-block is
// then at most 32 * 2^12 * 127 * 2^7, which fits in an int32.
INLINE void unpack_to_int16(lap_block_format format, const weight_sub_block *w, unpacked_sub_block *out) {
    uint16_t sign = is_signed(format) ? 128 : 0, zero = sign + zero_of(format);
    bool folds = scales_halves(format);
    UNROLLED for (size_t i = 0; i < SUB_BLOCK_WORDS; i++) {
        shorts pair = (shorts)w->quads[i / 2], codes = ((i % 2 ? pair >> 8 : pair & 255) ^ sign) - zero;
        words factor = (words)w->sub_scale[i / (SUB_BLOCK_WORDS / 2)];
        out->codes[i] = (words)(folds ? codes * (shorts)(factor << 16 | (factor & 0xffff)) : codes);
    }
    out->scale[0] = folds ? w->scale : scale_of(w, 0);
    memcpy(out->base, w->offset, sizeof out->base);
}

INLINE void dot_whole(group_dots dots, const unpacked_sub_block *w, const lap_activation_tile *x) {
#if WHOLE_PRODUCTS
    UNROLLED for (size_t i = 0; i < SUB_BLOCK_WORDS; i++) FOR_GROUP dots[p][t] =
        multiply_pair(dots[p][t], w[p].codes[i], &x->whole[t][2 * i]);
#else
    (void)dots, (void)w, (void)x;
#endif
}

// The microkernel. Where the registers cannot hold the float sums as well as the integer dots, the sums stay
// in memory.
INLINE void multiply_group(lap_block_format format, bool whole, const chunk *c, const panel_group group,
                           const lap_activation_tile *x, sum_row *out) {
    const size_t parts = scales_halves(format) ? 2 : 1, quads = LAP_SUB_BLOCK_QUADS / parts;
    const bool holds_sums = 2 * GROUP_PANELS * LAP_MICROTILE_TOKENS <= REGISTERS / 2;
    floats held[GROUP_PANELS][LAP_MICROTILE_TOKENS];
    if (holds_sums) FOR_GROUP held[p][t] = out[t][p];
    for (size_t sub_block = 0; sub_block < c->sub_blocks; sub_block++, x++)
        UNROLLED for (size_t part = 0; part < parts; part++) {
            const unpacked_sub_block *w = group[sub_block];
            group_dots dots = {0};
            if (whole)
                dot_whole(dots, w, x);
            else
                dot_bytes(format, c->digits, dots, w, x, part * quads, quads);
            FOR_GROUP *(holds_sums ? &held[p][t] : &out[t][p]) +=
                to_floats(dots[p][t]) * (w[p].scale[part] * x->scale[t]);
        }
    if (holds_sums) FOR_GROUP out[t][p] = held[p][t];
}

#define GROUP_LOOP(name, whole, ...)                                                                        \
    static void name(const chunk *c, const panel_group group, const lap_activation_tile *x, sum_row *out) { \
        multiply_group((lap_block_format){__VA_ARGS__}, whole, c, group, x, out);                           \
    }
GROUP_LOOP(multiply_whole, true, 0)
GROUP_LOOP(multiply_halves, false, .bits = 6, .scaling = LAP_SUB_SCALE)
GROUP_LOOP(multiply_8_bits, false, .bits = 8)
GROUP_LOOP(multiply_5_bits, false, .bits = 5)
GROUP_LOOP(multiply_4_bits, false, .bits = 4)

// With 16-bit partial sums, large codes overflow so soon that int16 products are faster than int8 ones.
#define WIDE_CODES_AS_BYTES (!WHOLE_PRODUCTS || !NARROW_SUMS)

static bool takes_one_digit(lap_type type) {
    const lap_block_format format = lap_block_formats[type];
    return (!fills_byte(format) && !scales_halves(format)) || WIDE_CODES_AS_BYTES;
}

// The number of bits in a code matters only where partial sums have 16 bits.
INLINE group_loop *loop_for(lap_block_format format, size_t digits) {
    if (is_whole(digits)) return multiply_whole;
    if (WIDE_CODES_AS_BYTES && scales_halves(format)) return multiply_halves;
    if (WIDE_CODES_AS_BYTES && (!NARROW_SUMS || fills_byte(format))) return multiply_8_bits;
    return format.bits == 5 ? multiply_5_bits : multiply_4_bits;
}

// The correction for zero points and offsets: each base times the sum of its activations.
INLINE void add_bases(size_t parts, const chunk *c, const panel_group group, const lap_activation_tile *x,
                      sum_row *out) {
    floats sums[GROUP_PANELS][LAP_MICROTILE_TOKENS];
    FOR_GROUP sums[p][t] = out[t][p];
    for (size_t sub_block = 0; sub_block < c->sub_blocks; sub_block++, x++)
        UNROLLED for (size_t i = 0; i < parts; i++) FOR_GROUP sums[p][t] +=
            group[sub_block][p].base[i] * (parts == 1 ? x->sum : x->half_sum[i])[t];
    FOR_GROUP out[t][p] = sums[p][t];
}

INLINE void multiply_chunk(const lap_panel_tile *tile, const chunk *c, const lap_activation_tile *x,
                           float *out) {
    for (size_t i = 0; i * GROUP_ROWS < tile->rows; i++) {
        sum_row *sums = (sum_row *)(void *)(out + i * GROUP_ROWS);
        c->loop(c, c->groups[i], x, sums);
        if (c->bases == 1) add_bases(1, c, c->groups[i], x, sums);
        if (c->bases == 2) add_bases(2, c, c->groups[i], x, sums);
    }
}

// Unpacks a chunk. A group that is short of panels repeats the last one.
static void unpack_chunk(const lap_panel_tile *tile, size_t first, chunk *c) {
    const lap_block_format format = lap_block_formats[tile->type];
    for (size_t row = 0; row < lap_round_up(tile->rows, GROUP_ROWS); row += LANES) {
        weight_sub_block w[CHUNK_SUB_BLOCKS];
        size_t top = LAP_MIN(row, (tile->rows - 1) / LANES * LANES);
        unpack_sub_blocks(tile->type, tile->panels + top * tile->row_bytes, first, c->sub_blocks, w);
        for (size_t i = 0; i < c->sub_blocks; i++) {
            unpacked_sub_block *out = &c->groups[row / GROUP_ROWS][i][row / LANES % GROUP_PANELS];
            if (is_whole(c->digits))
                unpack_to_int16(format, &w[i], out);
            else
                unpack_to_bytes(format, &w[i], out);
        }
    }
}

static void gemm(const lap_panel_tile *tile, const lap_activation_tile *x, size_t microtiles,
                 float (*out)[LAP_TILE_ROWS]) {
    const lap_block_format format = lap_block_formats[tile->type];
    bool keeps_zero = zero_of(format) && !FREE_SIGNS && !is_whole(tile->digits);
    chunk c;
    c.digits = tile->digits;
    c.loop = loop_for(format, tile->digits);
    c.bases = !keeps_zero && !lap_scaling_has_offset(format.scaling) ? 0 : scales_halves(format) ? 2 : 1;
    memset(out, 0, microtiles * LAP_MICROTILE_TOKENS * sizeof *out);
    for (size_t first = 0; first < tile->sub_blocks; first += CHUNK_SUB_BLOCKS) {
        c.sub_blocks = LAP_MIN(tile->sub_blocks - first, CHUNK_SUB_BLOCKS);
        unpack_chunk(tile, first, &c);
        for (size_t microtile = 0; microtile < microtiles; microtile++) {
            const lap_activation_tile *sub_blocks = x + microtile * tile->sub_blocks + first;
            const char *next = (const char *)(microtile + 1 < microtiles ? sub_blocks + tile->sub_blocks
                                                                         : x + first + c.sub_blocks);
            for (size_t at = 0; at < CHUNK_SUB_BLOCKS * sizeof *x; at += LAP_CACHE_LINE)
                __builtin_prefetch(next + at);
            multiply_chunk(tile, &c, sub_blocks, out[microtile * LAP_MICROTILE_TOKENS]);
        }
    }
}

#endif
