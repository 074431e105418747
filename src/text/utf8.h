// Views of text, and the ways that vocabularies spell it.
#ifndef LAP_TEXT_UTF8_H
#define LAP_TEXT_UTF8_H

#include <stdint.h>
#include <string.h>

#include "base/list.h"

// SentencePiece writes a space as U+2581.
#define LAP_SPACE_MARK "\xe2\x96\x81"

// Not NUL-terminated.
typedef struct lap_text {
    const char *data;
    size_t length;
} lap_text;

static inline lap_text lap_text_of(const char *string) {
    return (lap_text){string, strlen(string)};
}

static inline lap_text lap_text_in(const lap_bytes *bytes) {
    return (lap_text){bytes->count ? bytes->items : "", bytes->count};
}

static inline lap_text lap_text_slice(lap_text text, size_t start, size_t end) {
    return (lap_text){text.data + start, end - start};
}

static inline bool lap_text_starts(lap_text text, const char *start) {
    return text.length >= strlen(start) && !memcmp(text.data, start, strlen(start));
}

static inline bool lap_text_equals(lap_text a, lap_text b) {
    return a.length == b.length && !memcmp(a.data, b.data, a.length);
}

static inline bool lap_text_is(lap_text text, const char *string) {
    return lap_text_equals(text, lap_text_of(string));
}

static inline bool lap_text_has_space_mark(lap_text text) {
    return memmem(text.data, text.length, LAP_SPACE_MARK, strlen(LAP_SPACE_MARK));
}

static inline lap_text lap_skip_byte_order_mark(const void *data, size_t size) {
    const char *mark = "\xef\xbb\xbf";
    const lap_text text = {data, size};
    return lap_text_slice(text, lap_text_starts(text, mark) ? strlen(mark) : 0, size);
}

// The arguments of "%.*s", cut short for a message.
#define LAP_QUOTE(text) (int)((text).length < 64 ? (text).length : 64), (text).data

// The offset of the first byte that is no part of a character, or else the length.
size_t lap_utf8_check(lap_text text);

// Read the character that starts or ends at `at` in valid text, and give its length.
size_t lap_utf8_next(lap_text text, size_t at, int32_t *character);
size_t lap_utf8_previous(lap_text text, size_t at, int32_t *character);

// Byte-level vocabularies spell each byte as one printable character. The first function appends such a
// spelling. The second writes at most `spelling.length` bytes, and is false for a character of no byte.
bool lap_spell_bytes(lap_bytes *spelling, lap_text bytes);
bool lap_unspell_bytes(lap_text spelling, char *bytes, size_t *length);

#endif
