// The methods of strings, dicts and lists. As in the sandbox, none changes its owner.
#include <utf8proc.h>

#include "text/jinja/call.h"

static jinja_value text_of(jinja *j, jinja_value value) {
    return lap_jinja_need(j, value, JINJA_SET(STRING), "used as a string");
}

static bool is_among(jinja *j, jinja_value string, size_t at, jinja_value set) {
    lap_jinja_spend(j, 1);
    if (jinja_in(set, JINJA_NOTHING)) return lap_jinja_is_space(jinja_at(string, at));
    return lap_jinja_find(j, text_of(j, set), 0, lap_jinja_part(string, at, at + 1)) >= 0;
}

jinja_value lap_jinja_strip(jinja *j, const jinja_call *call) {
    const jinja_value string = lap_jinja_str(j, call->self);
    size_t start = 0, end = string.count;
    while (call->variant & JINJA_LEFT && start < end && is_among(j, string, start, call->given[0])) start++;
    while (call->variant & JINJA_RIGHT && start < end && is_among(j, string, end - 1, call->given[0])) end--;
    return lap_jinja_part(string, start, end);
}

static bool is_cased(int32_t c) {
    const utf8proc_category_t category = utf8proc_category(c);
    return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LT;
}

static bool is_raised(unsigned how, int32_t before) {
    if (how == JINJA_LOWER || how == JINJA_UPPER) return how == JINJA_UPPER;
    if (how == JINJA_CAPITALIZE || before < 0) return before < 0;
    if (how == JINJA_TITLE_METHOD) return !is_cased(before);
    return lap_jinja_is_space(before) || (before > 0 && before < 0x80 && strchr("-({[<", before));
}

jinja_value lap_jinja_recase(jinja *j, const jinja_call *call) {
    const jinja_value string = lap_jinja_str(j, call->self);
    const bool all_capitals = call->variant == JINJA_UPPER || call->variant == JINJA_TITLE_FILTER;
    jinja_value result = {.kind = JINJA_STRING, .safe = string.safe};
    for (size_t i = 0; i < string.count; i++) {
        const int32_t c = jinja_at(string, i);
        const bool raised = is_raised(call->variant, jinja_at(string, i - 1));
        // A small letter such as ß has several capitals, which are those of its folded form.
        int32_t letters[4];
        utf8proc_ssize_t count = raised && utf8proc_category(c) == UTF8PROC_CATEGORY_LL
                                     ? utf8proc_decompose_char(c, letters, 4, UTF8PROC_CASEFOLD, NULL)
                                     : 1;
        if (count < 2 || count > 4) count = 1, letters[0] = c;
        for (int k = 0; k < count; k++) {
            const int32_t letter = raised && all_capitals ? utf8proc_toupper(letters[k])
                                   : raised && k == 0     ? utf8proc_totitle(letters[k])
                                                          : utf8proc_tolower(letters[k]);
            lap_jinja_append_character(j, &result, (uint32_t)letter | (string.characters[i] & JINJA_MARKS));
        }
    }
    return result;
}

jinja_value lap_jinja_replace(jinja *j, const jinja_call *call) {
    const jinja_value string = lap_jinja_str(j, call->self);
    const jinja_value old = lap_jinja_str(j, call->given[0]), new = lap_jinja_str(j, call->given[1]);
    jinja_value result = JINJA_EMPTY(STRING);
    size_t done = 0, from = 0;
    for (int64_t most = lap_jinja_integer(j, call->given[2], -1); most; most -= most > 0) {
        const int64_t at = lap_jinja_find(j, string, from, old);
        if (at < 0) break;
        lap_jinja_append(j, &result, lap_jinja_part(string, done, (size_t)at));
        lap_jinja_append(j, &result, new);
        done = (size_t)at + old.count;
        from = done + !old.count;
    }
    if (!from) return string;
    lap_jinja_append(j, &result, lap_jinja_part(string, done, string.count));
    return result;
}

static jinja_value split_words(jinja *j, jinja_value string, int64_t most) {
    jinja_value words = JINJA_EMPTY(LIST);
    lap_jinja_spend(j, string.count);
    for (size_t at = 0; at < string.count; at++) {
        if (lap_jinja_is_space(jinja_at(string, at))) continue;
        const size_t start = at;
        while (at < string.count && (words.count == most || !lap_jinja_is_space(jinja_at(string, at)))) at++;
        lap_jinja_push(j, &words, lap_jinja_part(string, start, at));
    }
    return words;
}

