// Python's values, as far as templates see them. All are immutable but the namespace.
#ifndef LAP_TEXT_JINJA_VALUE_H
#define LAP_TEXT_JINJA_VALUE_H

#include "text/jinja/jinja.h"
#include "text/utf8.h"

typedef enum jinja_kind {
    JINJA_ABSENT,    // an argument that was not given, or a key that was not found
    JINJA_UNDEFINED, // `characters` name it
    JINJA_NONE,
    JINJA_BOOL,
    JINJA_INT,
    JINJA_FLOAT,
    JINJA_STRING,
    JINJA_LIST,
    JINJA_TUPLE,
    JINJA_RANGE,
    JINJA_VIEW,      // of a dict's keys, values or items
    JINJA_GENERATOR, // what filters such as `map` give
    JINJA_DICT,      // `items` are `count` pairs of a key and a value
    JINJA_NAMESPACE, // `items` is one dict
    JINJA_LOOP,
    JINJA_FUNCTION,
} jinja_kind;

// Sets of kinds.
#define JINJA_SET(kind) (1U << JINJA_##kind)
#define JINJA_INTEGERS (JINJA_SET(BOOL) | JINJA_SET(INT))
#define JINJA_NUMBERS (JINJA_INTEGERS | JINJA_SET(FLOAT))
#define JINJA_ARRAYS (JINJA_SET(LIST) | JINJA_SET(TUPLE))
#define JINJA_SEQUENCES (JINJA_SET(STRING) | JINJA_ARRAYS | JINJA_SET(RANGE))
#define JINJA_SIZED (JINJA_SEQUENCES | JINJA_SET(VIEW) | JINJA_SET(DICT) | JINJA_SET(UNDEFINED))
#define JINJA_ITERABLES (JINJA_SIZED | JINJA_SET(GENERATOR))
#define JINJA_NOTHING (JINJA_SET(ABSENT) | JINJA_SET(NONE))

// A string is an array of code points. Those that came from a message carry marks in these bits
// wherever they are copied.
enum { JINJA_MARK_SHIFT = 24, JINJA_MARKS = 0x7f << JINJA_MARK_SHIFT };

struct jinja_value {
    uint8_t kind;
    bool safe; // a string that is Markup, which escapes what is added to it
    uint32_t count;
    union {
        int64_t integer;
        double number;
        uint32_t *characters;
        jinja_value *items;
        struct jinja_loop *loop;
        const struct jinja_function *function;
    };
};

#define JINJA_EMPTY(name) ((jinja_value){.kind = JINJA_##name})

static inline bool jinja_in(jinja_value value, unsigned kinds) {
    return kinds >> value.kind & 1;
}

static inline jinja_value jinja_bool(bool value) {
    return (jinja_value){.kind = JINJA_BOOL, .integer = value};
}

static inline jinja_value jinja_int(int64_t value) {
    return (jinja_value){.kind = JINJA_INT, .integer = value};
}

static inline jinja_value jinja_float(double value) {
    return (jinja_value){.kind = JINJA_FLOAT, .number = value};
}

static inline jinja_value jinja_as(jinja_kind kind, jinja_value value) {
    value.kind = kind;
    return value;
}

static inline double jinja_number(jinja_value value) {
    return value.kind == JINJA_FLOAT ? value.number : (double)value.integer;
}

// A code point, or -1 outside the string.
static inline int32_t jinja_at(jinja_value string, size_t index) {
    return index < string.count ? (int32_t)(string.characters[index] & ~(uint32_t)JINJA_MARKS) : -1;
}

// value.c

// Gives the value back if it is of one of the kinds. The message says that it cannot be `used`, such as
// "sliced".
jinja_value lap_jinja_need(jinja *j, jinja_value value, unsigned kinds, const char *used);
int64_t lap_jinja_integer(jinja *j, jinja_value value, int64_t otherwise);
jinja_value lap_jinja_undefined(jinja_value name);
bool lap_jinja_true(jinja_value value);
bool lap_jinja_equal(jinja *j, jinja_value a, jinja_value b);
bool lap_jinja_less(jinja *j, jinja_value a, jinja_value b);

