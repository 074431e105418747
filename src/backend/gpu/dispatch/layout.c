#include "backend/gpu/dispatch/layout.h"

#include <string.h>

#include "base/arith.h"
#include "tensor/block.h"
#include "tensor/half.h"

enum { UNIT = 16 }; // bytes; planes are measured in these

// Repacking is most of a model's loading, so its loop is specialised for each width of code.
#define INLINE static inline __attribute__((always_inline))
#ifdef __clang__
#define SHUFFLE __builtin_shufflevector
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (words){__VA_ARGS__})
#endif

static size_t columns_of(const lap_tensor *matrix) {
    return (size_t)matrix->shape.size[1];
}

static uint32_t low_bits(uint32_t bits) {
    return bits < 4 ? 2 : 4;
}

// Adds a plane to a quad, and gives its start.
static uint32_t append(uint32_t *end, size_t bytes) {
    uint32_t start = *end;
    *end += (uint32_t)lap_div_up(bytes, UNIT);
    return start;
}

struct lap_planes lap_layout_planes(const lap_tensor *matrix) {
    struct lap_planes planes = {0};
    size_t columns = lap_round_up(columns_of(matrix), LAP_TILE_COLUMNS), weights = LAP_QUAD_ROWS * columns;
    if (!lap_type_is_quantized(matrix->type)) {
        append(&planes.stride, lap_type_bytes(matrix->type, weights));
        return planes;
    }
    const lap_block_format *format = &lap_block_formats[matrix->type];
    size_t blocks = weights / lap_types[matrix->type].block_elements;
    append(&planes.stride, weights * low_bits(format->bits) / 8);
    planes.high = append(&planes.stride, weights * (format->bits - low_bits(format->bits)) / 8);
    planes.scale = append(&planes.stride, blocks * (lap_scaling_has_offset(format->scaling) ? 4 : 2));
    if (format->scaling == LAP_SUB_SCALE_OFFSET) {
        planes.sub = append(&planes.stride, weights / 32);
        planes.sub_low = append(&planes.stride, weights / 64);
    } else {
        planes.sub = append(&planes.stride, blocks * lap_factor_bytes(format->scaling));
    }
    return planes;
}

size_t lap_layout_quad_bytes(const lap_tensor *matrix) {
    return (size_t)lap_layout_planes(matrix).stride * UNIT;
}

size_t lap_layout_bytes(const lap_tensor *matrix) {
    return lap_div_up((size_t)matrix->shape.size[0], LAP_QUAD_ROWS) * lap_layout_quad_bytes(matrix);
}

enum { SIGN = 0x8000, INFINITE = 0x7c00, MANTISSA_BITS = 10, LEADING_ONE = 1 << MANTISSA_BITS }; // of an f16

typedef struct prescaler {
    int shift;
    int32_t largest; // of the finite magnitudes so far, as bits
} prescaler;

// Free of branches, so that a loop over it is vectorized.
INLINE uint16_t prescale(prescaler *p, uint16_t half) {
    int32_t magnitude = half & ~SIGN, finite = -(magnitude < INFINITE);
    // A denormal counts in units of 2^-24, and converting that count finds its leading one.
    int32_t count = magnitude << p->shift, stays_denormal = -(count < LEADING_ONE);
    int32_t normalized = (int32_t)(lap_float_bits((float)count) >> 13) - ((127 - 15 + 24) << MANTISSA_BITS);
    int32_t small = (count & stays_denormal) | (normalized & ~stays_denormal);
    int32_t large = magnitude + (p->shift << MANTISSA_BITS & finite), denormal = -(magnitude < LEADING_ONE);
    p->largest = LAP_MAX(p->largest, magnitude & finite);
    return (uint16_t)((half & SIGN) | (small & denormal) | (large & ~denormal));
}

// Where the next bytes of each plane go.
typedef struct writer {
    uint8_t *low, *high, *scale, *sub, *sub_low;
    prescaler prescaler;
} writer;

