// Python's operators, subscripts and attributes.
#include <math.h>

#include "base/arith.h"
#include "text/jinja/call.h"

static bool contains(jinja *j, jinja_value whole, jinja_value part) {
    if (whole.kind == JINJA_STRING) return lap_jinja_find(j, whole, 0, part) >= 0;
    if (whole.kind == JINJA_DICT) return lap_jinja_get(j, whole, part).kind;
    const jinja_value list = lap_jinja_list(j, lap_jinja_need(j, whole, JINJA_ITERABLES, "searched"));
    for (size_t i = 0; i < list.count; i++)
        if (lap_jinja_equal(j, list.items[i], part)) return true;
    return false;
}

static jinja_value concatenate(jinja *j, jinja_value a, jinja_value b) {
    lap_jinja_need(j, b, 1U << a.kind,
                   a.kind == JINJA_STRING ? "added to a string" : "added to a list or a tuple");
    if (a.kind == JINJA_STRING) {
        if (b.safe) a = lap_jinja_escape(j, a);
        lap_jinja_append(j, &a, a.safe ? lap_jinja_escape(j, b) : b);
        return a;
    }
    jinja_value *items = JINJA_NEW(j, jinja_value, (size_t)a.count + b.count);
    for (size_t i = 0; i < a.count + b.count; i++) items[i] = i < a.count ? a.items[i] : b.items[i - a.count];
    return (jinja_value){.kind = a.kind, .count = a.count + b.count, .items = items};
}

// Adds an element of `from` to a sequence of the same kind.
static void take(jinja *j, jinja_value *to, jinja_value from, size_t index) {
    if (from.kind == JINJA_STRING)
        lap_jinja_append_character(j, to, from.characters[index]);
    else
        lap_jinja_push(j, to, from.items[index]);
}

static jinja_value repeat(jinja *j, jinja_value sequence, jinja_value times) {
    jinja_value result = {.kind = sequence.kind, .safe = sequence.safe};
    lap_jinja_need(j, times, JINJA_INTEGERS, "a count of repeats");
    for (int64_t n = 0; sequence.count && n < times.integer; n++)
        for (size_t i = 0; i < sequence.count; i++) take(j, &result, sequence, i);
    return result;
}

static bool raise_to(int64_t base, int64_t exponent, int64_t *result) {
    for (*result = 1; exponent; exponent /= 2) {
        if (exponent % 2 && !LAP_MUL(*result, base, result)) return false;
        if (exponent > 1 && !LAP_MUL(base, base, &base)) return false;
    }
    return true;
}

// False if the result does not fit.
static bool on_integers(jinja_operator how, int64_t a, int64_t b, int64_t *result) {
    if (how == JINJA_ADD) return LAP_ADD(a, b, result);
    if (how == JINJA_SUBTRACT) return !__builtin_sub_overflow(a, b, result);
    if (how == JINJA_MULTIPLY) return LAP_MUL(a, b, result);
    if (how == JINJA_POWER) return raise_to(a, b, result);
    if (!b || (a == INT64_MIN && b == -1)) return false;
    const bool rounded_up = a % b && (a < 0) != (b < 0);
    *result = how == JINJA_MODULO ? a % b + (rounded_up ? b : 0) : a / b - rounded_up;
    return true;
}

static double on_floats(jinja_operator how, double a, double b) {
    if (how == JINJA_ADD) return a + b;
    if (how == JINJA_SUBTRACT) return a - b;
    if (how == JINJA_MULTIPLY) return a * b;
    if (how == JINJA_DIVIDE) return a / b;
    if (how == JINJA_POWER) return pow(a, b);
    double rest = fmod(a, b);
    if (rest != 0 && (rest < 0) != (b < 0)) rest += b;
    return how == JINJA_MODULO ? copysign(rest, b) : copysign(round((a - rest) / b), a / b);
}

static jinja_value arithmetic(jinja *j, jinja_operator how, jinja_value a, jinja_value b) {
    const unsigned repeatable = JINJA_SET(STRING) | JINJA_ARRAYS;
    if (how == JINJA_ADD && jinja_in(a, repeatable)) return concatenate(j, a, b);
    if (how == JINJA_MULTIPLY && jinja_in(a, repeatable)) return repeat(j, a, b);
    if (how == JINJA_MULTIPLY && jinja_in(b, repeatable)) return repeat(j, b, a);
    if (how == JINJA_MODULO && a.kind == JINJA_STRING) return lap_jinja_percent(j, a, b);
    const double x = jinja_number(lap_jinja_need(j, a, JINJA_NUMBERS, "used in arithmetic"));
    const double y = jinja_number(lap_jinja_need(j, b, JINJA_NUMBERS, "used in arithmetic"));
    const bool inverts = how == JINJA_POWER && y < 0;
    if (inverts ? x == 0 : how >= JINJA_DIVIDE && how <= JINJA_MODULO && y == 0)
        JINJA_WRONG(j, "division by zero");
    if (a.kind == JINJA_FLOAT || b.kind == JINJA_FLOAT || how == JINJA_DIVIDE || inverts)
        return jinja_float(on_floats(how, x, y));
    int64_t result;
    if (!on_integers(how, a.integer, b.integer, &result))
        JINJA_UNSUPPORTED(j, "integers of more than 64 bits are not supported");
    return jinja_int(result);
}

