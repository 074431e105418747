// Values as text, spelled as Python spells them.
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <utf8proc.h>

#include "base/json.h"
#include "text/jinja/value.h"

typedef struct printer {
    jinja *j;
    const jinja_json_style *json; // NULL for repr()
    jinja_value text;
    int level;
} printer;

static void put(printer *p, const char *ascii) {
    lap_jinja_append_ascii(p->j, &p->text, ascii, 0);
}

// The fewest digits that read back as the number. The locale's decimal point is left out.
static int shortest_digits(double size, char digits[20]) {
    char text[40];
    for (int precision = 0; precision < 17; precision++) {
        snprintf(text, sizeof text, "%.*e", precision, size);
        if (strtod(text, NULL) == size) break;
    }
    const char *c = text;
    for (; *c != 'e'; c++)
        if (*c >= '0' && *c <= '9') *digits++ = *c;
    *digits = '\0';
    return (int)strtol(c + 1, NULL, 10);
}

static void print_float(printer *p, double number) {
    static const char zeros[] = "0000000000000000";
    char digits[20], text[64];
    lap_jinja_spend(p->j, 256 * JINJA_STEP);
    if (signbit(number) && !isnan(number)) put(p, "-");
    if (!isfinite(number)) {
        put(p, isnan(number) ? (p->json ? "NaN" : "nan") : (p->json ? "Infinity" : "inf"));
        return;
    }
    const int exponent = shortest_digits(fabs(number), digits), count = (int)strlen(digits);
    if (exponent < -4 || exponent >= 16)
        snprintf(text, sizeof text, "%c%s%se%+03d", digits[0], count > 1 ? "." : "", digits + 1, exponent);
    else if (exponent < 0)
        snprintf(text, sizeof text, "0.%.*s%s", -exponent - 1, zeros, digits);
    else if (count <= exponent + 1)
        snprintf(text, sizeof text, "%s%.*s.0", digits, exponent + 1 - count, zeros);
    else
        snprintf(text, sizeof text, "%.*s.%s", exponent + 1, digits, digits + exponent + 1);
    put(p, text);
}

static bool is_plain(const printer *p, int32_t c) {
    if (p->json) return c >= ' ' && (c < 0x7f || !p->json->ascii);
    const utf8proc_category_t category = utf8proc_category(c);
    return c == ' ' || (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS);
}

// Leaves `text` empty for a character that stands for itself.
static void spell_escape(const printer *p, int32_t c, int32_t quote, char text[24]) {
    const char *named = p->json ? "\n\r\t\b\f" : "\n\r\t";
    const char *place = c > 0 && c < ' ' ? strchr(named, c) : NULL;
    const unsigned u = (unsigned)c;
    if (place || c == quote || c == '\\')
        snprintf(text, 24, "\\%c", place ? "nrtbf"[place - named] : c);
    else if (is_plain(p, c))
        text[0] = '\0';
    else if (c > 0xffff && p->json)
        snprintf(text, 24, "\\u%04x\\u%04x", 0xd800 + ((u - 0x10000) >> 10), 0xdc00 + (u & 0x3ff));
    else
        snprintf(text, 24, c > 0xffff ? "\\U%08x" : c > 0xff || p->json ? "\\u%04x" : "\\x%02x", u);
}

static bool holds(jinja_value string, int32_t character) {
    for (size_t i = 0; i < string.count; i++)
        if (jinja_at(string, i) == character) return true;
    return false;
}

static void print_string(printer *p, jinja_value string) {
    const char *quote = p->json || (holds(string, '\'') && !holds(string, '"')) ? "\"" : "'";
    put(p, quote);
    for (size_t i = 0; i < string.count; i++) {
        char escape[24];
        spell_escape(p, jinja_at(string, i), *quote, escape);
        lap_jinja_append_ascii(p->j, &p->text, escape, string.characters[i] & JINJA_MARKS);
        if (!*escape) lap_jinja_append_character(p->j, &p->text, string.characters[i]);
    }
    put(p, quote);
}

static void print(printer *p, jinja_value value);

static void break_line(printer *p) {
    if (!p->json || !p->json->indent.kind) return;
    put(p, "\n");
    lap_jinja_spend(p->j, (size_t)p->level);
    for (int i = 0; i < p->level; i++) lap_jinja_append(p->j, &p->text, p->json->indent);
}

static void print_pair(printer *p, const jinja_value pair[2]) {
    jinja_value key = pair[0];
    if (p->json && key.kind != JINJA_STRING) {
        lap_jinja_need(p->j, key, JINJA_NUMBERS | JINJA_SET(NONE), "a key in JSON");
        key = lap_jinja_json(p->j, key, p->json);
    }
    print(p, key);
    p->json ? lap_jinja_append(p->j, &p->text, p->json->colon) : put(p, ": ");
    print(p, pair[1]);
}

static void print_container(printer *p, jinja_value value) {
    const bool dict = value.kind == JINJA_DICT, tuple = value.kind == JINJA_TUPLE && !p->json;
    jinja_value items = dict ? lap_jinja_pairs(p->j, value) : value;
    if (dict && p->json && p->json->sorted) items = lap_jinja_sort(p->j, items, items, false);
    put(p, dict ? "{" : tuple ? "(" : "[");
    p->level++;
    for (size_t i = 0; i < items.count; i++) {
        if (i) p->json ? lap_jinja_append(p->j, &p->text, p->json->comma) : put(p, ", ");
        break_line(p);
        dict ? print_pair(p, items.items[i].items) : print(p, items.items[i]);
    }
    p->level--;
    if (items.count) break_line(p);
    put(p, dict ? "}" : !tuple ? "]" : items.count == 1 ? ",)" : ")");
}