// Sixteen codes of a row, which are two tiles, in the extension that GCC and Clang share.
typedef uint32_t words __attribute__((vector_size(16)));

INLINE void put(uint8_t **plane, const void *data, size_t bytes) {
    memcpy(*plane, data, bytes);
    *plane += bytes;
}

INLINE void put_words(uint8_t **plane, words four) {
    put(plane, &four, sizeof four);
}

// Interleaves one or two bits of the rows' codes, from bit `first` on.
INLINE void put_bits(uint8_t **plane, const words *rows, uint32_t first, uint32_t count) {
    words bits = {0};
    for (int row = 0; row < LAP_QUAD_ROWS; row++)
        bits |= (rows[row] >> first & (2 * count - 1) * 0x01010101U) << 2 * row;
    if (count == 2) put_words(plane, bits);
    if (count == 1)
        put(plane, (uint32_t[]){bits[0] | bits[1] << 1, bits[2] | bits[3] << 1}, 2 * sizeof(uint32_t));
}

INLINE void put_tiles(writer *out, const lap_block *blocks, size_t column, uint32_t bits) {
    words rows[LAP_QUAD_ROWS];
    for (int row = 0; row < LAP_QUAD_ROWS; row++) memcpy(&rows[row], &blocks[row].code[column], sizeof *rows);
    if (bits < 4) put_bits(&out->low, rows, 0, 2);
    if (bits != 8 && bits != low_bits(bits))
        put_bits(&out->high, rows, low_bits(bits), bits - low_bits(bits));
    if (bits < 4) return;
    words a = SHUFFLE(rows[0], rows[1], 0, 4, 1, 5), b = SHUFFLE(rows[2], rows[3], 0, 4, 1, 5);
    words c = SHUFFLE(rows[0], rows[1], 2, 6, 3, 7), d = SHUFFLE(rows[2], rows[3], 2, 6, 3, 7);
    words sides[] = {SHUFFLE(a, b, 0, 1, 4, 5), SHUFFLE(a, b, 2, 3, 6, 7), SHUFFLE(c, d, 0, 1, 4, 5),
                     SHUFFLE(c, d, 2, 3, 6, 7)};
    for (const words *side = sides; side < sides + LAP_COUNT(sides); side += 2) {
        put_words(&out->low, bits == 8 ? side[0] : (side[0] & 0x0f0f0f0fU) | (side[1] & 0x0f0f0f0fU) << 4);
        if (bits == 8) put_words(&out->high, side[1]);
    }
}

INLINE void put_half(writer *out, uint16_t half) {
    half = prescale(&out->prescaler, half);
    put(&out->scale, &half, sizeof half);
}

INLINE void put_scales(writer *out, const lap_block *blocks, lap_scaling scaling) {
    for (int row = 0; row < LAP_QUAD_ROWS; row++) put_half(out, blocks[row].scale);
    if (lap_scaling_has_offset(scaling))
        for (int row = 0; row < LAP_QUAD_ROWS; row++) put_half(out, blocks[row].offset);
    uint8_t bias = lap_scaling_has_offset(scaling) ? 0 : 128;
    for (size_t i = 0; scaling != LAP_SUB_SCALE_OFFSET && i < lap_factor_bytes(scaling); i++)
        for (int row = 0; row < LAP_QUAD_ROWS; row++)
            *out->sub++ = lap_factor_byte(&blocks[row], scaling, i) ^ bias;

    for (int s = 0; scaling == LAP_SUB_SCALE_OFFSET && s < LAP_BLOCK_MAX / 16; s += 2)
        for (int row = 0; row < LAP_QUAD_ROWS; row++) {
            const int8_t *scale = &blocks[row].sub_scale[s], *offset = &blocks[row].sub_offset[s];
            *out->sub++ = (uint8_t)(*scale | (*offset & 0x30) << 2);
            if (s % 4 == 0) *out->sub_low++ = (uint8_t)((offset[0] & 15) | (offset[2] & 15) << 4);
        }
}

