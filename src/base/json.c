#include "base/json.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "base/arith.h"
#include "base/list.h"

enum {
    MAX_MIB = 128,
    MAX_VALUES = 1 << 23, // four times those of a 262,144-token tokenizer.json
    MAX_DEPTH = 64,
    MAX_DIGITS = 400,
    MAX_EXPONENT = 100000,
};

typedef struct parser {
    const uint8_t *start, *at, *end;
    lap_arena *arena;
    lap_error *error;
    LAP_LIST(lap_json) stack; // the finished children of every open array and object
    lap_bytes text;           // the string being read
    size_t values;
    bool exact;
} parser;

_Static_assert(sizeof(lap_json_member) == 2 * sizeof(lap_json), "a member is a key and a value on the stack");

static lap_status invalid(const parser *p, const char *why) {
    if (p->at == p->end) return LAP_FAIL(p->error, LAP_ERROR_FORMAT, "the JSON is cut short");
    if (p->end - p->at >= 2 && p->at[0] == '/' && (p->at[1] == '/' || p->at[1] == '*'))
        why = "comments are not allowed";
    size_t line = 1, column = 1;
    for (const uint8_t *c = p->start; c < p->at; c++) {
        line += *c == '\n';
        column = *c == '\n' ? 1 : column + ((*c & 0xc0) != 0x80);
    }
    return LAP_FAIL(p->error, LAP_ERROR_FORMAT, "invalid JSON at line %zu, column %zu: %s", line, column,
                    why);
}

static int peek(const parser *p) {
    return p->at < p->end ? *p->at : -1;
}

static bool accept(parser *p, const char *word) {
    size_t length = strlen(word);
    if (length > (size_t)(p->end - p->at) || memcmp(p->at, word, length) != 0) return false;
    p->at += length;
    return true;
}

static void skip_space(parser *p) {
    while (peek(p) == ' ' || peek(p) == '\n' || peek(p) == '\r' || peek(p) == '\t') p->at++;
}

static bool accept_after_space(parser *p, const char *word) {
    skip_space(p);
    return accept(p, word);
}

static int skip_digits(parser *p) {
    int count = 0;
    for (; peek(p) >= '0' && peek(p) <= '9'; p->at++) count++;
    return count;
}

static bool read_exponent(parser *p, int *exponent) {
    bool negative = !accept(p, "+") && accept(p, "-");
    const uint8_t *digits = p->at;
    int count = skip_digits(p);
    for (int i = 0; i < count && *exponent < MAX_EXPONENT; i++)
        *exponent = *exponent * 10 + (digits[i] - '0');
    if (negative) *exponent = -*exponent;
    return count > 0;
}

static lap_status parse_number(parser *p, lap_json *value) {
    bool negative = accept(p, "-");
    const char *whole = (const char *)p->at, *fraction = "";
    int whole_digits = accept(p, "0") ? 1 : skip_digits(p), fraction_digits = 0, exponent = 0;
    if (whole_digits == 0) return invalid(p, "expected a value");
    if (accept(p, ".")) {
        fraction = (const char *)p->at;
        fraction_digits = skip_digits(p);
        if (fraction_digits == 0) return invalid(p, "expected a digit");
    }
    if ((accept(p, "e") || accept(p, "E")) && !read_exponent(p, &exponent))
        return invalid(p, "expected a digit");
    if (whole_digits + fraction_digits > MAX_DIGITS) return invalid(p, "the number is too long");

    // Spelled with no decimal point, a number means the same to strtod in every locale.
    char text[MAX_DIGITS + 16];
    memcpy(text, whole, (size_t)whole_digits);
    snprintf(text + whole_digits, sizeof text - (size_t)whole_digits, "%.*se%d", fraction_digits, fraction,
             exponent - fraction_digits);
    double size = strtod(text, NULL);
    *value = (lap_json){.kind = LAP_JSON_NUMBER, .number = negative ? -size : size};
    if (!p->exact || size < 0x1p53 || (const char *)p->at != whole + whole_digits) return LAP_OK;
    *value = (lap_json){.kind = LAP_JSON_DIGITS, .count = (uint32_t)(whole_digits + negative)};
    value->string = lap_arena_text(p->arena, whole - negative, value->count);
    return value->string ? LAP_OK : LAP_NO_MEMORY(p->error);
}

