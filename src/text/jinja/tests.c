// Jinja's tests, as in `x is defined`.
#include "text/jinja/call.h"

static jinja_value has_kind(jinja *j, const jinja_call *call) {
    (void)j;
    return jinja_bool(jinja_in(call->self, call->variant));
}

static jinja_value is_bool(jinja *j, const jinja_call *call) {
    (void)j;
    return jinja_bool(call->self.kind == JINJA_BOOL && call->self.integer == call->variant);
}

static jinja_value is_same(jinja *j, const jinja_call *call) {
    const jinja_value a = call->self, b = call->given[0];
    if (a.kind != b.kind || a.kind == JINJA_UNDEFINED) return jinja_bool(false);
    return jinja_bool(lap_jinja_equal(j, a, b) && (a.kind <= JINJA_STRING || a.items == b.items));
}

static jinja_value leaves(jinja *j, const jinja_call *call) {
    const jinja_value divisor = call->given[0].kind ? call->given[0] : jinja_int(2);
    const jinja_value rest = lap_jinja_operate(j, JINJA_MODULO, call->self, divisor);
    return jinja_bool(lap_jinja_equal(j, rest, jinja_int(call->variant)));
}

static jinja_value compare(jinja *j, const jinja_call *call) {
    return lap_jinja_operate(j, call->variant, call->self, call->given[0]);
}

const jinja_builtin lap_jinja_tests[] = {
    {"defined", "", has_kind, .variant = ~JINJA_SET(UNDEFINED)},
    {"undefined", "", has_kind, .variant = JINJA_SET(UNDEFINED)},
    {"none", "", has_kind, .variant = JINJA_SET(NONE)},
    {"string", "", has_kind, .variant = JINJA_SET(STRING)},
    {"boolean", "", has_kind, .variant = JINJA_SET(BOOL)},
    {"integer", "", has_kind, .variant = JINJA_SET(INT)},
    {"float", "", has_kind, .variant = JINJA_SET(FLOAT)},
    {"number", "", has_kind, .variant = JINJA_NUMBERS},
    {"mapping", "", has_kind, .variant = JINJA_SET(DICT)},
    {"iterable", "", has_kind, .variant = JINJA_ITERABLES | JINJA_SET(LOOP)},
    {"sequence", "", has_kind, .variant = JINJA_SIZED & ~JINJA_SET(VIEW)},
    {"callable", "", has_kind, .variant = JINJA_SET(FUNCTION) | JINJA_SET(LOOP) | JINJA_SET(UNDEFINED)},
    {"true", "", is_bool, .variant = true},
    {"false", "", is_bool, .variant = false},
    {"sameas", "other ", .body = is_same},
    {"even", "", leaves, .variant = 0},
    {"odd", "", leaves, .variant = 1},
    {"divisibleby", "num ", leaves, .variant = 0},
    {"in", "seq ", compare, .variant = JINJA_IN},
    {"equalto", "other ", compare, .variant = JINJA_EQUAL},
    {"eq", "other ", compare, .variant = JINJA_EQUAL},
    {"==", "other ", compare, .variant = JINJA_EQUAL},
    {"ne", "other ", compare, .variant = JINJA_UNEQUAL},
    {"!=", "other ", compare, .variant = JINJA_UNEQUAL},
    {"lessthan", "other ", compare, .variant = JINJA_LESS},
    {"lt", "other ", compare, .variant = JINJA_LESS},
    {"<", "other ", compare, .variant = JINJA_LESS},
    {"le", "other ", compare, .variant = JINJA_AT_MOST},
    {"<=", "other ", compare, .variant = JINJA_AT_MOST},
    {"greaterthan", "other ", compare, .variant = JINJA_GREATER},
    {"gt", "other ", compare, .variant = JINJA_GREATER},
    {">", "other ", compare, .variant = JINJA_GREATER},
    {"ge", "other ", compare, .variant = JINJA_AT_LEAST},
    {">=", "other ", compare, .variant = JINJA_AT_LEAST},
    {0},
};