INLINE void pack_codes(const lap_tensor *rows, uint32_t bits, prescaler *p, uint8_t *target) {
    const lap_type_info type = lap_types[rows->type];
    lap_scaling scaling = lap_block_formats[rows->type].scaling;
    struct lap_planes planes = lap_layout_planes(rows);
    writer out = {target,
                  target + (size_t)planes.high * UNIT,
                  target + (size_t)planes.scale * UNIT,
                  target + (size_t)planes.sub * UNIT,
                  target + (size_t)planes.sub_low * UNIT,
                  *p};
    lap_block blocks[LAP_QUAD_ROWS] = {0};
    lap_row_span spans[LAP_QUAD_ROWS];
    size_t count = (size_t)rows->shape.size[0];
    for (size_t first = 0; lap_tensor_span(rows, 0, first, spans); first += LAP_SPAN) {
        for (size_t row = 1; row < count; row++) lap_tensor_span(rows, row, first, &spans[row]);
        for (size_t at = 0; at < spans->bytes; at += type.block_bytes) {
            for (size_t row = 0; row < count; row++)
                lap_block_unpack(rows->type, spans[row].data + at, &blocks[row]);
            for (size_t column = 0; column < type.block_elements; column += sizeof(words))
                put_tiles(&out, blocks, column, bits);
            put_scales(&out, blocks, scaling);
        }
    }
    *p = out.prescaler;
}

// The target may be uncached, so it is never read.
static void copy_halves(const lap_tensor *rows, size_t row, prescaler *shared, uint8_t *target) {
    enum { RUN = 64 };
    prescaler p = *shared;
    lap_row_span span;
    for (size_t column = 0; lap_tensor_span(rows, row, column, &span); column += LAP_SPAN)
        for (size_t at = 0; at < span.bytes; at += sizeof(uint16_t[RUN])) {
            uint16_t run[RUN] = {0};
            size_t bytes = LAP_MIN(sizeof run, span.bytes - at);
            memcpy(run, span.data + at, bytes);
            for (int i = 0; i < RUN; i++) run[i] = prescale(&p, run[i]);
            put(&target, run, bytes);
        }
    *shared = p;
}

static void pack_floats(const lap_tensor *rows, prescaler *p, uint8_t *target) {
    size_t row_bytes = lap_type_bytes(rows->type, columns_of(rows));
    size_t padded_bytes = lap_layout_quad_bytes(rows) / LAP_QUAD_ROWS;
    for (size_t row = 0; row < LAP_QUAD_ROWS; row++, target += padded_bytes) {
        size_t bytes = row < (size_t)rows->shape.size[0] ? row_bytes : 0;
        if (bytes && rows->type == LAP_F16) copy_halves(rows, row, p, target);
        if (bytes && rows->type != LAP_F16) lap_tensor_copy_row(rows, row, target);
        memset(target + bytes, 0, padded_bytes - bytes);
    }
}

int lap_layout_usual_shift(const lap_tensor *matrix) {
    return matrix->type == LAP_F16 || lap_type_is_quantized(matrix->type) ? MANTISSA_BITS : 0;
}

int lap_layout_pack_quad(const lap_tensor *matrix, size_t quad, int shift, uint8_t *target) {
    int64_t first = (int64_t)quad * LAP_QUAD_ROWS;
    lap_tensor rows = lap_tensor_rows(matrix, first, LAP_MIN(LAP_QUAD_ROWS, matrix->shape.size[0] - first));
    prescaler p = {.shift = shift};
    switch (lap_block_formats[rows.type].bits) {
    case 2: pack_codes(&rows, 2, &p, target); break;
    case 3: pack_codes(&rows, 3, &p, target); break;
    case 4: pack_codes(&rows, 4, &p, target); break;
    case 5: pack_codes(&rows, 5, &p, target); break;
    case 6: pack_codes(&rows, 6, &p, target); break;
    case 8: pack_codes(&rows, 8, &p, target); break;
    default: pack_floats(&rows, &p, target);
    }
    return (INFINITE - 1 - p.largest) >> MANTISSA_BITS;
}
