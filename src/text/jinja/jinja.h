// An interpreter for the Jinja of chat templates, set up as transformers sets it up.
//
// All its memory is in one arena and is never reused, so a failure needs no cleaning up: it jumps straight
// back to lap_jinja_attempt. Every other function here must be called within an attempt.
#ifndef LAP_TEXT_JINJA_JINJA_H
#define LAP_TEXT_JINJA_JINJA_H

#include <setjmp.h>

#include "base/arena.h"
#include "base/error.h"

enum {
    JINJA_MAX_SOURCE_KIB = 512,
    JINJA_MAX_NESTING = 64, // of blocks and brackets in the source
    JINJA_MAX_DEPTH = 512,  // of statements, expressions and values while running
    JINJA_MAX_STEPS = 1 << 25,
    JINJA_MAX_MEMORY_MIB = 256,
    JINJA_MAX_CHARACTERS = 1 << 23, // in a string, such as the output
};

// Start from a zeroed one with `error` set, and end by freeing the arena.
typedef struct jinja {
    lap_arena arena;
    lap_error *error;
    lap_status status;
    size_t bytes, work;
    int depth, line;
    jmp_buf failure;
} jinja;

typedef struct jinja_node jinja_node;
typedef struct jinja_value jinja_value;

lap_status lap_jinja_attempt(jinja *j, void (*work)(jinja *j, void *user), void *user);

// The tree lives in the arena. It is immutable, so that other interpreters may render it at the same time.
const jinja_node *lap_jinja_parse(jinja *j, const char *source);

// Takes a dict, and gives a string.
jinja_value lap_jinja_render(jinja *j, const jinja_node *tree, jinja_value variables);

// The message follows the number of the line at hand.
_Noreturn void lap_jinja_fail(jinja *j, lap_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
// For what Jinja refuses too, and for what only we do.
#define JINJA_WRONG(j, ...) lap_jinja_fail(j, LAP_ERROR_FORMAT, __VA_ARGS__)
#define JINJA_UNSUPPORTED(j, ...) lap_jinja_fail(j, LAP_ERROR_UNSUPPORTED, __VA_ARGS__)

void *lap_jinja_allocate(jinja *j, size_t count, size_t size) __attribute__((returns_nonnull));
#define JINJA_NEW(j, type, count) ((type *)lap_jinja_allocate(j, count, sizeof(type)))

// Counts work against the limit, in characters looked at. Any other piece of work is a step.
enum { JINJA_STEP = 8 };
void lap_jinja_spend(jinja *j, size_t work);

// Takes a step into a recursion. Come out with `j->depth--`.
void lap_jinja_descend(jinja *j);

#endif
