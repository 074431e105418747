#include "format/flatbuffer.h"

#include <string.h>

#include "base/cursor.h"

enum {
    OFFSET_BYTES = 4,
    SLOT_BYTES = 2,   // of a vtable's entries
    HEADER_SLOTS = 2, // a vtable starts with its own size and its table's
    ALLOWANCE_PER_BYTE = 16,
    MIN_ALLOWANCE = 1 << 20,
};

static bool require(lap_flat *flat, bool holds) {
    if (!holds) flat->failed = true;
    return !flat->failed;
}

// Position 0 holds the root offset, so everywhere else it can stand for "absent".
static uint64_t load(lap_flat *flat, uint64_t at, size_t width) {
    if (!at) return 0;
    lap_cursor cursor = lap_cursor_at(flat->data, flat->size, at);
    uint64_t value = lap_take_unsigned(&cursor, width);
    return require(flat, !cursor.failed) ? value : 0;
}

static int64_t to_signed(uint64_t bits, size_t width) {
    uint64_t sign = (uint64_t)1 << (8 * width - 1);
    return (int64_t)((bits ^ sign) - sign);
}

static double to_real(uint64_t bits, size_t width) {
    uint32_t low = (uint32_t)bits;
    float single;
    double wide;
    memcpy(&single, &low, sizeof single);
    memcpy(&wide, &bits, sizeof wide);
    return width == sizeof single ? single : wide;
}

static size_t follow(lap_flat *flat, size_t at) {
    uint64_t target = at + load(flat, at, OFFSET_BYTES);
    return require(flat, target < flat->size) ? (size_t)target : 0;
}

static size_t locate(lap_flat_table table, int field) {
    if (!table.at) return 0;
    lap_flat *flat = table.flat;
    int64_t vtable = (int64_t)table.at - to_signed(load(flat, table.at, OFFSET_BYTES), OFFSET_BYTES);
    if (!require(flat, vtable > 0)) return 0;
    uint64_t slot = (uint64_t)(HEADER_SLOTS + field) * SLOT_BYTES;
    if (slot + SLOT_BYTES > load(flat, (uint64_t)vtable, SLOT_BYTES)) return 0;
    size_t offset = (size_t)load(flat, (uint64_t)vtable + slot, SLOT_BYTES);
    return offset ? table.at + offset : 0;
}

static lap_flat_vector find_vector(lap_flat_table table, int field, size_t width) {
    lap_flat *flat = table.flat;
    size_t at = follow(flat, locate(table, field));
    uint64_t count = load(flat, at, OFFSET_BYTES);
    if (!at || !require(flat, at + OFFSET_BYTES + count * width <= flat->size))
        return (lap_flat_vector){.flat = flat, .width = width};
    return (lap_flat_vector){flat, at + OFFSET_BYTES, (size_t)count, width};
}

static size_t element(lap_flat_vector vector, size_t index) {
    return require(vector.flat, index < vector.count) ? vector.at + index * vector.width : 0;
}

lap_flat_table lap_flat_root(lap_flat *flat, const uint8_t *data, size_t size) {
    *flat = (lap_flat){data, size, MIN_ALLOWANCE + (uint64_t)size * ALLOWANCE_PER_BYTE, false};
    lap_cursor cursor = lap_cursor_at(data, size, 0);
    size_t at = lap_take_u32(&cursor);
    return (lap_flat_table){flat, require(flat, at > 0 && at < size) ? at : 0};
}

bool lap_flat_has(lap_flat_table table, int field) {
    return locate(table, field) != 0;
}

uint64_t lap_flat_unsigned(lap_flat_table table, int field, size_t width) {
    return load(table.flat, locate(table, field), width);
}

int64_t lap_flat_signed(lap_flat_table table, int field, size_t width) {
    return to_signed(lap_flat_unsigned(table, field, width), width);
}

double lap_flat_real(lap_flat_table table, int field, size_t width) {
    return to_real(lap_flat_unsigned(table, field, width), width);
}

lap_flat_table lap_flat_child(lap_flat_table table, int field) {
    return (lap_flat_table){table.flat, follow(table.flat, locate(table, field))};
}

const char *lap_flat_text(lap_flat_table table, int field) {
    lap_flat *flat = table.flat;
    lap_flat_vector text = lap_flat_numbers(table, field, 1);
    size_t end = text.at + text.count;
    return text.at && require(flat, end < flat->size && !flat->data[end]) ? (const char *)flat->data + text.at
                                                                          : "";
}

lap_region lap_flat_bytes(lap_flat_table table, int field) {
    lap_flat_vector bytes = find_vector(table, field, 1);
    return (lap_region){table.flat->data + bytes.at, bytes.count};
}

lap_flat_vector lap_flat_numbers(lap_flat_table table, int field, size_t width) {
    lap_flat_vector vector = find_vector(table, field, width);
    uint64_t bytes = (uint64_t)vector.count * width;
    if (!require(table.flat, bytes <= table.flat->allowance))
        return (lap_flat_vector){.flat = table.flat, .width = width};
    table.flat->allowance -= bytes;
    return vector;
}

lap_flat_vector lap_flat_tables(lap_flat_table table, int field) {
    return lap_flat_numbers(table, field, OFFSET_BYTES);
}

uint64_t lap_flat_unsigned_at(lap_flat_vector vector, size_t index) {
    return load(vector.flat, element(vector, index), vector.width);
}

int64_t lap_flat_signed_at(lap_flat_vector vector, size_t index) {
    return to_signed(lap_flat_unsigned_at(vector, index), vector.width);
}

double lap_flat_real_at(lap_flat_vector vector, size_t index) {
    return to_real(lap_flat_unsigned_at(vector, index), vector.width);
}

lap_flat_table lap_flat_table_at(lap_flat_vector vector, size_t index) {
    return (lap_flat_table){vector.flat, follow(vector.flat, element(vector, index))};
}
