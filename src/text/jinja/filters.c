// Jinja's filters, with transformers' `tojson`.
#include <math.h>

#include "text/jinja/call.h"

static jinja_value length(jinja *j, const jinja_call *call) {
    const jinja_value value = lap_jinja_need(j, call->self, JINJA_SIZED, "measured");
    return jinja_int(value.kind == JINJA_UNDEFINED ? 0 : value.count);
}

static jinja_value otherwise(jinja *j, const jinja_call *call) {
    const bool kept =
        lap_jinja_true(call->given[1]) ? lap_jinja_true(call->self) : call->self.kind != JINJA_UNDEFINED;
    return kept ? call->self : call->given[0].kind ? call->given[0] : lap_jinja_string(j, "");
}

static jinja_value string(jinja *j, const jinja_call *call) {
    jinja_value result = lap_jinja_str(j, call->self);
    result.safe |= call->variant;
    return result;
}

static jinja_value escape(jinja *j, const jinja_call *call) {
    return lap_jinja_escape(j, call->self);
}

static jinja_value format(jinja *j, const jinja_call *call) {
    if (call->named.count) JINJA_UNSUPPORTED(j, "\"format\" is not supported with named arguments");
    return lap_jinja_percent(j, lap_jinja_str(j, call->self), jinja_as(JINJA_TUPLE, call->positional));
}

static jinja_value number(jinja *j, const jinja_call *call) {
    const bool whole = call->variant == JINJA_INT;
    jinja_value value = lap_jinja_need(j, call->self, ~JINJA_SET(UNDEFINED), "made a number");
    if (whole && jinja_in(value, JINJA_INTEGERS)) return jinja_int(value.integer);
    double result = jinja_number(value);
    if (value.kind == JINJA_STRING) {
        value = lap_jinja_strip(j, &(jinja_call){.self = value, .variant = JINJA_LEFT | JINJA_RIGHT});
        size_t start = jinja_at(value, 0) == '+';
        while (jinja_at(value, start) == '0' && (unsigned)(jinja_at(value, start + 1) - '0') < 10) start++;
        lap_jinja_spend(j, start);
        value = lap_jinja_part(value, start, value.count);
    }
    if (value.kind == JINJA_STRING ? !lap_jinja_read_float(j, value, &result)
                                   : !jinja_in(value, JINJA_NUMBERS))
        return call->given[0].kind ? call->given[0] : whole ? jinja_int(0) : jinja_float(0);
    if (whole && !(fabs(result) < (value.kind == JINJA_STRING ? 0x1p53 : 0x1p63)))
        JINJA_UNSUPPORTED(j, "\"int\" is not supported for so large a number");
    return whole ? jinja_int((int64_t)result) : jinja_float(result);
}

static jinja_value absolute(jinja *j, const jinja_call *call) {
    const jinja_value value = lap_jinja_need(j, call->self, JINJA_NUMBERS, "used in arithmetic");
    return lap_jinja_operate(j, JINJA_MULTIPLY, value, jinja_int(signbit(jinja_number(value)) ? -1 : 1));
}

// An indent is a string, or a number of spaces.
static jinja_value indentation(jinja *j, jinja_value width) {
    return width.kind == JINJA_STRING ? width
                                      : lap_jinja_operate(j, JINJA_MULTIPLY, lap_jinja_string(j, " "), width);
}

static jinja_value indent(jinja *j, const jinja_call *call) {
    const jinja_value spaces = indentation(j, call->given[0].kind ? call->given[0] : jinja_int(4));
    jinja_value text = lap_jinja_need(j, call->self, JINJA_SET(STRING), "indented"),
                result = JINJA_EMPTY(STRING);
    lap_jinja_append_character(j, &text, '\n');
    const jinja_value lines = lap_jinja_split_lines(j, &(jinja_call){.self = text});
    for (size_t i = 0; i < lines.count; i++) {
        if (i) lap_jinja_append_character(j, &result, '\n');
        if (i ? lines.items[i].count || lap_jinja_true(call->given[2]) : lap_jinja_true(call->given[1]))
            lap_jinja_append(j, &result, spaces);
        lap_jinja_append(j, &result, lines.items[i]);
    }
    return result;
}