// The UTF-16 unit of a \uXXXX escape, or -1.
static int32_t read_unit(parser *p) {
    char digits[5] = "";
    if (!accept(p, "\\u")) return -1;
    memcpy(digits, p->at, LAP_MIN((size_t)(p->end - p->at), 4));
    size_t count = strspn(digits, "0123456789abcdefABCDEF");
    p->at += count;
    return count == 4 ? (int32_t)strtol(digits, NULL, 16) : -1;
}

// The character that an escape stands for, or -1. Half a surrogate pair becomes U+FFFD.
static int32_t read_escape(parser *p) {
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    if (p->end - p->at < 2 || p->at[1] != 'u') {
        p->at++;
        const char *letter = peek(p) > 0 ? strchr(letters, peek(p)) : NULL;
        p->at += letter != NULL;
        return letter ? meanings[letter - letters] : -1;
    }
    int32_t unit = read_unit(p);
    if (unit < 0xd800 || unit > 0xdfff) return unit;
    const uint8_t *after = p->at;
    int32_t low = read_unit(p);
    if (unit < 0xdc00 && low >= 0xdc00 && low <= 0xdfff)
        return 0x10000 + ((unit - 0xd800) << 10) + low - 0xdc00;
    p->at = after;
    return 0xfffd;
}

static lap_status read_character(parser *p, int32_t *character) {
    if (peek(p) < ' ') return invalid(p, "a string holds a line break or control character");
    if (peek(p) == '\\') {
        *character = read_escape(p);
        return *character < 0 ? invalid(p, "unknown escape") : LAP_OK;
    }
    utf8proc_ssize_t length = utf8proc_iterate(p->at, p->end - p->at, character);
    if (length <= 0) return invalid(p, "the text is not UTF-8; save the file as UTF-8");
    p->at += length;
    return LAP_OK;
}

static lap_status parse_string(parser *p, lap_json *value) {
    p->text.count = 0;
    for (p->at++; peek(p) != '"';) {
        int32_t character = 0;
        LAP_TRY(read_character(p, &character));
        if (!LAP_RESERVE(&p->text, 4)) return LAP_NO_MEMORY(p->error);
        p->text.count += (size_t)utf8proc_encode_char(character, (uint8_t *)p->text.items + p->text.count);
    }
    p->at++;
    *value = (lap_json){.kind = LAP_JSON_STRING, .count = (uint32_t)p->text.count};
    value->string = lap_arena_text(p->arena, p->text.items, p->text.count);
    return value->string ? LAP_OK : LAP_NO_MEMORY(p->error);
}

static bool read_word(parser *p, lap_json *value) {
    static const struct {
        const char *word;
        lap_json value;
    } words[] = {
        {"null", {.kind = LAP_JSON_NULL}},
        {"true", {.kind = LAP_JSON_BOOL, .boolean = true}},
        {"false", {.kind = LAP_JSON_BOOL}},
        // Not JSON, but Python writes them.
        {"NaN", {.kind = LAP_JSON_NUMBER, .number = NAN}},
        {"Infinity", {.kind = LAP_JSON_NUMBER, .number = INFINITY}},
        {"-Infinity", {.kind = LAP_JSON_NUMBER, .number = -INFINITY}},
    };
    for (size_t i = 0; i < LAP_COUNT(words); i++) {
        if (!accept(p, words[i].word)) continue;
        *value = words[i].value;
        return true;
    }
    return false;
}

static lap_status push_value(parser *p, int depth);

static lap_status push_key(parser *p, int depth) {
    if (peek(p) != '"') return invalid(p, "expected a name in double quotes");
    LAP_TRY(push_value(p, depth));
    return accept_after_space(p, ":") ? LAP_OK : invalid(p, "expected ':'");
}

static lap_status parse_container(parser *p, int depth, lap_json *value) {
    if (depth > MAX_DEPTH)
        return LAP_FAIL(p->error, LAP_ERROR_FORMAT, "the JSON nests more than %d levels deep", MAX_DEPTH);
    bool object = *p->at++ == '{';
    const char *closing = object ? "}" : "]";
    size_t first = p->stack.count;
    while (!accept_after_space(p, closing)) {
        if (p->stack.count > first && !accept(p, ","))
            return invalid(p, object ? "expected ',' or '}'" : "expected ',' or ']'");
        skip_space(p);
        if (peek(p) == *closing) return invalid(p, "a comma follows the last item");
        if (object) LAP_TRY(push_key(p, depth));
        LAP_TRY(push_value(p, depth));
    }
    size_t count = p->stack.count - first;
    void *children = LAP_NEW(p->arena, lap_json, count);
    if (!children) return LAP_NO_MEMORY(p->error);
    if (count) memcpy(children, p->stack.items + first, count * sizeof(lap_json));
    p->stack.count = first;
    *value = object ? (lap_json){LAP_JSON_OBJECT, (uint32_t)count / 2, .members = children}
                    : (lap_json){LAP_JSON_ARRAY, (uint32_t)count, .items = children};
    return LAP_OK;
}

