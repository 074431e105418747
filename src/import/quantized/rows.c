#include "import/quantized/rows.h"

#include <math.h>

#include "base/arith.h"
#include "base/file.h"
#include "import/dtype.h"
#include "tensor/block.h"
#include "tensor/half.h"

// From here up, an f16 has all its 11 bits.
#define SMALLEST_NORMAL_F16 0x1p-14F

enum { BLOCK = 32, SIGN_BIT = 128 };

static const uint8_t *address(const lap_plane *plane, size_t row, size_t column) {
    return plane->data + row * plane->row_step + column * plane->step;
}

static float number_at(const lap_plane *plane, size_t row, size_t column) {
    if (!plane->data) return 0;
    union {
        float real;
        int32_t integer;
    } number;
    if (plane->dtype == LAP_DTYPE_F32) return *(const float *)address(plane, row, column);
    lap_dtype_load(plane->dtype, address(plane, row, column), &number, 1);
    return lap_dtype_type(plane->dtype) == LAP_F32 ? number.real : (float)number.integer;
}

// Signed bytes are made unsigned, as a lap_block has them, and so get a zero of their own.
static uint8_t sign_flip(const lap_weight *w) {
    return w->bits == 8 && w->elements.dtype == LAP_DTYPE_I8 ? SIGN_BIT : 0;
}

static float zero_at(const lap_weight *w, size_t row, size_t group) {
    return (float)(w->zero + sign_flip(w)) + number_at(&w->zero_points, row, group);
}

static uint8_t code_at(const lap_weight *w, size_t row, size_t column) {
    size_t bit = column * w->bits, shift = w->high_first ? 8 - w->bits - bit % 8 : bit % 8;
    return (*address(&w->elements, row, bit / 8) >> shift & ((1 << w->bits) - 1)) ^ sign_flip(w);
}

// The first two branches are what language models have, in loops that compilers vectorise.
static void read_codes(const lap_weight *w, size_t row, size_t column, uint8_t *restrict code) {
    const uint8_t *restrict bytes = address(&w->elements, row, column * w->bits / 8);
    if (w->bits == 4 && w->elements.step == 1) {
        const int even = w->high_first ? 4 : 0, odd = 4 - even;
        for (size_t i = 0; i < BLOCK / 2; i++) {
            code[2 * i] = bytes[i] >> even & 15;
            code[2 * i + 1] = bytes[i] >> odd & 15;
        }
    } else if (w->bits == 8 && w->elements.step == 1) {
        const uint8_t flip = sign_flip(w);
        for (size_t i = 0; i < BLOCK; i++) code[i] = bytes[i] ^ flip;
    } else {
        for (size_t i = 0; i < BLOCK; i++) code[i] = code_at(w, row, column + i);
    }
}

static void read_block(const lap_weight *w, size_t row, size_t column, uint8_t *target) {
    size_t group = column / w->group;
    lap_block block;
    block.scale = lap_f16_from_float(number_at(&w->scales, row, group));
    if (w->type == LAP_Q4_1)
        block.offset = lap_f16_from_float(-zero_at(w, row, group) * lap_f16_to_float(block.scale));
    read_codes(w, row, column, block.code);
    if (w->bits == 2 && w->type == LAP_Q4_0) // centres them
        for (size_t i = 0; i < BLOCK; i++) block.code[i] += lap_block_formats[LAP_Q4_0].zero - 2;
    lap_block_pack(w->type, &block, target);
}

static void read_floats(const lap_weight *w, size_t row, size_t column, size_t count, float *target) {
    if (!w->scales.data) {
        for (size_t i = 0; i < count; i++) target[i] = number_at(&w->elements, row, column + i);
        return;
    }
    for (size_t end = column + count; column < end;) {
        size_t group = column / w->group;
        float scale = number_at(&w->scales, row, group), zero = zero_at(w, row, group);
        for (; column < LAP_MIN(end, (group + 1) * w->group); column++)
            *target++ = ((float)code_at(w, row, column) - zero) * scale;
    }
}

static void read_span(const lap_row_source *source, size_t row, size_t column, size_t count, void *target) {
    const lap_weight *w = (const lap_weight *)source;
    if (w->keeps_codes) {
        for (size_t i = 0; i < count; i += BLOCK)
            read_block(w, row, column + i, (uint8_t *)target + lap_type_bytes(w->type, i));
    } else {
        float floats[LAP_SPAN];
        read_floats(w, row, column, count, floats);
        lap_type_encode(w->type, floats, target, count);
    }
}

// Of a transposed plane this drops nearly all, and the next rows map only their own part again.
static void release_plane(const lap_plane *plane, size_t rows, size_t columns) {
    if (plane->mapped && rows)
        lap_file_release(plane->data, (size_t)(address(plane, rows - 1, columns - 1) - plane->data));
}

static void release_scales(const lap_weight *w, size_t rows) {
    release_plane(&w->scales, rows, lap_div_up(w->columns, w->group));
    release_plane(&w->zero_points, rows, lap_div_up(w->columns, w->group));
}

static void release_rows(const lap_row_source *source, size_t rows) {
    const lap_weight *w = (const lap_weight *)source;
    release_plane(&w->elements, rows, lap_div_up(w->columns * w->bits, 8));
    release_scales(w, rows);
}

const lap_row_source lap_weight_source = {read_span, release_rows};

typedef struct survey {
    float scale, offset; // the largest magnitudes
    bool centred;        // every zero is the middle code
    bool finite;
} survey;

static survey survey_scales(const lap_weight *w) {
    survey s = {.centred = true, .finite = true};
    const float middle = (float)(1 << (w->bits - 1));
    const size_t groups = lap_div_up(w->columns, w->group);
    for (size_t row = 0; row < w->rows; row++)
        for (size_t group = 0; group < groups; group++) {
            float scale = fabsf(number_at(&w->scales, row, group)), zero = zero_at(w, row, group);
            s.scale = LAP_MAX(s.scale, scale);
            s.offset = LAP_MAX(s.offset, fabsf(zero) * scale);
            s.centred &= zero == middle;
            s.finite &= isfinite(zero * scale) != 0;
        }
    release_scales(w, w->rows);
    return s;
}

lap_type lap_weight_block_type(const lap_weight *weight) {
    if (weight->columns % BLOCK || weight->group % BLOCK) return LAP_F32;
    // Smaller scales than the largest may be subnormal, since they are then off by no more than it is.
    survey s = survey_scales(weight);
    if (!s.finite || s.scale < SMALLEST_NORMAL_F16 || s.scale > LAP_F16_MAX) return LAP_F32;
    if (weight->bits == 8) return s.centred ? LAP_Q8_0 : LAP_F32;
    return s.centred ? LAP_Q4_0 : s.offset <= LAP_F16_MAX / 2 ? LAP_Q4_1 : LAP_F32;
}