// These two grow a list or a dict that nothing else holds yet.
void lap_jinja_push(jinja *j, jinja_value *list, jinja_value item);
void lap_jinja_put(jinja *j, jinja_value *dict, jinja_value key, jinja_value value);
jinja_value lap_jinja_get(jinja *j, jinja_value dict, jinja_value key);
// A list of what a loop over the value visits, and one of a dict's pairs.
jinja_value lap_jinja_list(jinja *j, jinja_value value);
jinja_value lap_jinja_pairs(jinja *j, jinja_value dict);

// string.c

// `mark` is within JINJA_MARKS. Bytes that are not UTF-8 fail.
jinja_value lap_jinja_decode(jinja *j, lap_text text, uint32_t mark);
jinja_value lap_jinja_string(jinja *j, const char *text);
// With a NUL after it.
lap_text lap_jinja_encode(jinja *j, jinja_value string);
#define JINJA_NAME(j, string) lap_jinja_encode(j, string).data

// These change `*string` alone, whoever else holds the same characters.
void lap_jinja_append(jinja *j, jinja_value *string, jinja_value more);
void lap_jinja_append_character(jinja *j, jinja_value *string, uint32_t character);
void lap_jinja_append_ascii(jinja *j, jinja_value *string, const char *text, uint32_t mark);
// Keeps appends from writing near the string, so that threads can share it.
jinja_value lap_jinja_seal(jinja *j, jinja_value string);

jinja_value lap_jinja_part(jinja_value string, size_t start, size_t end);
bool lap_jinja_spells(jinja_value string, size_t at, const char *ascii);
bool lap_jinja_is(jinja_value string, const char *ascii);
bool lap_jinja_matches(jinja *j, jinja_value string, size_t at, jinja_value part);
// The first place from `at` on, or -1.
int64_t lap_jinja_find(jinja *j, jinja_value string, size_t at, jinja_value part);
bool lap_jinja_is_space(int32_t character);

// print.c

typedef struct jinja_json_style {
    jinja_value indent; // a string, or absent for a single line
    jinja_value comma, colon;
    bool ascii, sorted;
} jinja_json_style;

// As Python's str(), json.dumps(), `%` and str.format(), and MarkupSafe's escape().
jinja_value lap_jinja_str(jinja *j, jinja_value value);
jinja_value lap_jinja_json(jinja *j, jinja_value value, const jinja_json_style *style);
jinja_value lap_jinja_percent(jinja *j, jinja_value format, jinja_value values);
jinja_value lap_jinja_format(jinja *j, jinja_value format, jinja_value positional, jinja_value named);
jinja_value lap_jinja_escape(jinja *j, jinja_value value);

// A number as JSON spells it, whatever the locale. False if the string is none.
bool lap_jinja_read_float(jinja *j, jinja_value string, double *number);

// operators.c

typedef enum jinja_operator {
    JINJA_EQUAL,
    JINJA_UNEQUAL,
    JINJA_LESS,
    JINJA_AT_MOST,
    JINJA_GREATER,
    JINJA_AT_LEAST,
    JINJA_IN,
    JINJA_NOT_IN,
    JINJA_ADD,
    JINJA_SUBTRACT,
    JINJA_JOIN,
    JINJA_MULTIPLY,
    JINJA_DIVIDE,
    JINJA_FLOOR_DIVIDE,
    JINJA_MODULO,
    JINJA_POWER,
} jinja_operator;

jinja_value lap_jinja_operate(jinja *j, jinja_operator how, jinja_value a, jinja_value b);
// `owner[key]`, `owner.name` and `owner[start:stop:step]`.
jinja_value lap_jinja_item(jinja *j, jinja_value owner, jinja_value key);
jinja_value lap_jinja_attribute(jinja *j, jinja_value owner, jinja_value name);
jinja_value lap_jinja_slice(jinja *j, jinja_value owner, jinja_value start, jinja_value stop,
                            jinja_value step);
// The items in the order of their keys. Equal ones stay as they were.
jinja_value lap_jinja_sort(jinja *j, jinja_value items, jinja_value keys, bool reverse);

#endif
