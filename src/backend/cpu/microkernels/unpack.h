// Unpacks sub-blocks of quantized weights from panels into registers. See pack/panels.h for the layout.
#ifndef LAP_BACKEND_CPU_MICROKERNELS_UNPACK_H
#define LAP_BACKEND_CPU_MICROKERNELS_UNPACK_H

#include "backend/cpu/microkernels/vector.h"
#include "base/arith.h"

// What a panel's block holds before its sub-blocks.
typedef struct block_head {
    floats scale, offset;
    words last_factors; // the word that LAP_SUB_SCALE_OFFSET spreads over the others
    const uint8_t *factors, *sub_blocks;
} block_head;

// 32 weights of each row of a panel. In each half, weight = scale * sub_scale * (code - zero) + offset.
typedef struct weight_sub_block {
    words quads[LAP_SUB_BLOCK_QUADS];
    ints sub_scale[2];
    floats scale, offset[2];
} weight_sub_block;

// Calls `function` with a format in which all but the zero is constant, so that there is a loop for each
// width of code and kind of scaling that some type has.
#define WITH_FORMAT(type, function, ...)                                     \
    do {                                                                     \
        const lap_block_format f = lap_block_formats[type];                  \
        IF_FORMAT(4, false, LAP_SCALE, function, __VA_ARGS__);               \
        IF_FORMAT(5, false, LAP_SCALE, function, __VA_ARGS__);               \
        IF_FORMAT(8, false, LAP_SCALE, function, __VA_ARGS__);               \
        IF_FORMAT(4, true, LAP_SCALE, function, __VA_ARGS__);                \
        IF_FORMAT(4, false, LAP_SCALE_OFFSET, function, __VA_ARGS__);        \
        IF_FORMAT(5, false, LAP_SCALE_OFFSET, function, __VA_ARGS__);        \
        IF_FORMAT(6, false, LAP_SUB_SCALE, function, __VA_ARGS__);           \
        IF_FORMAT(4, false, LAP_SUB_SCALE_OFFSET, function, __VA_ARGS__);    \
        IF_FORMAT(5, false, LAP_SUB_SCALE_OFFSET, function, __VA_ARGS__);    \
        IF_FORMAT(2, false, LAP_NIBBLE_SCALE_OFFSET, function, __VA_ARGS__); \
        IF_FORMAT(3, false, LAP_SUB_SCALE, function, __VA_ARGS__);           \
        IF_FORMAT(4, true, LAP_SUB_SCALE_32, function, __VA_ARGS__);         \
    } while (0)
#define IF_FORMAT(bits_, levels_, scaling_, function, ...)                     \
    if (f.bits == (bits_) && f.levels == (levels_) && f.scaling == (scaling_)) \
    function((lap_block_format){bits_, f.zero, levels_, scaling_}, __VA_ARGS__)

INLINE bool fills_byte(lap_block_format format) {
    return format.bits == 8 || format.levels;
}

INLINE bool is_signed(lap_block_format format) {
    return SIGNED_CODES && fills_byte(format);
}

// The zero point of the codes as they are unpacked.
INLINE uint8_t zero_of(lap_block_format format) {
    if (is_signed(format) || lap_scaling_has_offset(format.scaling)) return 0;
    return fills_byte(format) ? 128 : format.zero;
}

// Whether the halves of a sub-block differ in their factors.
INLINE bool scales_halves(lap_block_format format) {
    return format.scaling == LAP_SUB_SCALE || format.scaling == LAP_NIBBLE_SCALE_OFFSET;
}

INLINE size_t block_sub_blocks(lap_block_format format) {
    return lap_factor_words(format.scaling) ? LAP_BLOCK_MAX / LAP_SUB_BLOCK : 1;
}

INLINE size_t block_bytes(lap_block_format format) {
    return (lap_scaling_has_offset(format.scaling) ? 2 : 1) * sizeof(halves) +
           (lap_factor_words(format.scaling) + block_sub_blocks(format) * format.bits) * sizeof(words);
}

INLINE words word_at(const uint8_t *fields, size_t index) {
    return load_words(fields + index * sizeof(words));
}

INLINE block_head read_head(lap_block_format format, const uint8_t *block) {
    block_head head = {.scale = load_f16(block), .factors = block + sizeof(halves)};
    if (lap_scaling_has_offset(format.scaling)) {
        head.offset = load_f16(head.factors);
        head.factors += sizeof(halves);
    }
    UNROLLED for (size_t i = 0; i < 3; i++) if (format.scaling == LAP_SUB_SCALE_OFFSET) head.last_factors |=
        word_at(head.factors, i) >> (6 - 2 * i) & lap_byte_mask(2) << 2 * i;
    head.sub_blocks = head.factors + lap_factor_words(format.scaling) * sizeof(words);
    return head;
}

INLINE const uint8_t *sub_block_codes(lap_block_format format, const block_head *head, size_t sub_block) {
    return head->sub_blocks + sub_block * format.bits * sizeof(words);
}

// Prefetches the sub-block that lies `distance` bytes after this one.
INLINE void fetch_sub_block(lap_block_format format, const block_head *head, size_t sub_block,
                            size_t distance) {
    UNROLLED for (size_t at = 0; at < block_bytes(format) / block_sub_blocks(format); at += LAP_CACHE_LINE)
        __builtin_prefetch(sub_block_codes(format, head, sub_block) + distance + at, 0, 2);
}