jinja_value lap_jinja_operate(jinja *j, jinja_operator how, jinja_value a, jinja_value b) {
    switch (how) {
    case JINJA_EQUAL: return jinja_bool(lap_jinja_equal(j, a, b));
    case JINJA_UNEQUAL: return jinja_bool(!lap_jinja_equal(j, a, b));
    case JINJA_LESS: return jinja_bool(lap_jinja_less(j, a, b));
    case JINJA_AT_MOST: return jinja_bool(lap_jinja_less(j, a, b) || lap_jinja_equal(j, a, b));
    case JINJA_GREATER: return jinja_bool(lap_jinja_less(j, b, a));
    case JINJA_AT_LEAST: return jinja_bool(lap_jinja_less(j, b, a) || lap_jinja_equal(j, a, b));
    case JINJA_IN: return jinja_bool(contains(j, b, a));
    case JINJA_NOT_IN: return jinja_bool(!contains(j, b, a));
    case JINJA_JOIN:
        a = lap_jinja_str(j, a);
        a.safe = false;
        lap_jinja_append(j, &a, lap_jinja_str(j, b));
        return a;
    default: return arithmetic(j, how, a, b);
    }
}

static jinja_value own_item(jinja *j, jinja_value owner, jinja_value key) {
    if (owner.kind == JINJA_DICT) return lap_jinja_get(j, owner, key);
    if (owner.kind == JINJA_NAMESPACE) return lap_jinja_get(j, *owner.items, key);
    if (owner.kind == JINJA_LOOP) return lap_jinja_loop_item(j, owner.loop, key);
    if (!jinja_in(owner, JINJA_SEQUENCES) || !jinja_in(key, JINJA_INTEGERS)) return JINJA_EMPTY(ABSENT);
    const int64_t at = key.integer < 0 ? key.integer + owner.count : key.integer;
    if (at < 0 || at >= owner.count) return JINJA_EMPTY(ABSENT);
    return owner.kind == JINJA_STRING ? lap_jinja_part(owner, (size_t)at, (size_t)at + 1) : owner.items[at];
}

jinja_value lap_jinja_item(jinja *j, jinja_value owner, jinja_value key) {
    jinja_value value = own_item(j, lap_jinja_need(j, owner, ~JINJA_SET(UNDEFINED), "looked into"), key);
    if (!value.kind) value = lap_jinja_bind(j, lap_jinja_methods, key, owner);
    return value.kind ? value : lap_jinja_undefined(key);
}

jinja_value lap_jinja_attribute(jinja *j, jinja_value owner, jinja_value name) {
    const jinja_value method = lap_jinja_bind(j, lap_jinja_methods, name, owner);
    return method.kind ? method : lap_jinja_item(j, owner, name);
}

static int64_t bound(jinja *j, jinja_value given, int64_t count, bool backwards, int64_t otherwise) {
    if (jinja_in(given, JINJA_NOTHING)) return otherwise;
    const int64_t at = lap_jinja_integer(j, given, 0);
    return at < 0 ? LAP_MAX(at + count, -backwards) : LAP_MIN(at, count - backwards);
}

jinja_value lap_jinja_slice(jinja *j, jinja_value owner, jinja_value start, jinja_value stop,
                            jinja_value step) {
    const int64_t count = lap_jinja_need(j, owner, JINJA_SEQUENCES, "sliced").count;
    const int64_t given = lap_jinja_integer(j, step, 1), stride = LAP_MIN(given, count + 1);
    if (!stride) JINJA_WRONG(j, "a slice's step cannot be zero");
    const bool back = stride < 0;
    const int64_t from = bound(j, start, count, back, back ? count - 1 : 0);
    const int64_t to = bound(j, stop, count, back, back ? -1 : count);
    if (stride == 1 && owner.kind == JINJA_STRING) return lap_jinja_part(owner, (size_t)from, (size_t)to);
    if (stride == 1 && from < to)
        return (jinja_value){.kind = owner.kind, .count = (uint32_t)(to - from), .items = owner.items + from};
    jinja_value result = {.kind = owner.kind, .safe = owner.safe};
    for (int64_t at = from; back ? at > to : at < to; at += stride) take(j, &result, owner, (size_t)at);
    return result;
}

// Templates sort a few keys, so insertion will do.
jinja_value lap_jinja_sort(jinja *j, jinja_value items, jinja_value keys, bool reverse) {
    uint32_t *order = JINJA_NEW(j, uint32_t, items.count);
    for (uint32_t i = 0, at; i < items.count; order[at] = i++) {
        for (at = i; at > 0; at--) {
            const jinja_value moving = keys.items[i], before = keys.items[order[at - 1]];
            if (!lap_jinja_less(j, reverse ? before : moving, reverse ? moving : before)) break;
            order[at] = order[at - 1];
        }
    }
    jinja_value sorted = JINJA_EMPTY(LIST);
    for (size_t i = 0; i < items.count; i++) lap_jinja_push(j, &sorted, items.items[order[i]]);
    return sorted;
}
