#include "backend/verdicts.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/arith.h"
#include "base/hash.h"
#include "base/text.h"
#include "os/disk_cache.h"
#include "os/file.h"

enum { FORMAT = 1 };

uint64_t lap_kernel_key(const char *kernel) {
    return lap_hash_text(LAP_HASH_START, kernel);
}

static lap_kernel_verdict *find(const lap_verdict_cache *verdicts, uint64_t key, bool right) {
    for (size_t i = 0; i < verdicts->entries.count; i++) {
        lap_kernel_verdict *entry = &verdicts->entries.items[i];
        if (entry->key == key && (entry->outcome == LAP_RIGHT) == right) return entry;
    }
    return NULL;
}

static bool add_verdict(lap_verdict_cache *verdicts, uint64_t key, const char *kernel, uint32_t outcome,
                        int64_t checked_size) {
    lap_kernel_verdict *known = find(verdicts, key, outcome == LAP_RIGHT),
                       entry = {key, checked_size, outcome, ""};
    if (known) known->checked_size = LAP_MAX(known->checked_size, checked_size);
    if (known) return true;
    snprintf(entry.kernel, sizeof entry.kernel, "%.*s", LAP_KERNEL_NAME_BYTES - 1, kernel);
    if (!LAP_PUSH(&verdicts->entries, entry)) return false;
    verdicts->faults += outcome != LAP_RIGHT;
    return true;
}

static void merge_file(lap_verdict_cache *verdicts) {
    lap_bytes stored;
    lap_disk_cache_read(verdicts->path, &stored);
    const lap_kernel_verdict *entries = (const lap_kernel_verdict *)(void *)stored.items;
    for (size_t i = 0; i < stored.count / sizeof *entries; i++)
        if (entries[i].outcome < LAP_CRASHED)
            add_verdict(verdicts, entries[i].key, entries[i].kernel, entries[i].outcome,
                        entries[i].checked_size);
    free(stored.items);
}

// Merges in a copy, since the blocklist must not grow under programs that are compiled already.
void lap_verdicts_save(lap_verdict_cache *verdicts) {
    lap_verdict_cache all = {.path = verdicts->path};
    if (!all.path) return;
    merge_file(&all);
    for (size_t i = 0; i < verdicts->entries.count; i++) {
        const lap_kernel_verdict *entry = &verdicts->entries.items[i];
        if (entry->outcome != LAP_CRASHED)
            add_verdict(&all, entry->key, entry->kernel, entry->outcome, entry->checked_size);
    }
    lap_disk_cache_write(all.path, all.entries.items, all.entries.count * sizeof(lap_kernel_verdict));
    lap_verdicts_close(&all);
}

static void block_crashed(lap_verdict_cache *verdicts) {
    lap_crashes crashes;
    lap_crashes_read(verdicts->crashes_path, &crashes);
    for (const lap_crash *crash = crashes.items; crash < crashes.items + crashes.count; crash++)
        add_verdict(verdicts, lap_kernel_key(crash->kernel), crash->kernel, LAP_CRASHED, 0);
}

void lap_verdicts_open(lap_verdict_cache *verdicts, const char *folder, uint64_t identity) {
    uint64_t key[] = {FORMAT, identity};
    verdicts->checks = true;
    verdicts->path = lap_disk_cache_path(&verdicts->arena, folder, "verdicts", key, sizeof key);
    verdicts->crashes_path =
        verdicts->path ? lap_arena_format(&verdicts->arena, "%s.crashes", verdicts->path) : NULL;
    const char *parent = verdicts->path ? lap_path_folder(&verdicts->arena, verdicts->path) : NULL;
    if (parent) (void)lap_folder_create(parent, NULL);
    merge_file(verdicts);
    block_crashed(verdicts);
}

void lap_verdicts_close(lap_verdict_cache *verdicts) {
    free(verdicts->entries.items);
    lap_arena_free(&verdicts->arena);
    *verdicts = (lap_verdict_cache){0};
}

bool lap_verdicts_blocks(const lap_verdict_cache *verdicts, lap_variant variant) {
    return find(verdicts, variant.family, false) || find(verdicts, lap_kernel_key(variant.kernel), false);
}

bool lap_verdicts_trusts(const lap_verdict_cache *verdicts, lap_variant variant, int64_t checked_size) {
    const lap_kernel_verdict *entry = find(verdicts, variant.exact, true);
    return entry && entry->checked_size >= checked_size;
}

void lap_verdicts_trust(lap_verdict_cache *verdicts, lap_variant variant, int64_t checked_size) {
    add_verdict(verdicts, variant.exact, variant.kernel, LAP_RIGHT, checked_size);
}

bool lap_verdicts_block(lap_verdict_cache *verdicts, lap_variant variant, lap_outcome why) {
    if (!verdicts || !add_verdict(verdicts, variant.family, variant.kernel, why, 0)) return false;
    lap_verdicts_save(verdicts);
    return true;
}

static bool is_first_fault_of_kernel(const lap_verdict_cache *verdicts, const lap_kernel_verdict *entry) {
    for (const lap_kernel_verdict *other = verdicts->entries.items; other < entry; other++)
        if (other->outcome != LAP_RIGHT && strcmp(other->kernel, entry->kernel) == 0) return false;
    return entry->outcome != LAP_RIGHT;
}

lap_verdicts_text lap_verdicts_print(const lap_verdict_cache *verdicts) {
    static const char *const words[] = {
        [LAP_WRONG] = "wrong", [LAP_UNCOMPILED] = "does not compile", [LAP_CRASHED] = "crashed"};
    lap_verdicts_text out = {""};
    for (size_t i = 0; i < verdicts->entries.count; i++) {
        const lap_kernel_verdict *entry = &verdicts->entries.items[i];
        if (is_first_fault_of_kernel(verdicts, entry))
            LAP_APPEND(out.text, "%s%s (%s)", *out.text ? ", " : "", entry->kernel, words[entry->outcome]);
    }
    return out;
}