static jinja_value to_json(jinja *j, const jinja_call *call) {
    jinja_json_style style = {.ascii = lap_jinja_true(call->given[0]),
                              .sorted = lap_jinja_true(call->given[3])};
    if (!jinja_in(call->given[1], JINJA_NOTHING)) style.indent = indentation(j, call->given[1]);
    style.comma = lap_jinja_string(j, style.indent.kind ? "," : ", ");
    style.colon = lap_jinja_string(j, ": ");
    if (!jinja_in(call->given[2], JINJA_NOTHING)) {
        const jinja_value separators = lap_jinja_list(j, call->given[2]);
        if (separators.count != 2) JINJA_WRONG(j, "\"tojson\" takes two separators");
        style.comma = lap_jinja_str(j, separators.items[0]);
        style.colon = lap_jinja_str(j, separators.items[1]);
    }
    return lap_jinja_json(j, call->self, &style);
}

static jinja_value list(jinja *j, const jinja_call *call) {
    return lap_jinja_list(j, call->self);
}

static jinja_value items(jinja *j, const jinja_call *call) {
    if (call->self.kind == JINJA_UNDEFINED) return JINJA_EMPTY(GENERATOR);
    return jinja_as(JINJA_GENERATOR, lap_jinja_pairs(j, call->self));
}

static jinja_value at_end(jinja *j, const jinja_call *call) {
    return lap_jinja_item(j, lap_jinja_list(j, call->self), jinja_int(call->variant == JINJA_LEFT ? 0 : -1));
}

static jinja_value reverse(jinja *j, const jinja_call *call) {
    const jinja_value value = call->self.kind == JINJA_STRING ? call->self : lap_jinja_list(j, call->self);
    const jinja_value result = lap_jinja_slice(j, value, JINJA_EMPTY(NONE), JINJA_EMPTY(NONE), jinja_int(-1));
    return jinja_in(call->self, JINJA_SET(STRING) | JINJA_SET(GENERATOR)) ? result
                                                                          : jinja_as(JINJA_GENERATOR, result);
}

// What a path such as "function.name" or 0 leads to in each item. With no path, that is the item. A fallback
// takes the place of what is undefined on the way.
static jinja_value follow_or(jinja *j, jinja_value all, jinja_value path, jinja_value fallback) {
    jinja_value keys = JINJA_EMPTY(LIST), result = JINJA_EMPTY(LIST);
    if (path.kind == JINJA_STRING)
        keys = lap_jinja_split(j, path, lap_jinja_string(j, "."), -1);
    else if (!jinja_in(path, JINJA_NOTHING))
        lap_jinja_push(j, &keys, path);
    for (size_t k = 0; k < keys.count; k++) {
        double index;
        if (path.kind == JINJA_STRING && lap_jinja_read_float(j, keys.items[k], &index) && index >= 0 &&
            index < 1e9)
            keys.items[k] = jinja_int((int64_t)index);
    }
    all = lap_jinja_list(j, all);
    for (size_t i = 0; i < all.count; i++) {
        jinja_value value = all.items[i];
        lap_jinja_spend(j, (size_t)keys.count * JINJA_STEP);
        for (size_t k = 0; k < keys.count; k++) {
            value = lap_jinja_item(j, value, keys.items[k]);
            if (value.kind == JINJA_UNDEFINED && !jinja_in(fallback, JINJA_NOTHING)) value = fallback;
        }
        lap_jinja_push(j, &result, value);
    }
    return result;
}

static jinja_value follow(jinja *j, jinja_value all, jinja_value path) {
    return follow_or(j, all, path, JINJA_EMPTY(NONE));
}