jinja_value lap_jinja_split(jinja *j, jinja_value string, jinja_value separator, int64_t most) {
    if (jinja_in(separator, JINJA_NOTHING)) return split_words(j, string, most);
    if (!text_of(j, separator).count) JINJA_WRONG(j, "the separator is empty");
    jinja_value parts = JINJA_EMPTY(LIST);
    size_t done = 0;
    for (int64_t at; parts.count != most && (at = lap_jinja_find(j, string, done, separator)) >= 0;) {
        lap_jinja_push(j, &parts, lap_jinja_part(string, done, (size_t)at));
        done = (size_t)at + separator.count;
    }
    lap_jinja_push(j, &parts, lap_jinja_part(string, done, string.count));
    return parts;
}

static jinja_value backwards(jinja *j, jinja_value value) {
    if (jinja_in(value, JINJA_NOTHING)) return value;
    return lap_jinja_slice(j, value, JINJA_EMPTY(NONE), JINJA_EMPTY(NONE), jinja_int(-1));
}

static jinja_value split(jinja *j, const jinja_call *call) {
    const int64_t most = lap_jinja_integer(j, call->given[1], -1);
    if (call->variant == JINJA_LEFT) return lap_jinja_split(j, call->self, call->given[0], most);
    const jinja_value parts =
        lap_jinja_split(j, backwards(j, call->self), backwards(j, call->given[0]), most);
    for (size_t i = 0; i < parts.count; i++) parts.items[i] = backwards(j, parts.items[i]);
    return backwards(j, parts);
}

static bool ends_line(int32_t c) {
    return (c >= '\n' && c <= '\r') || (c >= 0x1c && c <= 0x1e) || c == 0x85 || c == 0x2028 || c == 0x2029;
}

jinja_value lap_jinja_split_lines(jinja *j, const jinja_call *call) {
    const jinja_value string = call->self;
    jinja_value lines = JINJA_EMPTY(LIST);
    lap_jinja_spend(j, string.count);
    for (size_t start = 0, end, next; start < string.count; start = next) {
        for (end = start; end < string.count && !ends_line(jinja_at(string, end));) end++;
        next = end + (end < string.count) + lap_jinja_spells(string, end, "\r\n");
        lap_jinja_push(j, &lines, lap_jinja_part(string, start, lap_jinja_true(call->given[0]) ? next : end));
    }
    return lines;
}

static bool has_at_end(jinja *j, jinja_value string, jinja_value part, unsigned end) {
    return text_of(j, part).count <= string.count &&
           lap_jinja_matches(j, string, end == JINJA_LEFT ? 0 : string.count - part.count, part);
}

static jinja_value has_affix(jinja *j, const jinja_call *call) {
    const jinja_value parts = call->given[0];
    if (parts.kind != JINJA_TUPLE) return jinja_bool(has_at_end(j, call->self, parts, call->variant));
    for (size_t i = 0; i < parts.count; i++)
        if (has_at_end(j, call->self, parts.items[i], call->variant)) return jinja_bool(true);
    return jinja_bool(false);
}

static jinja_value remove_affix(jinja *j, const jinja_call *call) {
    const jinja_value string = call->self, part = call->given[0];
    if (!has_at_end(j, string, part, call->variant)) return string;
    const size_t start = call->variant == JINJA_LEFT ? part.count : 0;
    return lap_jinja_part(string, start, start + string.count - part.count);
}

enum { FIND, FIND_LAST, INDEX, COUNT };

static jinja_value search(jinja *j, const jinja_call *call) {
    const jinja_value whole = call->self, part = call->given[0];
    const bool text = whole.kind == JINJA_STRING;
    const size_t width = text ? text_of(j, part).count : 1;
    const int64_t given = lap_jinja_integer(j, call->given[1], 0),
                  start = given < 0 ? given + whole.count : given;
    int64_t found = -1, count = 0;
    for (int64_t at = start < 0 ? 0 : start; at <= whole.count - (int64_t)width; at++) {
        if (!(text ? lap_jinja_matches(j, whole, (size_t)at, part)
                   : lap_jinja_equal(j, whole.items[at], part)))
            continue;
        found = at;
        count++;
        if (call->variant == FIND || call->variant == INDEX) break;
        if (call->variant == COUNT && width) at += (int64_t)width - 1;
    }
    if (call->variant == INDEX && found < 0) JINJA_WRONG(j, "\"index\" finds nothing");
    return jinja_int(call->variant == COUNT ? count : found);
}

