// Tokens to a tree, by recursive descent.
#include "base/arith.h"
#include "text/jinja/syntax.h"

typedef struct parser {
    jinja *j;
    const jinja_token *token;
    int nesting;
    bool in_loop;
} parser;

// From the loosest binding to the tightest.
enum { OR, AND, NOT, COMPARISON, SUM, JOIN, PRODUCT, POWER, UNARY };

static const struct {
    char symbol[4];
    uint8_t level;
} operators[] = {
    [JINJA_EQUAL] = {"==", COMPARISON},
    [JINJA_UNEQUAL] = {"!=", COMPARISON},
    [JINJA_LESS] = {"<", COMPARISON},
    [JINJA_AT_MOST] = {"<=", COMPARISON},
    [JINJA_GREATER] = {">", COMPARISON},
    [JINJA_AT_LEAST] = {">=", COMPARISON},
    [JINJA_IN] = {"in", COMPARISON},
    [JINJA_NOT_IN] = {"not", COMPARISON},
    [JINJA_ADD] = {"+", SUM},
    [JINJA_SUBTRACT] = {"-", SUM},
    [JINJA_JOIN] = {"~", JOIN},
    [JINJA_MULTIPLY] = {"*", PRODUCT},
    [JINJA_DIVIDE] = {"/", PRODUCT},
    [JINJA_FLOOR_DIVIDE] = {"//", PRODUCT},
    [JINJA_MODULO] = {"%", PRODUCT},
    [JINJA_POWER] = {"**", POWER},
};

static bool spells(const jinja_token *token, const char *word) {
    return (token->kind == TOKEN_NAME || token->kind == TOKEN_SYMBOL) && lap_jinja_is(token->value, word);
}

static bool sees(const parser *p, const char *word) {
    return spells(p->token, word);
}

static jinja_value advance(parser *p) {
    const jinja_token *token = p->token;
    p->j->line = token->line;
    p->token = token->next;
    return token->value;
}

static bool accept(parser *p, const char *word) {
    if (!sees(p, word)) return false;
    advance(p);
    return true;
}

static _Noreturn void unexpected(parser *p, const char *quote, const char *wanted) {
    if (p->token->kind == TOKEN_END)
        JINJA_WRONG(p->j, "expected %s%s%s before the end", quote, wanted, quote);
    const jinja_value found = advance(p);
    JINJA_WRONG(p->j, "expected %s%s%s, not \"%.64s\"", quote, wanted, quote,
                JINJA_NAME(p->j, lap_jinja_str(p->j, found)));
}

static void expect(parser *p, const char *word) {
    if (!accept(p, word)) unexpected(p, "\"", word);
}

static void nest(parser *p) {
    if (++p->nesting > JINJA_MAX_NESTING)
        JINJA_UNSUPPORTED(p->j, "blocks and brackets nest deeper than the limit of %d", JINJA_MAX_NESTING);
}

static jinja_node *make(parser *p, jinja_node_kind kind, jinja_node *a) {
    jinja_node *node = JINJA_NEW(p->j, jinja_node, 1);
    *node = (jinja_node){.kind = kind, .line = p->j->line, .a = a};
    return node;
}

static jinja_node *constant(parser *p, jinja_value value) {
    jinja_node *node = make(p, NODE_CONSTANT, NULL);
    node->value = value;
    return node;
}

// A node that takes the name at hand.
static jinja_node *named(parser *p, jinja_node_kind kind, jinja_node *a) {
    if (p->token->kind != TOKEN_NAME) unexpected(p, "", "a name");
    const jinja_value name = advance(p);
    jinja_node *node = make(p, kind, a);
    node->value = name;
    return node;
}

typedef jinja_node *rule(parser *p);
static rule expression, condition;

// Items between commas, up to and with the closing bracket. A rule may give several.
static jinja_node *items_until(parser *p, const char *closing, rule *item) {
    jinja_node *first = NULL, **link = &first;
    while (!accept(p, closing)) {
        for (*link = item(p); *link;) link = &(*link)->next;
        if (!sees(p, closing) && !accept(p, ",")) unexpected(p, "\"", closing);
    }
    return first;
}

// One item, or a tuple if there is a comma.
static jinja_node *tuple_of(parser *p, rule *item) {
    jinja_node *first = item(p), *last = first;
    if (!sees(p, ",")) return first;
    while (accept(p, ",") && !sees(p, ")") && !sees(p, "}}") && !sees(p, "%}")) last = last->next = item(p);
    return make(p, NODE_TUPLE, first);
}

