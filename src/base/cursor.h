// Reads little-endian data without leaving it. A read past the end gives zero or NULL and sets `failed`, as
// do all later ones, so a parser may read a whole record and then check once.
#ifndef LAP_BASE_CURSOR_H
#define LAP_BASE_CURSOR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Bytes that someone else owns.
typedef struct lap_region {
    const uint8_t *data;
    size_t size;
} lap_region;

typedef struct lap_cursor {
    const uint8_t *data;
    size_t size, at;
    bool failed;
} lap_cursor;

static inline lap_cursor lap_cursor_at(const uint8_t *data, size_t size, uint64_t at) {
    return (lap_cursor){data, size, at <= size ? (size_t)at : size, at > size};
}

static inline size_t lap_cursor_left(const lap_cursor *cursor) {
    return cursor->failed ? 0 : cursor->size - cursor->at;
}

// Steps over `count` bytes, and gives the first.
static inline const uint8_t *lap_take(lap_cursor *cursor, uint64_t count) {
    if (count > lap_cursor_left(cursor)) cursor->failed = true;
    if (cursor->failed) return NULL;
    cursor->at += (size_t)count;
    return cursor->data + cursor->at - count;
}

// An integer of up to 8 bytes.
static inline uint64_t lap_take_unsigned(lap_cursor *cursor, size_t width) {
    const uint8_t *bytes = lap_take(cursor, width);
    uint64_t value = 0;
    for (size_t i = 0; bytes && i < width; i++) value |= (uint64_t)bytes[i] << 8 * i;
    return value;
}

static inline int64_t lap_take_signed(lap_cursor *cursor, size_t width) {
    uint64_t sign = width ? (uint64_t)1 << (8 * width - 1) : 0;
    return (int64_t)((lap_take_unsigned(cursor, width) ^ sign) - sign);
}

static inline uint8_t lap_take_u8(lap_cursor *cursor) {
    return (uint8_t)lap_take_unsigned(cursor, 1);
}

static inline uint16_t lap_take_u16(lap_cursor *cursor) {
    return (uint16_t)lap_take_unsigned(cursor, 2);
}

static inline uint32_t lap_take_u32(lap_cursor *cursor) {
    return (uint32_t)lap_take_unsigned(cursor, 4);
}

static inline uint64_t lap_take_u64(lap_cursor *cursor) {
    return lap_take_unsigned(cursor, 8);
}

#endif
