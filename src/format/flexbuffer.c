#include "format/flexbuffer.h"

#include <math.h>
#include <string.h>

// A type's byte has one of these above two bits, which give the width of what an offset points at.
enum { INTEGER = 1, UNSIGNED, FLOAT, MAP = 9, BOOL = 26 };

enum { MAX_KEYS = 1024 };

// A place before the buffer's start wraps around, and so fails as one past its end does.
static uint64_t load(lap_cursor *buffer, uint64_t at, uint64_t width) {
    lap_cursor cursor = lap_cursor_at(buffer->data, buffer->size, at);
    bool valid = width == 1 || width == 2 || width == 4 || width == 8;
    uint64_t value = valid ? lap_take_unsigned(&cursor, (size_t)width) : 0;
    buffer->failed |= cursor.failed || !valid;
    return value;
}

// Offsets point backwards.
static uint64_t follow(lap_cursor *buffer, uint64_t at, uint64_t width) {
    return at - load(buffer, at, width);
}

static double number_of(uint64_t type, uint64_t bits, uint64_t width) {
    uint64_t sign = (uint64_t)1 << (8 * width - 1);
    union {
        uint64_t bits;
        double real;
    } wide = {bits};
    union {
        uint32_t bits;
        float real;
    } single = {(uint32_t)bits};
    switch (type) {
    case INTEGER: return (double)(int64_t)((bits ^ sign) - sign);
    case UNSIGNED:
    case BOOL: return (double)bits;
    case FLOAT: return width == sizeof wide ? wide.real : width == sizeof single ? single.real : NAN;
    default: return NAN;
    }
}

// The buffer ends with its root, the root's type and its width. A map's values are followed by their types,
// and preceded by the offset of its keys, their width and their count.
double lap_flex_number(lap_region buffer, const char *key, double fallback) {
    lap_cursor b = lap_cursor_at(buffer.data, buffer.size, 0);
    uint64_t end = buffer.size, root_width = load(&b, end - 1, 1), root_type = load(&b, end - 2, 1);
    uint64_t values = follow(&b, end - 2 - root_width, root_width), width = 1U << (root_type & 3);
    uint64_t count = load(&b, values - width, width), key_width = load(&b, values - 2 * width, width);
    uint64_t keys = follow(&b, values - 3 * width, width);
    if (root_type >> 2 != MAP || count > MAX_KEYS) return NAN;
    for (uint64_t i = 0; i < count; i++) {
        lap_cursor name = lap_cursor_at(b.data, b.size, follow(&b, keys + i * key_width, key_width));
        const uint8_t *text = lap_take(&name, strlen(key) + 1);
        if (!text || memcmp(text, key, strlen(key) + 1) != 0) continue;
        uint64_t type = load(&b, values + count * width + i, 1), bits = load(&b, values + i * width, width);
        return b.failed ? NAN : number_of(type >> 2, bits, width);
    }
    return b.failed ? NAN : fallback;
}