static lap_status parse_value(parser *p, int depth, lap_json *value) {
    skip_space(p);
    if (peek(p) == '"') return parse_string(p, value);
    if (peek(p) == '{' || peek(p) == '[') return parse_container(p, depth + 1, value);
    return read_word(p, value) ? LAP_OK : parse_number(p, value);
}

static lap_status push_value(parser *p, int depth) {
    if (++p->values > MAX_VALUES)
        return LAP_FAIL(p->error, LAP_ERROR_FORMAT, "the JSON holds more than %d values", MAX_VALUES);
    lap_json value;
    LAP_TRY(parse_value(p, depth, &value));
    return LAP_PUSH(&p->stack, value) ? LAP_OK : LAP_NO_MEMORY(p->error);
}

static lap_status parse_document(parser *p, lap_json *root) {
    bool has_wide_character = p->end - p->at >= 2 && (p->at[0] == 0) != (p->at[1] == 0);
    if (has_wide_character || accept(p, "\xff\xfe") || accept(p, "\xfe\xff"))
        return LAP_FAIL(p->error, LAP_ERROR_FORMAT, "the JSON is in UTF-16; save the file as UTF-8");
    if (accept(p, "\xef\xbb\xbf")) p->start = p->at;
    LAP_TRY(parse_value(p, 0, root));
    skip_space(p);
    return p->at == p->end ? LAP_OK : invalid(p, "text follows the end");
}

static lap_status parse(lap_arena *arena, const void *text, size_t size, bool exact, const lap_json **root,
                        lap_error *error) {
    *root = NULL;
    if (size == 0) return LAP_FAIL(error, LAP_ERROR_FORMAT, "the JSON is empty");
    if (size > MAX_MIB * LAP_MIB)
        return LAP_FAIL(error, LAP_ERROR_FORMAT, "the JSON is larger than %d MiB", MAX_MIB);
    lap_json *value = LAP_NEW(arena, lap_json, 1);
    if (!value) return LAP_NO_MEMORY(error);
    parser p = {.start = text,
                .at = text,
                .end = (const uint8_t *)text + size,
                .arena = arena,
                .error = error,
                .exact = exact};
    lap_status status = parse_document(&p, value);
    free(p.stack.items);
    free(p.text.items);
    if (status == LAP_OK) *root = value;
    return status;
}

lap_status lap_json_parse(lap_arena *arena, const void *text, size_t size, const lap_json **root,
                          lap_error *error) {
    return parse(arena, text, size, false, root, error);
}

lap_status lap_json_parse_exactly(lap_arena *arena, const void *text, size_t size, const lap_json **root,
                                  lap_error *error) {
    return parse(arena, text, size, true, root, error);
}

bool lap_json_is(const lap_json *value, lap_json_kind kind) {
    return value && value->kind == kind;
}

const lap_json *lap_json_get(const lap_json *object, const char *key) {
    if (!lap_json_is(object, LAP_JSON_OBJECT)) return NULL;
    size_t length = strlen(key);
    for (size_t i = object->count; i-- > 0;) {
        const lap_json_member *member = &object->members[i];
        if (member->key.count == length && memcmp(member->key.string, key, length) == 0)
            return member->value.kind == LAP_JSON_NULL ? NULL : &member->value;
    }
    return NULL;
}

const lap_json *lap_json_at(const lap_json *array, size_t index) {
    return lap_json_is(array, LAP_JSON_ARRAY) && index < array->count ? &array->items[index] : NULL;
}

const char *lap_json_string(const lap_json *value) {
    return lap_json_is(value, LAP_JSON_STRING) ? value->string : NULL;
}

bool lap_json_integer(const lap_json *value, int64_t low, int64_t high, int64_t *result) {
    if (!lap_json_is(value, LAP_JSON_NUMBER) || !(fabs(value->number) < 0x1p63)) return false;
    int64_t whole = (int64_t)value->number;
    if ((double)whole != value->number || whole < low || whole > high) return false;
    *result = whole;
    return true;
}
