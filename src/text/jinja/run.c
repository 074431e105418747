// Walks a template's tree.
#include "text/jinja/call.h"
#include "text/jinja/syntax.h"

// Scopes are in the arena, since a macro may outlive the block that made it.
typedef struct jinja_scope {
    jinja_value variables;
    struct jinja_scope *outer;
} scope;

// A loop's condition is tried on each item only when it is needed, since the body may change the verdict.
typedef struct jinja_loop {
    const jinja_node *node;
    scope *trial; // of the condition
    jinja_value all, kept;
    size_t tried, index;
} loop;

static jinja_value evaluate(jinja *j, scope *s, const jinja_node *node);
// Gives the `break` or `continue` that ended the statements, or NULL.
static const jinja_node *run(jinja *j, scope *s, const jinja_node *first, jinja_value *output);

static scope *inside(jinja *j, scope *outer) {
    scope *s = JINJA_NEW(j, scope, 1);
    *s = (scope){JINJA_EMPTY(DICT), outer};
    return s;
}

static jinja_value look_up(jinja *j, const scope *s, jinja_value name) {
    jinja_value value = JINJA_EMPTY(ABSENT);
    for (; s && !value.kind; s = s->outer) value = lap_jinja_get(j, s->variables, name);
    if (!value.kind) value = lap_jinja_bind(j, lap_jinja_globals, name, value);
    return value.kind ? value : lap_jinja_undefined(name);
}

static void assign(jinja *j, scope *s, const jinja_node *target, jinja_value value) {
    if (target->kind == NODE_NAME) {
        lap_jinja_put(j, &s->variables, target->value, value);
    } else if (target->kind == NODE_ATTRIBUTE) {
        const jinja_value owner =
            lap_jinja_need(j, evaluate(j, s, target->a), JINJA_SET(NAMESPACE), "changed");
        lap_jinja_put(j, owner.items, target->value, value);
    } else {
        const jinja_value list = lap_jinja_list(j, value);
        size_t i = 0;
        for (target = target->a; target && i < list.count; target = target->next)
            assign(j, s, target, list.items[i++]);
        if (target || i < list.count)
            JINJA_WRONG(j, "there are too %s values to unpack", target ? "few" : "many");
    }
}

static bool has_item(jinja *j, loop *l, size_t index) {
    while (l->kept.count <= index && l->tried < l->all.count) {
        const jinja_value item = l->all.items[l->tried++];
        assign(j, l->trial, l->node->a, item);
        if (lap_jinja_true(evaluate(j, l->trial, l->node->b->a))) lap_jinja_push(j, &l->kept, item);
    }
    return index < l->kept.count;
}

static int64_t length_of(jinja *j, loop *l) {
    has_item(j, l, SIZE_MAX);
    return l->kept.count;
}

jinja_value lap_jinja_loop_item(jinja *j, loop *l, jinja_value name) {
    const int64_t index = (int64_t)l->index;
    if (lap_jinja_is(name, "index0")) return jinja_int(index);
    if (lap_jinja_is(name, "index")) return jinja_int(index + 1);
    if (lap_jinja_is(name, "first")) return jinja_bool(index == 0);
    if (lap_jinja_is(name, "last")) return jinja_bool(!has_item(j, l, l->index + 1));
    if (lap_jinja_is(name, "length")) return jinja_int(length_of(j, l));
    if (lap_jinja_is(name, "revindex")) return jinja_int(length_of(j, l) - index);
    if (lap_jinja_is(name, "revindex0")) return jinja_int(length_of(j, l) - index - 1);
    if (lap_jinja_is(name, "depth")) return jinja_int(1);
    if (lap_jinja_is(name, "depth0")) return jinja_int(0);
    if (lap_jinja_is(name, "previtem") && index > 0) return l->kept.items[index - 1];
    if (lap_jinja_is(name, "nextitem") && has_item(j, l, l->index + 1)) return l->kept.items[index + 1];
    return JINJA_EMPTY(ABSENT);
}

static jinja_call arguments(jinja *j, scope *s, const jinja_node *first, jinja_value self) {
    jinja_call call = {.self = self, .positional = JINJA_EMPTY(LIST), .named = JINJA_EMPTY(DICT)};
    for (const jinja_node *node = first; node; node = node->next) {
        if (node->kind == NODE_KEYWORD) {
            lap_jinja_put(j, &call.named, node->value, evaluate(j, s, node->a));
        } else if (node->kind != NODE_SPREAD) {
            lap_jinja_push(j, &call.positional, evaluate(j, s, node));
        } else if (lap_jinja_is(node->value, "*")) {
            const jinja_value list = lap_jinja_list(j, evaluate(j, s, node->a));
            for (size_t i = 0; i < list.count; i++) lap_jinja_push(j, &call.positional, list.items[i]);
        } else {
            const jinja_value pairs = lap_jinja_pairs(j, evaluate(j, s, node->a));
            for (size_t i = 0; i < pairs.count; i++)
                lap_jinja_put(j, &call.named, pairs.items[i].items[0], pairs.items[i].items[1]);
        }
    }
    return call;
}

