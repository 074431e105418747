// The functions that every template has.
#include <time.h>

#include "base/arith.h"
#include "text/jinja/call.h"

enum { MAX_RANGE = 100000, MAX_DATE_BYTES = 1024 }; // the first is the sandbox's

static jinja_value range(jinja *j, const jinja_call *call) {
    const bool from_zero = !call->given[1].kind;
    int64_t at = from_zero ? 0 : lap_jinja_integer(j, call->given[0], 0);
    const int64_t stop = lap_jinja_integer(j, call->given[!from_zero], 0),
                  step = lap_jinja_integer(j, call->given[2], 1);
    if (!step) JINJA_WRONG(j, "a range's step cannot be zero");
    jinja_value result = JINJA_EMPTY(RANGE);
    while (step > 0 ? at < stop : at > stop) {
        if (result.count == MAX_RANGE) JINJA_WRONG(j, "a range is longer than the limit of %d", MAX_RANGE);
        lap_jinja_push(j, &result, jinja_int(at));
        if (!LAP_ADD(at, step, &at)) break;
    }
    return result;
}

static void put_all(jinja *j, jinja_value *dict, jinja_value from) {
    const jinja_value pairs = from.kind == JINJA_DICT ? lap_jinja_pairs(j, from) : lap_jinja_list(j, from);
    for (size_t i = 0; i < pairs.count; i++) {
        const jinja_value pair = lap_jinja_list(j, pairs.items[i]);
        if (pair.count != 2) JINJA_WRONG(j, "a dict is made of pairs");
        lap_jinja_put(j, dict, pair.items[0], pair.items[1]);
    }
}

static jinja_value dict(jinja *j, const jinja_call *call) {
    jinja_value *result = JINJA_NEW(j, jinja_value, 1);
    *result = JINJA_EMPTY(DICT);
    if (call->positional.count > 1) JINJA_WRONG(j, "a dict is made from one value at most");
    if (call->positional.count) put_all(j, result, call->positional.items[0]);
    put_all(j, result, call->named);
    return call->variant == JINJA_DICT ? *result : (jinja_value){.kind = JINJA_NAMESPACE, .items = result};
}

static jinja_value raise_exception(jinja *j, const jinja_call *call) {
    const jinja_value message = lap_jinja_str(j, call->given[0]);
    j->line = 0;
    lap_jinja_fail(j, LAP_ERROR_ARGUMENT, "the chat template refuses the conversation: %s",
                   JINJA_NAME(j, lap_jinja_part(message, 0, LAP_MIN(message.count, 240))));
}

static jinja_value strftime_now(jinja *j, const jinja_call *call) {
    const jinja_value format = lap_jinja_need(j, call->given[0], JINJA_SET(STRING), "a date's format");
    const time_t now = time(NULL);
    char text[MAX_DATE_BYTES];
    struct tm local;
    uint32_t mark = 0;
    lap_jinja_spend(j, MAX_DATE_BYTES);
    for (size_t i = 0; i < format.count; i++) mark |= format.characters[i] & JINJA_MARKS;
    const size_t length =
        localtime_r(&now, &local) ? strftime(text, sizeof text, JINJA_NAME(j, format), &local) : 0;
    if (format.count && !length)
        JINJA_UNSUPPORTED(j, "the date is empty, or longer than %d bytes", MAX_DATE_BYTES);
    return lap_jinja_decode(j, (lap_text){text, length}, mark);
}

const jinja_builtin lap_jinja_globals[] = {
    {"range", "start stop?step?", .body = range},
    {"dict", NULL, dict, .variant = JINJA_DICT},
    {"namespace", NULL, dict, .variant = JINJA_NAMESPACE},
    {"raise_exception", "message ", .body = raise_exception},
    {"strftime_now", "format ", .body = strftime_now},
    {0},
};
