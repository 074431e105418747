#include "text/added.h"

#include <stdlib.h>
#include <utf8proc.h>

// A trie is a map from a node and a byte to the next node, and from a node and END to a token.
enum { ROOT = 0, END = 256 };

static int32_t follow(const lap_map *trie, int32_t node, int32_t label) {
    const int32_t edge[2] = {node, label};
    return lap_map_get(trie, edge, sizeof edge);
}

static bool link_to(lap_map *trie, int32_t node, int32_t label, int32_t target) {
    const int32_t edge[2] = {node, label};
    return lap_map_put(trie, edge, sizeof edge, target);
}

lap_status lap_added_insert(lap_map *trie, lap_text text, int32_t id, lap_error *error) {
    if (text.length > LAP_MAX_TOKEN_BYTES || trie->entries.count > LAP_MAX_ADDED_BYTES)
        return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED,
                        "the added tokens pass the limit of %d bytes each or %d together",
                        LAP_MAX_TOKEN_BYTES, LAP_MAX_ADDED_BYTES);
    int32_t node = ROOT;
    for (size_t i = 0; i < text.length; i++) {
        int32_t next = follow(trie, node, (uint8_t)text.data[i]);
        if (next < 0) {
            next = (int32_t)trie->entries.count + 1;
            if (!link_to(trie, node, (uint8_t)text.data[i], next)) return LAP_NO_MEMORY(error);
        }
        node = next;
    }
    return link_to(trie, node, END, id) ? LAP_OK : LAP_NO_MEMORY(error);
}

static bool may_match(const lap_added_search *search, int32_t id, unsigned touched) {
    const lap_token *token = &search->tokenizer->tokens.items[id];
    if (search->literal && lap_kind_is_special(token->kind))
        return !search->normalized && !(touched & LAP_NO_SPECIAL);
    if (search->markup && search->markup[id]) return !search->normalized && !(touched & LAP_NO_MARKUP);
    return search->normalized == !!(token->match & LAP_MATCH_NORMALIZED);
}

lap_added_match lap_added_at(const lap_added_search *search, size_t at) {
    const lap_map *trie = &search->tokenizer->added[search->normalized];
    lap_added_match match = {-1, at, at};
    unsigned touched = 0;
    for (int32_t node = ROOT; at < search->text.length; at++) {
        node = follow(trie, node, (uint8_t)search->text.data[at]);
        if (node < 0) break;
        if (!search->normalized && search->literal) touched |= search->literal[at];
        int32_t id = follow(trie, node, END);
        if (id >= 0 && may_match(search, id, touched)) match = (lap_added_match){id, match.start, at + 1};
    }
    return match;
}

static bool is_space(int32_t c) {
    const int32_t next_line = 0x85;
    utf8proc_category_t category = utf8proc_category(c);
    return (c >= '\t' && c <= '\r') || c == next_line ||
           (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

// Letters, marks, digits, connectors such as '_', and the two joiners.
static bool is_in_word(int32_t c) {
    const int32_t non_joiner = 0x200c, joiner = 0x200d;
    utf8proc_category_t category = utf8proc_category(c);
    return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) ||
           category == UTF8PROC_CATEGORY_PC || c == non_joiner || c == joiner;
}

// The length of the character before or after `at` if it passes the test, and otherwise 0.
static size_t passes_before(lap_text text, size_t at, bool (*test)(int32_t)) {
    int32_t character;
    size_t length = at > 0 ? lap_utf8_previous(text, at, &character) : 0;
    return length && test(character) ? length : 0;
}

static size_t passes_after(lap_text text, size_t at, bool (*test)(int32_t)) {
    int32_t character;
    size_t length = at < text.length ? lap_utf8_next(text, at, &character) : 0;
    return length && test(character) ? length : 0;
}

static lap_added_match take_spaces(lap_text text, size_t from, lap_added_match match, unsigned flags) {
    for (size_t length = 1; length && flags & LAP_MATCH_STRIP_LEFT && match.start > from;
         match.start -= length)
        length = passes_before(text, match.start, is_space);
    for (size_t length = 1; length && flags & LAP_MATCH_STRIP_RIGHT; match.end += length)
        length = passes_after(text, match.end, is_space);
    return match;
}

lap_added_match lap_added_next(const lap_added_search *search, size_t at) {
    const lap_text text = search->text;
    for (size_t start = at; start < text.length;) {
        lap_added_match match = lap_added_at(search, start);
        start = match.id < 0 ? start + 1 : match.end;
        if (match.id < 0) continue;
        unsigned flags = search->tokenizer->tokens.items[match.id].match;
        if (flags & LAP_MATCH_WHOLE_WORD &&
            (passes_before(text, match.start, is_in_word) || passes_after(text, match.end, is_in_word)))
            continue;
        return take_spaces(text, at, match, flags);
    }
    return (lap_added_match){-1, text.length, text.length};
}
