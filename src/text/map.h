// A hash table from strings of bytes to numbers that are not negative. A zeroed map is empty.
#ifndef LAP_TEXT_MAP_H
#define LAP_TEXT_MAP_H

#include <stdint.h>

#include "base/list.h"

typedef struct lap_map_entry {
    uint32_t offset, length; // of the key
    int32_t value;
} lap_map_entry;

typedef struct lap_map {
    LAP_LIST(lap_map_entry) entries;
    lap_bytes keys;
    uint32_t *slots; // one more than an index of `entries`, or 0
    size_t slot_count;
    uint64_t seed;
} lap_map;

// Adds an entry, which hides any earlier one with that key. False if memory runs out.
bool lap_map_put(lap_map *map, const void *key, size_t length, int32_t value);
// -1 if the key is absent.
int32_t lap_map_get(const lap_map *map, const void *key, size_t length);
void lap_map_free(lap_map *map);

#endif
