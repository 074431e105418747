#include "text/jinja/call.h"

static const jinja_builtin *find(jinja *j, const jinja_builtin *table, jinja_value name, jinja_value self) {
    const int32_t first = name.kind == JINJA_STRING ? jinja_at(name, 0) : -1;
    lap_jinja_spend(j, 2 * JINJA_STEP);
    for (const jinja_builtin *row = table; row->name; row++)
        if ((!row->owners || jinja_in(self, row->owners)) && row->name[0] == first &&
            lap_jinja_is(name, row->name))
            return row;
    return NULL;
}

jinja_value lap_jinja_bind(jinja *j, const jinja_builtin *table, jinja_value name, jinja_value self) {
    const jinja_builtin *builtin = find(j, table, name, self);
    if (!builtin) return JINJA_EMPTY(ABSENT);
    jinja_function *function = JINJA_NEW(j, jinja_function, 1);
    *function = (jinja_function){.builtin = builtin, .self = self};
    return (jinja_value){.kind = JINJA_FUNCTION, .function = function};
}

static void match_parameters(jinja *j, const jinja_builtin *builtin, jinja_call *call) {
    size_t used = 0, index = 0;
    for (const char *name = builtin->parameters; *name; index++) {
        const size_t length = strcspn(name, " ?");
        jinja_value *given = &call->given[index];
        if (index < call->positional.count)
            *given = call->positional.items[index];
        else if (call->named.count)
            *given = lap_jinja_get(j, call->named, lap_jinja_decode(j, (lap_text){name, length}, 0));
        if (!given->kind && name[length] != '?')
            JINJA_WRONG(j, "\"%s\" lacks its argument \"%.*s\"", builtin->name, (int)length, name);
        used += given->kind != JINJA_ABSENT;
        name += length + 1;
    }
    if (used < call->positional.count + call->named.count)
        JINJA_UNSUPPORTED(j, "\"%s\" is not supported with these arguments", builtin->name);
}

jinja_value lap_jinja_call(jinja *j, const jinja_builtin *builtin, jinja_call call) {
    lap_jinja_descend(j);
    if (builtin->parameters) match_parameters(j, builtin, &call);
    call.variant = builtin->variant;
    const jinja_value result = builtin->body(j, &call);
    j->depth--;
    return result;
}

jinja_value lap_jinja_apply(jinja *j, const jinja_builtin *table, jinja_value name, jinja_call call) {
    const jinja_builtin *builtin = find(j, table, name, call.self);
    if (!builtin)
        JINJA_UNSUPPORTED(j, "the %s \"%.64s\" is not supported",
                          table == lap_jinja_tests ? "test" : "filter",
                          JINJA_NAME(j, lap_jinja_str(j, name)));
    return lap_jinja_call(j, builtin, call);
}
