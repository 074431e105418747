#include "text/utf8.h"

#include <utf8proc.h>

#include "base/arith.h"

static utf8proc_ssize_t read_character(lap_text text, size_t at, int32_t *character) {
    return utf8proc_iterate((const uint8_t *)text.data + at, (utf8proc_ssize_t)(text.length - at), character);
}

size_t lap_utf8_check(lap_text text) {
    size_t at = 0;
    int32_t character;
    for (utf8proc_ssize_t length; at < text.length; at += (size_t)length) {
        length = read_character(text, at, &character);
        if (length < 0) break;
    }
    return at;
}

size_t lap_utf8_next(lap_text text, size_t at, int32_t *character) {
    return (size_t)read_character(text, at, character);
}

size_t lap_utf8_previous(lap_text text, size_t at, int32_t *character) {
    do at--;
    while ((text.data[at] & 0xc0) == 0x80);
    return lap_utf8_next(text, at, character);
}

// Printable Latin-1 bytes stand for themselves, and the others take the characters from U+0100 on, in order.
static const struct {
    int32_t first, last, character;
} byte_ranges[] = {
    {0x21, 0x7e, 0x21},  {0x00, 0x20, 0x100}, {0xae, 0xff, 0xae},
    {0x7f, 0xa0, 0x121}, {0xa1, 0xac, 0xa1},  {0xad, 0xad, 0x143},
};

static int32_t character_of(uint8_t byte) {
    size_t i = 0;
    while (byte < byte_ranges[i].first || byte > byte_ranges[i].last) i++;
    return byte - byte_ranges[i].first + byte_ranges[i].character;
}

static int32_t byte_of(int32_t character) {
    for (size_t i = 0; i < LAP_COUNT(byte_ranges); i++) {
        int32_t byte = character - byte_ranges[i].character + byte_ranges[i].first;
        if (byte >= byte_ranges[i].first && byte <= byte_ranges[i].last) return byte;
    }
    return -1;
}

bool lap_spell_bytes(lap_bytes *spelling, lap_text bytes) {
    for (size_t i = 0; i < bytes.length; i++) {
        uint8_t character[4];
        size_t length = (size_t)utf8proc_encode_char(character_of((uint8_t)bytes.data[i]), character);
        if (!lap_bytes_append(spelling, character, length)) return false;
    }
    return true;
}

bool lap_unspell_bytes(lap_text spelling, char *bytes, size_t *length) {
    *length = 0;
    for (size_t at = 0; at < spelling.length;) {
        int32_t character = (uint8_t)spelling.data[at];
        utf8proc_ssize_t step = character < 0x80 ? 1 : read_character(spelling, at, &character);
        int32_t byte = step > 0 ? byte_of(character) : -1;
        if (byte < 0) return false;
        bytes[(*length)++] = (char)byte;
        at += (size_t)step;
    }
    return true;
}
