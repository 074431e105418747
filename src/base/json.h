// A JSON reader (RFC 8259) for untrusted files. It skips a byte-order mark and does not depend on the locale.
#ifndef LAP_BASE_JSON_H
#define LAP_BASE_JSON_H

#include "base/arena.h"
#include "base/error.h"

typedef enum lap_json_kind {
    LAP_JSON_NULL,
    LAP_JSON_BOOL,
    LAP_JSON_NUMBER,
    LAP_JSON_STRING,
    LAP_JSON_ARRAY,
    LAP_JSON_OBJECT,
    LAP_JSON_DIGITS, // only from lap_json_parse_exactly
} lap_json_kind;

typedef struct lap_json {
    lap_json_kind kind;
    uint32_t count; // a string's bytes, an array's items or an object's members
    union {
        bool boolean;
        double number;
        const char *string; // NUL-terminated, and may hold NULs too
        const struct lap_json *items;
        const struct lap_json_member *members; // in the file's order
    };
} lap_json;

typedef struct lap_json_member {
    lap_json key, value;
} lap_json_member;

// The tree lives in `arena`, and does not point into the text.
lap_status lap_json_parse(lap_arena *arena, const void *text, size_t size, const lap_json **root,
                          lap_error *error);
// The same, but an integer that a double might round becomes LAP_JSON_DIGITS, with its spelling in `string`.
lap_status lap_json_parse_exactly(lap_arena *arena, const void *text, size_t size, const lap_json **root,
                                  lap_error *error);

// The accessors take NULL and values of the wrong kind, so that calls can be chained.

// NULL if the member is absent or null. Of repeated keys the last counts, as in Python.
const lap_json *lap_json_get(const lap_json *object, const char *key);
const lap_json *lap_json_at(const lap_json *array, size_t index);
const char *lap_json_string(const lap_json *value);
bool lap_json_is(const lap_json *value, lap_json_kind kind);
// True for a whole number from `low` to `high`, however it is spelled (2048, 2048.0, 2.048e3).
bool lap_json_integer(const lap_json *value, int64_t low, int64_t high, int64_t *result);

#endif