static jinja_value keys_of(jinja *j, jinja_value all, jinja_value path, jinja_value case_sensitive) {
    const jinja_value keys = follow(j, all, path);
    for (size_t i = 0; i < keys.count; i++)
        if (keys.items[i].kind == JINJA_STRING && !lap_jinja_true(case_sensitive))
            keys.items[i] = lap_jinja_recase(j, &(jinja_call){.self = keys.items[i], .variant = JINJA_LOWER});
    return keys;
}

static jinja_value join(jinja *j, const jinja_call *call) {
    return lap_jinja_join(j, follow(j, call->self, call->given[1]), lap_jinja_str(j, call->given[0]));
}

static jinja_value sum(jinja *j, const jinja_call *call) {
    const jinja_value terms = follow(j, call->self, call->given[0]);
    jinja_value total = call->given[1].kind ? call->given[1] : jinja_int(0);
    for (size_t i = 0; i < terms.count; i++) total = lap_jinja_operate(j, JINJA_ADD, total, terms.items[i]);
    return total;
}

static jinja_value sort(jinja *j, const jinja_call *call) {
    const jinja_value all = lap_jinja_list(j, call->self),
                      keys = keys_of(j, all, call->given[2], call->given[1]);
    // Each key goes in a list, as in Jinja, so that equal ones need have no order.
    jinja_value lists = JINJA_EMPTY(LIST);
    for (size_t i = 0; i < keys.count; i++)
        lap_jinja_push(j, &lists, (jinja_value){.kind = JINJA_LIST, .count = 1, .items = keys.items + i});
    return lap_jinja_sort(j, all, lists, lap_jinja_true(call->given[0]));
}

static jinja_value sort_dict(jinja *j, const jinja_call *call) {
    const jinja_value pairs = lap_jinja_pairs(j, call->self),
                      by = jinja_int(lap_jinja_is(call->given[1], "value"));
    return lap_jinja_sort(j, pairs, keys_of(j, pairs, by, call->given[0]), lap_jinja_true(call->given[2]));
}

static jinja_value extreme(jinja *j, const jinja_call *call) {
    const jinja_value all = lap_jinja_list(j, call->self),
                      keys = keys_of(j, all, call->given[1], call->given[0]);
    size_t best = 0;
    for (size_t i = 1; i < keys.count; i++)
        if (lap_jinja_operate(j, call->variant, keys.items[i], keys.items[best]).integer) best = i;
    return lap_jinja_item(j, all, jinja_int((int64_t)best));
}

static jinja_value unique(jinja *j, const jinja_call *call) {
    const jinja_value all = lap_jinja_list(j, call->self),
                      keys = keys_of(j, all, call->given[1], call->given[0]);
    jinja_value seen = JINJA_EMPTY(DICT), result = JINJA_EMPTY(GENERATOR);
    for (size_t i = 0; i < keys.count; i++) {
        lap_jinja_put(j, &seen, keys.items[i], JINJA_EMPTY(NONE));
        if (seen.count > result.count) lap_jinja_push(j, &result, all.items[i]);
    }
    return result;
}

// Applies the filter or test that the positional argument at `index` names, with the arguments after it.
static jinja_value apply_named(jinja *j, const jinja_builtin *table, const jinja_call *call, size_t index,
                               jinja_value self) {
    const jinja_value rest = lap_jinja_slice(j, call->positional, jinja_int((int64_t)index + 1),
                                             JINJA_EMPTY(NONE), JINJA_EMPTY(NONE));
    return lap_jinja_apply(j, table, call->positional.items[index],
                           (jinja_call){.self = self, .positional = rest, .named = call->named});
}

