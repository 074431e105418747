// Panels of quantized weights times rounded activations. See panels.h for the layout.
#ifndef LAP_BACKEND_CPU_SIMD_QUANTIZED_H
#define LAP_BACKEND_CPU_SIMD_QUANTIZED_H

#include "backend/cpu/simd/vector.h"
#include "base/arith.h"
#include "tensor/half.h"

enum { PREFETCH_BYTES = 4096 };

static void quantize(const float *restrict x, size_t strips, lap_strip *restrict out, size_t stride) {
    for (; strips > 0; strips--, x += LAP_STRIP, out += stride) {
        // Magnitudes are ordered as their bits are, with NaN on top, so a NaN reaches the scale.
        int32_t top = 0, sum = 0, first_sum = 0, rounded[LAP_STRIP];
        for (size_t i = 0; i < LAP_STRIP; i++)
            top = LAP_MAX(top, (int32_t)(lap_float_bits(x[i]) & INT32_MAX));
        float largest = lap_float_from_bits((uint32_t)top), inverse = top ? LAP_STRIP_MAX / largest : 0;
        for (size_t i = 0; i < LAP_STRIP; i++) rounded[i] = (int16_t)lap_float_bits(x[i] * inverse + ROUNDER);
        for (size_t i = 0; i < LAP_STRIP; i++) out->high[i] = (int8_t)(rounded[i] >> LAP_DIGIT_BITS);
        for (size_t i = 0; i < LAP_STRIP; i++) out->low[i] = (int8_t)(rounded[i] & INT8_MAX);
        for (size_t i = 0; i < LAP_STRIP; i++) sum += rounded[i];
        for (size_t i = 0; i < LAP_STRIP / 2; i++) first_sum += rounded[i];
        out->scale = largest / LAP_STRIP_MAX;
        out->sum = (float)sum;
        out->half_sum[0] = (float)first_sum;
        out->half_sum[1] = (float)(sum - first_sum);
    }
}

// What a panel's block holds before its strips.
typedef struct block_head {
    floats scale, offset;
    const uint8_t *factors, *strips;
} block_head;

// 32 weights of each row of a panel: weight = step * code + base, where each half may have its own two.
typedef struct weight_strip {
    words quads[LAP_STRIP_QUADS];
    floats step[2], base[2];
} weight_strip;

INLINE bool fills_byte(lap_block_format format) {
    return format.bits == 8 || format.levels;
}

// Signed codes have no zero.
INLINE bool is_signed(lap_block_format format) {
    return SIGNED_CODES && fills_byte(format);
}

INLINE size_t block_strips(lap_block_format format) {
    return lap_factor_words(format.scaling) ? LAP_BLOCK_MAX / LAP_STRIP : 1;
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
    head.strips = head.factors + lap_factor_words(format.scaling) * sizeof(words);
    return head;
}

INLINE const uint8_t *strip_codes(lap_block_format format, const block_head *head, size_t strip) {
    return head->strips + strip * format.bits * sizeof(words);
}

INLINE words unpack_quad(lap_block_format format, const uint8_t *codes, size_t quad) {
    if (format.bits == 8) return word_at(codes, quad) ^ (SIGNED_CODES ? 0x80808080 : 0);
    size_t low_bits = lap_low_bits(format.bits);
    words low = word_at(codes, quad % low_bits) >> (quad / low_bits * low_bits) & lap_byte_mask(low_bits);
    if (format.levels) return look_up(lap_iq4_levels, low) ^ (SIGNED_CODES ? 0 : 0x80808080);
    if (format.bits == low_bits) return low;
    words high = word_at(codes, lap_high_word(format.bits, quad));
    size_t shift = lap_high_shift(format.bits, quad);
    high = shift < low_bits ? high << (low_bits - shift) : high >> (shift - low_bits);
    return low | (high & lap_byte_mask(format.bits - low_bits) << low_bits);
}

