// Cuts a template into tokens, with Jinja's trim_blocks and lstrip_blocks on.
#include <utf8proc.h>

#include "text/jinja/syntax.h"

typedef struct lexer {
    jinja *j;
    jinja_value source;
    size_t at, counted; // lines are counted up to the latter
    const jinja_token **link;
} lexer;

static int32_t peek(const lexer *l, size_t ahead) {
    return jinja_at(l->source, l->at + ahead);
}

static bool accept(lexer *l, const char *text) {
    const bool found = lap_jinja_spells(l->source, l->at, text);
    if (found) l->at += strlen(text);
    return found;
}

static void skip_space(lexer *l) {
    while (lap_jinja_is_space(peek(l, 0))) l->at++;
}

static void count_lines(lexer *l) {
    for (; l->counted < l->at; l->counted++) l->j->line += jinja_at(l->source, l->counted) == '\n';
}

static void emit(lexer *l, jinja_token_kind kind, jinja_value value) {
    jinja_token *token = JINJA_NEW(l->j, jinja_token, 1);
    *token = (jinja_token){kind, l->j->line, value, token};
    *l->link = token;
    l->link = &token->next;
}

static void emit_symbol(lexer *l, const char *symbol) {
    emit(l, TOKEN_SYMBOL, lap_jinja_string(l->j, symbol));
}

static int digit_value(int32_t c) {
    return c >= '0' && c <= '9'                     ? c - '0'
           : (c | 0x20) >= 'a' && (c | 0x20) <= 'f' ? (c | 0x20) - 'a' + 10
                                                    : 99;
}

// Gives how many digits it read.
static int read_code(lexer *l, int base, int most, uint32_t *code) {
    int count = 0;
    for (*code = 0; count < most && digit_value(peek(l, 0)) < base; count++, l->at++)
        *code = *code * (uint32_t)base + (uint32_t)digit_value(peek(l, 0));
    return count;
}

// After a backslash. One that starts no escape stands for itself.
static uint32_t read_escape(lexer *l) {
    static const char letters[] = "\\'\"abfnrtv", meanings[] = "\\'\"\a\b\f\n\r\t\v";
    const int32_t c = peek(l, 0);
    const int width = c == 'x' ? 2 : c == 'u' ? 4 : c == 'U' ? 8 : 0;
    const char *letter = c > 0 && c < 0x80 ? strchr(letters, c) : NULL;
    uint32_t code;
    if (c == 'N') JINJA_UNSUPPORTED(l->j, "the escape \\N is not supported");
    if (!letter && !width) return read_code(l, 8, 3, &code) ? code : '\\';
    l->at++;
    if (letter) return (uint32_t)meanings[letter - letters];
    if (read_code(l, 16, width, &code) < width || code > 0x10ffff || !utf8proc_codepoint_valid((int32_t)code))
        JINJA_WRONG(l->j, "the escape \\%c gives no character", c);
    return code;
}

static jinja_value read_string(lexer *l) {
    jinja_value string = JINJA_EMPTY(STRING);
    const int32_t quote = peek(l, 0);
    for (l->at++; peek(l, 0) != quote;) {
        const int32_t c = peek(l, 0);
        if (c < 0) JINJA_WRONG(l->j, "a string is not closed");
        if (accept(l, "\\\n")) continue;
        l->at++;
        lap_jinja_append_character(l->j, &string, c == '\\' ? read_escape(l) : (uint32_t)c);
    }
    l->at++;
    return lap_jinja_seal(l->j, string);
}

// Appends `skip` characters and the digits after them, if there are any. Underscores may part the digits.
static bool read_digits(lexer *l, size_t skip, int base, jinja_value *text) {
    if (digit_value(peek(l, skip)) >= base) return false;
    for (; skip || digit_value(peek(l, peek(l, 0) == '_')) < base; l->at++, skip -= skip > 0)
        if (peek(l, 0) != '_') lap_jinja_append_character(l->j, text, (uint32_t)peek(l, 0));
    return true;
}

static jinja_value read_number(lexer *l) {
    const bool is_index = jinja_at(l->source, l->at - 1) == '.'; // as in `pairs.0.1`
    const int base = accept(l, "0x") ? 16 : accept(l, "0o") ? 8 : accept(l, "0b") ? 2 : 10;
    jinja_value text = JINJA_EMPTY(STRING), result = jinja_int(0);
    if (!read_digits(l, 0, base, &text)) JINJA_WRONG(l->j, "a number has no digits");
    const size_t whole = text.count;
    if (base == 10 && !is_index) {
        if (peek(l, 0) == '.') read_digits(l, 1, base, &text);
        if ((peek(l, 0) | 0x20) == 'e')
            read_digits(l, peek(l, 1) == '+' || peek(l, 1) == '-' ? 2 : 1, base, &text);
    }
    if (text.count > whole) {
        result.kind = JINJA_FLOAT;
        if (!lap_jinja_read_float(l->j, text, &result.number)) JINJA_WRONG(l->j, "a number is misspelled");
        return result;
    }
    for (size_t i = 0; i < whole; i++) {
        result = lap_jinja_operate(l->j, JINJA_MULTIPLY, result, jinja_int(base));
        result = lap_jinja_operate(l->j, JINJA_ADD, result, jinja_int(digit_value(jinja_at(text, i))));
    }
    return result;
}