static jinja_node *pair(parser *p) {
    jinja_node *key = expression(p);
    expect(p, ":");
    key->next = expression(p);
    return key;
}

static jinja_node *parameter(parser *p) {
    jinja_node *node = named(p, NODE_KEYWORD, NULL);
    if (accept(p, "=")) node->a = expression(p);
    return node;
}

static jinja_node *argument(parser *p) {
    if (p->token->kind == TOKEN_NAME && spells(p->token->next, "=")) return parameter(p);
    if (!sees(p, "*") && !sees(p, "**")) return expression(p);
    const jinja_value stars = advance(p);
    jinja_node *node = make(p, NODE_SPREAD, expression(p));
    node->value = stars;
    return node;
}

static jinja_node *primary(parser *p) {
    if (accept(p, "true") || accept(p, "True")) return constant(p, jinja_bool(true));
    if (accept(p, "false") || accept(p, "False")) return constant(p, jinja_bool(false));
    if (accept(p, "none") || accept(p, "None")) return constant(p, JINJA_EMPTY(NONE));
    if (accept(p, "[")) return make(p, NODE_LIST, items_until(p, "]", expression));
    if (accept(p, "{")) return make(p, NODE_DICT, items_until(p, "}", pair));
    if (accept(p, "(")) {
        jinja_node *inside = sees(p, ")") ? make(p, NODE_TUPLE, NULL) : tuple_of(p, expression);
        expect(p, ")");
        return inside;
    }
    if (p->token->kind == TOKEN_NAME) return named(p, NODE_NAME, NULL);
    if (p->token->kind != TOKEN_CONSTANT) unexpected(p, "", "a value");
    jinja_value value = advance(p);
    if (value.kind != JINJA_STRING) return constant(p, value);
    while (p->token->kind == TOKEN_CONSTANT && p->token->value.kind == JINJA_STRING)
        lap_jinja_append(p->j, &value, advance(p));
    return constant(p, lap_jinja_seal(p->j, value));
}

static jinja_node *subscript(parser *p, jinja_node *owner) {
    jinja_node *node = make(p, NODE_ITEM, owner);
    if (!sees(p, ":")) node->b = expression(p);
    if (accept(p, ":")) {
        node->kind = NODE_SLICE;
        if (!sees(p, ":") && !sees(p, "]")) node->c = expression(p);
        if (accept(p, ":") && !sees(p, "]")) node->d = expression(p);
    }
    expect(p, "]");
    return node;
}

static jinja_node *postfix(parser *p, jinja_node *node) {
    for (;;) {
        if (accept(p, "[")) {
            node = subscript(p, node);
        } else if (accept(p, "(")) {
            node = make(p, NODE_CALL, node);
            node->b = items_until(p, ")", argument);
        } else if (!accept(p, ".")) {
            return node;
        } else if (p->token->value.kind == JINJA_INT) {
            node = make(p, NODE_ITEM, node);
            node->b = constant(p, advance(p));
        } else {
            node = named(p, NODE_ATTRIBUTE, node);
        }
    }
}

static jinja_node *filter(parser *p, jinja_node *operand) {
    jinja_node *node = named(p, NODE_FILTER, operand);
    if (accept(p, "(")) node->b = items_until(p, ")", argument);
    return node;
}

static jinja_node *test(parser *p, jinja_node *operand) {
    const bool negated = accept(p, "not");
    jinja_node *node = named(p, NODE_TEST, operand);
    if (accept(p, "("))
        node->b = items_until(p, ")", argument);
    else if (p->token->kind == TOKEN_NAME ? !sees(p, "else") && !sees(p, "or") && !sees(p, "and")
                                          : p->token->kind == TOKEN_CONSTANT || sees(p, "[") || sees(p, "{"))
        node->b = postfix(p, primary(p));
    return negated ? make(p, NODE_NOT, node) : node;
}

static jinja_node *signed_value(parser *p) {
    if (!sees(p, "-") && !sees(p, "+")) return postfix(p, primary(p));
    const bool negative = lap_jinja_is(advance(p), "-");
    nest(p);
    jinja_node *node = make(p, NODE_SIGN, signed_value(p));
    node->value = jinja_int(negative ? -1 : 1);
    p->nesting--;
    return node;
}

static jinja_node *unary(parser *p) {
    jinja_node *node = signed_value(p);
    while (sees(p, "|") || sees(p, "is"))
        node = lap_jinja_is(advance(p), "|") ? filter(p, node) : test(p, node);
    return node;
}