// Whether the halves of a strip differ in their factors.
INLINE bool scales_halves(lap_block_format format) {
    return format.scaling == LAP_SUB_SCALE || format.scaling == LAP_NIBBLE_SCALE_OFFSET;
}

INLINE floats signed_byte(words bytes, uint32_t index) {
    return to_floats((ints)(bytes << (24 - 8 * index)) >> 24);
}

INLINE floats nibble(words nibbles, uint32_t index) {
    return to_floats((ints)(nibbles >> 4 * index & 15));
}

INLINE void unpack_strip(lap_block_format format, const block_head *head, size_t strip, weight_strip *w) {
    UNROLLED for (size_t q = 0; q < LAP_STRIP_QUADS; q++) w->quads[q] =
        unpack_quad(format, strip_codes(format, head, strip), q);
    floats offset[2] = {head->offset, head->offset};
    w->step[0] = w->step[1] = head->scale;
    if (scales_halves(format)) {
        words pair = word_at(head->factors, strip / 2) >> (uint32_t)(strip % 2 * 16);
        UNROLLED for (uint32_t half = 0; half < 2; half++) {
            w->step[half] *=
                format.scaling == LAP_SUB_SCALE ? signed_byte(pair, half) : nibble(pair, 2 * half);
            offset[half] *= nibble(pair, 2 * half + 1);
        }
    } else if (format.scaling == LAP_STRIP_SCALE) {
        w->step[0] = w->step[1] *= signed_byte(word_at(head->factors, strip / 4), strip % 4);
    } else if (format.scaling == LAP_SUB_SCALE_OFFSET) {
        uint32_t shift = (uint32_t)(4 * strip);
        words high = word_at(head->factors, 2) >> shift;
        w->step[0] = w->step[1] *=
            to_floats((ints)((word_at(head->factors, 0) >> shift & 15) | (high & 3) << 4));
        offset[0] = offset[1] *=
            to_floats((ints)((word_at(head->factors, 1) >> shift & 15) | (high & 12) << 2));
    }
    float zero = is_signed(format) ? 0 : fills_byte(format) ? 128 : format.zero;
    UNROLLED for (size_t half = 0; half < 2; half++) w->base[half] =
        lap_scaling_has_offset(format.scaling) ? offset[half] : w->step[half] * -zero;
}

INLINE ints dot_digits(lap_block_format format, const weight_strip *w, const int8_t *x, size_t first,
                       size_t count) {
    // Each quad adds two products of a code and up to 127 to a 16-bit sum.
    size_t safe_run = !NARROW_SUMS        ? count
                      : is_signed(format) ? 1
                                          : LAP_MIN(count, (size_t)128 >> format.bits);
    ints total = {0};
    partial_sums sums = {0};
    UNROLLED for (size_t i = 0; i < count; i++) {
        sums = multiply_quad(sums, w->quads[first + i], is_signed(format), x, first + i);
        if ((i + 1) % safe_run) continue;
        total += widen(sums);
        sums = (partial_sums){0};
    }
    return total;
}

INLINE floats dot_quads(lap_block_format format, const weight_strip *w, const lap_strip *x, size_t first,
                        size_t count) {
    words high = (words)dot_digits(format, w, x->high, first, count) << LAP_DIGIT_BITS;
    return to_floats((ints)high + dot_digits(format, w, x->low, first, count));
}

// Without the activations' scale.
INLINE floats dot_strip(lap_block_format format, const weight_strip *w, const lap_strip *x) {
    if (scales_halves(format))
        return w->base[0] * x->half_sum[0] + w->base[1] * x->half_sum[1] +
               w->step[0] * dot_quads(format, w, x, 0, LAP_STRIP_QUADS / 2) +
               w->step[1] * dot_quads(format, w, x, LAP_STRIP_QUADS / 2, LAP_STRIP_QUADS / 2);
    floats dot = dot_quads(format, w, x, 0, LAP_STRIP_QUADS);
    return is_signed(format) ? w->step[0] * dot : w->step[0] * dot + w->base[0] * x->sum;
}

