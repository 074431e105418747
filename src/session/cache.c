#include "session/cache.h"

#include <stdlib.h>
#include <string.h>

static void move_to_front(lap_program_cache *cache, size_t index) {
    lap_cached_program moved = cache->items[index];
    memmove(cache->items + 1, cache->items, index * sizeof moved);
    cache->items[0] = moved;
}

static void drop(lap_program_cache *cache, size_t index) {
    lap_cached_program *item = &cache->items[index];
    lap_program_free(item->program);
    cache->count--;
    memmove(item, item + 1, (cache->count - index) * sizeof *item);
}

bool lap_cache_find(lap_program_cache *cache, uintptr_t set, lap_cache_match *matches, const void *request) {
    for (size_t i = 0; i < cache->count; i++) {
        const lap_cached_program *item = &cache->items[i];
        if (item->set != set || item->single_use || !matches(item->ports, request)) continue;
        move_to_front(cache, i);
        return true;
    }
    return false;
}

void lap_cache_evict(lap_program_cache *cache, lap_cache_set set, bool spare_latest) {
    size_t members = 0;
    for (size_t i = 0; i < cache->count;) {
        const lap_cached_program *item = &cache->items[i];
        bool is_stale = item->single_use || (item->set == set.id && ++members >= set.capacity);
        if (is_stale && (i > 0 || !spare_latest))
            drop(cache, i);
        else
            i++;
    }
}

lap_status lap_cache_insert(lap_program_cache *cache, lap_cached_program cached, lap_error *error) {
    if (!LAP_PUSH(cache, cached)) {
        lap_program_free(cached.program);
        return LAP_NO_MEMORY(error);
    }
    move_to_front(cache, cache->count - 1);
    return LAP_OK;
}

void lap_cache_drop_set(lap_program_cache *cache, uintptr_t set) {
    for (size_t i = cache->count; i-- > 0;)
        if (cache->items[i].set == set) drop(cache, i);
}

void lap_cache_free(lap_program_cache *cache) {
    while (cache->count) drop(cache, cache->count - 1);
    free(cache->items);
    *cache = (lap_program_cache){0};
}
