// Many small allocations that are freed together. A zeroed arena is empty and ready.
#ifndef LAP_BASE_ARENA_H
#define LAP_BASE_ARENA_H

#include <stddef.h>

typedef struct lap_arena {
    struct lap_arena_block *last;
} lap_arena;

// Zeroed memory aligned for any type. Like the rest, NULL if memory runs out or the size overflows.
void *lap_arena_alloc(lap_arena *arena, size_t count, size_t size);
#define LAP_NEW(arena, type, count) ((type *)lap_arena_alloc(arena, count, sizeof(type)))

// A copy with a NUL after it.
char *lap_arena_text(lap_arena *arena, const char *text, size_t length);
char *lap_arena_string(lap_arena *arena, const char *text);
char *lap_arena_format(lap_arena *arena, const char *format, ...) __attribute__((format(printf, 2, 3)));

void lap_arena_free(lap_arena *arena);

#endif
