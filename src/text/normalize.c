#include "text/normalize.h"

#include <stdlib.h>
#include <utf8proc.h>

#include "text/added.h"

enum {
    MAX_MARKS_IN_A_ROW = 1024, // utf8proc sorts them in quadratic time
    MAX_RULE_BYTES = 256,      // of either side of a rule in a character map
};

static bool has_endless_marks(lap_text text) {
    size_t run = 0;
    for (size_t at = 0; at < text.length && run <= MAX_MARKS_IN_A_ROW;) {
        int32_t character;
        at += lap_utf8_next(text, at, &character);
        const utf8proc_property_t *property = utf8proc_get_property(character);
        run = property->combining_class || property->boundclass == UTF8PROC_BOUNDCLASS_EXTEND ? run + 1 : 0;
    }
    return run > MAX_MARKS_IN_A_ROW;
}

static bool append_composed(lap_normal_form form, lap_text text, lap_bytes *out) {
    uint8_t *result;
    const utf8proc_ssize_t length =
        utf8proc_map((const uint8_t *)text.data, (utf8proc_ssize_t)text.length, &result,
                     UTF8PROC_STABLE | UTF8PROC_COMPOSE | (form == LAP_FORM_NFKC ? UTF8PROC_COMPAT : 0));
    const bool appended = length >= 0 && lap_bytes_append(out, result, (size_t)length);
    free(result);
    return appended;
}

static lap_status compose(lap_normal_form form, lap_text *text, lap_bytes *out, lap_error *error) {
    // utf8proc 2.8 swallows U+11A7 after a Hangul syllable. It composes with nothing, so we cut before it.
    const char *const swallowed = "\xe1\x86\xa7";
    if (has_endless_marks(*text))
        return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED, "the text has more than %d combining marks in a row",
                        MAX_MARKS_IN_A_ROW);
    out->count = 0;
    for (size_t start = 0, end = 1; start < text->length; end++) {
        if (end < text->length && !lap_text_starts(lap_text_slice(*text, end, text->length), swallowed))
            continue;
        if (!append_composed(form, lap_text_slice(*text, start, end), out)) return LAP_NO_MEMORY(error);
        start = end;
    }
    *text = lap_text_in(out);
    return LAP_OK;
}

// A character map is the size of a trie, the trie, and the NUL-terminated replacements that its leaves point
// at. The trie is a double array of 32-bit units in the layout of the darts-clone library.
typedef struct character_map {
    lap_text trie, replacements;
} character_map;

static const uint32_t UNIT_IS_LEAF = 1U << 31, UNIT_HAS_LEAF = 1U << 8, UNIT_IS_FAR = 1U << 9;

static bool open_map(lap_text bytes, character_map *map) {
    uint32_t size;
    if (bytes.length < sizeof size) return false;
    memcpy(&size, bytes.data, sizeof size);
    if (size > bytes.length - sizeof size) return false;
    map->trie = lap_text_slice(bytes, sizeof size, sizeof size + size);
    map->replacements = lap_text_slice(bytes, sizeof size + size, bytes.length);
    return true;
}

// Past the end, a leaf that points nowhere.
static uint32_t unit_at(const character_map *map, uint32_t index) {
    uint32_t unit = UINT32_MAX;
    if (index < map->trie.length / sizeof unit)
        memcpy(&unit, map->trie.data + index * sizeof unit, sizeof unit);
    return unit;
}

static uint32_t children_of(uint32_t index, uint32_t unit) {
    return index ^ (unit >> 10 << (unit & UNIT_IS_FAR ? 8 : 0));
}

// The length of the longest rule that the text starts with, or 0; and where its replacement is.
static size_t longest_rule(const character_map *map, lap_text text, size_t *replacement) {
    size_t length = 0;
    uint32_t children = children_of(0, unit_at(map, 0));
    for (size_t i = 0; i < text.length && i < MAX_RULE_BYTES; i++) {
        uint32_t byte = (uint8_t)text.data[i], unit = unit_at(map, children ^ byte);
        if ((unit & (UNIT_IS_LEAF | UINT8_MAX)) != byte) break;
        children = children_of(children ^ byte, unit);
        if (!(unit & UNIT_HAS_LEAF)) continue;
        *replacement = unit_at(map, children) & ~UNIT_IS_LEAF;
        length = i + 1;
    }
    return length;
}

static bool replacement_at(const character_map *map, size_t offset, lap_text *replacement) {
    if (offset >= map->replacements.length) return false;
    lap_text rest = lap_text_slice(map->replacements, offset, map->replacements.length);
    *replacement = (lap_text){rest.data, strnlen(rest.data, rest.length)};
    return replacement->length <= MAX_RULE_BYTES;
}

static lap_status damaged_map(lap_error *error) {
    return LAP_FAIL(error, LAP_ERROR_FORMAT, "the tokenizer's character map is damaged");
}