jinja_value lap_jinja_join(jinja *j, jinja_value list, jinja_value between) {
    jinja_value result = JINJA_EMPTY(STRING);
    lap_jinja_spend(j, (size_t)list.count * JINJA_STEP);
    for (size_t i = 0; i < list.count; i++) {
        if (i) lap_jinja_append(j, &result, between);
        lap_jinja_append(j, &result, lap_jinja_str(j, list.items[i]));
    }
    return result;
}

static jinja_value join(jinja *j, const jinja_call *call) {
    const jinja_value list = lap_jinja_list(j, call->given[0]);
    for (size_t i = 0; i < list.count; i++) text_of(j, list.items[i]);
    return lap_jinja_join(j, list, call->self);
}

static jinja_value format(jinja *j, const jinja_call *call) {
    return lap_jinja_format(j, call->self, call->positional, call->named);
}

static jinja_value get(jinja *j, const jinja_call *call) {
    const jinja_value value = lap_jinja_get(j, call->self, call->given[0]);
    return value.kind ? value : call->given[1].kind ? call->given[1] : JINJA_EMPTY(NONE);
}

enum { KEYS, VALUES, PAIRS };

static jinja_value view(jinja *j, const jinja_call *call) {
    const jinja_value list = lap_jinja_pairs(j, call->self);
    for (size_t i = 0; call->variant != PAIRS && i < list.count; i++)
        list.items[i] = list.items[i].items[call->variant];
    return jinja_as(JINJA_VIEW, list);
}

static jinja_value cycle(jinja *j, const jinja_call *call) {
    if (!call->positional.count) JINJA_WRONG(j, "\"cycle\" has no values");
    const jinja_value index = lap_jinja_item(j, call->self, lap_jinja_string(j, "index0"));
    return call->positional.items[index.integer % call->positional.count];
}

#define STRING JINJA_SET(STRING)

const jinja_builtin lap_jinja_methods[] = {
    {"get", "key default?", get, 0, JINJA_SET(DICT)},
    {"keys", "", view, KEYS, JINJA_SET(DICT)},
    {"values", "", view, VALUES, JINJA_SET(DICT)},
    {"items", "", view, PAIRS, JINJA_SET(DICT)},
    {"strip", "chars?", lap_jinja_strip, JINJA_LEFT | JINJA_RIGHT, STRING},
    {"lstrip", "chars?", lap_jinja_strip, JINJA_LEFT, STRING},
    {"rstrip", "chars?", lap_jinja_strip, JINJA_RIGHT, STRING},
    {"split", "sep?maxsplit?", split, JINJA_LEFT, STRING},
    {"rsplit", "sep?maxsplit?", split, JINJA_RIGHT, STRING},
    {"splitlines", "keepends?", lap_jinja_split_lines, 0, STRING},
    {"startswith", "prefix ", has_affix, JINJA_LEFT, STRING},
    {"endswith", "suffix ", has_affix, JINJA_RIGHT, STRING},
    {"removeprefix", "prefix ", remove_affix, JINJA_LEFT, STRING},
    {"removesuffix", "suffix ", remove_affix, JINJA_RIGHT, STRING},
    {"replace", "old new count?", lap_jinja_replace, 0, STRING},
    {"lower", "", lap_jinja_recase, JINJA_LOWER, STRING},
    {"upper", "", lap_jinja_recase, JINJA_UPPER, STRING},
    {"capitalize", "", lap_jinja_recase, JINJA_CAPITALIZE, STRING},
    {"title", "", lap_jinja_recase, JINJA_TITLE_METHOD, STRING},
    {"join", "iterable ", join, 0, STRING},
    {"format", NULL, format, 0, STRING},
    {"find", "sub start?", search, FIND, STRING},
    {"rfind", "sub start?", search, FIND_LAST, STRING},
    {"index", "value start?", search, INDEX, JINJA_SEQUENCES},
    {"count", "value ", search, COUNT, JINJA_SEQUENCES},
    {"cycle", NULL, cycle, 0, JINJA_SET(LOOP)},
    {0},
};
