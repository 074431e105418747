// Failing, and the limits on memory, work and depth.
#include <stdarg.h>
#include <stdio.h>

#include "base/arith.h"
#include "text/jinja/jinja.h"

lap_status lap_jinja_attempt(jinja *j, void (*work)(jinja *j, void *user), void *user) {
    if (!setjmp(j->failure)) work(j, user);
    return j->status;
}

void lap_jinja_fail(jinja *j, lap_status status, const char *format, ...) {
    char cause[sizeof j->error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    lap_error_set(j->error, status, "%s", cause);
    if (j->line) lap_error_prefix(j->error, "line %d of the chat template", j->line);
    j->status = status;
    longjmp(j->failure, 1);
}

void *lap_jinja_allocate(jinja *j, size_t count, size_t size) {
    if (count > (JINJA_MAX_MEMORY_MIB * LAP_MIB - j->bytes) / size)
        JINJA_UNSUPPORTED(j, "the prompt needs more memory than the limit of %d MiB", JINJA_MAX_MEMORY_MIB);
    j->bytes += lap_round_up(count * size, _Alignof(max_align_t));
    void *memory = lap_arena_alloc(&j->arena, count, size);
    if (!memory) lap_jinja_fail(j, LAP_ERROR_MEMORY, "out of memory");
    return memory;
}

void lap_jinja_spend(jinja *j, size_t work) {
    j->work += work;
    if (j->work / JINJA_STEP > JINJA_MAX_STEPS)
        JINJA_UNSUPPORTED(j, "the prompt takes more steps than the limit of %d", JINJA_MAX_STEPS);
}

void lap_jinja_descend(jinja *j) {
    lap_jinja_spend(j, JINJA_STEP);
    if (++j->depth > JINJA_MAX_DEPTH)
        JINJA_UNSUPPORTED(j, "calls or values nest deeper than the limit of %d", JINJA_MAX_DEPTH);
}