static jinja_value map(jinja *j, const jinja_call *call) {
    if (!lap_jinja_true(call->self)) return JINJA_EMPTY(GENERATOR);
    const bool filters = call->positional.count;
    const jinja_value path =
        filters ? JINJA_EMPTY(NONE) : lap_jinja_get(j, call->named, lap_jinja_string(j, "attribute"));
    const jinja_value fallback = lap_jinja_get(j, call->named, lap_jinja_string(j, "default"));
    if (!path.kind) JINJA_WRONG(j, "\"map\" needs a filter or an attribute");
    const jinja_value result = follow_or(j, call->self, path, fallback);
    for (size_t i = 0; filters && i < result.count; i++)
        result.items[i] = apply_named(j, lap_jinja_filters, call, 0, result.items[i]);
    return jinja_as(JINJA_GENERATOR, result);
}

enum { REJECTS = 1, BY_ATTRIBUTE = 2 };

static jinja_value choose(jinja *j, const jinja_call *call) {
    const size_t test = call->variant & BY_ATTRIBUTE ? 1 : 0;
    jinja_value result = JINJA_EMPTY(GENERATOR);
    if (!lap_jinja_true(call->self)) return result;
    if (call->positional.count < test) JINJA_WRONG(j, "the name of the attribute is missing");
    const jinja_value all = lap_jinja_list(j, call->self);
    const jinja_value keys = follow(j, all, test ? call->positional.items[0] : JINJA_EMPTY(NONE));
    for (size_t i = 0; i < keys.count; i++) {
        jinja_value verdict = keys.items[i];
        if (call->positional.count > test) verdict = apply_named(j, lap_jinja_tests, call, test, verdict);
        if (lap_jinja_true(verdict) != (call->variant & REJECTS)) lap_jinja_push(j, &result, all.items[i]);
    }
    return result;
}

const jinja_builtin lap_jinja_filters[] = {
    {"length", "", .body = length},
    {"count", "", .body = length},
    {"trim", "chars?", lap_jinja_strip, .variant = JINJA_LEFT | JINJA_RIGHT},
    {"default", "default_value?boolean?", .body = otherwise},
    {"d", "default_value?boolean?", .body = otherwise},
    {"string", "", string, .variant = false},
    {"safe", "", string, .variant = true},
    {"escape", "", .body = escape},
    {"e", "", .body = escape},
    {"lower", "", lap_jinja_recase, .variant = JINJA_LOWER},
    {"upper", "", lap_jinja_recase, .variant = JINJA_UPPER},
    {"capitalize", "", lap_jinja_recase, .variant = JINJA_CAPITALIZE},
    {"title", "", lap_jinja_recase, .variant = JINJA_TITLE_FILTER},
    {"replace", "old new count?", .body = lap_jinja_replace},
    {"format", NULL, .body = format},
    {"indent", "width?first?blank?", .body = indent},
    {"tojson", "ensure_ascii?indent?separators?sort_keys?", .body = to_json},
    {"int", "default?", number, .variant = JINJA_INT},
    {"float", "default?", number, .variant = JINJA_FLOAT},
    {"abs", "", .body = absolute},
    {"list", "", .body = list},
    {"items", "", .body = items},
    {"first", "", at_end, .variant = JINJA_LEFT},
    {"last", "", at_end, .variant = JINJA_RIGHT},
    {"reverse", "", .body = reverse},
    {"join", "d?attribute?", .body = join},
    {"sum", "attribute?start?", .body = sum},
    {"sort", "reverse?case_sensitive?attribute?", .body = sort},
    {"dictsort", "case_sensitive?by?reverse?", .body = sort_dict},
    {"min", "case_sensitive?attribute?", extreme, .variant = JINJA_LESS},
    {"max", "case_sensitive?attribute?", extreme, .variant = JINJA_GREATER},
    {"unique", "case_sensitive?attribute?", .body = unique},
    {"map", NULL, .body = map},
    {"select", NULL, .body = choose},
    {"reject", NULL, choose, .variant = REJECTS},
    {"selectattr", NULL, choose, .variant = BY_ATTRIBUTE},
    {"rejectattr", NULL, choose, .variant = BY_ATTRIBUTE | REJECTS},
    {0},
};
