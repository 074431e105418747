#include "backend/gpu/dispatch/tunings.h"

#include <stdlib.h>

#include "base/hash.h"
#include "os/disk_cache.h"

enum { LONG_CACHE = 1024 }; // keys; attention over more is tuned once

void lap_tunings_open(lap_tunings *tunings, const char *folder, uint64_t identity) {
    *tunings = (lap_tunings){0};
    tunings->path = lap_disk_cache_path(&tunings->arena, folder, "tunings", &identity, sizeof identity);
    lap_bytes stored;
    lap_disk_cache_read(tunings->path, &stored);
    size_t count = stored.count / sizeof(lap_tuned);
    if (count && LAP_RESERVE(&tunings->list, count)) {
        memcpy(tunings->list.items, stored.items, count * sizeof(lap_tuned));
        tunings->list.count = count;
    }
    free(stored.items);
}

void lap_tunings_close(lap_tunings *tunings) {
    free(tunings->list.items);
    lap_arena_free(&tunings->arena);
}

void lap_tunings_save(const lap_tunings *tunings) {
    if (tunings->list.count)
        lap_disk_cache_write(tunings->path, tunings->list.items, tunings->list.count * sizeof(lap_tuned));
}

uint64_t lap_tuning_key(const lap_group *group) {
    const lap_node *node = group->main;
    uint64_t key = lap_hash_text(LAP_HASH_START, lap_group_print(group).text);
    for (int i = 0; i < node->input_count; i++) {
        lap_shape shape = node->inputs[i].shape;
        if (i == 0 && shape.rank) shape.size[0] = (int64_t)lap_power_of_two((size_t)shape.size[0]);
        if (i > 0 && node->op == LAP_OP_ATTENTION) shape.size[0] = LAP_MIN(shape.size[0], LONG_CACHE);
        key = lap_hash(key, shape.size, (size_t)shape.rank * sizeof *shape.size);
        key = lap_hash_text(key, lap_types[node->inputs[i].type].name);
    }
    if (node->op != LAP_OP_ATTENTION) return key;
    if (node->mask != LAP_MASK_CAUSAL) return lap_hash(key, &node->mask, sizeof node->mask);
    return node->sliding_window ? lap_hash(key, &node->sliding_window, sizeof node->sliding_window) : key;
}

static lap_tuned *find(const lap_tunings *tunings, uint64_t key) {
    for (size_t i = 0; i < tunings->list.count; i++)
        if (tunings->list.items[i].key == key) return &tunings->list.items[i];
    return NULL;
}

lap_tuning lap_tunings_find(const lap_tunings *tunings, const lap_group *group) {
    const lap_tuned *found = tunings->list.count ? find(tunings, lap_tuning_key(group)) : NULL;
    return found ? found->tuning : tunings->otherwise;
}

bool lap_tunings_set(lap_tunings *tunings, const lap_group *group, lap_tuning tuning) {
    lap_tuned tuned = {lap_tuning_key(group), tuning}, *known = find(tunings, tuned.key);
    if (known) *known = tuned;
    return known || LAP_PUSH(&tunings->list, tuned);
}
