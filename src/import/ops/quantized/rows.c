#include "import/ops/quantized/rows.h"

#include <math.h>

#include "base/arith.h"
#include "import/core/dtype.h"
#include "os/file.h"
#include "tensor/block.h"
#include "tensor/half.h"

// From here up, an f16 has all its 11 bits.
#define SMALLEST_NORMAL_F16 0x1p-14F

enum { BLOCK = 32, SIGN_BIT = 128, NIBBLE_MAX = 15, SURVEYED_ROWS = 1024 };

static const uint8_t *address(const lap_stored_plane *plane, size_t row, size_t column) {
    return plane->data + row * plane->row_stride + column * plane->stride;
}

float lap_plane_number(const lap_stored_plane *plane, size_t row, size_t column) {
    if (!plane->data) return 0;
    if (plane->dtype == LAP_DTYPE_F32)
        return (float)lap_element_load(LAP_F32, address(plane, row, column), 0).f;
    lap_scalar number = lap_dtype_element(plane->dtype, address(plane, row, column));
    return lap_type_is_integer(lap_dtype_type(plane->dtype)) ? (float)number.i : (float)number.f;
}

// Signed bytes are made unsigned, as a lap_block has them, and so get a zero of their own.
static uint8_t sign_flip(const lap_stored_weight *w) {
    return w->bits == 8 && w->elements.dtype == LAP_DTYPE_I8 ? SIGN_BIT : 0;
}

// How one group is dequantized: weight = (code - zero) * scale + offset.
typedef struct group_params {
    float zero, scale, offset;
} group_params;

static group_params group_at(const lap_stored_weight *w, size_t row, size_t group) {
    group_params result = {(float)(w->zero + sign_flip(w)), lap_plane_number(&w->scales, row, group), 0};
    *(w->adds_zero_points ? &result.offset : &result.zero) += lap_plane_number(&w->zero_points, row, group);
    return result;
}

static uint8_t code_at(const lap_stored_weight *w, size_t row, size_t column) {
    size_t bit = column * w->bits, shift = w->high_first ? 8 - w->bits - bit % 8 : bit % 8;
    return (*address(&w->elements, row, bit / 8) >> shift & ((1 << w->bits) - 1)) ^ sign_flip(w);
}

// The first two branches are what language models have, in loops that compilers vectorise.
static void read_codes(const lap_stored_weight *w, size_t row, size_t column, uint8_t *restrict code) {
    const uint8_t *restrict bytes = address(&w->elements, row, column * w->bits / 8);
    if (w->bits == 4 && w->elements.stride == 1) {
        const int even = w->high_first ? 4 : 0, odd = 4 - even;
        for (size_t i = 0; i < BLOCK / 2; i++) {
            code[2 * i] = bytes[i] >> even & 15;
            code[2 * i + 1] = bytes[i] >> odd & 15;
        }
    } else if (w->bits == 8 && w->elements.stride == 1) {
        const uint8_t flip = sign_flip(w);
        for (size_t i = 0; i < BLOCK; i++) code[i] = bytes[i] ^ flip;
    } else {
        for (size_t i = 0; i < BLOCK; i++) code[i] = code_at(w, row, column + i);
    }
}

static void read_block(const lap_stored_weight *w, size_t row, size_t column, uint8_t *target) {
    group_params group = group_at(w, row, column / w->group);
    lap_block block;
    block.scale = lap_f16_from_float(group.scale);
    if (w->type == LAP_Q4_1)
        block.offset =
            lap_f16_from_float(group.offset - (group.zero + (float)w->shift) * lap_f16_to_float(block.scale));
    read_codes(w, row, column, block.code);
    for (size_t i = 0; i < BLOCK; i++) block.code[i] += (uint8_t)w->shift;
    lap_block_pack(w->type, &block, target);
}

static void read_floats(const lap_stored_weight *w, size_t row, size_t column, size_t count, float *target) {
    if (!w->scales.data) {
        for (size_t i = 0; i < count; i++) target[i] = lap_plane_number(&w->elements, row, column + i);
        return;
    }
    for (size_t end = column + count; column < end;) {
        size_t index = column / w->group;
        group_params group = group_at(w, row, index);
        for (; column < LAP_MIN(end, (index + 1) * w->group); column++)
            *target++ = ((float)code_at(w, row, column) - group.zero) * group.scale + group.offset;
    }
}