// The highest `bits` of each byte. Arm can shift bytes, and then needs no mask.
INLINE words top_bits(words v, size_t bits) {
    return LANES == 4 ? (words)((octets)v >> (uint8_t)(8 - bits)) : v >> (8 - bits) & lap_byte_mask(bits);
}

INLINE words unpack_quad(lap_block_format format, const uint8_t *codes, size_t quad) {
    if (format.bits == 8) return word_at(codes, quad) ^ (SIGNED_CODES ? 0x80808080 : 0);
    size_t low_bits = lap_low_bits(format.bits), low_shift = quad / low_bits * low_bits;
    words low = word_at(codes, quad % low_bits);
    low = low_shift + low_bits == 8 ? top_bits(low, low_bits) : low >> low_shift & lap_byte_mask(low_bits);
    if (format.levels) return look_up(lap_iq4_levels, low) ^ (SIGNED_CODES ? 0 : 0x80808080);
    if (format.bits == low_bits) return low;
    words high = word_at(codes, lap_high_word(format.bits, quad));
    size_t shift = lap_high_shift(format.bits, quad);
    high = shift < low_bits ? high << (low_bits - shift) : high >> (shift - low_bits);
    return low | (high & lap_byte_mask(format.bits - low_bits) << low_bits);
}

INLINE ints signed_byte(words v, uint32_t index) {
    return (ints)(v << (24 - 8 * index)) >> 24;
}

INLINE ints nibble(words v, uint32_t index) {
    return (ints)(v >> 4 * index & 15);
}

INLINE void unpack_sub_block(lap_block_format format, const block_head *head, size_t sub_block,
                             weight_sub_block *w) {
    UNROLLED for (size_t q = 0; q < LAP_SUB_BLOCK_QUADS; q++) w->quads[q] =
        unpack_quad(format, sub_block_codes(format, head, sub_block), q);
    w->scale = head->scale;
    w->sub_scale[0] = w->sub_scale[1] = (ints){0} + 1;
    w->offset[0] = w->offset[1] = head->offset;
    if (scales_halves(format)) {
        words pair = word_at(head->factors, sub_block / 2) >> (uint32_t)(sub_block % 2 * 16);
        UNROLLED for (uint32_t half = 0; half < 2; half++) {
            w->sub_scale[half] =
                format.scaling == LAP_SUB_SCALE ? signed_byte(pair, half) : nibble(pair, 2 * half);
            if (format.scaling != LAP_SUB_SCALE) w->offset[half] *= to_floats(nibble(pair, 2 * half + 1));
        }
    } else if (format.scaling == LAP_SUB_SCALE_32) {
        w->sub_scale[0] = w->sub_scale[1] = signed_byte(word_at(head->factors, sub_block / 4), sub_block % 4);
    } else if (format.scaling == LAP_SUB_SCALE_OFFSET) {
        uint32_t shift = (uint32_t)(sub_block % 4 * 8);
        words offsets = sub_block < 4 ? word_at(head->factors, 2) : head->last_factors;
        w->sub_scale[0] = w->sub_scale[1] = (ints)(word_at(head->factors, sub_block / 4) >> shift & 63);
        w->offset[0] = w->offset[1] *= to_floats((ints)(offsets >> shift & 63));
    }
}

// The scale of the codes in one half of the sub-block.
INLINE floats scale_of(const weight_sub_block *w, size_t half) {
    return w->scale * to_floats(w->sub_scale[half]);
}

INLINE void unpack_run(lap_block_format format, const uint8_t *panel, size_t first, size_t count,
                       weight_sub_block *restrict w) {
    for (size_t i = 0; i < count; i++) {
        size_t block = (first + i) / block_sub_blocks(format),
               sub_block = (first + i) % block_sub_blocks(format);
        block_head head = read_head(format, panel + block * block_bytes(format));
        fetch_sub_block(format, &head, sub_block, count * block_bytes(format) / block_sub_blocks(format));
        unpack_sub_block(format, &head, sub_block, &w[i]);
    }
}

// Also prefetches as many sub-blocks after these.
__attribute__((noinline)) static void unpack_sub_blocks(lap_type type, const uint8_t *panel, size_t first,
                                                        size_t count, weight_sub_block *w) {
    WITH_FORMAT(type, unpack_run, panel, first, count, w);
}

static void decode_panel_row(lap_type type, const void *panel, size_t sub_blocks, size_t lane, float *out) {
    const lap_block_format format = lap_block_formats[type];
    weight_sub_block w = {0};
    for (size_t sub_block = 0; sub_block < sub_blocks; sub_block++) {
        unpack_sub_blocks(type, panel, sub_block, 1, &w);
        for (size_t half = 0; half < 2; half++, out += LAP_SUB_BLOCK / 2) {
            uint32_t quads[LAP_SUB_BLOCK_QUADS / 2];
            uint8_t codes[LAP_SUB_BLOCK / 2], sign = is_signed(format) ? 128 : 0;
            for (size_t q = 0; q < LAP_COUNT(quads); q++)
                quads[q] = w.quads[half * LAP_COUNT(quads) + q][lane];
            memcpy(codes, quads, sizeof codes);
            float step = scale_of(&w, half)[lane], offset = w.offset[half][lane];
            for (size_t i = 0; i < sizeof codes; i++)
                out[i] = step * (float)((codes[i] ^ sign) - sign - zero_of(format)) + offset;
        }
    }
}

#endif