// The next operator if it is of this level, as a node with no operands yet.
static jinja_node *operator_at(parser *p, int level) {
    if (level == OR) return accept(p, "or") ? make(p, NODE_OR, NULL) : NULL;
    if (level == AND) return accept(p, "and") ? make(p, NODE_AND, NULL) : NULL;
    for (size_t i = 0; i < LAP_COUNT(operators); i++) {
        if (operators[i].level != level || !accept(p, operators[i].symbol)) continue;
        if (i == JINJA_NOT_IN) expect(p, "in");
        jinja_node *node = make(p, NODE_BINARY, NULL);
        node->value = jinja_int((int64_t)i);
        return node;
    }
    return NULL;
}

static jinja_node *binary(parser *p, int level) {
    if (level == UNARY) return unary(p);
    if (level == NOT && accept(p, "not")) {
        nest(p);
        jinja_node *node = make(p, NODE_NOT, binary(p, NOT));
        p->nesting--;
        return node;
    }
    jinja_node *left = binary(p, level + 1), *last = NULL;
    for (jinja_node *node; (node = operator_at(p, level)); last = node) {
        node->b = binary(p, level + 1);
        if (level != COMPARISON) {
            node->a = left;
            left = node;
        } else if (last) {
            last->next = node;
        } else {
            left = make(p, NODE_CHAIN, left);
            left->b = node;
        }
    }
    return left;
}

// An expression with no `if` of its own.
static jinja_node *condition(parser *p) {
    return binary(p, OR);
}

static jinja_node *expression(parser *p) {
    nest(p);
    jinja_node *node = condition(p);
    while (accept(p, "if")) {
        jinja_node *choice = make(p, NODE_CHOICE, condition(p));
        choice->b = node;
        if (accept(p, "else")) choice->c = expression(p);
        node = choice;
    }
    p->nesting--;
    return node;
}

static jinja_node *target(parser *p) {
    if (!accept(p, "(")) {
        jinja_node *name = named(p, NODE_NAME, NULL);
        return accept(p, ".") ? named(p, NODE_ATTRIBUTE, name) : name;
    }
    nest(p);
    jinja_node *node = tuple_of(p, target);
    expect(p, ")");
    p->nesting--;
    return node;
}

static jinja_node *statement(parser *p);

static bool ends_block(const jinja_token *word) {
    return word->kind == TOKEN_NAME &&
           (lap_jinja_spells(word->value, 0, "end") || spells(word, "else") || spells(word, "elif"));
}

// Up to the end, or to a tag that ends a block.
static jinja_node *statements(parser *p) {
    jinja_node *first = NULL;
    for (jinja_node **link = &first; p->token->kind != TOKEN_END; link = &(*link)->next) {
        if (p->token->kind == TOKEN_TEXT) {
            *link = make(p, NODE_OUTPUT, constant(p, advance(p)));
        } else if (accept(p, "{{")) {
            *link = make(p, NODE_OUTPUT, tuple_of(p, expression));
            expect(p, "}}");
        } else if (ends_block(p->token->next)) {
            break;
        } else {
            expect(p, "{%");
            *link = statement(p);
            expect(p, "%}");
        }
    }
    return first;
}

// From the end of a block's opening tag to the word in the tag that ends it.
static jinja_node *body(parser *p, bool in_loop) {
    const bool was_in_loop = p->in_loop;
    accept(p, ":");
    expect(p, "%}");
    nest(p);
    p->in_loop = in_loop;
    jinja_node *first = statements(p);
    p->in_loop = was_in_loop;
    p->nesting--;
    accept(p, "{%");
    return first;
}

// Parses the block into a node that was made before it.
static void capture_into(parser *p, jinja_node *capture, const char *end) {
    capture->a = body(p, false);
    expect(p, end);
}

static jinja_node *if_block(parser *p) {
    jinja_node *first = NULL, **link = &first;
    do {
        jinja_node *branch = *link = make(p, NODE_IF, tuple_of(p, condition));
        branch->b = body(p, p->in_loop);
        link = &branch->c;
    } while (accept(p, "elif"));
    if (accept(p, "else")) *link = body(p, p->in_loop);
    expect(p, "endif");
    return first;
}

static jinja_node *for_block(parser *p) {
    jinja_node *node = make(p, NODE_FOR, tuple_of(p, target));
    expect(p, "in");
    node->b = make(p, NODE_CHOICE, NULL);
    node->b->b = tuple_of(p, condition);
    if (accept(p, "if")) node->b->a = expression(p);
    if (accept(p, "recursive")) JINJA_UNSUPPORTED(p->j, "recursive loops are not supported");
    node->c = body(p, true);
    if (accept(p, "else")) node->d = body(p, p->in_loop);
    expect(p, "endfor");
    return node;
}

