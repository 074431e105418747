// The program cache: a set-associative LRU cache of compiled programs. A request whose shapes have been seen
// lately only replays its program.
#ifndef LAP_SESSION_CACHE_H
#define LAP_SESSION_CACHE_H

#include "runtime/runtime.h"

// Programs compete for a place only within their set, such as those of one method.
typedef struct lap_cache_set {
    uintptr_t id;
    size_t capacity;
} lap_cache_set;

typedef struct lap_cached_program {
    lap_program *program;
    void *ports; // as in lap_built_graph
    uintptr_t set;
    bool single_use; // no lookup finds it, and the next miss evicts it
} lap_cached_program;

// The most recently used comes first. Zeroed, it is empty.
typedef LAP_LIST(lap_cached_program) lap_program_cache;

typedef bool lap_cache_match(const void *ports, const void *request);

// On a hit, moves the program to the front.
bool lap_cache_find(lap_program_cache *cache, uintptr_t set, lap_cache_match *matches, const void *request);

// Frees a place in the set. Call it before compiling the newcomer, which then need not fit beside the old.
void lap_cache_evict(lap_program_cache *cache, lap_cache_set set, bool spare_latest);

// Puts a program at the front, or frees it if memory runs out.
lap_status lap_cache_insert(lap_program_cache *cache, lap_cached_program cached, lap_error *error);

void lap_cache_drop_set(lap_program_cache *cache, uintptr_t set);
// Leaves it empty and ready.
void lap_cache_free(lap_program_cache *cache);

#endif
