// Strings share their characters. An array may end in spare cells, which the first string to grow into them
// takes, so that `text = text + more` in a loop does not take quadratic memory. The last cell is never spare.
#include <utf8proc.h>

#include "text/jinja/value.h"

static const uint32_t SPARE = UINT32_MAX;

static jinja_value allocate(jinja *j, size_t count, size_t spare) {
    if (count > JINJA_MAX_CHARACTERS)
        JINJA_UNSUPPORTED(j, "a text is longer than the limit of %d characters", JINJA_MAX_CHARACTERS);
    uint32_t *characters = JINJA_NEW(j, uint32_t, count + spare + 1);
    memset(characters + count, 0xff, spare * sizeof *characters);
    return (jinja_value){.kind = JINJA_STRING, .count = (uint32_t)count, .characters = characters};
}

jinja_value lap_jinja_decode(jinja *j, lap_text text, uint32_t mark) {
    size_t count = 0;
    if (lap_utf8_check(text) < text.length) JINJA_WRONG(j, "a text is not valid UTF-8");
    for (size_t at = 0; at < text.length; at++) count += (text.data[at] & 0xc0) != 0x80;
    const jinja_value string = allocate(j, count, 0);
    for (size_t at = 0, i = 0; i < count; i++) {
        int32_t character;
        at += lap_utf8_next(text, at, &character);
        string.characters[i] = (uint32_t)character | mark;
    }
    return string;
}

jinja_value lap_jinja_string(jinja *j, const char *text) {
    return lap_jinja_decode(j, lap_text_of(text), 0);
}

lap_text lap_jinja_encode(jinja *j, jinja_value string) {
    uint8_t *bytes = JINJA_NEW(j, uint8_t, 4 * (size_t)string.count + 1);
    size_t length = 0;
    for (size_t i = 0; i < string.count; i++)
        length += (size_t)utf8proc_encode_char(jinja_at(string, i), bytes + length);
    return (lap_text){(const char *)bytes, length};
}

static void append(jinja *j, jinja_value *string, const uint32_t *more, size_t count) {
    if (!count) return;
    const size_t used = string->count, total = used + count;
    size_t spare = 0;
    while (used && spare < count && string->characters[used + spare] == SPARE) spare++;
    if (spare < count || total > JINJA_MAX_CHARACTERS) {
        const jinja_value grown = allocate(j, total, total / 2 + 8);
        if (used) memcpy(grown.characters, string->characters, used * sizeof *more);
        string->characters = grown.characters;
    }
    memcpy(string->characters + used, more, count * sizeof *more);
    string->count = (uint32_t)total;
}

void lap_jinja_append(jinja *j, jinja_value *string, jinja_value more) {
    append(j, string, more.characters, more.count);
}

void lap_jinja_append_character(jinja *j, jinja_value *string, uint32_t character) {
    append(j, string, &character, 1);
}

void lap_jinja_append_ascii(jinja *j, jinja_value *string, const char *text, uint32_t mark) {
    for (; *text; text++) lap_jinja_append_character(j, string, (uint8_t)*text | mark);
}

jinja_value lap_jinja_seal(jinja *j, jinja_value string) {
    lap_jinja_append_character(j, &string, 0);
    return lap_jinja_part(string, 0, string.count - 1);
}

jinja_value lap_jinja_part(jinja_value string, size_t start, size_t end) {
    string.count = start < end ? (uint32_t)(end - start) : 0;
    if (string.count) string.characters += start;
    return string;
}

bool lap_jinja_spells(jinja_value string, size_t at, const char *ascii) {
    while (*ascii && jinja_at(string, at++) == *ascii) ascii++;
    return !*ascii;
}

bool lap_jinja_is(jinja_value string, const char *ascii) {
    return string.kind == JINJA_STRING && lap_jinja_spells(string, 0, ascii) && strlen(ascii) == string.count;
}

bool lap_jinja_matches(jinja *j, jinja_value string, size_t at, jinja_value part) {
    size_t same = 0;
    while (same < part.count && jinja_at(string, at + same) == jinja_at(part, same)) same++;
    lap_jinja_spend(j, same + 1);
    return same == part.count;
}

int64_t lap_jinja_find(jinja *j, jinja_value string, size_t at, jinja_value part) {
    lap_jinja_need(j, part, JINJA_SET(STRING), "sought in a string");
    for (; at + part.count <= string.count; at++)
        if (lap_jinja_matches(j, string, at, part)) return (int64_t)at;
    return -1;
}

bool lap_jinja_is_space(int32_t c) {
    if (c <= 0x85) return (c >= '\t' && c <= '\r') || (c >= 0x1c && c <= ' ') || c == 0x85;
    const utf8proc_category_t category = utf8proc_category(c);
    return category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP;
}