static jinja_value call_macro(jinja *j, const jinja_function *function, const jinja_call *call) {
    scope *s = inside(j, function->scope);
    size_t index = 0, used = 0;
    for (const jinja_node *parameter = function->macro->a; parameter; parameter = parameter->next, index++) {
        jinja_value value = index < call->positional.count ? call->positional.items[index]
                                                           : lap_jinja_get(j, call->named, parameter->value);
        used += value.kind != JINJA_ABSENT;
        if (!value.kind)
            value = parameter->a ? evaluate(j, s, parameter->a) : lap_jinja_undefined(parameter->value);
        lap_jinja_put(j, &s->variables, parameter->value, value);
    }
    for (size_t i = 0; i < call->named.count; i++) {
        const jinja_value *pair = call->named.items + 2 * i;
        if (!lap_jinja_is(pair[0], "caller")) continue;
        lap_jinja_put(j, &s->variables, pair[0], pair[1]);
        used++;
    }
    if (used < call->positional.count + call->named.count)
        JINJA_UNSUPPORTED(
            j,
            "the macro \"%.64s\" has no parameter for an argument, and varargs and kwargs are not supported",
            JINJA_NAME(j, function->macro->value));
    return evaluate(j, s, function->macro->b);
}

// Calls a function, a filter or a test.
static jinja_value invoke(jinja *j, scope *s, const jinja_node *node, jinja_value operand) {
    jinja_call call = arguments(j, s, node->b, operand);
    if (node->kind != NODE_CALL)
        return lap_jinja_apply(j, node->kind == NODE_TEST ? lap_jinja_tests : lap_jinja_filters, node->value,
                               call);
    if (operand.kind == JINJA_UNDEFINED)
        JINJA_UNSUPPORTED(j, "the %s \"%.64s\" is undefined, or is not supported",
                          node->a->kind == NODE_NAME ? "function" : "method", JINJA_NAME(j, operand));
    const jinja_function *function = lap_jinja_need(j, operand, JINJA_SET(FUNCTION), "called").function;
    call.self = function->self;
    return function->macro ? call_macro(j, function, &call) : lap_jinja_call(j, function->builtin, call);
}

static jinja_value collect(jinja *j, scope *s, const jinja_node *node) {
    jinja_value result = {.kind = node->kind == NODE_DICT   ? JINJA_DICT
                                  : node->kind == NODE_LIST ? JINJA_LIST
                                                            : JINJA_TUPLE};
    for (const jinja_node *item = node->a; item; item = item->next) {
        const jinja_value value = evaluate(j, s, item);
        if (node->kind == NODE_DICT)
            lap_jinja_put(j, &result, value, evaluate(j, s, item = item->next));
        else
            lap_jinja_push(j, &result, value);
    }
    return result;
}

static jinja_value compare_chain(jinja *j, scope *s, jinja_value left, const jinja_node *first) {
    for (const jinja_node *link = first; link; link = link->next) {
        const jinja_value right = evaluate(j, s, link->b);
        if (!lap_jinja_operate(j, (jinja_operator)link->value.integer, left, right).integer)
            return jinja_bool(false);
        left = right;
    }
    return jinja_bool(true);
}

static jinja_value slice(jinja *j, scope *s, const jinja_node *node, jinja_value owner) {
    const jinja_value start = evaluate(j, s, node->b), stop = evaluate(j, s, node->c);
    return lap_jinja_slice(j, owner, start, stop, evaluate(j, s, node->d));
}

static jinja_value close_over(jinja *j, scope *s, const jinja_node *macro) {
    jinja_function *function = JINJA_NEW(j, jinja_function, 1);
    *function = (jinja_function){.macro = macro, .scope = s};
    return (jinja_value){.kind = JINJA_FUNCTION, .function = function};
}

