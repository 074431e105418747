// The built-in filters, tests, methods and functions, and calling them.
#ifndef LAP_TEXT_JINJA_CALL_H
#define LAP_TEXT_JINJA_CALL_H

#include "text/jinja/value.h"

enum { JINJA_MAX_PARAMETERS = 4 };

typedef struct jinja_call {
    jinja_value self;                        // what is filtered or tested, or the method's owner
    jinja_value positional, named;           // a list and a dict
    jinja_value given[JINJA_MAX_PARAMETERS]; // the same, in the order of the parameters; or absent
    unsigned variant;
} jinja_call;

typedef jinja_value jinja_body(jinja *j, const jinja_call *call);

typedef struct jinja_builtin {
    const char *name;
    // Each is followed by a space, or by '?' if it may be left out. NULL takes any, and leaves `given` empty.
    const char *parameters;
    jinja_body *body;
    unsigned variant; // for a body that serves several rows
    unsigned owners;  // of a method, a set of kinds
} jinja_builtin;

// Each ends with a row that has no name.
extern const jinja_builtin lap_jinja_filters[], lap_jinja_tests[], lap_jinja_methods[], lap_jinja_globals[];

// A built-in with its owner, or a macro with the scope around it.
typedef struct jinja_function {
    const jinja_builtin *builtin;
    jinja_value self;
    const jinja_node *macro;
    struct jinja_scope *scope;
} jinja_function;

// The function of that name, or absent.
jinja_value lap_jinja_bind(jinja *j, const jinja_builtin *table, jinja_value name, jinja_value self);
jinja_value lap_jinja_call(jinja *j, const jinja_builtin *builtin, jinja_call call);
// Calls a filter or a test.
jinja_value lap_jinja_apply(jinja *j, const jinja_builtin *table, jinja_value name, jinja_call call);

// Such as `loop.index`, or absent.
jinja_value lap_jinja_loop_item(jinja *j, struct jinja_loop *loop, jinja_value name);

// The methods that are filters too.
enum { JINJA_LEFT = 1, JINJA_RIGHT = 2 };
enum { JINJA_LOWER, JINJA_UPPER, JINJA_CAPITALIZE, JINJA_TITLE_METHOD, JINJA_TITLE_FILTER };
jinja_body lap_jinja_strip, lap_jinja_recase, lap_jinja_replace, lap_jinja_split_lines;
jinja_value lap_jinja_join(jinja *j, jinja_value list, jinja_value between);
// A string's parts, from the left. A separator of none stands for white space, and a negative `most` for all.
jinja_value lap_jinja_split(jinja *j, jinja_value string, jinja_value separator, int64_t most);

#endif