// A block's output, through the filters that its tag lists.
static jinja_node *filtered_block(parser *p, bool has_filter, const char *end) {
    jinja_node *capture = make(p, NODE_CAPTURE, NULL), *value = has_filter ? filter(p, capture) : capture;
    while (accept(p, "|")) value = filter(p, value);
    capture_into(p, capture, end);
    return value;
}

static jinja_node *set_statement(parser *p) {
    jinja_node *node = make(p, NODE_SET, tuple_of(p, target));
    node->b = accept(p, "=") ? tuple_of(p, expression) : filtered_block(p, false, "endset");
    return node;
}

static jinja_node *with_block(parser *p) {
    jinja_node *node = make(p, NODE_WITH, NULL);
    for (jinja_node **link = &node->a; !sees(p, "%}"); link = &(*link)->next) {
        if (node->a) expect(p, ",");
        *link = make(p, NODE_SET, tuple_of(p, target));
        expect(p, "=");
        (*link)->b = expression(p);
    }
    node->b = body(p, p->in_loop);
    expect(p, "endwith");
    return node;
}

static jinja_node *macro_of(parser *p, jinja_value name, jinja_node *parameters, const char *end) {
    jinja_node *node = make(p, NODE_MACRO, parameters);
    node->value = name;
    node->b = make(p, NODE_CAPTURE, NULL);
    capture_into(p, node->b, end);
    return node;
}

static jinja_node *macro_block(parser *p) {
    jinja_node *node = make(p, NODE_SET, named(p, NODE_NAME, NULL));
    expect(p, "(");
    node->b = macro_of(p, node->a->value, items_until(p, ")", parameter), "endmacro");
    return node;
}

// The block is a macro, which the call gets as its argument `caller`.
static jinja_node *call_block(parser *p) {
    jinja_node *parameters = accept(p, "(") ? items_until(p, ")", parameter) : NULL, *call = expression(p);
    if (call->kind != NODE_CALL) JINJA_WRONG(p->j, "expected a call");
    jinja_node *caller = make(p, NODE_KEYWORD, NULL);
    caller->value = lap_jinja_string(p->j, "caller");
    caller->a = macro_of(p, caller->value, parameters, "endcall");
    caller->next = call->b;
    call->b = caller;
    return make(p, NODE_OUTPUT, call);
}

static jinja_node *statement(parser *p) {
    if (accept(p, "if")) return if_block(p);
    if (accept(p, "for")) return for_block(p);
    if (accept(p, "set")) return set_statement(p);
    if (accept(p, "with")) return with_block(p);
    if (accept(p, "macro")) return macro_block(p);
    if (accept(p, "call")) return call_block(p);
    if (accept(p, "filter")) return make(p, NODE_OUTPUT, filtered_block(p, true, "endfilter"));
    if (accept(p, "generation")) return make(p, NODE_OUTPUT, filtered_block(p, false, "endgeneration"));
    if (p->in_loop && accept(p, "break")) return make(p, NODE_BREAK, NULL);
    if (p->in_loop && accept(p, "continue")) return make(p, NODE_CONTINUE, NULL);
    const jinja_value tag = named(p, NODE_NAME, NULL)->value;
    JINJA_UNSUPPORTED(p->j, "the tag \"%.64s\" is not supported%s", JINJA_NAME(p->j, tag),
                      lap_jinja_is(tag, "break") || lap_jinja_is(tag, "continue") ? " here" : "");
}

const jinja_node *lap_jinja_parse(jinja *j, const char *source) {
    const lap_text text = {source, strnlen(source, JINJA_MAX_SOURCE_KIB * LAP_KIB + 1)};
    if (text.length > JINJA_MAX_SOURCE_KIB * LAP_KIB)
        JINJA_UNSUPPORTED(j, "the chat template is larger than the limit of %d KiB", JINJA_MAX_SOURCE_KIB);
    if (lap_utf8_check(text) < text.length) JINJA_WRONG(j, "the chat template is not valid UTF-8");
    parser p = {.j = j, .token = lap_jinja_lex(j, lap_jinja_decode(j, text, 0))};
    const jinja_node *tree = statements(&p);
    if (accept(&p, "{%")) JINJA_WRONG(j, "\"%.64s\" ends no block", JINJA_NAME(j, advance(&p)));
    return tree;
}
