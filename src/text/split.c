#include "text/split.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <stdlib.h>

enum {
    MAX_PATTERN_BYTES = 4096,
    STEPS_PER_BYTE = 1024,
    HEAP_LIMIT_KIB = 64 * 1024,
};

// The patterns are written for engines whose \s is Unicode's White_Space. PCRE2's also matches U+180E.
static bool translate(lap_text source, lap_bytes *pattern) {
    for (size_t at = 0, length; at < source.length; at += length) {
        length = source.data[at] == '\\' && at + 1 < source.length ? 2 : 1;
        lap_text item = lap_text_slice(source, at, at + length);
        if (lap_text_is(item, "\\s")) item = lap_text_of("\\p{White_Space}");
        if (lap_text_is(item, "\\S")) item = lap_text_of("\\P{White_Space}");
        if (!lap_bytes_append(pattern, item.data, item.length)) return false;
    }
    return true;
}

static lap_status compile(lap_text source, lap_pattern *pattern, lap_error *error) {
    const uint32_t options =
        PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C | PCRE2_AUTO_CALLOUT;
    int code;
    PCRE2_SIZE offset;
    pattern->code = pcre2_compile((PCRE2_SPTR)source.data, source.length, options, &code, &offset, NULL);
    if (pattern->code) return LAP_OK;
    if (code == PCRE2_ERROR_HEAP_FAILED) return LAP_NO_MEMORY(error);
    PCRE2_UCHAR reason[128];
    pcre2_get_error_message(code, reason, sizeof reason);
    return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED, "cannot use the pre-tokenizer's pattern \"%.200s\": %s",
                    pattern->source, (const char *)reason);
}

lap_status lap_pattern_compile(lap_arena *arena, lap_text source, lap_pattern *pattern, lap_error *error) {
    if (source.length > MAX_PATTERN_BYTES)
        return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED,
                        "the pre-tokenizer's pattern is longer than the limit of %d bytes",
                        MAX_PATTERN_BYTES);
    lap_bytes translated = {0};
    pattern->source = lap_arena_text(arena, source.data, source.length);
    lap_status status = pattern->source && translate(source, &translated)
                            ? compile(lap_text_in(&translated), pattern, error)
                            : LAP_NO_MEMORY(error);
    free(translated.items);
    return status;
}

void lap_pattern_free(lap_pattern *pattern) {
    pcre2_code_free(pattern->code);
}

// PCRE2 calls this before each item of the pattern. Its own limit starts afresh at each position and leaves
// out the characters that a repeat runs over, so it would let a pattern take quadratic time.
static int count_steps(pcre2_callout_block *block, void *user) {
    lap_searcher *searcher = user;
    size_t from = searcher->position, to = block->current_position;
    size_t steps = 1 + (to > from ? to - from : from - to);
    if (steps > searcher->steps_left) return PCRE2_ERROR_MATCHLIMIT;
    searcher->steps_left -= steps;
    searcher->position = to;
    return 0;
}

static bool prepare(lap_searcher *searcher) {
    if (searcher->match) return true;
    if (!searcher->context) searcher->context = pcre2_match_context_create(NULL);
    if (!searcher->context) return false;
    pcre2_set_callout(searcher->context, count_steps, searcher);
    pcre2_set_match_limit(searcher->context, UINT32_MAX);
    pcre2_set_heap_limit(searcher->context, HEAP_LIMIT_KIB);
    searcher->match = pcre2_match_data_create(1, NULL);
    return searcher->match;
}

void lap_searcher_allow(lap_searcher *searcher, size_t length) {
    searcher->steps_left += ((uint64_t)length + 1) * STEPS_PER_BYTE;
}

void lap_searcher_free(lap_searcher *searcher) {
    pcre2_match_data_free(searcher->match);
    pcre2_match_context_free(searcher->context);
}

lap_status lap_search(lap_searcher *searcher, const lap_pattern *pattern, lap_text text, size_t at,
                      size_t *start, size_t *end, lap_error *error) {
    if (!prepare(searcher)) return LAP_NO_MEMORY(error);
    searcher->position = at;
    *start = *end = text.length;
    int result = pcre2_match(pattern->code, (PCRE2_SPTR)text.data, text.length, at,
                             PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY_ATSTART, searcher->match, searcher->context);
    if (result == PCRE2_ERROR_NOMATCH) return LAP_OK;
    if (result == PCRE2_ERROR_NOMEMORY) return LAP_NO_MEMORY(error);
    const PCRE2_SIZE *bounds = pcre2_get_ovector_pointer(searcher->match);
    if (result < 0 || bounds[0] < at || bounds[1] < bounds[0] || bounds[1] == at)
        return LAP_FAIL(error, LAP_ERROR_UNSUPPORTED,
                        "the pre-tokenizer's pattern \"%.200s\" takes too much work on this text",
                        pattern->source);
    *start = bounds[0];
    *end = bounds[1];
    return LAP_OK;
}