static void read_span(const lap_row_source *source, size_t row, size_t column, size_t count, void *target) {
    const lap_stored_weight *w = (const lap_stored_weight *)source;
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
static void release_plane(const lap_stored_plane *plane, size_t rows, size_t columns) {
    if (plane->mapped && rows)
        lap_file_release(plane->data, (size_t)(address(plane, rows - 1, columns - 1) - plane->data));
}

static void release_scales(const lap_stored_weight *w, size_t rows) {
    release_plane(&w->scales, rows, lap_div_up(w->columns, w->group));
    release_plane(&w->zero_points, rows, lap_div_up(w->columns, w->group));
}

static void release_rows(const lap_row_source *source, size_t rows) {
    const lap_stored_weight *w = (const lap_stored_weight *)source;
    release_plane(&w->elements, rows, lap_div_up(w->columns * w->bits, 8));
    release_scales(w, rows);
}

const lap_row_source lap_weight_source = {read_span, release_rows};

typedef struct survey {
    float scale, extent; // the largest magnitudes of a scale, and of the weight that any code could stand for
    float zero;          // NaN unless all groups have the same, and no offset
    int lowest, highest; // codes
} survey;

static void survey_scales(const lap_stored_weight *w, survey *s) {
    const size_t groups = lap_div_up(w->columns, w->group);
    s->zero = group_at(w, 0, 0).zero;
    for (size_t row = 0; row < w->rows; row++)
        for (size_t i = 0; i < groups; i++) {
            group_params group = group_at(w, row, i);
            float distance =
                LAP_MAX(fabsf((float)s->lowest - group.zero), fabsf((float)s->highest - group.zero));
            float extent = distance * fabsf(group.scale) + fabsf(group.offset);
            s->scale = LAP_MAX(s->scale, fabsf(group.scale));
            s->extent = isnan(extent) ? INFINITY : LAP_MAX(s->extent, extent);
            if (group.zero != s->zero || group.offset != 0) s->zero = NAN;
        }
    release_scales(w, w->rows);
}

// Portable exports give each 4-bit code a byte.
static void survey_codes(const lap_stored_weight *w, survey *s) {
    uint8_t lowest = UINT8_MAX, highest = 0, code[BLOCK];
    for (size_t row = 0; row < w->rows && highest - lowest <= NIBBLE_MAX; row++) {
        for (size_t column = 0; column < w->columns; column += BLOCK) {
            read_codes(w, row, column, code);
            for (size_t i = 0; i < BLOCK; i++) {
                lowest = LAP_MIN(lowest, code[i]);
                highest = LAP_MAX(highest, code[i]);
            }
        }
        if ((row + 1) % SURVEYED_ROWS == 0 || row + 1 == w->rows)
            release_plane(&w->elements, row + 1, w->columns);
    }
    if (highest - lowest > NIBBLE_MAX) return;
    s->lowest = lowest;
    s->highest = highest;
}

static bool try_type(lap_stored_weight *w, const survey *s, lap_type type, float shift) {
    float most = (float)((1 << lap_block_formats[type].bits) - 1);
    if (!((float)s->lowest + shift >= 0 && (float)s->highest + shift <= most && shift == truncf(shift)))
        return false;
    w->type = type;
    w->shift = (int32_t)shift;
    return true;
}

void lap_weight_keep_codes(lap_stored_weight *weight) {
    if (weight->columns % BLOCK || weight->group % BLOCK) return;
    survey s = {.highest = (1 << weight->bits) - 1};
    if (weight->bits == 8) survey_codes(weight, &s);
    survey_scales(weight, &s);
    // Smaller scales than the largest may be subnormal, since they are then off by no more than it is.
    if (s.scale < SMALLEST_NORMAL_F16 || LAP_MAX(s.scale, s.extent) > LAP_F16_MAX) return;
    weight->keeps_codes = try_type(weight, &s, LAP_Q4_0, (float)lap_block_formats[LAP_Q4_0].zero - s.zero) ||
                          try_type(weight, &s, LAP_Q4_1, (float)-s.lowest) ||
                          try_type(weight, &s, LAP_Q8_0, (float)lap_block_formats[LAP_Q8_0].zero - s.zero);
}