// `blank` says whether every character became a single space.
static lap_status map_characters(const lap_tokenizer *tokenizer, lap_text *text, lap_bytes *out, bool *blank,
                                 lap_error *error) {
    const lap_added_search exempt = {tokenizer, *text, .normalized = true};
    character_map map = {0};
    if (tokenizer->character_map.length && !open_map(tokenizer->character_map, &map))
        return damaged_map(error);
    out->count = 0;
    *blank = true;
    for (size_t at = 0; at < text->length;) {
        lap_added_match token = lap_added_at(&exempt, at);
        lap_text piece = lap_text_slice(*text, at, token.id < 0 ? at + 1 : token.end);
        size_t offset = 0;
        size_t length =
            token.id < 0 ? longest_rule(&map, lap_text_slice(*text, at, text->length), &offset) : 0;
        at += length ? length : piece.length;
        if (length && !replacement_at(&map, offset, &piece)) return damaged_map(error);
        if (!lap_bytes_append(out, piece.data, piece.length)) return LAP_NO_MEMORY(error);
        *blank = *blank && lap_text_is(piece, " ");
    }
    *text = lap_text_in(out);
    return lap_utf8_check(*text) == text->length ? LAP_OK : damaged_map(error);
}

static lap_text space_of(const lap_tokenizer *tokenizer) {
    return lap_text_of(tokenizer->byte_level ? " " : LAP_SPACE_MARK);
}

// Copies the text with its spaces as the vocabulary writes them, and with one more before it if asked.
static bool write_spaces(const lap_tokenizer *tokenizer, lap_text text, bool prefix, lap_bytes *out) {
    const lap_text space = space_of(tokenizer);
    out->count = 0;
    if (prefix && !lap_bytes_append(out, space.data, space.length)) return false;
    for (size_t i = 0; i < text.length; i++) {
        bool is_space = text.data[i] == ' ';
        if (is_space && tokenizer->squeezes_spaces && (i == 0 || text.data[i - 1] == ' ')) continue;
        lap_text piece = is_space ? space : lap_text_slice(text, i, i + 1);
        if (!lap_bytes_append(out, piece.data, piece.length)) return false;
    }
    while (tokenizer->squeezes_spaces && out->count >= space.length &&
           !memcmp(out->items + out->count - space.length, space.data, space.length))
        out->count -= space.length;
    return true;
}

static bool spaces_come_late(const lap_tokenizer *tokenizer) {
    return tokenizer->extra_space == LAP_SPACE_IF_MISSING || tokenizer->extra_space == LAP_SPACE_IF_FIRST;
}

lap_status lap_normalize(const lap_tokenizer *tokenizer, lap_normalizer *normalizer, lap_text *text,
                         lap_error *error) {
    if (!text->length) return LAP_OK;
    if (tokenizer->form != LAP_FORM_NONE)
        LAP_TRY(compose(tokenizer->form, text, &normalizer->composed, error));
    bool blank = false;
    if (tokenizer->character_map.length || tokenizer->squeezes_spaces)
        LAP_TRY(map_characters(tokenizer, text, &normalizer->mapped, &blank, error));
    if (blank && tokenizer->squeezes_spaces) {
        text->length = 0;
        return LAP_OK;
    }
    if (spaces_come_late(tokenizer)) return LAP_OK;

    lap_bytes *out = &normalizer->spaced;
    const lap_text space = space_of(tokenizer);
    if (!write_spaces(tokenizer, *text, tokenizer->extra_space == LAP_SPACE_BEFORE, out))
        return LAP_NO_MEMORY(error);

    if (tokenizer->extra_space == LAP_SPACE_AFTER && !lap_bytes_append(out, space.data, space.length))
        return LAP_NO_MEMORY(error);
    *text = lap_text_in(out);
    return LAP_OK;
}

lap_status lap_normalize_stretch(const lap_tokenizer *tokenizer, lap_normalizer *normalizer, bool first,
                                 lap_text *text, lap_error *error) {
    if (!text->length || !spaces_come_late(tokenizer)) return LAP_OK;
    bool missing = tokenizer->squeezes_spaces ||
                   (!lap_text_starts(*text, " ") && !lap_text_starts(*text, space_of(tokenizer).data));
    bool prefix = missing && (first || tokenizer->extra_space == LAP_SPACE_IF_MISSING);
    if (!write_spaces(tokenizer, *text, prefix, &normalizer->completed)) return LAP_NO_MEMORY(error);
    *text = lap_text_in(&normalizer->completed);
    return LAP_OK;
}

void lap_normalizer_free(lap_normalizer *normalizer) {
    free(normalizer->composed.items);
    free(normalizer->mapped.items);
    free(normalizer->spaced.items);
    free(normalizer->completed.items);
}