// For the nodes that start by evaluating their first operand.
static jinja_value operate(jinja *j, scope *s, const jinja_node *node, jinja_value a) {
    switch (node->kind) {
    case NODE_ATTRIBUTE: return lap_jinja_attribute(j, a, node->value);
    case NODE_ITEM: return lap_jinja_item(j, a, evaluate(j, s, node->b));
    case NODE_SLICE: return slice(j, s, node, a);
    case NODE_NOT: return jinja_bool(!lap_jinja_true(a));
    case NODE_SIGN:
        return lap_jinja_operate(j, JINJA_MULTIPLY, lap_jinja_need(j, a, JINJA_NUMBERS, "given a sign"),
                                 node->value);
    case NODE_AND: return lap_jinja_true(a) ? evaluate(j, s, node->b) : a;
    case NODE_OR: return lap_jinja_true(a) ? a : evaluate(j, s, node->b);
    case NODE_BINARY:
        return lap_jinja_operate(j, (jinja_operator)node->value.integer, a, evaluate(j, s, node->b));
    case NODE_CHAIN: return compare_chain(j, s, a, node->b);
    case NODE_CHOICE:
        return lap_jinja_true(a) ? evaluate(j, s, node->b)
               : node->c         ? evaluate(j, s, node->c)
                                 : JINJA_EMPTY(UNDEFINED);
    default: return invoke(j, s, node, a);
    }
}

// Absent for no node. It leaves the line as it was, so that a failure names the operator and not its operand.
static jinja_value evaluate(jinja *j, scope *s, const jinja_node *node) {
    if (!node) return JINJA_EMPTY(ABSENT);
    const int line = j->line;
    jinja_value value = JINJA_EMPTY(STRING);
    j->line = node->line;
    lap_jinja_descend(j);
    switch (node->kind) {
    case NODE_CONSTANT: value = node->value; break;
    case NODE_NAME: value = look_up(j, s, node->value); break;
    case NODE_LIST:
    case NODE_TUPLE:
    case NODE_DICT: value = collect(j, s, node); break;
    case NODE_MACRO: value = close_over(j, s, node); break;
    case NODE_CAPTURE: run(j, inside(j, s), node->a, &value); break;
    default: value = operate(j, s, node, evaluate(j, s, node->a));
    }
    j->depth--;
    j->line = line;
    return value;
}

static const jinja_node *run_for(jinja *j, scope *s, const jinja_node *node, jinja_value *output) {
    const jinja_value name = lap_jinja_string(j, "loop");
    loop *l = JINJA_NEW(j, loop, 1);
    *l = (loop){.node = node, .trial = inside(j, s), .kept = JINJA_EMPTY(LIST)};
    *(node->b->a ? &l->all : &l->kept) = lap_jinja_list(j, evaluate(j, s, node->b->b));
    bool finished_once = false;
    for (size_t i = 0; has_item(j, l, i); i++) {
        scope *round = inside(j, s);
        j->line = node->line;
        l->index = i;
        lap_jinja_put(j, &round->variables, name, (jinja_value){.kind = JINJA_LOOP, .loop = l});
        assign(j, round, node->a, l->kept.items[i]);
        const jinja_node *jump = run(j, round, node->c, output);
        if (jump && jump->kind == NODE_BREAK) break;
        finished_once |= !jump;
    }
    return finished_once ? NULL : run(j, inside(j, s), node->d, output);
}

static const jinja_node *run_if(jinja *j, scope *s, const jinja_node *node, jinja_value *output) {
    // An `elif` is a lone `if` among the other statements.
    while (!lap_jinja_true(evaluate(j, s, node->a))) {
        node = node->c;
        if (!node || node->kind != NODE_IF || node->next) return run(j, s, node, output);
    }
    return run(j, s, node->b, output);
}

static const jinja_node *run_with(jinja *j, scope *s, const jinja_node *node, jinja_value *output) {
    scope *inner = inside(j, s);
    for (const jinja_node *set = node->a; set; set = set->next)
        assign(j, inner, set->a, evaluate(j, s, set->b));
    return run(j, inner, node->b, output);
}

static const jinja_node *run(jinja *j, scope *s, const jinja_node *first, jinja_value *output) {
    const jinja_node *jump = NULL;
    lap_jinja_descend(j);
    for (const jinja_node *node = first; node && !jump; node = node->next) {
        j->line = node->line;
        switch (node->kind) {
        case NODE_OUTPUT: lap_jinja_append(j, output, lap_jinja_str(j, evaluate(j, s, node->a))); break;
        case NODE_SET: assign(j, s, node->a, evaluate(j, s, node->b)); break;
        case NODE_IF: jump = run_if(j, s, node, output); break;
        case NODE_FOR: jump = run_for(j, s, node, output); break;
        case NODE_WITH: jump = run_with(j, s, node, output); break;
        default: jump = node;
        }
    }
    j->depth--;
    return jump;
}

jinja_value lap_jinja_render(jinja *j, const jinja_node *tree, jinja_value variables) {
    scope *given = inside(j, NULL);
    jinja_value output = JINJA_EMPTY(STRING);
    given->variables = variables;
    run(j, inside(j, given), tree, &output);
    j->line = 0;
    return output;
}
