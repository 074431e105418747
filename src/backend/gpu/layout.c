#include "backend/gpu/layout.h"

#include <string.h>

#include "base/arith.h"
#include "tensor/block.h"

enum { UNIT = 16 }; // bytes; planes are measured in these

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

// Where the next bytes of each plane go.
typedef struct writer {
    uint8_t *low, *high, *scale, *sub, *sub_low;
} writer;

static void put(uint8_t **plane, const void *data, size_t bytes) {
    memcpy(*plane, data, bytes);
    *plane += bytes;
}

// Adds one or two bits of a row's codes, from bit `first` on, to the words of a tile.
static void add_bits(uint32_t *words, uint32_t left, uint32_t right, uint32_t first, uint32_t count,
                     int row) {
    if (count == 1)
        words[0] |= ((left >> first & 0x01010101U) | (right >> first & 0x01010101U) << 1) << 2 * row;
    if (count != 2) return;
    words[0] |= (left >> first & 0x03030303U) << 2 * row;
    words[1] |= (right >> first & 0x03030303U) << 2 * row;
}

static void put_tile(writer *out, const lap_block *blocks, size_t column, uint32_t bits) {
    uint32_t low[LAP_QUAD_ROWS] = {0}, high[LAP_QUAD_ROWS] = {0}, lows = low_bits(bits);
    for (int row = 0; row < LAP_QUAD_ROWS; row++) {
        uint32_t left, right;
        memcpy(&left, &blocks[row].code[column], sizeof left);
        memcpy(&right, &blocks[row].code[column + 4], sizeof right);
        if (bits >= 4) low[row] = bits == 8 ? left : (left & 0x0f0f0f0fU) | (right & 0x0f0f0f0fU) << 4;
        if (bits == 8) high[row] = right;
        add_bits(low, left, right, 0, lows, row);
        add_bits(high, left, right, lows, bits - lows, row);
    }
    for (uint32_t word = 0; word < lows; word++) put(&out->low, &low[word], sizeof low[0]);
    for (uint32_t word = 0; word < bits - lows; word++) put(&out->high, &high[word], sizeof high[0]);
}

static void put_scales(writer *out, const lap_block *blocks, lap_scaling scaling) {
    for (int row = 0; row < LAP_QUAD_ROWS; row++) put(&out->scale, &blocks[row].scale, sizeof blocks->scale);
    if (lap_scaling_has_offset(scaling))
        for (int row = 0; row < LAP_QUAD_ROWS; row++)
            put(&out->scale, &blocks[row].offset, sizeof blocks->offset);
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

static void pack_codes(const lap_tensor *rows, uint8_t *target) {
    const lap_type_info *type = &lap_types[rows->type];
    const lap_block_format *format = &lap_block_formats[rows->type];
    struct lap_planes planes = lap_layout_planes(rows);
    writer out = {target, target + (size_t)planes.high * UNIT, target + (size_t)planes.scale * UNIT,
                  target + (size_t)planes.sub * UNIT, target + (size_t)planes.sub_low * UNIT};
    lap_block blocks[LAP_QUAD_ROWS] = {0};
    lap_row_span spans[LAP_QUAD_ROWS];
    size_t count = (size_t)rows->shape.size[0];
    for (size_t first = 0; first < columns_of(rows); first += type->block_elements) {
        size_t at = lap_type_bytes(rows->type, first % LAP_SPAN);
        for (size_t row = 0; row < count; row++) {
            if (first % LAP_SPAN == 0) lap_tensor_span(rows, row, first, &spans[row]);
            lap_block_unpack(rows->type, spans[row].data + at, &blocks[row]);
        }
        for (size_t column = 0; column < type->block_elements; column += LAP_TILE_COLUMNS)
            put_tile(&out, blocks, column, format->bits);
        put_scales(&out, blocks, format->scaling);
    }
}

static void pack_floats(const lap_tensor *rows, uint8_t *target) {
    size_t row_bytes = lap_type_bytes(rows->type, columns_of(rows));
    size_t padded_bytes = lap_layout_quad_bytes(rows) / LAP_QUAD_ROWS;
    for (size_t row = 0; row < LAP_QUAD_ROWS; row++, target += padded_bytes) {
        size_t bytes = row < (size_t)rows->shape.size[0] ? row_bytes : 0;
        if (bytes) lap_tensor_copy_row(rows, row, target);
        memset(target + bytes, 0, padded_bytes - bytes);
    }
}

void lap_layout_pack_quad(const lap_tensor *matrix, size_t quad, uint8_t *target) {
    int64_t first = (int64_t)quad * LAP_QUAD_ROWS;
    lap_tensor rows = lap_tensor_rows(matrix, first, LAP_MIN(LAP_QUAD_ROWS, matrix->shape.size[0] - first));
    if (lap_type_is_quantized(rows.type))
        pack_codes(&rows, target);
    else
        pack_floats(&rows, target);
}