static void print(printer *p, jinja_value value) {
    const unsigned data =
        JINJA_SET(NONE) | JINJA_NUMBERS | JINJA_SET(STRING) | JINJA_ARRAYS | JINJA_SET(DICT);
    char text[24];
    lap_jinja_descend(p->j);
    lap_jinja_need(p->j, value, p->json ? data : data | JINJA_SET(UNDEFINED),
                   p->json ? "written as JSON" : "printed");
    switch (value.kind) {
    case JINJA_UNDEFINED: put(p, "Undefined"); break;
    case JINJA_NONE: put(p, p->json ? "null" : "None"); break;
    case JINJA_BOOL:
        put(p, value.integer ? (p->json ? "true" : "True") : (p->json ? "false" : "False"));
        break;
    case JINJA_INT:
        snprintf(text, sizeof text, "%" PRId64, value.integer);
        put(p, text);
        break;
    case JINJA_FLOAT: print_float(p, value.number); break;
    case JINJA_STRING: print_string(p, value); break;
    default: print_container(p, value);
    }
    p->j->depth--;
}

jinja_value lap_jinja_json(jinja *j, jinja_value value, const jinja_json_style *style) {
    printer p = {j, style, JINJA_EMPTY(STRING), 0};
    print(&p, value);
    return p.text;
}

jinja_value lap_jinja_str(jinja *j, jinja_value value) {
    if (value.kind == JINJA_STRING) return value;
    return value.kind <= JINJA_UNDEFINED ? JINJA_EMPTY(STRING) : lap_jinja_json(j, value, NULL);
}

jinja_value lap_jinja_escape(jinja *j, jinja_value value) {
    static const char marks[] = "&<>'\"", entities[][6] = {"&amp;", "&lt;", "&gt;", "&#39;", "&#34;"};
    if (value.safe) return value;
    jinja_value string = lap_jinja_str(j, value), result = {.kind = JINJA_STRING, .safe = true};
    for (size_t i = 0; i < string.count; i++) {
        const int32_t c = jinja_at(string, i);
        const char *mark = c > 0 && c < 0x80 ? strchr(marks, c) : NULL;
        if (mark)
            lap_jinja_append_ascii(j, &result, entities[mark - marks], string.characters[i] & JINJA_MARKS);
        if (!mark) lap_jinja_append_character(j, &result, string.characters[i]);
    }
    return result;
}

jinja_value lap_jinja_percent(jinja *j, jinja_value format, jinja_value values) {
    const bool several = values.kind == JINJA_TUPLE;
    const size_t count = several ? values.count : 1;
    jinja_value result = JINJA_EMPTY(STRING);
    size_t used = 0;
    for (size_t i = 0; i < format.count; i++) {
        const int32_t letter = jinja_at(format, i) == '%' ? jinja_at(format, ++i) : '%';
        if (letter == '%') {
            lap_jinja_append_character(j, &result, format.characters[i]);
            continue;
        }
        if (used == count) JINJA_WRONG(j, "the format has too few values");
        const jinja_value value = several ? values.items[used] : values;
        if (letter != 's' && (letter != 'd' || value.kind != JINJA_INT))
            JINJA_UNSUPPORTED(j, "formats other than %%s, and %%d of an integer, are not supported");
        lap_jinja_spend(j, JINJA_STEP);
        lap_jinja_append(j, &result, lap_jinja_str(j, value));
        used++;
    }
    if (used < count && !jinja_in(values, JINJA_SET(LIST) | JINJA_SET(DICT) | JINJA_SET(UNDEFINED)))
        JINJA_WRONG(j, "the format has too many values");
    return result;
}

static jinja_value field(jinja *j, jinja_value name, jinja_value positional, jinja_value named,
                         size_t *next) {
    const size_t index = name.count ? (size_t)(jinja_at(name, 0) - '0') : (*next)++;
    const bool numbered = !name.count || (name.count == 1 && index < 10);
    const jinja_value value =
        numbered && index < positional.count ? positional.items[index] : lap_jinja_get(j, named, name);
    if (!value.kind)
        JINJA_UNSUPPORTED(j, "the format's field {%.64s} has no value, or is not supported",
                          JINJA_NAME(j, name));
    lap_jinja_spend(j, JINJA_STEP + name.count);
    return lap_jinja_str(j, value);
}

jinja_value lap_jinja_format(jinja *j, jinja_value format, jinja_value positional, jinja_value named) {
    jinja_value result = JINJA_EMPTY(STRING);
    for (size_t i = 0, next = 0; i < format.count; i++) {
        const int32_t c = jinja_at(format, i);
        if ((c != '{' && c != '}') || jinja_at(format, ++i) == c) {
            lap_jinja_append_character(j, &result, format.characters[i]);
            continue;
        }
        const size_t start = i;
        while (i < format.count && jinja_at(format, i) != '}') i++;
        if (c == '}' || i == format.count) JINJA_WRONG(j, "the format has a single brace");
        lap_jinja_append(j, &result, field(j, lap_jinja_part(format, start, i), positional, named, &next));
    }
    return result;
}

bool lap_jinja_read_float(jinja *j, jinja_value string, double *number) {
    const int32_t first = jinja_at(string, 0);
    if (first != '-' && (first < '0' || first > '9')) return false;
    const lap_text text = lap_jinja_encode(j, string);
    const lap_json *json;
    lap_jinja_spend(j, 32 * JINJA_STEP);
    if (lap_json_parse(&j->arena, text.data, text.length, &json, NULL) != LAP_OK) return false;
    *number = json->number;
    return true;
}