// A strip is unpacked once, stays in registers, and meets every token.
INLINE void multiply_tokens(lap_block_format format, const uint8_t *panel, size_t strips, const lap_strip *x,
                            size_t tokens, float *restrict out) {
    for (size_t t = 0; t < tokens; t++) store_floats(out + t * LAP_TILE_ROWS, splat(0));
    for (size_t done = 0; done < strips; done += block_strips(format)) {
        block_head head = read_head(format, panel);
        for (size_t strip = 0; strip < block_strips(format); strip++) {
            UNROLLED for (size_t at = 0; at <= format.bits * sizeof(words); at += LAP_CACHE_LINE)
                __builtin_prefetch(strip_codes(format, &head, strip) + PREFETCH_BYTES + at);
            weight_strip w;
            unpack_strip(format, &head, strip, &w);
            for (float *sums = out; sums < out + tokens * LAP_TILE_ROWS; sums += LAP_TILE_ROWS, x++)
                store_floats(sums, load_floats(sums) + dot_strip(format, &w, x) * x->scale);
        }
        panel = strip_codes(format, &head, block_strips(format));
    }
}

INLINE void multiply_format(lap_block_format format, const void *panel, size_t strips, const lap_strip *x,
                            size_t tokens, float *out) {
    if (tokens == 1)
        multiply_tokens(format, panel, strips, x, 1, out);
    else
        multiply_tokens(format, panel, strips, x, tokens, out);
}

// A loop for each width of code and kind of scaling that some type has.
static void multiply_panel(lap_type type, const void *panel, size_t strips, const lap_strip *x, size_t tokens,
                           float *out) {
    const lap_block_format f = lap_block_formats[type];
#define SPECIALISE(bits_, levels_, scaling_)                                   \
    if (f.bits == (bits_) && f.levels == (levels_) && f.scaling == (scaling_)) \
    multiply_format((lap_block_format){bits_, f.zero, levels_, scaling_}, panel, strips, x, tokens, out)
    SPECIALISE(4, false, LAP_SCALE);
    SPECIALISE(5, false, LAP_SCALE);
    SPECIALISE(8, false, LAP_SCALE);
    SPECIALISE(4, true, LAP_SCALE);
    SPECIALISE(4, false, LAP_SCALE_OFFSET);
    SPECIALISE(5, false, LAP_SCALE_OFFSET);
    SPECIALISE(6, false, LAP_SUB_SCALE);
    SPECIALISE(4, false, LAP_SUB_SCALE_OFFSET);
    SPECIALISE(5, false, LAP_SUB_SCALE_OFFSET);
    SPECIALISE(2, false, LAP_NIBBLE_SCALE_OFFSET);
    SPECIALISE(3, false, LAP_SUB_SCALE);
    SPECIALISE(4, true, LAP_STRIP_SCALE);
#undef SPECIALISE
}

static void decode_panel_row(lap_type type, const void *panel, size_t strips, size_t lane, float *out) {
    const lap_block_format format = lap_block_formats[type];
    for (size_t done = 0; done < strips; done += block_strips(format)) {
        block_head head = read_head(format, panel);
        for (size_t strip = 0; strip < block_strips(format); strip++) {
            weight_strip w;
            unpack_strip(format, &head, strip, &w);
            for (size_t i = 0; i < LAP_STRIP; i++) {
                uint8_t byte = (uint8_t)(w.quads[i / 4][lane] >> i % 4 * 8);
                float code = is_signed(format) ? (float)(int8_t)byte : (float)byte;
                size_t half = i / (LAP_STRIP / 2);
                *out++ = w.step[half][lane] * code + w.base[half][lane];
            }
        }
        panel = strip_codes(format, &head, block_strips(format));
    }
}

#endif
