#include "text/map.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/random.h"

enum { FIRST_SLOT_COUNT = 64 };

static uint64_t hash(uint64_t seed, const unsigned char *key, size_t length) {
    uint64_t state = seed + length, word = 0;
    for (; length > sizeof word; key += sizeof word, length -= sizeof word) {
        memcpy(&word, key, sizeof word);
        state = lap_random(&state) ^ word;
    }
    for (size_t i = 0; i < length; i++) word = word << 8 | key[i];
    state = state * (seed | 1) ^ word;
    return lap_random(&state);
}

// The slot that holds the key, or the empty one where it belongs.
static uint32_t *slot_of(const lap_map *map, const void *key, size_t length) {
    for (size_t at = hash(map->seed, key, length);; at++) {
        uint32_t *slot = &map->slots[at & (map->slot_count - 1)];
        if (!*slot) return slot;
        const lap_map_entry *entry = &map->entries.items[*slot - 1];
        if (entry->length == length && !memcmp(map->keys.items + entry->offset, key, length)) return slot;
    }
}

static bool grow(lap_map *map) {
    size_t count = map->slot_count ? map->slot_count * 4 : FIRST_SLOT_COUNT;
    uint32_t *slots = calloc(count, sizeof *slots);
    if (!slots) return false;
    free(map->slots);
    map->slots = slots;
    map->slot_count = count;
    // A seed that a file cannot foresee, so that it cannot choose keys that collide.
    uint64_t entropy = (uintptr_t)slots ^ (uint64_t)clock() << 32;
    map->seed = lap_random(&entropy);
    for (uint32_t i = 0; i < map->entries.count; i++) {
        const lap_map_entry *entry = &map->entries.items[i];
        *slot_of(map, map->keys.items + entry->offset, entry->length) = i + 1;
    }
    return true;
}

bool lap_map_put(lap_map *map, const void *key, size_t length, int32_t value) {
    if (length > UINT32_MAX - map->keys.count) return false;
    if (map->entries.count >= map->slot_count / 2 && !grow(map)) return false;
    lap_map_entry entry = {(uint32_t)map->keys.count, (uint32_t)length, value};
    if (!lap_bytes_append(&map->keys, key, length) || !LAP_PUSH(&map->entries, entry)) return false;
    *slot_of(map, key, length) = (uint32_t)map->entries.count;
    return true;
}

int32_t lap_map_get(const lap_map *map, const void *key, size_t length) {
    uint32_t slot = map->slots ? *slot_of(map, key, length) : 0;
    return slot ? map->entries.items[slot - 1].value : -1;
}

void lap_map_free(lap_map *map) {
    free(map->entries.items);
    free(map->keys.items);
    free(map->slots);
    *map = (lap_map){0};
}
