// A template's tokens, and its tree.
#ifndef LAP_TEXT_JINJA_SYNTAX_H
#define LAP_TEXT_JINJA_SYNTAX_H

#include "text/jinja/value.h"

typedef enum jinja_token_kind {
    TOKEN_END,
    TOKEN_TEXT,
    TOKEN_NAME,
    TOKEN_CONSTANT,
    TOKEN_SYMBOL, // an operator, a bracket, or one of {{ }} {% %}
} jinja_token_kind;

typedef struct jinja_token {
    jinja_token_kind kind;
    int line;
    jinja_value value;
    const struct jinja_token *next; // the end is followed by itself
} jinja_token;

const jinja_token *lap_jinja_lex(jinja *j, jinja_value source);

// What each has in `a`, `b`, `c` and `d`. A plural is a list, linked by `next`.
typedef enum jinja_node_kind {
    NODE_CONSTANT,
    NODE_NAME,
    NODE_LIST,      // items
    NODE_TUPLE,     // items
    NODE_DICT,      // keys and values in turn
    NODE_ATTRIBUTE, // owner
    NODE_ITEM,      // owner, key
    NODE_SLICE,     // owner, start, stop, step
    NODE_CALL,      // function, arguments
    NODE_FILTER,    // operand, arguments
    NODE_TEST,      // operand, arguments
    NODE_KEYWORD,   // value, of a named argument or as a parameter's default
    NODE_SPREAD,    // the operand of * or **, which `value` tells apart
    NODE_NOT,       // operand
    NODE_SIGN,      // operand, to be multiplied by `value`
    NODE_AND,       // left, right
    NODE_OR,        // left, right
    NODE_BINARY,    // left, right; `value` is a jinja_operator
    NODE_CHAIN,     // first operand, binaries with no left
    NODE_CHOICE,    // condition, value, other value
    NODE_CAPTURE,   // statements, whose output is the value
    NODE_MACRO,     // parameters, a capture

    NODE_OUTPUT, // value
    NODE_IF,     // condition, statements, other statements
    NODE_FOR,    // target, a choice of condition and sequence, statements, statements for no items
    NODE_SET,    // target, value
    NODE_WITH,   // sets, statements
    NODE_BREAK,
    NODE_CONTINUE,
} jinja_node_kind;

struct jinja_node {
    jinja_node_kind kind;
    int line;
    jinja_value value; // a constant, or a name
    jinja_node *a, *b, *c, *d, *next;
};

#endif