static bool is_in_name(int32_t c) {
    const utf8proc_category_t category = utf8proc_category(c);
    return c == '_' || (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_ND);
}

static void read_token(lexer *l) {
    const size_t start = l->at;
    const int32_t c = peek(l, 0);
    if (c == '"' || c == '\'' || digit_value(c) < 10) {
        emit(l, TOKEN_CONSTANT, digit_value(c) < 10 ? read_number(l) : read_string(l));
        return;
    }
    if (is_in_name(c)) {
        while (is_in_name(peek(l, 0))) l->at++;
    } else if (!accept(l, "//") && !accept(l, "**") && !accept(l, "==") && !accept(l, "!=") &&
               !accept(l, "<=") && !accept(l, ">=")) {
        l->at++;
    }
    emit(l, is_in_name(c) ? TOKEN_NAME : TOKEN_SYMBOL, lap_jinja_part(l->source, start, l->at));
}

// Takes the end of a tag, which is one of }} %} #}, and the white space that goes with it.
static bool close_tag(lexer *l, const char *closing) {
    const int32_t sign = peek(l, 0);
    const bool trims = *closing != '}', signed_ = sign == '-' || (sign == '+' && trims);
    if (!lap_jinja_spells(l->source, l->at + signed_, closing)) return false;
    l->at += signed_ + strlen(closing);
    if (sign == '-') skip_space(l);
    if (!signed_ && trims) accept(l, "\n");
    return true;
}

static void read_tag(lexer *l, const char *opening, const char *closing) {
    emit_symbol(l, opening);
    for (int open = 0;; read_token(l)) {
        skip_space(l);
        count_lines(l);
        if (open <= 0 && close_tag(l, closing)) break;
        const int32_t c = peek(l, 0);
        if (c < 0) return; // the parser says what is missing
        open += (c == '(' || c == '[' || c == '{') - (c == ')' || c == ']' || c == '}');
    }
    emit_symbol(l, closing);
}

// Emits the text from `start` to the tag at hand, less the white space that the tag takes, and enters the
// tag.
static void end_text(lexer *l, size_t start) {
    const int32_t sign = peek(l, 2);
    size_t end = l->at;
    while (end > start && lap_jinja_is_space(jinja_at(l->source, end - 1)) &&
           (sign == '-' || jinja_at(l->source, end - 1) != '\n'))
        end--;
    const bool starts_line = end == 0 || jinja_at(l->source, end - 1) == '\n';
    const bool is_block = peek(l, 1) == '%' || peek(l, 1) == '#';
    if (sign != '-' && (sign == '+' || !is_block || !starts_line)) end = l->at;
    if (end > start) emit(l, TOKEN_TEXT, lap_jinja_part(l->source, start, end));
    count_lines(l);
    l->at += sign == '-' || sign == '+' ? 3 : 2;
}

// A copy of the lexer that has read on through `{% word`, or else one at the end.
static lexer after_word(lexer l, const char *word) {
    bool found = accept(&l, "{%");
    if (found) {
        if (!accept(&l, "-")) accept(&l, "+");
        skip_space(&l);
        found = accept(&l, word);
    }
    if (!found) l.at = l.source.count;
    skip_space(&l);
    return l;
}

static void read_raw(lexer *l) {
    for (const size_t start = l->at; peek(l, 0) >= 0; l->at++) {
        lexer end = after_word(*l, "endraw");
        if (!close_tag(&end, "%}")) continue;
        end_text(l, start);
        l->at = end.at;
        return;
    }
    JINJA_WRONG(l->j, "\"raw\" is not closed");
}

static void read_comment(lexer *l) {
    for (; !close_tag(l, "#}"); l->at++)
        if (peek(l, 0) < 0) JINJA_WRONG(l->j, "a comment is not closed");
}

// Line ends become "\n", and the last is dropped.
static jinja_value normalize(jinja *j, jinja_value source) {
    jinja_value result = JINJA_EMPTY(STRING);
    for (size_t i = 0; i < source.count; i++) {
        const int32_t c = jinja_at(source, i);
        i += lap_jinja_spells(source, i, "\r\n");
        const bool ends_line = c == '\r' || c == '\n';
        if (!ends_line || i + 1 < source.count)
            lap_jinja_append_character(j, &result, ends_line ? '\n' : (uint32_t)c);
    }
    return lap_jinja_seal(j, result);
}

const jinja_token *lap_jinja_lex(jinja *j, jinja_value source) {
    const jinja_token *first;
    lexer l = {.j = j, .source = normalize(j, source), .link = &first};
    j->line = 1;
    while (peek(&l, 0) >= 0) {
        const size_t start = l.at;
        while (peek(&l, 0) >= 0 &&
               (peek(&l, 0) != '{' || (peek(&l, 1) != '{' && peek(&l, 1) != '%' && peek(&l, 1) != '#')))
            l.at++;
        const int32_t kind = peek(&l, 1);
        lexer raw = after_word(l, "raw");
        end_text(&l, start);
        if (accept(&raw, "%}") || close_tag(&raw, "%}")) {
            l.at = raw.at;
            read_raw(&l);
        } else if (kind == '#') {
            read_comment(&l);
        } else if (kind >= 0) {
            read_tag(&l, kind == '{' ? "{{" : "{%", kind == '{' ? "}}" : "%}");
        }
    }
    emit(&l, TOKEN_END, JINJA_EMPTY(STRING));
    return first;
}
