#include "text/jinja/value.h"

#include "base/arith.h"

jinja_value lap_jinja_need(jinja *j, jinja_value value, unsigned kinds, const char *used) {
    static const char names[][20] = {
        "a missing argument",
        "undefined",
        "none",
        "a boolean",
        "an integer",
        "a float",
        "a string",
        "a list",
        "a tuple",
        "a range",
        "a view",
        "a generator",
        "a dict",
        "a namespace",
        "a loop",
        "a function",
    };
    if (jinja_in(value, kinds)) return value;
    if (value.kind == JINJA_UNDEFINED && value.count)
        JINJA_WRONG(j, "\"%.64s\" is undefined, and cannot be %s", JINJA_NAME(j, value), used);
    JINJA_WRONG(j, "%s cannot be %s", names[value.kind], used);
}

int64_t lap_jinja_integer(jinja *j, jinja_value value, int64_t otherwise) {
    if (jinja_in(value, JINJA_NOTHING)) return otherwise;
    return lap_jinja_need(j, value, JINJA_INTEGERS, "used as an integer").integer;
}

jinja_value lap_jinja_undefined(jinja_value name) {
    return name.kind == JINJA_STRING ? jinja_as(JINJA_UNDEFINED, name) : JINJA_EMPTY(UNDEFINED);
}

bool lap_jinja_true(jinja_value value) {
    if (jinja_in(value, JINJA_NOTHING | JINJA_SET(UNDEFINED))) return false;
    if (jinja_in(value, JINJA_NUMBERS)) return jinja_number(value) != 0;
    return !jinja_in(value, JINJA_SIZED) || value.count;
}

// How many leading characters or items are the same.
static size_t common_start(jinja *j, jinja_value a, jinja_value b) {
    size_t at = 0;
    while (at < LAP_MIN(a.count, b.count) &&
           (a.kind == JINJA_STRING ? jinja_at(a, at) == jinja_at(b, at)
                                   : lap_jinja_equal(j, a.items[at], b.items[at])))
        at++;
    lap_jinja_spend(j, at);
    return at;
}

static bool equal(jinja *j, jinja_value a, jinja_value b) {
    if (jinja_in(a, JINJA_INTEGERS) && jinja_in(b, JINJA_INTEGERS)) return a.integer == b.integer;
    if (jinja_in(a, JINJA_NUMBERS) && jinja_in(b, JINJA_NUMBERS)) return jinja_number(a) == jinja_number(b);
    if (a.kind != b.kind) return false;
    if (jinja_in(a, JINJA_NOTHING | JINJA_SET(UNDEFINED))) return true;
    if (a.count != b.count) return false;
    if (jinja_in(a, JINJA_SEQUENCES | JINJA_SET(VIEW))) return common_start(j, a, b) == a.count;
    if (a.kind != JINJA_DICT) return a.items == b.items;
    for (size_t i = 0; i < a.count; i++)
        if (!lap_jinja_equal(j, a.items[2 * i + 1], lap_jinja_get(j, b, a.items[2 * i]))) return false;
    return true;
}

bool lap_jinja_equal(jinja *j, jinja_value a, jinja_value b) {
    lap_jinja_descend(j);
    const bool result = equal(j, a, b);
    j->depth--;
    return result;
}

bool lap_jinja_less(jinja *j, jinja_value a, jinja_value b) {
    lap_jinja_spend(j, JINJA_STEP);
    if (jinja_in(a, JINJA_INTEGERS) && jinja_in(b, JINJA_INTEGERS)) return a.integer < b.integer;
    if (jinja_in(a, JINJA_NUMBERS) && jinja_in(b, JINJA_NUMBERS)) return jinja_number(a) < jinja_number(b);
    lap_jinja_need(j, a, JINJA_NUMBERS | JINJA_SET(STRING) | JINJA_ARRAYS, "put in order");
    lap_jinja_need(j, b, 1U << a.kind, "put in order with another kind of value");
    const size_t at = common_start(j, a, b);
    if (at == a.count || at == b.count) return a.count < b.count;
    if (a.kind == JINJA_STRING) return jinja_at(a, at) < jinja_at(b, at);
    lap_jinja_descend(j);
    const bool result = lap_jinja_less(j, a.items[at], b.items[at]);
    j->depth--;
    return result;
}

// Adds an entry of `width` values. The capacity is the count's next power of two.
static jinja_value *extend(jinja *j, jinja_value *value, size_t width) {
    const size_t used = value->count * width;
    if (!(value->count & (value->count - 1))) {
        jinja_value *items = JINJA_NEW(j, jinja_value, used ? 2 * used : width);
        if (used) memcpy(items, value->items, used * sizeof *items);
        value->items = items;
    }
    value->count++;
    return value->items + used;
}

void lap_jinja_push(jinja *j, jinja_value *list, jinja_value item) {
    *extend(j, list, 1) = item;
}

static jinja_value *entry(jinja *j, jinja_value dict, jinja_value key) {
    lap_jinja_spend(j, dict.count);
    for (size_t i = 0; i < dict.count; i++) {
        jinja_value *pair = dict.items + 2 * i;
        if ((key.kind != JINJA_STRING || pair->count == key.count) && lap_jinja_equal(j, *pair, key))
            return pair;
    }
    return NULL;
}

void lap_jinja_put(jinja *j, jinja_value *dict, jinja_value key, jinja_value value) {
    jinja_value *pair =
        entry(j, *dict, lap_jinja_need(j, key, ~(JINJA_SET(LIST) | JINJA_SET(DICT)), "a key"));
    if (!pair) {
        pair = extend(j, dict, 2);
        pair[0] = key;
    }
    pair[1] = value;
}

jinja_value lap_jinja_get(jinja *j, jinja_value dict, jinja_value key) {
    const jinja_value *pair = entry(j, dict, key);
    return pair ? pair[1] : JINJA_EMPTY(ABSENT);
}

jinja_value lap_jinja_list(jinja *j, jinja_value value) {
    jinja_value list = JINJA_EMPTY(LIST);
    if (lap_jinja_need(j, value, JINJA_ITERABLES, "looped over").kind == JINJA_UNDEFINED) return list;
    if (value.kind != JINJA_STRING && value.kind != JINJA_DICT) return jinja_as(JINJA_LIST, value);
    for (size_t i = 0; i < value.count; i++)
        lap_jinja_push(j, &list,
                       value.kind == JINJA_DICT ? value.items[2 * i] : lap_jinja_part(value, i, i + 1));
    return list;
}

jinja_value lap_jinja_pairs(jinja *j, jinja_value dict) {
    jinja_value list = JINJA_EMPTY(LIST);
    lap_jinja_need(j, dict, JINJA_SET(DICT), "used as a dict");
    for (size_t i = 0; i < dict.count; i++)
        lap_jinja_push(j, &list, (jinja_value){.kind = JINJA_TUPLE, .count = 2, .items = dict.items + 2 * i});
    return list;
}
