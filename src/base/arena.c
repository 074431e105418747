#include "base/arena.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"

// Under AddressSanitizer each allocation gets its own block, so that overruns are seen.
#if defined(__SANITIZE_ADDRESS__) || defined(LAP_FUZZING)
#define BLOCK_BYTES 0
#else
#define BLOCK_BYTES (64 * LAP_KIB)
#endif

struct lap_arena_block {
    struct lap_arena_block *previous;
    size_t used, capacity;
    alignas(max_align_t) unsigned char bytes[];
};

void *lap_arena_alloc(lap_arena *arena, size_t count, size_t size) {
    size_t bytes;
    if (!LAP_MUL(count, size, &bytes) || bytes > SIZE_MAX / 2) return NULL;
    struct lap_arena_block *block = arena->last;
    if (!block || block->used + bytes > block->capacity) {
        size_t capacity = bytes > BLOCK_BYTES ? bytes : BLOCK_BYTES;
        block = calloc(1, sizeof *block + capacity);
        if (!block) return NULL;
        block->previous = arena->last;
        block->capacity = capacity;
        arena->last = block;
    }
    void *memory = block->bytes + block->used;
    block->used += lap_round_up(bytes, alignof(max_align_t));
    return memory;
}

char *lap_arena_text(lap_arena *arena, const char *text, size_t length) {
    char *copy = LAP_NEW(arena, char, length + 1);
    if (copy && length) memcpy(copy, text, length);
    return copy;
}

char *lap_arena_string(lap_arena *arena, const char *text) {
    return lap_arena_text(arena, text, strlen(text));
}

char *lap_arena_format(lap_arena *arena, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *text = length < 0 ? NULL : LAP_NEW(arena, char, (size_t)length + 1);
    if (!text) return NULL;
    va_start(arguments, format);
    vsnprintf(text, (size_t)length + 1, format, arguments);
    va_end(arguments);
    return text;
}

void lap_arena_free(lap_arena *arena) {
    while (arena->last) {
        struct lap_arena_block *block = arena->last;
        arena->last = block->previous;
        free(block);
    }
}
